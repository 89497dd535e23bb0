package buffer

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// run starts the buffer's own upkeep, within a synctest bubble.
func (s *site) run() (stop func()) {
	s.settings.Sync = time.Second
	s.configure(s.uplinks...)
	ctx, cancel := context.WithCancel(context.Background())
	go s.Run(ctx)
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAHealthyLinkWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		defer s.run()()
		saved := s.savedAt
		for range 3000 {
			s.add(message.Normal, 1, 1000)
			pass(300 * time.Millisecond)
			s.wantOnly("cloud", s.made, s.made)
		}
		if files := s.files("normal"); len(files) > 0 || s.savedAt != saved {
			t.Errorf("segments %v, and the ledger was written at %v", files, s.savedAt)
		}
		if mirrors, _ := os.ReadDir(s.mirrorDir); len(mirrors) > 4 {
			t.Errorf("the mirror has %d files", len(mirrors))
		}
	})
}

func TestAPowerCutTakesOnlyTheLastSyncOfTheNormalLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		stop := s.run()
		pass(time.Hour)
		s.add(message.Normal, 1, 0)
		pass(1001 * time.Millisecond)
		s.add(message.High, 1, 0)
		s.add(message.Normal, 1, 0)
		synctest.Wait()
		stop()
		s.powerOff()
		s.open()
		s.wantOnly("cloud", 1, 2)
	})
}

// Otherwise a steady load costs several commits for each sync, and keeps alarms waiting for theirs.
func TestACommitDoesNotChaseWhatArrivesDuringIt(t *testing.T) {
	s := newSite(t, "cloud")
	s.store(1, 10)
	s.add(message.Normal, 10, 10)
	due := s.seq
	free := s.free
	arrivals := 0
	s.free = func(dir string) int64 { // called after each transaction
		arrivals++
		if arrivals < 10 {
			s.add(message.Normal, 1, 10)
		}
		return free(dir)
	}
	s.must(s.Flush())
	if stored := s.lanes[message.Normal].stored(); stored != due || s.seq == due {
		t.Errorf("stored up to %d of %d, want %d", stored, s.seq, due)
	}
}

func TestALiveUplinkBesideADeadOneRarelyWritesTheLedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "live", "dead")
		stop := s.run()
		writes := map[time.Time]bool{}
		for range 300 {
			s.add(message.Normal, 1, 0)
			s.wantOnly("live", s.made, s.made)
			pass(1100 * time.Millisecond)
			writes[s.savedAt] = true
		}
		if len(writes) < 10 || len(writes) > 13 {
			t.Errorf("%d writes in 330 s, want one in 30 s", len(writes))
		}
		stats := s.Stats()
		if stats.Backlog["dead"] != 300 ||
			stats.Backlog["live"] != 0 ||
			stats.Messages != 300 ||
			stats.OldestAge != 299*time.Millisecond {
			t.Errorf("%+v", stats)
		}
		stop()
		s.crash()
		s.wantOnly("live", 1, 0)
		s.wantOnly("dead", 1, 300)
	})
}

func TestTimeUntilFullFollowsTheGrowthToTheCapOrTheDisksEnd(t *testing.T) {
	for _, free := range []int64{8 << 30, 100 << 20} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, "cloud")
			s.free = func(string) int64 { return free }
			defer s.run()()
			for range 100 {
				s.add(message.Normal, 1, 100_000)
				pass(2 * time.Second)
			}
			want := time.Duration(min(1<<30, free)/50_000) * time.Second
			got := s.Stats().UntilFull
			if got < want*85/100 || got > want {
				t.Errorf("full in %v, want a little under %v", got, want)
			}
			s.wantOnly("cloud", 1, 100)
			pass(time.Second)
			if stats := s.Stats(); stats.UntilFull != 0 || stats.Bytes != 0 || s.diskUse() > overheadBytes {
				t.Errorf("after a drain %d bytes are on disk, and %+v", s.diskUse(), stats)
			}
		})
	}
}

