package buffer

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// firstRound is how many commits of one page the smallest write-ahead file takes.
const firstRound = (minAheadBytes - aheadBlockBytes) / pageBytes

// newPromptSite commits at every round of upkeep, and has a segment with the readings 1 and 2.
func newPromptSite(t *testing.T) *site {
	s := newSite(t, "cloud")
	s.settings.Sync = 0
	s.configure("cloud")
	s.trickle(1, 0)
	return s
}

// trickle makes that many routine commits, of two readings each.
func (s *site) trickle(commits, bytes int) {
	s.t.Helper()
	for range commits {
		s.add(message.Normal, 2, bytes)
		s.must(s.maintain(routine))
	}
}

func (s *site) ahead() *aheadFile { return &s.lanes[message.Normal].ahead }

func (s *site) read(path string) []byte {
	s.t.Helper()
	data, err := os.ReadFile(path)
	s.must(err)
	return data
}

// copyOfCard returns a site, not yet opened, that has what a power cut would leave of s.
func (s *site) copyOfCard() *site {
	c := &site{t: s.t, settings: s.settings, uplinks: s.uplinks, clock: s.clock, made: s.made, random: s.random}
	var err error
	c.stateDir, err = os.MkdirTemp(filepath.Dir(s.stateDir), "copy")
	s.must(err)
	s.must(os.CopyFS(c.stateDir, os.DirFS(s.stateDir)))
	return c
}

// wantAfterPowerCut opens a copy, and checks that it has the readings from first to last and reports nothing.
func (s *site) wantAfterPowerCut(first, last int64) {
	s.t.Helper()
	s.open()
	defer os.RemoveAll(s.stateDir)
	defer s.abandon()
	if events := s.wantOnly("cloud", first, last); len(events) > 0 {
		s.t.Fatalf("reported %s", events[0].AppendJSON(nil))
	}
}

func TestSmallCommitsWriteOnePageAndReachBboltTogether(t *testing.T) {
	s := newPromptSite(t)
	s.trickle(1, 0)
	segment := s.lanes[message.Normal].active()
	segmentBefore := s.read(segment.path)
	before := s.read(s.ahead().file.path)
	s.trickle(1, 0)
	after := s.read(s.ahead().file.path)
	if !bytes.Equal(before[:2*pageBytes], after[:2*pageBytes]) || !bytes.Equal(before[3*pageBytes:], after[3*pageBytes:]) {
		t.Error("a commit changed more than its own page")
	}
	if !bytes.Equal(segmentBefore, s.read(segment.path)) {
		t.Error("a small commit wrote to bbolt")
	}
	s.trickle(firstRound-2, 0)
	if segment.Count != s.made || len(s.lanes[message.Normal].tail) > 0 {
		t.Errorf("after a round, bbolt has %d readings of %d", segment.Count, s.made)
	}
	s.trickle(3, 0)
	s.must(s.Close())
	if files := s.files("normal"); len(files) != 1 {
		t.Errorf("a clean stop left %v", files)
	}
	s.open()
	s.wantOnly("cloud", 1, s.made)
}

func TestAPowerCutAfterAnyCommitLosesNothing(t *testing.T) {
	s := newPromptSite(t)
	s.settings.MaxSize = 2 << 20
	s.configure("cloud")
	for i := range 90 {
		bytes := 10
		switch {
		case i%7 == 6:
			bytes = 3000 // two pages
		case i == 60:
			bytes = 20_000 // straight to bbolt
		}
		s.trickle(1, bytes)
		s.copyOfCard().wantAfterPowerCut(1, s.made)
	}
}

func TestWhatEarlierRoundsLeftInTheFileIsNotSentAgain(t *testing.T) {
	s := newPromptSite(t)
	s.settings.MaxSize = 1 << 20
	s.configure("cloud")
	s.trickle(firstRound+2, 0)
	c := s.copyOfCard()
	// As when the segment has been delivered and deleted, and the ledger does not say so yet.
	s.must(os.Remove(filepath.Join(c.stateDir, "buffer", "normal", fmt.Sprintf(openName, 1))))
	c.wantAfterPowerCut(s.made-3, s.made)
}

