package buffer

import (
	"os"
	"testing"

	"tidegate/internal/message"
)

func TestMessagesWaitForTheFirstUplink(t *testing.T) {
	s := newSite(t)
	s.store(2, 0)
	s.restart()
	s.configure("cloud", "cloud")
	s.wantOnly("cloud", 1, 20)
}

func TestARenamedUplinkTakesOverTheBacklog(t *testing.T) {
	s := newSite(t, "old", "other")
	s.add(message.Normal, 2, 0, "old")
	s.wantOnly("old", 1, 2)
	s.store(1, 0)
	s.add(message.Normal, 3, 0, "old")
	s.uplinks = []string{"new", "other"}
	s.restart()
	s.wantOnly("other", 3, 12)
	if got := reported(s.wantOnly("new", 3, 12), message.Dropped, reasonRemoved, "old"); got != lossOf(13, 15) {
		t.Errorf("reported %+v for the messages routed to the old name", got)
	}
}

func TestARemovedUplinksBacklogIsReportedOnce(t *testing.T) {
	s := newSite(t, "kept", "removed")
	s.store(3, 0)
	s.add(message.Normal, 2, 0, "removed")
	s.configure("kept")
	s.add(message.Normal, 1, 0, "removed")
	if got := reported(s.wantOnly("kept", 1, 30), message.Dropped, reasonRemoved, "removed"); got != lossOf(1, 33) {
		t.Errorf("reported %+v", got)
	}
	s.must(s.Close())
	if len(s.files("normal")) > 0 {
		t.Error("its backlog is still on disk")
	}
}

func TestADeadUplinkHoldsNothingThatIsNotItsOwn(t *testing.T) {
	s := newSite(t, "live", "dead")
	s.add(message.Normal, 10, 0, "live")
	s.wantOnly("live", 1, 10)
	s.must(s.Flush())
	if s.Stats().Messages > 0 || len(s.files("normal")) > 0 {
		t.Errorf("%+v", s.Stats())
	}
}

func TestSetAsideMessagesSurviveAndAreReplayedInOrder(t *testing.T) {
	s := newSite(t, "picky", "other")
	s.add(message.Normal, 2, 0)
	s.add(message.High, 1, 0)
	for _, m := range append(s.receive("picky", message.Normal)[:1], s.receive("picky", message.High)...) {
		s.Cursor("picky").SetAside(m, "too large")
	}
	s.Cursor("picky").Rewind(message.Normal)
	s.Cursor("picky").Rewind(message.High)
	got := reported(s.wantOnly("picky", 1, 3), typeSetAside, "too large", "picky")
	if got != (message.Loss{Count: 2, From: epochMillis + 1, To: epochMillis + 3}) {
		t.Errorf("reported %+v", got)
	}
	s.wantOnly("other", 1, 3)
	s.crash()
	s.drain("picky")
	s.drain("other")
	newest := s.seq
	if count, err := s.Replay(t.Context(), ""); count != 2 || err != nil || s.Stats().SetAside != 0 {
		t.Fatalf("replayed %d: %v; %+v", count, err, s.Stats())
	}
	s.powerOff()
	s.open()
	for lane, n := range []int64{1, 3} {
		got := s.receive("picky", message.Lane(lane))
		if len(got) != 1 || got[0].Get("n").Int() != n || got[0].Seq <= newest || got[0].Stamp.Unix != epochMillis+n {
			t.Errorf("lane %d has %d messages", lane, len(got))
		}
	}
	s.wantOnly("other", 1, 0)
}

func TestSetAsideMessagesOfARemovedUplinkStayUntilRedirectedOrDiscarded(t *testing.T) {
	s := newSite(t, "old")
	setAside := func(uplink string) {
		s.add(message.Normal, 1, 0)
		m := s.receive(uplink, message.Normal)[0]
		s.Cursor(uplink).SetAside(m, "invalid")
		s.Cursor(uplink).Ack(message.Normal, m.Seq)
	}
	setAside("old")
	s.configure("new")
	if count, err := s.Replay(t.Context(), ""); count != 0 || err != nil || s.Stats().SetAside != 1 {
		t.Fatalf("replayed %d: %v; %+v", count, err, s.Stats())
	}
	if _, err := s.Replay(t.Context(), "typo"); err == nil {
		t.Error("an unknown uplink was accepted")
	}
	_, err := s.Replay(t.Context(), "new")
	s.must(err)
	s.wantOnly("new", 1, 1)
	setAside("new")
	_, err = s.Discard(t.Context())
	s.must(err)
	got := reported(s.wantOnly("new", 1, 0), message.Dropped, reasonDiscarded, "new")
	if got != lossOf(2, 2) || s.Stats().SetAside != 0 {
		t.Errorf("reported %+v; %+v", got, s.Stats())
	}
}

func TestAReplayThatCannotBeStoredLeavesItsMessagesAside(t *testing.T) {
	s := newSite(t, "cloud")
	s.add(message.Normal, 1, 0)
	m := s.receive("cloud", message.Normal)[0]
	s.Cursor("cloud").SetAside(m, "invalid")
	s.Cursor("cloud").Ack(message.Normal, m.Seq)
	s.restart()
	blocked := s.lanes[message.Normal].dir
	s.must(os.WriteFile(blocked, nil, 0o600))
	if _, err := s.Replay(t.Context(), ""); err == nil {
		t.Fatal("the replay did not fail")
	}
	_ = s.Flush() // frees what is spent
	s.powerOff()
	s.must(os.Remove(blocked))
	s.open()
	if count, err := s.Replay(t.Context(), ""); count != 1 || err != nil {
		t.Fatalf("replayed %d: %v", count, err)
	}
	s.wantOnly("cloud", 1, 1)
}
