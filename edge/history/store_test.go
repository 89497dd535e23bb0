package history

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/buffer"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

func anyReading(r *rand.Rand, at int64) *message.Message {
	m := &message.Message{Device: []string{"pump", "tank", "a/b"}[r.IntN(3)], Stamp: clock.Stamp{Unix: at}}
	var names []string
	for i := range []int{1, 16, 17, 150}[r.IntN(4)] {
		names = append(names, fmt.Sprint("p", i))
		values := []message.Value{
			message.IntValue(r.Int64()), message.DecimalValue(r.Int64N(999), 2), message.Float32Value(r.Float32()),
			message.BoolValue(true), message.TextValue("é\n"), message.BadValue("no reply"), {},
		}
		m.Values = append(m.Values, values[r.IntN(len(values))])
	}
	m.Values[0] = message.IntValue(at)
	m.Schema = message.NewSchema(message.Telemetry, names...)
	return m
}

func records(all []*message.Message) (lines []string) {
	for _, m := range all {
		lines = append(lines, string(m.AppendJSON(nil)))
	}
	return lines
}

func TestEachDeviceGetsBackExactlyWhatItSentThroughWritesStopsAndCrashes(t *testing.T) {
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 1))
		s := newSite(t, Defaults)
		sent := map[string][]*message.Message{}
		for round := range 8 {
			// The first round is large enough for several batches and groups.
			for range []int{4000, 100}[min(round+int(seed), 1)] {
				m := anyReading(r, start+r.Int64N(1e6))
				sent[m.Device] = append(sent[m.Device], m)
				s.Add([]*message.Message{m})
			}
			switch r.IntN(3) {
			case 0:
				must(t, s.Flush())
			case 1:
				must(t, s.Close())
				s.reopen()
			case 2:
				s.reopen()
			}
		}
		for device, want := range sent {
			q := Query{Device: device, From: start + 1e5, To: start + 9e5}
			want = slices.DeleteFunc(want, func(m *message.Message) bool { return m.Stamp.Unix < q.From || m.Stamp.Unix >= q.To })
			got, damaged := readAll(t, s.Store, q)
			if damaged > 0 || !slices.Equal(records(got), records(want)) {
				t.Fatalf("seed %d, %s: %d readings with %d damaged parts, want %d", seed, device, len(got), damaged, len(want))
			}
		}
	}
}

func TestACrashAtAnyByteOfAWriteCostsNothingAndRepeatsNothing(t *testing.T) {
	s := newSite(t, Defaults)
	s.count(0, 3)
	must(t, s.Flush())
	before := s.onCard()
	s.count(3, 6)
	path := journalPath(s.journalDir, s.lastID)
	journal, err := os.ReadFile(path)
	must(t, err)
	must(t, s.Flush())
	whole, err := os.ReadFile(s.onlyFile())
	must(t, err)
	for size := int(before); size <= len(whole); size++ {
		must(t, os.WriteFile(s.onlyFile(), whole[:size], 0o600))
		must(t, os.WriteFile(path, journal, 0o600))
		s.reopen()
		s.expect(span(0, 6))
		must(t, s.Flush())
		s.expect(span(0, 6))
	}
}

func TestAPowerCutCostsOnlyTheLastSyncPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, Defaults)
		stop := s.run()
		for n := range int64(25) {
			s.count(n, n+1)
			time.Sleep(time.Minute + time.Millisecond)
		}
		stop()
		s.cutPower()
		s.expect(span(0, 20))
	})
}

func TestDamageAnywhereIsReportedAndCostsOneBatchAtMost(t *testing.T) {
	s := newSite(t, Defaults)
	for n := int64(0); n < 9; n += 3 {
		s.count(n, n+3)
		must(t, s.Flush())
	}
	path := s.onlyFile()
	whole, err := os.ReadFile(path)
	must(t, err)
	rest := [][]int64{span(3, 9), {0, 1, 2, 6, 7, 8}, span(0, 6)}
	for at := range whole {
		spoilt := slices.Clone(whole)
		spoilt[at] ^= 0x10
		must(t, os.WriteFile(path, spoilt, 0o600))
		all, damaged := readAll(t, s.Store, everything)
		if got := counted(all); damaged != 1 || !slices.ContainsFunc(rest, func(r []int64) bool { return slices.Equal(r, got) }) {
			t.Errorf("byte %d: read %v with %d damaged parts", at, got, damaged)
		}
	}
}

