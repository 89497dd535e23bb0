package uplink

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
)

var errAway = errors.New("connection refused")

func TestAnAlarmOvertakesADrainOnASlowLink(t *testing.T) {
	for _, trip := range []time.Duration{20 * time.Millisecond, 150 * time.Millisecond, 700 * time.Millisecond} {
		inWorld(t, func(w *world) {
			w.rate = 256_000 / 8
			w.trip = trip
			w.add(message.Normal, 4000, 1200)
			began := time.Now()
			w.start()
			raised := map[int64]time.Time{}
			for range 100 {
				w.pass(1370 * time.Millisecond)
				w.add(message.High, 1, 200)
				raised[w.made] = time.Now()
			}
			w.pass(time.Minute)
			for n, at := range raised {
				if delay := w.arrival(n).at.Sub(at); delay > 1500*time.Millisecond {
					t.Errorf("round trip %v: an alarm took %v", trip, delay)
				}
			}
			if took := w.arrival(4000).at.Sub(began); took > 190*time.Second {
				t.Errorf("round trip %v: 150 s of data took %v", trip, took)
			}
		})
	}
}

func TestAFastLinkDrainsInAFewRoundTrips(t *testing.T) {
	inWorld(t, func(w *world) {
		w.rate = 1e9
		w.add(message.Normal, 4000, 1200)
		w.start()
		w.pass(7 * w.trip)
		w.wantAllBut()
	})
}

func TestLimitsOnRateAndFlightsAreHonoured(t *testing.T) {
	for _, test := range []struct {
		limits       Limits
		sends, bytes int // in a second
	}{
		{Limits{Bytes: 5000, InFlight: 100, SendRate: 8}, 8, 40_000},
		{Limits{Bytes: 120_000, InFlight: 100, ByteRate: 20_000}, 100, 25_000},
		{Limits{Bytes: 2000, InFlight: 1}, 10, 20_000},
	} {
		inWorld(t, func(w *world) {
			w.limits = test.limits
			w.add(message.Normal, 300, 1000)
			w.start()
			w.pass(20 * time.Second)
			w.wantAllBut()
			log := w.log()
			for i, first := range log {
				var sends, bytes int
				for _, sent := range log[i:] {
					if sent.at.Sub(first.at) < 990*time.Millisecond {
						sends++
						bytes += sent.bytes
					}
				}
				if sends > test.sends || bytes > test.bytes || first.bytes > test.limits.Bytes {
					t.Fatalf("%+v: %d sends and %d bytes in a second", test.limits, sends, bytes)
				}
			}
		})
	}
}

func TestLingerGathersReadingsButNotAlarms(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limits.Linger = 10 * time.Second
		w.start()
		w.pass(time.Minute)
		began := time.Now()
		for range 30 {
			w.add(message.Normal, 1, 0)
			w.pass(300 * time.Millisecond)
		}
		w.add(message.High, 1, 0)
		w.pass(2 * time.Second)
		log := w.log()
		if len(log) != 2 ||
			!log[0].has(31) ||
			len(log[1].messages) != 30 ||
			log[1].at.Sub(began).Round(time.Second) != 10*time.Second {
			t.Fatalf("%d transmissions", len(log))
		}
		w.add(message.Normal, 5, 0)
		w.pass(9 * time.Second)
		if len(w.log()) != 2 {
			t.Error("the next readings did not wait")
		}
		w.stop()
		w.wantAllBut()
	})
}

func TestASendThatWaitsIsNoMissingAcknowledgement(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stall = 3 * time.Minute
		w.add(message.Normal, 3, 10_000)
		w.start()
		w.pass(10 * time.Minute)
		w.wantAllBut()
		if w.Status().Connects != 1 {
			t.Errorf("%+v", w.Status())
		}
	})
}