func TestTheCapDropsTheOldestReadingsAndKeepsAlarms(t *testing.T) {
	s := newSite(t, "dead", "live")
	s.settings.MaxSize = 1 << 20
	s.configure("dead", "live")
	s.add(message.High, 5, 100)
	s.wantOnly("live", 1, 5)
	var seenLive []*message.Message
	for range 150 {
		s.store(1, 2000)
		seenLive = append(seenLive, s.wantOnly("live", s.made-9, s.made)...)
	}
	stats := s.Stats()
	use := s.diskUse()
	numbers, events := s.drain("dead")
	oldest := numbers[0]
	if !slices.Equal(numbers, append(span(oldest, s.made), span(1, 5)...)) || use < 700<<10 {
		t.Fatalf("%d bytes held %d readings, from %d", use, len(numbers), oldest)
	}
	for _, events := range [][]*message.Message{events, seenLive} {
		got := reported(events, message.Dropped, reasonFull, "dead")
		if got != lossOf(6, oldest-1) || reported(events, message.Dropped, reasonFull, "live").Count > 0 {
			t.Errorf("reported %+v, want %+v", got, lossOf(6, oldest-1))
		}
	}
	if !stats.Full || stats.Dropped[reasonFull] != oldest-6 {
		t.Errorf("%+v", stats)
	}
}

func TestReportsOfLossAddUpWhenTheyAreDroppedThemselves(t *testing.T) {
	s := newSite(t, "cloud")
	s.settings.MaxSize = 1 << 20
	s.configure("cloud")
	for range 200 {
		s.add(message.High, 10, 2000)
		s.must(s.Flush())
	}
	numbers, events := s.drain("cloud")
	got := reported(events, message.Dropped, reasonFull, "cloud")
	want := lossOf(1, numbers[0]-1)
	if got != want || want.Count < 1000 {
		t.Errorf("reported %+v, want %+v", got, want)
	}
}

func TestALoweredCapIsReachedAndAMessageOverItIsReported(t *testing.T) {
	s := newSite(t, "cloud")
	s.store(60, 20_000)
	s.settings.MaxSize = 1 << 20
	s.configure("cloud")
	s.add(message.Normal, 1, 2<<20)
	for range 5 {
		s.must(s.Flush())
	}
	_, events := s.drain("cloud")
	if got := reported(events, message.Dropped, reasonTooLarge, "cloud"); got != lossOf(601, 601) || s.diskUse() > 1<<20 {
		t.Errorf("%d bytes on disk, reported %+v", s.diskUse(), got)
	}
}

func states(events []*message.Message) (list []string) {
	for _, m := range events {
		if m.Schema.Type == typeStorage {
			list = append(list, m.Get("state").Text())
		}
	}
	return list
}

func TestAFailedDiskIsReportedAndRecoversUnaided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "live", "dead")
		stop := s.run()
		mend := s.breakDisk()
		s.add(message.Normal, 10, 0)
		pass(time.Minute)
		if events := s.wantOnly("live", 1, 10); !slices.Equal(states(events), []string{"failing"}) || s.Stats().Error == "" {
			t.Errorf("events %v, stats %+v", states(events), s.Stats())
		}
		mend()
		pass(retryPeriod + time.Second)
		stop()
		s.powerOff()
		s.open()
		if events := s.wantOnly("dead", 1, 10); !slices.Equal(states(events), []string{"failing", "recovered"}) {
			t.Errorf("events %v", states(events))
		}
	})
}

