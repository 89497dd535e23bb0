package drivers

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// sleeper is a feed that expects sleep, and the events that it has sent.
type sleeper struct {
	*Feed
	t      *testing.T
	end    func()
	mu     sync.Mutex
	events []string
}

func newSleeper(t *testing.T, longest Sleep) *sleeper {
	s := &sleeper{t: t}
	s.Feed = NewFeed("inverter", message.Normal, func(m *message.Message) {
		s.mu.Lock()
		defer s.mu.Unlock()
		event := m.Schema.Type
		if _, asleep := m.Schema.Slot("asleep"); asleep {
			event += "(asleep)"
		}
		s.events = append(s.events, event)
	}, slog.New(slog.DiscardHandler))
	s.end = s.ExpectSleep(longest)
	return s
}

func (s *sleeper) want(state State, events string) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	got := strings.Join(s.events, " ")
	s.events = nil
	s.mu.Unlock()
	if now := s.Status().State; now != state || got != events {
		s.t.Errorf("%s after %q, want %s after %q", now, got, state, events)
	}
}

var errNoReply = errors.New("no reply")

func TestADeviceThatSleepsIsOfflineOnlyIfItSleepsTooLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, Sleep(18*time.Hour))
		s.want(Asleep, "")
		for range 3 {
			s.Heard()
			time.Sleep(12 * time.Hour)
			s.Failed(errNoReply)
			time.Sleep(12 * time.Hour)
			s.Failed(errNoReply)
			s.want(Asleep, "online offline(asleep)")
		}
		time.Sleep(7 * time.Hour)
		s.want(Offline, "offline")
		s.Failed(errNoReply)
		s.want(Offline, "")
		s.Heard()
		s.Failed(errNoReply)
		s.want(Asleep, "online offline(asleep)")
		s.end()
		time.Sleep(48 * time.Hour)
		s.want(Asleep, "")
	})
}

func TestADeviceThatIsNeverHeardOversleepsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, Sleep(time.Hour))
		time.Sleep(2 * time.Hour)
		s.want(Offline, "offline")
	})
}

func TestSleepDoesNotExplainAMissingPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, endlessSleep)
		s.Failed(LinkFault(errors.New("no such port")))
		s.want(Offline, "offline")
		s.Failed(errNoReply)
		time.Sleep(1000 * time.Hour)
		s.want(Asleep, "offline(asleep)")
	})
}

func TestMembersSleepAsTheirEntryDoes(t *testing.T) {
	member := newSleeper(t, endlessSleep).Member("rooms/hall", slog.New(slog.DiscardHandler))
	member.Failed(errNoReply)
	if state := member.Status().State; state != Asleep {
		t.Errorf("the member is %s", state)
	}
}