func TestAHalfOpenLinkIsNoticed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.judge = func(transmission) error { return errSilence }
		w.add(message.Normal, 10, 0)
		w.start()
		w.pass(10 * time.Minute)
		if w.Status().LastError != errNoAck.Error() || w.Status().Connects < 9 {
			t.Errorf("%+v", w.Status())
		}
		w.set(func() { w.judge = func(transmission) error { return nil } })
		w.pass(2 * time.Minute) // a tenth of the trouble's length, after the connection under way has timed out
		w.wantAllBut()
	})
}

func TestReconnectsArePromptAndThenOnceAMinute(t *testing.T) {
	inWorld(t, func(w *world) {
		w.reach = func(string) error { return errAway }
		w.start()
		w.pass(2 * time.Hour)
		w.stop()
		for i, at := range w.dials[1:] {
			away := w.dials[i].Sub(w.dials[0])
			wait := at.Sub(w.dials[i])
			if away < 20*time.Second && wait > 2500*time.Millisecond ||
				away > 10*time.Minute && (wait < 45*time.Second || wait > 75*time.Second) {
				t.Errorf("waited %v after %v away", wait, away)
			}
		}
	})
}

func TestAFallbackIsUsedAndLeft(t *testing.T) {
	for name, fault := range map[string]func(*world, *bool){
		"away": func(w *world, broken *bool) {
			w.reach = func(host string) error {
				return map[bool]error{true: fmt.Errorf("dial %s?token=hunter2: %w", host, errAway)}[*broken && host != "third"]
			}
		},
		"mute": func(w *world, broken *bool) {
			w.judge = func(t transmission) error { return map[bool]error{true: errSilence}[*broken && t.host != "third"] }
		},
	} {
		inWorld(t, func(w *world) {
			broken := true
			w.hosts = []string{"main", "second", "third"}
			fault(w, &broken)
			w.add(message.Normal, 1, 0)
			w.start()
			w.pass(10 * time.Minute)
			if w.arrival(1).host != "third" {
				t.Errorf("%s: %+v", name, w.Status())
			}
			w.set(func() { broken = false })
			w.pass(3 * time.Minute)
			w.add(message.Normal, 1, 0)
			w.pass(time.Second)
			if w.arrival(2).host != "main" || w.Status().URL != "test://main" {
				t.Errorf("%s: %+v", name, w.Status())
			}
		})
	}
}

func TestErrorsNameTheirLikelyCauseAndNoToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.unsynced = true
		w.reach = func(string) error {
			return fmt.Errorf("GET /?token=hunter2: %w", x509.CertificateInvalidError{Reason: x509.Expired})
		}
		w.start()
		if text := w.Status().LastError; !strings.Contains(text, "clock is not set") || strings.Contains(text, "hunter2") {
			t.Error(text)
		}
	})
}

func TestAMendableRefusalKeepsItsLaneQueuedAndTheOtherFlowing(t *testing.T) {
	inWorld(t, func(w *world) {
		refusals := 0
		w.judge = func(t transmission) error {
			if t.messages[0].Lane == message.High {
				refusals++
				return &Refusal{Reason: "not authorized"}
			}
			return nil
		}
		w.add(message.High, 100, 1000)
		w.add(message.Normal, 100, 1000)
		w.start()
		w.pass(time.Hour)
		w.arrival(200)
		if !w.Status().Refusing {
			t.Error("the status hides the refusal")
		}
		w.set(func() {
			if stats := w.buffer.Stats(); stats.Messages != 100 || stats.SetAside != 0 || refusals > 85 {
				t.Errorf("%d refusals; %+v", refusals, stats)
			}
			w.judge = func(transmission) error { return nil }
		})
		w.pass(8 * time.Minute)
		w.wantAllBut()
		if w.Status().Connects != 1 || w.Status().LastError != "not authorized" || w.Status().Refusing {
			t.Errorf("%+v", w.Status())
		}
	})
}

