package buffer

import (
	"os"
	"slices"
	"testing"

	"tidegate/internal/message"
)

func TestACopyOfTheStateNeverRepeatsAnIdentity(t *testing.T) {
	s := newSite(t, "cloud")
	s.store(1, 0)
	s.must(s.Close())
	backup := t.TempDir()
	s.must(os.CopyFS(backup, os.DirFS(s.stateDir)))

	readings := map[identity]int64{}
	for range 4 {
		s.must(os.RemoveAll(s.stateDir))
		s.must(os.CopyFS(s.stateDir, os.DirFS(backup)))
		s.open()
		s.add(message.Normal, 5, 0)
		s.crash()
		for _, m := range s.receive("cloud", message.Normal) {
			id := identity{m.Epoch, m.Seq}
			n := m.Get("n").Int()
			if first, seen := readings[id]; seen && first != n {
				t.Fatalf("readings %d and %d are both %v", first, n, id)
			}
			readings[id] = n
		}
		s.powerOff()
	}
	if len(readings) != 10+4*5 {
		t.Errorf("30 readings had %d identities", len(readings))
	}
}

func (s *site) raise(state string) {
	s.Append([]*message.Message{message.NewEvent(message.AlarmEvent, "boiler", message.High, message.TextField("state", state))})
}

func alarmStates(events []*message.Message) (states []string) {
	for _, m := range events {
		states = append(states, m.Get("state").Text())
	}
	return states
}

func TestAlarmEventsKeepTheirOrderInALaneAndEpochOfTheirOwn(t *testing.T) {
	s := newSite(t, "cloud")
	s.add(message.High, 3, 0)
	s.raise("created")
	s.must(s.Flush())
	s.raise("cleared")
	s.crash()
	s.raise("created")
	s.restart()
	alarms := s.receive("cloud", message.Alarm)
	readings := s.receive("cloud", message.High)
	if got := alarmStates(alarms); !slices.Equal(got, []string{"created", "cleared", "created"}) || len(readings) != 3 {
		t.Fatalf("alarms %v and %d readings", got, len(readings))
	}
	if alarms[0].Epoch == readings[0].Epoch {
		t.Error("a receiver would take the readings that the alarm overtook for repeats")
	}
}

func TestAnAlarmDoesNotOvertakeABacklogFromBeforeItsLane(t *testing.T) {
	s := newSite(t, "cloud")
	s.powerOff()
	s.must(os.RemoveAll(s.stateDir))
	s.must(os.CopyFS(s.stateDir, os.DirFS("testdata/format1")))
	s.open()
	s.raise("created")
	s.restart()
	if early := s.receive("cloud", message.Alarm); len(early) > 0 {
		t.Fatal("the alarm overtook a high lane that may hold older ones")
	}
	s.drain("cloud")
	s.raise("cleared")
	if got := alarmStates(s.receive("cloud", message.Alarm)); !slices.Equal(got, []string{"cleared"}) {
		t.Errorf("after the drain, the alarm lane has %v", got)
	}
}
