package buffer

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"tidegate/internal/message"
)

// withProgress runs a test on a site whose uplink "live" has had the readings 1 to 10, as only the progress file says.
func withProgress(t *testing.T, test func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "live", "dead")
		s.store(2, 0)
		before := s.read(filepath.Join(s.dir, ledgerName))
		s.receive("live", message.Normal)
		s.Cursor("live").Ack(message.Normal, 10)
		pass(ledgerPeriod)
		s.must(s.maintain(routine))
		if string(before) != string(s.read(filepath.Join(s.dir, ledgerName))) {
			t.Fatal("the ledger was replaced")
		}
		test(s)
	})
}

func TestProgressSurvivesAPowerCut(t *testing.T) {
	withProgress(t, func(s *site) {
		s.powerOff()
		s.open()
		s.wantOnly("live", 11, 20)
		s.wantOnly("dead", 1, 20)
	})
}

func TestTornProgressCostsOnlyRepeats(t *testing.T) {
	withProgress(t, func(s *site) {
		s.powerOff()
		s.must(os.Truncate(filepath.Join(s.dir, progressName), 100))
		s.open()
		if events := s.wantOnly("live", 1, 20); len(events) > 0 {
			s.t.Errorf("reported %s", events[0].AppendJSON(nil))
		}
	})
}

func TestProgressDoesNotPassToANewUplinkOfTheSameName(t *testing.T) {
	withProgress(t, func(s *site) {
		s.configure("dead")
		s.must(s.maintain(routine))
		s.configure("live", "dead")
		s.must(s.maintain(routine))
		s.powerOff()
		s.open()
		s.wantOnly("live", 1, 20)
	})
}

// The first release reads only the ledger.
func TestTheLedgerCatchesUpWithProgress(t *testing.T) {
	for name, then := range map[string]func(*site){
		"at a stop": func(s *site) { s.must(s.Close()) },
		"in time": func(s *site) {
			pass(replacePeriod)
			s.Cursor("live").Ack(message.Normal, 11)
			s.must(s.maintain(routine))
		},
	} {
		withProgress(t, func(s *site) {
			then(s)
			l, err := readLedgerFile(filepath.Join(s.dir, ledgerName))
			if err != nil || l.Cursors["live"][message.Normal] < 10 {
				s.t.Errorf("%s: the ledger has %v: %v", name, l.Cursors, err)
			}
		})
	}
}
