package grpc

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"tidegate/internal/health"
	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

// watchedSite is a gateway whose hub asks for health, and answers each message at once.
type watchedSite struct {
	*fakeHub
	mu         sync.Mutex
	report     health.Report
	unknown    bool // the gateway cannot be checked
	spare      int64
	reports    []*pb.Health
	keepalives int
}

func newWatchedSite(t *testing.T, keepalive time.Duration) *watchedSite {
	s := &watchedSite{fakeHub: newHubWith(t, 0, keepalive), spare: 1 << 20}
	s.report = health.Report{Verdict: health.OK, Devices: 4, ConfigVersion: "0badcafe", ConfigOrigin: health.Local}
	s.conn.maxMessage = 1 << 20
	s.conn.health.period = 5 * time.Minute
	s.conn.env.Health = func() (health.Report, bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.report.LastReading = time.Now()
		return s.report, !s.unknown
	}
	s.conn.env.Spare = func(message.Lane) int64 {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.spare
	}
	s.conn.workers.Go(s.conn.checkHealth)
	s.conn.workers.Go(s.listen)
	s.after(1500 * time.Millisecond)
	return s
}

func (s *watchedSite) listen() {
	var blocks uint64
	for {
		select {
		case <-s.conn.Done():
			return
		case err := <-s.answers:
			if err != nil {
				return
			}
		case request := <-s.up:
			s.change(func() {
				if request.Health != nil {
					s.reports = append(s.reports, request.Health)
				}
				if request.Body == nil {
					s.keepalives++
				}
			})
			if request.GetBlock() != nil {
				blocks++
			}
			if request.GetReply() == nil {
				s.down <- &pb.ConnectResponse{Body: &pb.ConnectResponse_Ack{Ack: &pb.Ack{Blocks: blocks}}}
			}
		}
	}
}

func (s *watchedSite) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// after lets time pass, and returns the reports and counts the keepalives that have come since the last call.
func (s *watchedSite) after(d time.Duration) (reports []*pb.Health, keepalives int) {
	time.Sleep(d)
	synctest.Wait()
	s.change(func() {
		reports = s.reports
		keepalives = s.keepalives
		s.reports = nil
		s.keepalives = 0
	})
	return reports, keepalives
}

func TestSteadyHealthCostsAFewBytesAMinuteAndNoMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWatchedSite(t, time.Minute)
		for second := range 3600 {
			s.change(func() { s.report.Backlog = int64(second % 50) })
			s.deliver(t, "a")
			time.Sleep(time.Second)
		}
		reports, keepalives := s.after(0)
		bytes := 0
		for _, r := range reports {
			bytes += proto.Size(&pb.ConnectRequest{Health: r})
		}
		if len(reports) < 11 || len(reports) > 12 || bytes > 4*60 || keepalives > 0 {
			t.Errorf("an hour took %d reports of %d bytes in all, and %d keepalives", len(reports), bytes, keepalives)
		}
	})
}

func TestAProblemIsToldAtOnceAndItsGrowingAgeIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWatchedSite(t, time.Hour)
		fail := func(problem string) []*pb.Health {
			s.change(func() {
				s.report.Verdict = health.Fault
				s.report.Problem = problem
			})
			reports, _ := s.after(checkPeriod)
			return reports
		}
		if told := fail("Device a has been offline for 3s"); len(told) != 1 || told[0].Verdict != pb.Verdict_VERDICT_FAULT {
			t.Errorf("the fault gave %v", told)
		}
		if told := fail("Device a has been offline for 1m 13s"); len(told) != 0 {
			t.Errorf("its age gave %v", told)
		}
		if told := fail("Device b has been offline for 3s"); len(told) != 1 {
			t.Errorf("another device's gave %v", told)
		}
	})
}

func TestASiteThatKeepsFailingIsCheapAndNeverLooksWellWhileItIsIll(t *testing.T) {
	for _, spare := range []int64{1 << 20, 0} {
		synctest.Test(t, func(t *testing.T) {
			// A check at the very moment of a keepalive would wait for its answer.
			s := newWatchedSite(t, 15*time.Minute+checkPeriod/2)
			s.change(func() { s.spare = spare })
			var told []*pb.Health
			for check := range 360 {
				verdict := []health.Verdict{health.Fault, health.OK}[check%2]
				s.change(func() { s.report.Verdict = verdict })
				reports, _ := s.after(checkPeriod)
				told = append(told, reports...)
				if verdict == health.Fault && told[len(told)-1].Verdict != pb.Verdict_VERDICT_FAULT {
					t.Fatalf("at check %d the hub has %v", check, told[len(told)-1])
				}
			}
			most := 2*(allowanceBurst+12) + 1
			if spare == 0 {
				most = 2*4 + 1 // recoveries go only with the keepalives
			}
			if len(told) > most {
				t.Errorf("with %d bytes to spare, an hour took %d reports", spare, len(told))
			}
		})
	}
}

func TestATrialIsFollowedBySecondsAfterACommand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWatchedSite(t, time.Hour)
		s.after(time.Minute)
		s.command(`{"id":"a","method":"config.set"}`, welcomeMs+61500)
		for _, origin := range []health.Origin{health.Trial, health.Remote} {
			s.change(func() { s.report.ConfigOrigin = origin })
			if told, _ := s.after(quickCheck); len(told) != 1 {
				t.Errorf("%s gave %v", origin, told)
			}
			s.after(time.Minute)
		}
	})
}

func TestHealthThatCannotBeCheckedIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWatchedSite(t, time.Minute)
		s.after(time.Minute)
		s.change(func() { s.unknown = true })
		if reports, keepalives := s.after(time.Hour); len(reports) > 0 || keepalives == 0 {
			t.Errorf("%d keepalives carried %v", keepalives, reports)
		}
	})
}

func TestHealthIsRepeatedWhileCommandsTakeThePlaceOfKeepalives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWatchedSite(t, time.Minute)
		var told []*pb.Health
		for i := range uint64(13) {
			s.command(fmt.Sprintf(`{"id":"%d","method":"ping"}`, i), welcomeMs+1500+30_000*i)
			reports, _ := s.after(30 * time.Second)
			told = append(told, reports...)
		}
		if len(told) != 1 {
			t.Errorf("six and a half minutes gave %v", told)
		}
	})
}

func TestABacklogIsToldAsItDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWatchedSite(t, time.Minute)
		var told []uint64
		for _, backlog := range []int64{90_000, 80_000, 20_000, 0} {
			s.change(func() { s.report.Backlog = backlog })
			reports, _ := s.after(leastRepeat + time.Second)
			for _, r := range reports {
				told = append(told, r.Backlog)
			}
		}
		if !slices.Equal(told, []uint64{90_000, 20_000, 0}) {
			t.Error(told)
		}
	})
}

func TestAReceiverThatDoesNotAskGetsNoHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		h.conn.health.note(health.Report{Verdict: health.Fault}, true)
		h.conn.sendKeepalive()
		if request := <-h.up; proto.Size(request) != 0 {
			t.Error(request)
		}
	})
}