func TestAMessageThatIsNeverTakenIsSetAsideAndCanBeReplayed(t *testing.T) {
	for _, verdict := range []error{&Refusal{Reason: "invalid", Permanent: true}, errHangUp} {
		inWorld(t, func(w *world) {
			w.judge = func(t transmission) error { return map[bool]error{true: verdict}[t.has(1) || t.has(137) || t.has(900)] }
			w.add(message.Normal, 3000, 500)
			w.start()
			w.pass(30 * time.Minute)
			w.wantAllBut(1, 137, 900)
			log := w.log()
			if !slices.ContainsFunc(log, func(t transmission) bool { return t.messages[0].Schema.Type == "set_aside" }) {
				t.Errorf("%v: no report", verdict)
			}
			if len(log) > 300 {
				t.Errorf("%v: batches stayed small, and took %d transmissions", verdict, len(log))
			}
			w.set(func() { w.judge = func(transmission) error { return nil } })
			if _, err := w.buffer.Replay(t.Context(), ""); err != nil {
				t.Fatal(err)
			}
			w.pass(time.Second)
			w.wantAllBut()
		})
	}
}

func TestBatchesShrinkToASizeLimitThatWasNotAdvertised(t *testing.T) {
	for _, verdict := range []error{&Refusal{Reason: "too large", Permanent: true}, errHangUp} {
		for _, limit := range []int{1500, 20_000} {
			inWorld(t, func(w *world) {
				w.judge = func(t transmission) error { return map[bool]error{true: verdict}[t.bytes > limit] }
				w.add(message.Normal, 1000, 500)
				w.add(message.Normal, 1, 30_000)
				w.add(message.Normal, 1000, 500)
				w.start()
				w.pass(5 * time.Minute)
				w.wantAllBut(1001)
			})
		}
	}
}

func TestNothingIsSetAsideWhenTheMessageIsNotAtFault(t *testing.T) {
	flaky := func(chance float64) func(transmission) error {
		r := rand.New(rand.NewPCG(7, 7))
		return func(transmission) error { return map[bool]error{true: errHangUp}[r.Float64() < chance] }
	}
	left := 0
	for name, judge := range map[string]func(transmission) error{
		"a link that drops often":              flaky(0.05),
		"a link that mostly drops":             flaky(0.6),
		"a server that hangs up on everything": flaky(1),
		"a link that drops after 30 kB": func(t transmission) error {
			left -= t.bytes
			if left < 0 {
				left = 30_000
				return errHangUp
			}
			return nil
		},
	} {
		inWorld(t, func(w *world) {
			w.t.Log(name)
			w.judge = judge
			w.add(message.Normal, 1000, 2000)
			w.start()
			w.pass(2 * time.Hour)
			w.set(func() { w.judge = func(transmission) error { return nil } })
			w.pass(10 * time.Minute)
			w.wantAllBut()
		})
	}
}

func TestABacklogWaitsBrieflyForTheClockButAlarmsDoNot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.unsynced = true
		w.reach = func(string) error { return errAway }
		w.start()
		w.add(message.Normal, 1, 0)
		w.add(message.High, 1, 0)
		w.pass(time.Minute)
		w.set(func() { w.reach = func(string) error { return nil } })
		w.pass(time.Minute)
		if gap := w.arrival(1).at.Sub(w.arrival(2).at); gap.Round(5*time.Second) != clockGrace {
			t.Errorf("the reading came %v after the alarm", gap)
		}
	})
}

func TestTheDaysBytesSurviveARestartAndEndAtMidnight(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, want := range []int64{5000, 10_000} {
			w.stop()
			w.start()
			w.add(message.Normal, 1, 5000)
			w.pass(time.Hour)
			if w.Status().SentToday != want || w.Status().BytesSent != 5000 {
				t.Errorf("%+v", w.Status())
			}
		}
		w.pass(23 * time.Hour)
		if w.Status().SentToday != 0 {
			t.Errorf("%+v", w.Status())
		}
	})
}
