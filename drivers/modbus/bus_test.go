package modbus

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers/serialport"
	"tidegate/internal/message"
	"tidegate/sim/modbussim"
)

const tenRegisters = "a: {holding: 0, type: uint64}, b: {holding: 4, type: uint64}, c: {holding: 8, type: uint32}"

// crowd starts units 1 to n at 9600 baud, each polled as fast as the bus allows.
func (s *site) crowd(n uint8, more ...string) (devices []*subject) {
	s.CharTime = serialport.Line{}.CharTime()
	for id := range n {
		s.unit(id + 1)
	}
	for id := range n {
		devices = append(devices, s.open(fmt.Sprint("unit: ", id+1), tenRegisters, append(more, "poll: 50ms")...))
		devices[id].start()
	}
	return devices
}

// readings counts each device's readings in the time to come.
func readings(devices []*subject, over time.Duration) (counts []int) {
	for _, d := range devices {
		d.taken(message.Telemetry)
	}
	time.Sleep(over)
	for _, d := range devices {
		counts = append(counts, len(d.taken(message.Telemetry)))
	}
	return counts
}

func TestBusKeepsLineSpeedAndADeadUnitBarelySlowsIt(t *testing.T) {
	onSite(t, func(s *site) {
		devices := s.crowd(10)
		// A request of 8 characters, a reply of 25, and 3.5 after each.
		allowed := float64(time.Minute/(40*s.CharTime)) / 10
		healthy := readings(devices, time.Minute)
		if float64(slices.Min(healthy)) < 0.98*allowed || float64(slices.Max(healthy)) > allowed+1 {
			s.Errorf("%v polls where the wire allows %.0f each", healthy, allowed)
		}
		s.Units[10].Silence(true)
		if rest := readings(devices[:9], time.Minute); slices.Min(rest) < slices.Min(healthy)*95/100 {
			s.Errorf("%v polls with one unit dead, and %v before", rest, healthy)
		}
		s.Units[10].Silence(false)
		if back := readings(devices[9:], 5*time.Second); back[0] == 0 {
			s.Error("the unit's return went unnoticed")
		}
		off := len(devices[9].taken(message.Offline))
		on := len(devices[9].taken(message.Online))
		if off != 1 || on != 2 {
			s.Errorf("%d offline and %d online events, want 1 and 2", off, on)
		}
		if devices[0].feed.Status().Overruns == 0 {
			s.Error("skipped polls were not counted")
		}
	}, overRTU)
}

func TestWholeCabinetComesBackPromptly(t *testing.T) {
	onSite(t, func(s *site) {
		devices := s.crowd(10)
		for _, dead := range []bool{false, true, false} {
			for _, u := range s.Units {
				u.Silence(dead)
			}
			time.Sleep(30 * time.Second)
			if got := readings(devices, time.Second); dead && slices.Max(got) > 0 || !dead && slices.Min(got) == 0 {
				s.Errorf("with dead = %v, the readings are %v", dead, got)
			}
		}
	}, overRTU, overRaw, overTCP)
}

func TestConverterExceptionsMeanTheUnitIsOfflineNotTheLink(t *testing.T) {
	for _, code := range []byte{10, 11} {
		onSite(t, func(s *site) {
			s.unit(1)
			s.unit(2, func(byte, uint16, uint16) byte {
				time.Sleep(500 * time.Millisecond)
				return code
			})
			good := s.open("", "a: {holding: 0}", "poll: 10s")
			gone := s.open("unit: 2", "a: {holding: 0}", "poll: 10s")
			good.start()
			gone.start()
			got := readings([]*subject{good, gone}, 24*time.Hour)
			events := gone.taken(message.Offline)
			if got[0] < 8639 || got[1] != 0 {
				s.Errorf("the live unit gave %d readings, and the dead one %d", got[0], got[1])
			}
			if s.dialled() != 1 {
				s.Errorf("%d connections were made", s.dialled())
			}
			if len(events) != 1 {
				s.Fatalf("%d offline events, want 1", len(events))
			}
			if event := show(events[0]); !strings.Contains(event, "converter") {
				s.Errorf("the event does not name the converter: %s", event)
			}
		}, overTCP)
	}
}

func TestDeadUnitLeavesTheLedgerBounded(t *testing.T) {
	onSite(t, func(s *site) {
		stop := s.open("", tenRegisters).start()
		time.Sleep(time.Hour)
		stop()
		if len(s.bus.owed) > 12 || s.bus.requests.Load() < 100 {
			s.Errorf("%d of %d requests are remembered", len(s.bus.owed), s.bus.requests.Load())
		}
	}, overRTU)
}