func TestWritingGoesOnAfterDamage(t *testing.T) {
	s := newSite(t, Defaults)
	s.count(0, 3)
	must(t, s.Close())
	must(t, appendTo(s.onlyFile(), s.onCard(), make([]byte, 5000)))
	s.reopen()
	s.count(3, 6)
	must(t, s.Flush())
	if all, damaged := readAll(t, s.Store, everything); !slices.Equal(counted(all), span(0, 6)) || damaged != 1 {
		t.Errorf("read %v with %d damaged parts", counted(all), damaged)
	}
}

// fill writes batches of 40 KB that do not compress.
func (s *site) fill(first, end int64) {
	r := rand.New(rand.NewPCG(uint64(first), 2))
	noise := make([]byte, 40_000)
	for n := first; n < end; n++ {
		for i := range noise {
			noise[i] = byte(r.Uint32())
		}
		m := one("pump", start+n, message.IntValue(n))
		m.Schema = message.NewSchema(message.Telemetry, "n", "noise")
		m.Values = append(m.Values, message.TextValue(string(noise)))
		s.Add([]*message.Message{m})
		must(s, s.Flush())
	}
}

func (s *site) expectNewest(least, most int, end int64) {
	s.Helper()
	all, _ := readAll(s, s.Store, everything)
	if len(all) < least || len(all) > most {
		s.Fatalf("%d readings are left, want %d to %d", len(all), least, most)
	}
	s.expect(span(end-int64(len(all)), end))
}

func TestTheCapDeletesTheOldest(t *testing.T) {
	s := newSite(t, Settings{MaxSize: 1 << 20, MaxAge: Defaults.MaxAge, Sync: Defaults.Sync})
	for n := range int64(40) {
		s.fill(n, n+1)
		if s.onCard() > 1<<20 {
			t.Fatalf("%d bytes are on the card", s.onCard())
		}
	}
	s.expectNewest(22, 26, 40)
}

func TestASmallerCapDeletesNothingUntilItsTrialIsOver(t *testing.T) {
	s := newSite(t, Defaults)
	s.settings.MaxSize = 2 << 20
	s.reopen()
	s.fill(0, 40)
	s.settings.MaxSize = 1 << 20
	s.onTrial = true
	s.reopen()
	s.run()()
	must(t, s.Close())
	s.expect(span(0, 40))
	s.onTrial = false
	s.run()()
	s.expectNewest(22, 26, 40)
}

func TestAgeCountsAcrossStartsAndIgnoresTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, Settings{MaxSize: 1 << 20, MaxAge: 150 * time.Minute, Sync: time.Minute})
		for hour := range int64(5) {
			stop := s.run()
			time.Sleep(time.Hour)
			stop()
			s.count(hour, hour+1)
			must(t, s.Close())
			s.clock.Unix += 1e12
			s.reopen()
		}
		s.expect(span(2, 5))
	})
}

func TestItGivesWayToTheBacklogButNotToAnotherProgram(t *testing.T) {
	s := newSite(t, Settings{MaxSize: 2 << 20, MaxAge: Defaults.MaxAge, Sync: Defaults.Sync})
	disk := int64(100 << 20)
	var backlog buffer.Stats
	s.card.free = func(string) int64 { return disk - s.onCard() - backlog.Bytes }
	s.fill(0, 30)

	disk = s.onCard() + 100_000
	s.makeRoomForBacklog(backlog)
	s.expect(span(0, 30))
	s.fill(30, 60)
	s.expectNewest(28, 30, 60)

	for backlog.Bytes < disk*3/4 {
		backlog.Bytes += 50_000
		if s.card.free("") < 0 {
			t.Fatalf("a backlog of %d bytes found the disk full, with %d of history", backlog.Bytes, s.onCard())
		}
		s.makeRoomForBacklog(backlog)
	}
	s.count(60, 61)
	if err := s.Flush(); err == nil || s.onCard() > 0 || s.Stats().GivenUp == 0 {
		t.Errorf("%d bytes are on the card, and the write gave %v", s.onCard(), err)
	}
}

