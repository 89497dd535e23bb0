package buffer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

var alarmKey = state.Key{Owner: "test", Device: "boiler"}

func alarmEvent(change string) *message.Message {
	return message.NewEvent(message.AlarmEvent, "boiler", message.High,
		message.TextField("alarm", "hot"), message.TextField("state", change), message.TextField("details", "many"))
}

// alarm does what the rules do when an alarm changes.
func (s *site) alarm(change string) {
	m := alarmEvent(change)
	c := s.records.Change(alarmKey, &state.Value{Value: message.TextValue(change)})
	c.Durable = true
	m.Changes = []message.Change{c}
	s.Append([]*message.Message{m})
}

// saveState does what Run does for the records alone.
func (s *site) saveState() {
	write, err := s.records.Flush()
	s.must(err)
	s.release(write)
}

func (s *site) stored() string {
	var v state.Value
	s.records.Load(alarmKey, &v)
	return v.Text()
}

func (s *site) knowAlarms() {
	s.KnowAlarms(func() []*message.Message {
		if s.stored() == "created" {
			return []*message.Message{alarmEvent("created")}
		}
		return nil
	})
}

// wantAlarms delivers all that an uplink has or is owed, and checks the states of its alarm events.
func (s *site) wantAlarms(uplink, want string) {
	s.t.Helper()
	var got []string
	for range 3 {
		for _, m := range s.receive(uplink, message.Alarm) {
			got = append(got, m.Get("state").Text())
			s.Cursor(uplink).Ack(message.Alarm, m.Seq)
		}
		s.must(s.maintain(routine))
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("%s got %q, want %q", uplink, got, want)
	}
}

func TestStateMovesWithItsMessageThroughACrash(t *testing.T) {
	s := newSite(t, "cloud")
	add := func(text string) {
		m := s.reading(message.Normal, 0)
		m.Changes = []message.Change{s.records.Change(alarmKey, &state.Value{Value: message.TextValue(text)})}
		s.Append([]*message.Message{m})
	}
	add("first")
	s.crash()
	if s.stored() != "first" {
		t.Errorf("the state is %q", s.stored())
	}
	// The process dies while it mirrors the message.
	add("second")
	path := s.lanes[message.Normal].mirror.file.Name()
	s.must(os.Truncate(path, int64(s.lanes[message.Normal].mirror.size-1)))
	s.crash()
	s.wantOnly("cloud", 1, 1)
	if s.stored() != "first" {
		t.Errorf("the state is %q", s.stored())
	}
}

func TestACarrierIsNeitherStoredNorSent(t *testing.T) {
	s := newSite(t, "cloud")
	changes := []message.Change{s.records.Change(alarmKey, &state.Value{Value: message.TextValue("carried")})}
	s.Append([]*message.Message{s.reading(message.Normal, 0), message.Carrier("", message.Normal, changes)})
	s.crash()
	if events := s.wantOnly("cloud", 1, 1); len(events) > 0 || s.stored() != "carried" {
		t.Errorf("events %v, and the state is %q", events, s.stored())
	}
}

func TestAnAlarmIsNeitherSentNorCommittedBeforeItsStateIsOnTheCard(t *testing.T) {
	s := newSite(t, "cloud")
	s.alarm("created")
	s.wantAlarms("cloud", "")
	if files := s.files("alarms"); len(files) > 0 {
		t.Errorf("it was committed to %v", files)
	}
	s.saveState()
	s.wantAlarms("cloud", "created")
}

func TestAStalledCardHoldsAnAlarmBackOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		s.alarm("created")
		pass(holdLimit)
		s.wantAlarms("cloud", "created")
	})
}

func TestABrokenCardHoldsNoAlarmBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		s.must(os.MkdirAll(filepath.Join(s.stateDir, "records", "in the way"), 0o700))
		defer s.run()()
		s.alarm("created")
		s.alarm("cleared")
		pass(time.Millisecond)
		s.wantAlarms("cloud", "created cleared")
		if s.Stats().Error == "" {
			t.Error("the failure is not shown")
		}
	})
}

func TestAnAlarmThatCameDuringAFailedWriteDoesNotWaitForTheRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud")
		s.must(os.MkdirAll(filepath.Join(s.stateDir, "records", "in the way"), 0o700))
		s.alarm("created")
		s.alarm("cleared")
		// The second is held as if the first write had already begun.
		l := s.lanes[message.Alarm]
		s.holdBack(l, l.newest, l.holds[0].write+1)
		defer s.run()()
		pass(time.Millisecond)
		s.wantAlarms("cloud", "created cleared")
	})
}

func TestADeliveredAlarmIsNotToldAgain(t *testing.T) {
	s := newSite(t, "cloud")
	s.knowAlarms()
	s.alarm("created")
	s.saveState()
	s.wantAlarms("cloud", "created")
	delivered := s.lanes[message.Alarm].newest
	for _, stop := range []func(){s.crash, s.restart} {
		stop()
		s.knowAlarms()
		// A crash may repeat the delivery, under the same identity.
		s.Cursor("cloud").Ack(message.Alarm, delivered)
		s.wantAlarms("cloud", "")
	}
}