func TestCommandsGoFirstButDoNotStarvePolls(t *testing.T) {
	onSite(t, func(s *site) {
		devices := s.crowd(10)
		time.Sleep(time.Second)
		began := time.Now()
		if _, err := devices[0].ReadRaw(s.Context(), "holding", 0, 1); err != nil || time.Since(began) > 2*40*s.CharTime {
			s.Errorf("a command waited %v: %v", time.Since(began), err)
		}
		healthy := slices.Min(readings(devices, time.Minute))
		for target, share := range map[*subject]int{devices[0]: 25, s.open("unit: 99", "a: {holding: 0}"): 35} {
			ctx, cancel := context.WithCancel(s.Context())
			var flood sync.WaitGroup
			for range 20 {
				flood.Go(func() {
					for ctx.Err() == nil {
						_, _ = target.ReadRaw(ctx, "holding", 0, 1)
					}
				})
			}
			if got := slices.Min(readings(devices, time.Minute)); got < healthy*share/100 {
				s.Errorf("%d polls under a flood for unit %d, and %d without", got, target.Unit, healthy)
			}
			cancel()
			flood.Wait()
		}
	}, overRTU)
}

func TestHighLaneGoesFirst(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(20)
		devices := append(s.crowd(10), s.open("unit: 20", tenRegisters, "poll: 200ms", "high: true"))
		devices[10].start()
		if got := readings(devices, time.Minute); got[10] < 299 || slices.Min(got) < 100 {
			s.Errorf("polls %v; the last is high and wants 300", got)
		}
	}, overRTU)
}

func TestStopFinishesThePollOnTheWireAndEndsTheRest(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1, func(byte, uint16, uint16) byte {
			time.Sleep(400 * time.Millisecond)
			return 0
		})
		first := s.open("", "a: {holding: 0}, b: {input: 0}")
		second := s.open("", "a: {holding: 9}")
		stopFirst := first.start()
		time.Sleep(100 * time.Millisecond)
		stopSecond := second.start()
		synctest.Wait()
		began := time.Now()
		stopSecond()
		if time.Since(began) != 0 {
			s.Errorf("a waiting poll took %v to end", time.Since(began))
		}
		stopFirst()
		if got := first.taken(message.Telemetry); len(got) != 1 || show(got[0]) != "a=0 b=0" || len(second.run.Messages()) != 0 {
			s.Errorf("%d readings from the poll on the wire, and %d messages from the waiting one",
				len(got), len(second.run.Messages()))
		}
		s.wantRequests("function 3 at 0 count 1; function 4 at 0 count 1")
	}, overTCP, overRTU)
}

func TestLongQueueIsNotAStuckPoll(t *testing.T) {
	onSite(t, func(s *site) {
		var devices []*subject
		for unit := range 200 {
			devices = append(devices, s.open(fmt.Sprint("unit: ", unit+1), "a: {holding: 0}"))
			devices[unit].start()
		}
		for range 60 {
			time.Sleep(10 * time.Second)
			for _, d := range devices {
				if busy := d.feed.Busy(); busy > 10*time.Second {
					s.Fatalf("unit %d has been busy for %v", d.Unit, busy)
				}
			}
		}
		if offline := devices[199].taken(message.Offline); len(offline) != 1 {
			s.Errorf("the last in the queue went offline %d times", len(offline))
		}
	}, overRTU)
}

func TestGapsAndSettleTimeAreKept(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1)
		s.unit(2)
		began := time.Now()
		fussy := s.open("settle: 2s, gap: 20ms, unit_gap: 100ms", "a: {holding: 0}")
		plain := s.open("unit: 2", "a: {holding: 0}")
		for _, d := range []*subject{fussy, fussy, plain, plain, fussy} {
			d.wantRead("a=0")
		}
		least := time.Duration(0)
		if s.url == overRTU {
			least = serialport.Line{}.CharTime() * 7 / 2
		}
		for i, r := range s.drain() {
			want := []time.Duration{
				2 * time.Second,
				20 * time.Millisecond,
				100 * time.Millisecond,
				least,
				100 * time.Millisecond,
			}[i]
			if r.at.Sub(began) != want {
				s.Errorf("request %d came after %v, want %v", i, r.at.Sub(began), want)
			}
			began = r.at
		}
	}, overTCP, overRTU)
}

