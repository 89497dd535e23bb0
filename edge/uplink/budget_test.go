package uplink

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/internal/message"
)

func TestARefusedLoginIsTriedTwiceAnHourInTheEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		w.reach = func(string) error {
			w.env.Meter.Received.Add(3000)
			return errors.New("not authorized")
		}
		w.start()
		w.pass(24 * time.Hour)
		var firstDay int
		w.set(func() { firstDay = len(w.dials) })
		w.pass(24 * time.Hour)
		w.stop()
		if secondDay := len(w.dials) - firstDay; firstDay > 160 || secondDay < 40 || secondDay > 56 {
			t.Errorf("%d tries on the first day, and %d on the second", firstDay, secondDay)
		}
	})
}

func TestALaneThatTheBudgetHoldsWaitsAndThenCatchesUp(t *testing.T) {
	inWorld(t, func(w *world) {
		var near atomic.Bool
		near.Store(true)
		w.holds = func(lane message.Lane) bool { return near.Load() && lane == message.Normal }
		w.rate = 10_000
		w.add(message.Normal, 100, 1000)
		w.add(message.High, 1, 100)
		w.start()
		w.pass(time.Hour)
		w.arrival(101)
		if waiting := w.buffer.Stats().Messages; waiting != 100 || w.CatchingUp() {
			t.Fatalf("%d messages wait, and catching up is %t", waiting, w.CatchingUp())
		}
		near.Store(false)
		w.pass(2 * time.Second)
		if !w.CatchingUp() {
			t.Error("it is not catching up")
		}
		w.pass(time.Minute)
		w.wantAllBut()
		if w.CatchingUp() {
			t.Error("it is still catching up")
		}
	})
}

func TestABacklogStopsWithinAMessageOfTheBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		const limit = 50_500
		var used atomic.Int64
		w.judge = func(sent transmission) error {
			used.Add(1000 * int64(len(sent.messages)))
			return nil
		}
		w.spare = func(message.Lane) int64 { return limit - used.Load() }
		w.holds = func(lane message.Lane) bool { return w.spare(lane) <= 0 }
		w.limits.Fill = true
		w.add(message.Normal, 1000, 1000)
		w.start()
		w.pass(time.Hour)
		if used.Load() != 51_000 {
			t.Errorf("%d bytes were sent", used.Load())
		}
	})
}