func TestAFailingCardKeepsTheNewestInBoundedMemoryAndRecovers(t *testing.T) {
	s := newSite(t, Settings{MaxSize: 1 << 20, MaxAge: Defaults.MaxAge, Sync: Defaults.Sync})
	must(t, os.WriteFile(s.dir, nil, 0o600))
	s.count(0, 60_000)
	stats := s.Stats()
	if s.Flush() == nil || s.Stats().Card == nil || stats.Dropped == 0 || s.waitingBytes() > 1<<20 {
		t.Fatalf("%d batches wait, and the stats are %+v", len(s.ready), s.Stats())
	}
	must(t, os.Remove(s.dir))
	must(t, s.Flush())
	s.expect(span(s.Stats().Dropped, 60_000))
}

func TestWithoutTmpfsReadingsAreStillKept(t *testing.T) {
	s := newSite(t, Defaults)
	must(t, os.RemoveAll(s.tmpfs))
	s.count(0, 3)
	if s.Stats().Journal == nil {
		t.Error("the stats do not tell")
	}
	s.expect(span(0, 3))
	must(t, s.Close())
	s.reopen()
	s.expect(span(0, 3))
}

func TestReadingsFromAnUnsetClockAreDatedOnceItIsSet(t *testing.T) {
	s := newSite(t, Settings{MaxSize: 1 << 20, MaxAge: time.Millisecond * 16e6, Sync: time.Minute})
	unset := func(boot uint64, n int64) {
		s.clock = clock.Stamp{Unix: 1000 * n, Mono: 1000 * n, Boot: boot, Unsynced: true}
		m := one("pump", 0, message.IntValue(n))
		m.Stamp = s.clock
		s.Add([]*message.Message{m})
	}
	unset(7, 1) // this boot's clock is never set
	must(t, s.Flush())
	s.cutPower()
	unset(8, 2)
	must(t, s.Flush())
	must(t, s.card.seal(s.card.openFile()))
	unset(8, 3)
	s.clock = clock.Stamp{Unix: start + 10_000, Mono: 10_000, Boot: 8}
	check := func() {
		t.Helper()
		all, _ := readAll(t, s.Store, everything)
		want := `{"device":"pump","ts":1000,"ts_unsynced":true,"values":{"n":1}}
{"device":"pump","ts":1772323202000,"values":{"n":2}}
{"device":"pump","ts":1772323203000,"values":{"n":3}}`
		if got := strings.Join(records(all), "\n"); got != want {
			t.Errorf("read\n%s", got)
		}
		if dated, _ := readAll(t, s.Store, Query{From: start, To: start + 10_000}); len(dated) != 2 {
			t.Errorf("%d readings are found by their true time", len(dated))
		}
	}
	check()
	must(t, s.Flush())
	s.clock = clock.Stamp{Boot: 9, Unsynced: true}
	s.cutPower()
	check()
}

func TestAnotherProcessSeesTheNewestReadingsButACopyOfTheCardDoesNot(t *testing.T) {
	s := newSite(t, Defaults)
	s.count(0, 2)
	must(t, s.Flush())
	s.count(2, 4)
	copied := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(copied, os.DirFS(s.dir)))
	for dir, want := range map[string][]int64{s.dir: span(0, 4), copied: span(0, 2)} {
		view, err := Inspect(dir)
		must(t, err)
		if all, _ := readAll(t, view, everything); !slices.Equal(counted(all), want) {
			t.Errorf("%s has %v, want %v", dir, counted(all), want)
		}
	}
}
