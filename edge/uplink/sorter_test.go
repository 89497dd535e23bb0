package uplink

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"tidegate/internal/message"
)

// addOf appends one numbered message of the normal lane.
func (w *world) addOf(recordType string, device int) {
	w.made++
	w.buffer.Append([]*message.Message{
		message.NewEvent(recordType, fmt.Sprint("d", device), message.Normal, message.IntField("n", w.made)),
	})
}

// addMixed appends readings and events of a few devices, at random.
func (w *world) addMixed(r *rand.Rand, count int) {
	for range count {
		w.addOf([]string{message.Telemetry, message.Telemetry, "online"}[r.IntN(3)], r.IntN(40))
	}
}

// wantSorted checks that no transmission mixes the kinds, and that first
// deliveries are in order within each kind and device. It counts the repeats.
func (w *world) wantSorted() (repeats int) {
	w.t.Helper()
	seen := map[uint64]bool{}
	last := map[string]uint64{}
	for _, t := range w.log() {
		for _, m := range t.messages {
			if kind(m) != kind(t.messages[0]) {
				w.t.Fatalf("a %s went with a %s", m.Schema.Type, t.messages[0].Schema.Type)
			}
			if seen[m.Seq] {
				repeats++
				continue
			}
			for _, group := range []string{m.Device, m.Schema.Type} {
				if m.Seq < last[group] {
					w.t.Fatalf("%s: seq %d came after %d", group, m.Seq, last[group])
				}
				last[group] = m.Seq
			}
			seen[m.Seq] = true
		}
	}
	return repeats
}

func TestEventsBetweenReadingsDoNotSplitBatches(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limits.Separate = true
		w.limits.InFlight = 18
		w.trip = 600 * time.Millisecond
		for device := range 200 {
			w.addOf("online", device)
			w.addOf(message.Telemetry, device)
		}
		w.start()
		w.pass(3*w.trip + 100*time.Millisecond)
		w.wantAllBut()
		if repeats := w.wantSorted(); repeats > 0 || w.Status().Messages != 400 {
			t.Errorf("%d repeats; %+v", repeats, w.Status())
		}
	})
}

func TestOvertakingLosesNothingAndKeepsTheOrderAcrossHangUps(t *testing.T) {
	repeats := 0
	for seed := range uint64(10) {
		inWorld(t, func(w *world) {
			faults := rand.New(rand.NewPCG(seed, 1))
			records := rand.New(rand.NewPCG(seed, 2))
			w.limits.Separate = true
			w.trip = time.Millisecond
			w.rate = 1e6
			w.judge = func(transmission) error {
				if faults.IntN(20) == 0 {
					return errHangUp
				}
				return nil
			}
			w.start()
			for range 20 {
				w.addMixed(records, 100)
				w.pass(time.Second)
			}
			w.pass(time.Hour)
			w.wantAllBut()
			repeats += w.wantSorted()
		})
	}
	// Whether one seed has a repeat depends on how the goroutines happen to run.
	if repeats == 0 {
		t.Error("nothing was sent again")
	}
}

func TestWhatOvertookIsSentAgainAfterARefusal(t *testing.T) {
	for refused := range 2 {
		inWorld(t, func(w *world) {
			w.limits.Separate = true
			w.judge = func(t transmission) error {
				if kind(t.messages[0]) == refused {
					return &Refusal{Reason: "not authorized"}
				}
				return nil
			}
			w.addMixed(rand.New(rand.NewPCG(1, 1)), 500)
			w.start()
			w.pass(time.Minute)
			w.set(func() { w.judge = func(transmission) error { return nil } })
			w.pass(2 * time.Minute)
			w.wantAllBut()
		})
	}
}

func TestOnlyTheMessageAtFaultIsSetAsideThoughItOvertookOthers(t *testing.T) {
	for _, verdict := range []error{&Refusal{Reason: "invalid", Permanent: true}, errHangUp} {
		inWorld(t, func(w *world) {
			w.limits.Separate = true
			w.judge = func(t transmission) error {
				if t.has(41) || t.has(300) {
					return verdict
				}
				return nil
			}
			for device := range 200 {
				w.addOf("online", device)
				w.addOf(message.Telemetry, device)
			}
			w.start()
			w.pass(30 * time.Minute)
			w.wantAllBut(41, 300)
		})
	}
}