func TestRetriesAreBoundedAndPaced(t *testing.T) {
	onSite(t, func(s *site) {
		var failures atomic.Int32
		var code atomic.Uint32
		s.unit(1, func(byte, uint16, uint16) byte {
			if failures.Add(-1) >= 0 {
				return byte(code.Load())
			}
			return 0
		})
		d := s.open("retries: 2", "a: {holding: 0}")
		code.Store(6)
		failures.Store(3)
		began := time.Now()
		d.wantRead("a=0")
		if time.Since(began) < 350*time.Millisecond {
			s.Errorf("three retries of a busy unit took only %v", time.Since(began))
		}
		failures.Store(4)
		d.wantRead("a=bad")
		code.Store(modbussim.Ignore)
		failures.Store(2)
		d.wantRead("a=0")
		failures.Store(3)
		d.wantFailure("timeout")
	}, overTCP, overRTU)
}

func TestSilentLinkIsReopened(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1)
		var hung atomic.Pointer[end]
		s.Deliver = func(w io.Writer, _, reply []byte) {
			if w != hung.Load() {
				_, _ = w.Write(reply)
			}
		}
		d := s.open("", tenRegisters)
		d.wantRead("a=0 b=0 c=0")
		hung.Store(s.far)
		d.start()
		if got := readings([]*subject{d}, time.Minute); got[0] < 25 || s.dialled() != 2 {
			s.Errorf("%d readings and %d opens", got[0], s.dialled())
		}
	}, everyFraming...)
}

func TestUnpluggedPortIsRetriedWithoutSpinning(t *testing.T) {
	onSite(t, func(s *site) {
		devices := s.crowd(10)
		time.Sleep(time.Second)
		s.hangUp(true)
		time.Sleep(10 * time.Minute)
		if s.dialled() > 200 {
			s.Errorf("%d opens in ten minutes", s.dialled())
		}
		s.hangUp(false)
		if got := readings(devices, 6*time.Second); slices.Min(got) == 0 {
			s.Errorf("readings after replugging: %v", got)
		}
		if events := devices[0].taken(message.Offline); len(events) != 1 {
			s.Errorf("%d offline events", len(events))
		}
	}, overRTU, overTCP)
}

func TestErrorsTellFaultsApart(t *testing.T) {
	body := []byte{1, 3, 2, 0, 7}
	good := modbussim.RTU.Frame(nil, body)
	for _, c := range []struct {
		url   string
		reply []byte
		want  string
	}{
		{overRTU, nil, "timeout: no reply from unit 1 in 1s; check `unit`, the line settings (9600 8N1)"},
		{overRTU, []byte{1, 3, 2, 0, 7, 0, 0}, "(01 03 02 00 07 00 00): bad CRC; check `baud`"},
		{overRTU, good[:5], "cut short"},
		{overRTU, modbussim.RTU.Frame(nil, []byte{9, 3, 2, 0, 7}), "from unit 9, not 1"},
		{overRTU, modbussim.ASCII.Frame(nil, body), "try ascii:///dev/ttyTEST"},
		{overASCII, good, "try rtu:///dev/ttyTEST"},
		{overASCII, []byte(":010302000700\r\n"), "bad LRC"},
		{overTCP, nil, "needs rtu+tcp://"},
		{overTCP, good, "try rtu+tcp://converter:502"},
		{overTCP, modbussim.TCP.Frame([]byte{0, 1}, []byte{1, 3, 6, 0, 7, 0, 7, 0, 7}), "it has 6 bytes of data, not 2"},
		{overTCP, modbussim.TCP.Frame([]byte{0, 1}, []byte{1, 4, 2, 0, 7}), "it answers function 4, not 3"},
		{overRaw, nil, "needs tcp://"},
		{overRaw, modbussim.TCP.Frame([]byte{1, 3}, []byte{1, 0x83, 1}), "try tcp://converter:502"},
	} {
		onSite(t, func(s *site) {
			s.Deliver = func(w io.Writer, _, _ []byte) { _, _ = w.Write(c.reply) }
			s.open("retries: 0", "a: {holding: 0}").wantFailure(c.want)
		}, c.url)
	}
}

func TestTraceShowsTheBytes(t *testing.T) {
	onSite(t, func(s *site) {
		var trace strings.Builder
		s.bus.trace = &trace
		s.unit(17).Set(107, 0xAE41, 0x5652, 0x4340)
		s.open("unit: 17", "a: {register: 40108, type: hex, length: 6}").wantRead("a=ae4156524340")
		for _, want := range []string{
			"/dev/ttyTEST > 11 03 00 6B 00 03 76 87\n",
			"/dev/ttyTEST < 11 03 06 AE 41 56 52 43 40 49 AD\n",
		} {
			if !strings.Contains(trace.String(), want) {
				s.Errorf("the trace lacks %q:\n%s", want, &trace)
			}
		}
	}, overRTU)
}
