package buffer

import (
	"fmt"
	"testing"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// bootIn1970 cuts the power, and starts with a clock that is not set.
func (s *site) bootIn1970() {
	s.powerOff()
	s.clock.Unix = 0
	s.clock.Unsynced = true
	s.open()
}

// setClock makes the boot have begun at origin.
func (s *site) setClock(origin int64) {
	s.clock = clock.Stamp{Unix: origin + s.clock.Mono, Mono: s.clock.Mono, Boot: s.clock.Boot}
}

// dates reads the backlog afresh, with a question mark on each unsynced timestamp.
func (s *site) dates(uplink string) (text string) {
	s.Cursor(uplink).Rewind(message.Normal)
	for _, m := range s.receive(uplink, message.Normal) {
		text += fmt.Sprint(m.Stamp.Unix, map[bool]string{true: "? ", false: " "}[m.Stamp.Unsynced])
	}
	return text
}

func (s *site) wantDates(uplink, want string) {
	s.t.Helper()
	if got := s.dates(uplink); got != want {
		s.t.Errorf("%s got %q, want %q", uplink, got, want)
	}
}

func TestReadingsAreDatedAgainOnceTheClockIsSet(t *testing.T) {
	s := newSite(t, "cloud")
	s.bootIn1970()
	s.add(message.Normal, 1, 0)
	s.must(s.Flush())
	s.bootIn1970() // the first boot never learnt the time
	s.add(message.Normal, 2, 0)
	s.restart()
	s.add(message.Normal, 1, 0)
	s.must(s.Flush())
	s.setClock(5000)
	s.wantDates("cloud", "1? 5001 5002 5003 ")
	s.setClock(9000)
	s.wantDates("cloud", "1? 5001 5002 5003 ")
	s.bootIn1970()
	s.add(message.Normal, 1, 0)
	s.wantDates("cloud", "1? 5001 5002 5003 1? ")
	s.wantDates("cloud", "1? 5001 5002 5003 1? ")
}

func TestATimestampThatHasBeenSentNeverChanges(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*site)
		want      string
	}{
		"running":   {func(*site) {}, "1? 2? 5003 5004 "},
		"restarted": {(*site).restart, "1? 2? 5003 5004 "},
		"crashed":   {(*site).crash, "1? 2? 3? 5004 "}, // nothing says whether the third had gone
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "early", "late")
			s.bootIn1970()
			s.add(message.Normal, 2, 0)
			s.wantDates("early", "1? 2? ")
			s.add(message.Normal, 1, 0)
			test.meanwhile(s)
			s.add(message.Normal, 1, 0)
			s.setClock(5000)
			s.wantDates("late", test.want)
			s.must(s.Flush())
			s.bootIn1970()
			s.wantDates("early", test.want)
		})
	}
}

func TestAStepOfTheClockExpiresNothing(t *testing.T) {
	s := newSite(t, "cloud")
	s.store(2, 0)
	s.setClock(4 * epochMillis)
	s.store(2, 0)
	s.setClock(1)
	s.store(2, 0)
	s.restart()
	s.wantOnly("cloud", 1, 60)
}