func TestAFailedDiskBoundsMemoryAndCountsTheLoss(t *testing.T) {
	s := newSite(t, "cloud")
	mend := s.breakDisk()
	s.add(message.Normal, 1, 0)
	if s.Flush() == nil {
		t.Fatal("no error")
	}
	s.add(message.Normal, 400, 100_000)
	_ = s.maintain(failing)
	mend()
	s.crash()
	numbers, events := s.drain("cloud")
	// The mirror may bring back a few that had been given up.
	got := reported(events, message.Dropped, reasonDisk, "cloud")
	if !slices.Equal(numbers, span(numbers[0], 401)) ||
		len(numbers) > 180 ||
		len(numbers) < 160 ||
		got.From != epochMillis+1 ||
		got.Count < numbers[0]-1 {
		t.Errorf("kept %d from %d, reported %+v", len(numbers), numbers[0], got)
	}
}

func TestStartsOnAnUnwritableDiskNeverReuseAnIdentity(t *testing.T) {
	s := newSite(t, "cloud")
	s.must(s.Close())
	// The ledger can be read, as it stands, but not replaced.
	unwritable := func() {
		b, _, err := load(s.stateDir, s.log, s.now)
		s.must(err)
		b.unlisted = os.ErrPermission
		b.Configure(s.settings, s.uplinks)
		s.Buffer = b
	}
	seen := map[identity]bool{}
	for _, start := range []func(){unwritable, unwritable, s.open, unwritable, s.open} {
		start()
		m := s.reading(message.Normal, 0)
		s.Append([]*message.Message{m})
		if seen[identity{m.Epoch, m.Seq}] {
			t.Fatalf("%v %d was used twice", m.Epoch, m.Seq)
		}
		seen[identity{m.Epoch, m.Seq}] = true
		s.powerOff()
	}
}

func TestALostLedgerKeepsTheBacklogUnderANewEpoch(t *testing.T) {
	for name, spoil := range map[string]func(path string, data []byte) error{
		"deleted": func(path string, _ []byte) error { return os.Remove(path) },
		"empty":   func(path string, _ []byte) error { return os.WriteFile(path, nil, 0o600) },
		"altered": func(path string, data []byte) error {
			return os.WriteFile(path, []byte(strings.Replace(string(data), `"floor":[0`, `"floor":[9`, 1)), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "cloud")
			s.store(2, 0)
			s.add(message.Normal, 5, 0)
			before := s.epoch
			path := filepath.Join(s.dir, ledgerName)
			data, _ := os.ReadFile(path)
			s.must(spoil(path, data))
			s.crash()
			s.add(message.Normal, 5, 0)
			s.crash()
			if events := s.wantOnly("cloud", 1, 30); !slices.Equal(states(events), []string{"ledger_lost"}) || s.epoch == before {
				t.Errorf("events %v, epoch %v after %v", states(events), s.epoch, before)
			}
		})
	}
}

func TestAWipedStateDirectoryIgnoresTheMirror(t *testing.T) {
	s := newSite(t, "cloud")
	s.add(message.Normal, 5, 0)
	s.must(os.RemoveAll(s.stateDir))
	s.crash()
	s.crash()
	if events := s.wantOnly("cloud", 1, 0); len(events) > 0 {
		t.Errorf("%d events", len(events))
	}
}

func TestAMirrorFolderThatOthersCanWriteIsNotUsed(t *testing.T) {
	s := newSite(t, "cloud")
	s.add(message.Normal, 5, 0)
	s.must(os.Chmod(s.mirrorDir, 0o777))
	s.crash()
	s.add(message.Normal, 1, 0)
	s.wantOnly("cloud", 6, 6)
}

func TestALedgerOfALaterFormatIsLeftAlone(t *testing.T) {
	s := newSite(t, "cloud")
	s.must(s.Close())
	s.must(os.WriteFile(
		filepath.Join(s.dir, ledgerName),
		[]byte(strings.Replace(string(s.saved.encode()), `"format":1`, `"format":2`, 1)),
		0o600,
	))
	if _, err := Open(s.stateDir, s.settings, nil, s.log); err == nil || !strings.Contains(err.Error(), "later version") {
		t.Errorf("got %v", err)
	}
}