// The first release does not leave out earlier rounds, and must find the newest blocks after them.
func TestTheFileHoldsItsRoundLastForAReaderThatTakesEveryBlock(t *testing.T) {
	s := newPromptSite(t)
	s.settings.MaxSize = 1 << 20
	s.configure("cloud")
	s.trickle(firstRound+2, 0)
	file := bytes.NewReader(s.read(s.ahead().file.path))
	c := scan(file, file.Size(), 0)
	if c.truncated || len(c.blocks) != firstRound || c.newest != (key{last: s.seq, count: 4, pieces: 1}) {
		t.Errorf("%d blocks end with %+v, and truncated is %v", len(c.blocks), c.newest, c.truncated)
	}
}

func TestATornWriteAheadCostsOnlyItself(t *testing.T) {
	const sector = 512
	s := newPromptSite(t)
	s.settings.MaxSize = 1 << 20
	s.configure("cloud")
	s.trickle(firstRound+2, 1500)
	path := s.ahead().file.path
	at := int(s.ahead().offset)
	old := s.read(path)
	s.trickle(1, 1500)
	whole := s.read(path)
	r := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		torn := slices.Clone(whole)
		for start := at; start < at+pageBytes; start += sector {
			switch r.IntN(6) {
			case 0:
				copy(torn[start:][:sector], old[start:])
			case 1:
				_, _ = s.random.Read(torn[start+sector/2:][:sector/2])
			}
		}
		c := s.copyOfCard()
		s.must(os.WriteFile(strings.Replace(path, s.stateDir, c.stateDir, 1), torn, 0o600))
		c.open()
		numbers, events := c.drain("cloud")
		c.abandon()
		lost := reported(events, message.Dropped, reasonDamaged, "").Count
		if !slices.Equal(numbers, span(1, s.made)) && !slices.Equal(numbers, span(1, s.made-2)) || lost > 2 {
			t.Fatalf("got %v, and %d were reported as lost", numbers, lost)
		}
	}
}

func TestDamageToTheWriteAheadFileIsReported(t *testing.T) {
	for name, harm := range map[string]struct {
		do       func([]byte) []byte
		survive  []int64
		reported int64 // 0 for a count that is not known
	}{
		"its first block": {func(data []byte) []byte {
			clear(data[pageBytes:][:pageBytes])
			return data
		}, []int64{1, 2, 5, 6, 7, 8}, 2},
		"a later block": {func(data []byte) []byte {
			data[2*pageBytes+60] ^= 1
			return data
		}, []int64{1, 2, 3, 4, 7, 8}, 2},
		"its end cut off": {func(data []byte) []byte { return data[:2*pageBytes] }, span(1, 4), 0},
		"nothing left":    {func(data []byte) []byte { return make([]byte, len(data)) }, span(1, 2), 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newPromptSite(t)
			s.trickle(3, 0)
			path := s.ahead().file.path
			s.powerOff()
			s.must(os.WriteFile(path, harm.do(s.read(path)), 0o600))
			s.open()
			numbers, events := s.drain("cloud")
			if !slices.Equal(numbers, harm.survive) || len(events) != 1 || events[0].Get("count").Int() != harm.reported {
				t.Errorf("got %v and %d events", numbers, len(events))
			}
		})
	}
}

// Each transaction of the fold is cut short in many ways: any of its pages may have reached the card.
func TestAPowerCutDuringAFoldLosesNothing(t *testing.T) {
	s := newPromptSite(t)
	s.settings.MaxSize = 16 << 20
	s.configure("cloud")
	s.trickle(firstRound, 0)
	// Text that repeats takes much memory and few pages, so the fold has several blocks.
	for range 50 {
		m := s.reading(message.Normal, 500)
		m.Values[1] = message.TextValue(strings.Repeat(m.Values[1].Text(), 30))
		s.Append([]*message.Message{m})
		s.must(s.maintain(routine))
	}
	path := s.lanes[message.Normal].active().path
	before := s.read(path)
	r := rand.New(rand.NewPCG(1, 1))
	transactions := 0
	s.free = func(string) int64 { // called after each transaction
		transactions++
		after := s.read(path)
		for range 20 {
			cut := make([]byte, len(after))
			copy(cut, before)
			keep := r.IntN(10)
			for at := 2 * pageBytes; at < len(after); at += pageBytes {
				if r.IntN(9) < keep {
					copy(cut[at:][:pageBytes], after[at:])
				}
			}
			c := s.copyOfCard()
			s.must(os.WriteFile(strings.Replace(path, s.stateDir, c.stateDir, 1), cut, 0o600))
			c.wantAfterPowerCut(1, s.made)
		}
		before = after
		return 1 << 30
	}
	s.must(s.Flush())
	if transactions < 2 {
		t.Errorf("the fold took %d transaction", transactions)
	}
}

