package uplink

import (
	"testing"
	"time"

	"tidegate/internal/message"
)

func TestNoLaneSendsWhileTheServerHasAskedToWait(t *testing.T) {
	inWorld(t, func(w *world) {
		w.judge = func(transmission) error { return &Refusal{Reason: "busy", After: 10 * time.Minute} }
		w.add(message.Normal, 1, 100)
		w.start()
		w.pass(time.Second)
		w.set(func() { w.judge = func(transmission) error { return nil } })
		w.add(message.High, 1, 100)
		w.pass(9 * time.Minute)
		if got := w.log(); len(got) > 0 {
			t.Fatalf("%d were sent too soon", len(got))
		}
		w.pass(time.Minute + time.Second)
		w.wantAllBut()
	})
}