func TestAnAlarmEventThatAPowerCutTookIsSentAfterIt(t *testing.T) {
	s := newSite(t, "cloud")
	s.must(s.Flush())
	s.alarm("cleared")
	s.saveState()
	s.powerOff()
	s.open()
	s.wantAlarms("cloud", "cleared")
}

func TestAnOldAlarmEventThatAPowerCutBringsBackIsNotTheLastWord(t *testing.T) {
	s := newSite(t, "cloud")
	s.alarm("created")
	s.must(s.Flush())
	s.alarm("cleared")
	s.saveState()
	s.wantAlarms("cloud", "created cleared")
	s.saveState()
	s.powerOff()
	s.open()
	s.wantAlarms("cloud", "created cleared")
}

func TestAnAlarmEventThatTheCapTookIsSentOnceTheLinkIsBack(t *testing.T) {
	s := newSite(t, "cloud")
	s.settings.MaxSize = 1 << 20
	s.configure("cloud")
	s.alarm("cleared")
	for range 30 {
		flood := s.reading(message.High, 50_000)
		flood.Schema = message.NewSchema(message.AlarmEvent, flood.Schema.Names...)
		s.Append([]*message.Message{flood})
		s.must(s.Flush())
	}
	s.crash()
	kept := s.receive("cloud", message.Alarm)
	if slices.ContainsFunc(kept, func(m *message.Message) bool { return m.Device == "boiler" }) {
		t.Fatal("the cap did not take the event")
	}
	s.Cursor("cloud").Ack(message.Alarm, kept[len(kept)-1].Seq)
	s.wantAlarms("cloud", "cleared")
}

func TestAnAlarmEventThatDamageTookIsSentAgain(t *testing.T) {
	s := newSite(t, "cloud")
	s.alarm("cleared")
	s.restart()
	s.must(os.WriteFile(s.files("alarms")[0], make([]byte, 1<<15), 0o600))
	s.wantAlarms("cloud", "cleared")
}

func (s *site) refuseAlarm(uplink string) *message.Message {
	s.t.Helper()
	s.must(s.maintain(routine))
	got := s.receive(uplink, message.Alarm)
	if len(got) != 1 {
		s.t.Fatalf("%s got %d alarm events", uplink, len(got))
	}
	s.Cursor(uplink).SetAside(got[0], "no")
	s.Cursor(uplink).Ack(message.Alarm, got[0].Seq)
	return got[0]
}

func TestARefusedAlarmEventIsTriedAgainWithoutItsDetails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "cloud", "other")
		s.alarm("created")
		s.saveState()
		s.refuseAlarm("cloud")
		if again := s.refuseAlarm("cloud"); again.Get("details").Good() {
			t.Error("the repeat has details")
		}
		s.wantAlarms("cloud", "")
		pass(minRefusedWait)
		s.wantAlarms("cloud", "created")
		s.wantAlarms("other", "created")
		if aside := s.Stats().SetAside; aside != 1 {
			t.Errorf("%d were set aside", aside)
		}
	})
}

func TestAReplayedAlarmEventIsFollowedByThePresentState(t *testing.T) {
	for old, present := range map[string]string{"created": "cleared", "cleared": "created"} {
		s := newSite(t, "cloud")
		s.knowAlarms()
		s.alarm(old)
		s.saveState()
		s.refuseAlarm("cloud")
		s.alarm(present)
		s.saveState()
		s.wantAlarms("cloud", present)
		s.must(s.Flush())
		_, err := s.Replay(t.Context(), "")
		s.must(err)
		s.wantAlarms("cloud", old+" "+present)
	}
}

func TestANewUplinkHearsOfEachStandingAlarmOnce(t *testing.T) {
	s := newSite(t, "cloud")
	s.knowAlarms()
	s.alarm("created")
	s.saveState()
	s.configure("cloud", "early")
	s.wantAlarms("early", "created")
	s.wantAlarms("cloud", "created")

	s.configure("cloud", "early", "late")
	s.wantAlarms("late", "created")
	s.wantAlarms("cloud", "")
	s.wantAlarms("early", "")

	s.uplinks = []string{"renamed"}
	s.restart()
	s.knowAlarms()
	s.wantAlarms("renamed", "created")
}

func TestAnUplinkThatIsPutBackHearsOfAnAlarmThatClearedMeanwhile(t *testing.T) {
	for name, remove := range map[string]func(s *site){
		"in a reload": func(s *site) {
			s.configure("other")
			s.alarm("cleared")
		},
		"while stopped, with its rule": func(s *site) {
			s.uplinks = []string{"other"}
			s.restart()
			s.alarm("cleared")
			s.knowAlarms()
		},
		"before it has delivered the event": func(s *site) {
			s.alarm("cleared")
			s.configure("other")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, "cloud", "other")
				s.knowAlarms()
				s.alarm("created")
				s.saveState()
				s.wantAlarms("cloud", "created")
				s.wantAlarms("other", "created")
				remove(s)
				s.saveState()
				s.wantAlarms("other", "cleared")
				s.restart()
				s.knowAlarms()

				s.configure("cloud", "other", "new")
				s.wantAlarms("cloud", "cleared")
				s.wantAlarms("other", "")
				s.wantAlarms("new", "")
				s.restart()
				s.knowAlarms()
				s.configure("other")
				s.configure("cloud", "other")
				s.wantAlarms("cloud", "")
			})
		})
	}
}
