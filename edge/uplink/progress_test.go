package uplink

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tidegate/internal/message"
)

func TestALargeMessageCrossesASlowLinkOnOneConnection(t *testing.T) {
	for _, bitsPerSecond := range []float64{64_000, 9600} {
		inWorld(t, func(w *world) {
			w.rate = bitsPerSecond / 8
			w.add(message.Normal, 1, 400_000)
			w.add(message.Normal, 50, 0)
			w.start()
			w.pass(20 * time.Second)
			w.add(message.High, 1, 0)
			if s := w.Status(); s.Unanswered.IsZero() || !s.Slow {
				t.Errorf("while it crosses: %+v", s)
			}
			w.pass(10 * time.Minute)
			w.wantAllBut()
			if s := w.Status(); s.Connects != 1 || !s.Unanswered.IsZero() {
				t.Errorf("%v bit/s: %+v", bitsPerSecond, s)
			}
		})
	}
}

func TestAServerThatAcknowledgesNothingShowsAcrossReconnections(t *testing.T) {
	inWorld(t, func(w *world) {
		w.judge = func(transmission) error { return errSilence }
		w.add(message.Normal, 1, 0)
		began := time.Now()
		w.start()
		w.pass(42 * time.Second)
		if s := w.Status(); s.Connects != 2 || !s.Connected || !s.Unanswered.Equal(began) || s.Slow {
			t.Errorf("%+v", s)
		}
	})
}

func (w *world) changeAlarm(state string) {
	w.made++
	w.buffer.Append([]*message.Message{
		message.NewEvent(
			message.AlarmEvent,
			"meter",
			message.High,
			message.IntField("n", w.made),
			message.TextField("state", state),
		),
	})
}

func TestAlarmEventsOvertakeHighPriorityReadingsInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		w.rate = 256_000 / 8
		w.limits.Separate = true
		w.changeAlarm("created")
		w.add(message.High, 1000, 700)
		w.changeAlarm("cleared")
		w.add(message.High, 1000, 700)
		w.start()
		w.pass(5 * time.Second)
		w.changeAlarm("created")
		w.pass(2 * time.Second)
		w.arrival(w.made)
		w.pass(time.Minute)
		w.wantAllBut()
		var states []string
		for _, sent := range w.log() {
			for _, m := range sent.messages {
				if m.Schema.Type == message.AlarmEvent {
					states = append(states, m.Get("state").Text())
				}
			}
		}
		if !slices.Equal(states, []string{"created", "cleared", "created"}) {
			t.Errorf("the cloud heard %v", states)
		}
	})
}

func TestEachConnectionOpensWithTheAlarmsThatStand(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 1000 {
			w.alarms = append(w.alarms, Alarm{Device: fmt.Sprint("tank-", i), Type: "low", Severity: "major"})
		}
		w.judge = func(t transmission) error {
			if t.has(1) && len(w.dials) == 1 {
				return errHangUp
			}
			return nil
		}
		w.start()
		w.pass(time.Second)
		w.add(message.High, 1, 0)
		w.pass(time.Minute)
		log := w.log()
		if len(log) != 3 || !log[2].has(1) {
			t.Fatalf("%d transmissions", len(log))
		}
		for i, sent := range log[:2] {
			m := sent.messages[0]
			size := len(m.AppendJSON(nil))
			if m.Schema.Type != "alarms" || m.Seq != uint64(i+1) || m.Get("count").Int() != 1000 || size > 16<<10 {
				t.Errorf("%d bytes: %.200s", size, m.AppendJSON(nil))
			}
		}
	})
}

func TestAServerThatHangsUpOnTheStandingAlarmsGetsTheRest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.alarms = []Alarm{{Device: "tank", Type: "low"}}
		w.judge = func(t transmission) error {
			if t.messages != nil && t.messages[0].Schema.Type == "alarms" {
				return errHangUp
			}
			return nil
		}
		w.add(message.Normal, 10, 0)
		w.start()
		w.pass(time.Minute)
		w.wantAllBut()
	})
}