func TestARoundOutlivesTheSegmentThatItWasToJoin(t *testing.T) {
	s := newPromptSite(t)
	s.trickle(3, 0)
	s.must(s.evict(s.lanes[message.Normal], reasonFull))
	s.add(message.Normal, 2, 0)
	s.must(s.Flush())
	s.trickle(2, 0)
	s.powerOff()
	s.open()
	if got := reported(s.wantOnly("cloud", 3, s.made), message.Dropped, reasonFull, "cloud"); got != lossOf(1, 2) {
		t.Errorf("reported %+v", got)
	}
}

func TestAWriteAheadFileThatFailsLeavesTheCommitToBbolt(t *testing.T) {
	s := newPromptSite(t)
	s.trickle(3, 0)
	s.must(os.Remove(s.ahead().file.path))
	s.trickle(2, 0)
	s.copyOfCard().wantAfterPowerCut(1, s.made)
}

func TestTheWriteAheadFileTakesNoRoomThatMessagesNeed(t *testing.T) {
	t.Run("a disk that is nearly full", func(t *testing.T) {
		s := newPromptSite(t)
		s.free = func(string) int64 { return 2 * minAheadBytes }
		s.trickle(3, 0)
		if files := s.files("normal"); len(files) != 1 {
			t.Errorf("files %v", files)
		}
		s.copyOfCard().wantAfterPowerCut(1, s.made)
	})
	t.Run("a cap that is lowered", func(t *testing.T) {
		s := newPromptSite(t)
		s.trickle(100, 0)
		if s.ahead().size != maxAheadBytes || s.Stats().Bytes < maxAheadBytes {
			t.Fatalf("the file has %d bytes, and the buffer %d", s.ahead().size, s.Stats().Bytes)
		}
		s.settings.MaxSize = 1 << 20
		s.configure("cloud")
		s.must(s.maintain(routine))
		if use := s.diskUse(); use > 1<<20 {
			t.Errorf("%d bytes are on disk", use)
		}
		s.copyOfCard().wantAfterPowerCut(1, s.made)
	})
}

func TestAViewIsWholeAlthoughTheDaemonReusesTheFile(t *testing.T) {
	s := newPromptSite(t)
	s.trickle(firstRound-1, 0)
	view, err := Inspect(s.stateDir)
	s.must(err)
	want := span(1, s.made)
	s.trickle(5, 0)
	var numbers []int64
	damaged, err := view.Each(false, func(m *message.Message) error {
		numbers = append(numbers, m.Get("n").Int())
		return nil
	})
	if !slices.Equal(numbers, want) || damaged > 0 || err != nil {
		t.Errorf("got %v, with %d damaged: %v", numbers, damaged, err)
	}
}

func TestAPowerCutDoesNotRepeatWhatWasDeliveredFromARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		stop := s.run()
		for range 6 {
			s.add(message.Normal, 1, 0)
			pass(2 * time.Second)
		}
		s.wantOnly("cloud", 1, 6)
		pass(ledgerPeriod)
		s.add(message.Normal, 1, 0)
		pass(1001 * time.Millisecond)
		stop()
		if s.ahead().last != s.seq {
			t.Fatal("the last reading is not in the write-ahead file")
		}
		s.copyOfCard().wantAfterPowerCut(7, 7)
	})
}

func TestTimeUntilFullHoldsStillBetweenFolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		s.free = func(string) int64 { return 8 << 30 }
		defer s.run()()
		for i := range 300 {
			s.add(message.Normal, 1, 3000)
			pass(2 * time.Second)
			want := (1 << 30) / 1500 * time.Second
			if got := s.Stats().UntilFull; i > 80 && (got < want*7/10 || got > want*11/10) {
				t.Fatalf("after %d readings it is full in %v, want about %v", i, got, want)
			}
		}
	})
}

func TestTheFirstAlarmsFileDoesNotShortenTheTimeUntilFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		s.free = func(string) int64 { return 8 << 30 }
		defer s.run()()
		for range 90 {
			s.add(message.Normal, 1, 100)
			pass(2 * time.Second)
		}
		before := s.Stats().UntilFull
		s.add(message.High, 1, 10)
		pass(2 * time.Second)
		if after := s.Stats().UntilFull; before == 0 || after < before {
			t.Errorf("full in %v before the alarm, and in %v after it", before, after)
		}
	})
}
