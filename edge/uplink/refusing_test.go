package uplink

import (
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
)

func TestAServerThatFindsEveryMessageInvalidIsRefusing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.judge = func(transmission) error { return &Refusal{Reason: "invalid", Permanent: true} }
		w.add(message.Normal, 10, 100)
		w.start()
		w.pass(time.Minute)
		if got := w.Status(); !got.Refusing || !strings.Contains(got.LastError, "invalid") {
			t.Errorf("the status hides the refusals: %+v", got)
		}
		w.set(func() { w.judge = func(transmission) error { return nil } })
		w.add(message.Normal, 1, 100)
		w.pass(time.Minute)
		if w.Status().Refusing {
			t.Error("it is still refusing after it took a message")
		}
	})
}

func TestABacklogWaitsForAServerThatMayBeRefusingEverything(t *testing.T) {
	inWorld(t, func(w *world) {
		w.judge = func(transmission) error { return &Refusal{Reason: "invalid", Permanent: true, Doubtful: true} }
		w.add(message.Normal, 5000, 100)
		w.start()
		w.pass(time.Hour)
		if stats := w.buffer.Stats(); stats.Messages < 4900 || !w.Status().Refusing {
			t.Errorf("%+v", stats)
		}
		w.set(func() { w.judge = func(transmission) error { return nil } })
		w.pass(time.Hour)
		w.arrival(100)
		if stats := w.buffer.Stats(); stats.Messages != 0 || w.Status().Refusing {
			t.Errorf("%+v, %+v", stats, w.Status())
		}
	})
}
