package status

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"tidegate/internal/message"
)

func working(devices int) *Snapshot {
	s := &Snapshot{
		Uplinks: []Uplink{{Name: "cloud", State: Connected, For: 3600}},
		Lanes:   []Lane{{Name: "normal"}},
		Buses:   []Bus{{Name: "rs485", Load: 0.5}},
	}
	for i := range devices {
		s.Devices = append(s.Devices, Device{
			Name:     fmt.Sprint("d", i),
			Bus:      "rs485",
			State:    Online,
			LastGood: new(Seconds(0.2)),
			Readings: int64(i) * 7919,
		})
	}
	return s
}

// backlog gives a snapshot the uplink u, long connected, whose oldest message has that age.
func backlog(age Seconds, u Uplink) func(*Snapshot) {
	return func(s *Snapshot) {
		u.Name = "cloud"
		u.State = Connected
		u.For = 3600
		s.Uplinks[0] = u
		s.Buffer.OldestAge = age
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		change func(*Snapshot)
		health Level
		first  string
	}{
		{func(*Snapshot) {}, OK, ""},
		{func(s *Snapshot) { s.Devices[0].LastError = "timeout" }, OK, ""},
		{func(s *Snapshot) { s.Lanes[0].LastDrop = new(Seconds(301)) }, OK, ""},
		{func(s *Snapshot) { s.Buffer.UntilFull = 3 * 86400 }, OK, ""},
		{backlog(900, Uplink{Backlog: 9000, Rate: 15, Growth: -5}), OK, ""},
		{backlog(900, Uplink{Backlog: 8, Rate: 10, Growth: 0.1}), OK, ""},
		{backlog(200, Uplink{Backlog: 2000, Growth: 10, Linger: 300}), OK, ""},
		{backlog(40, Uplink{
			Backlog: 400,
			Rate:    5,
			Growth:  5,
		}), Warning, "Uplink cloud is falling behind, with 400 messages waiting"},
		{func(s *Snapshot) { s.Buffer.UntilFull = 7260 }, Warning, "The buffer will be full in 2h 1m"},
		{func(s *Snapshot) { s.Buses[0].Load = 0.97 }, Warning, "Bus rs485 is 97% busy"},
		{func(s *Snapshot) { s.Devices[1].State = Starting }, Warning, "Device d1 has not reported yet"},
		{func(s *Snapshot) { s.Devices[1].Skipping = true }, Warning, "Device d1 is skipping polls"},
		{func(s *Snapshot) { s.Uplinks = nil }, Warning, "No uplink is configured, so messages wait in the buffer"},
		{func(s *Snapshot) { s.Unsynced = true }, Warning, "The clock is not set, so timestamps may be wrong"},
		{func(s *Snapshot) {
			s.Rules = []Node{{
				ID:        "main.1",
				Failing:   true,
				LastError: "no",
			}}
		}, Warning, "Rule node main.1 is failing: no"},
		{func(s *Snapshot) { s.Buffer.Error = "read-only" }, Fault, "The buffer cannot be written to disk: read-only"},
		{func(s *Snapshot) { s.Uplinks[0].Unanswered = 3 }, OK, ""},
		{func(s *Snapshot) { s.Uplinks[0].Unanswered = 42 }, Fault,
			"Uplink cloud is connected, but nothing has been acknowledged for 42s"},
		{func(s *Snapshot) {
			s.Uplinks[0].Unanswered = 42
			s.Uplinks[0].Slow = true
		}, Warning, "Uplink cloud has been held up for 42s by a large message or a rate limit"},
		{func(s *Snapshot) { s.Buffer.Unmirrored = true }, Warning,
			"The buffer cannot use tmpfs, so a crash would lose the newest messages"},
		{func(s *Snapshot) { s.Buffer.Full = true }, Fault, "The buffer is full, and its oldest messages are being dropped"},
		{func(s *Snapshot) { s.Buffer.LastDrop = new(Seconds(61)) }, Fault, "The buffer lost messages 1m 1s ago"},
		{func(s *Snapshot) {
			s.Lanes[0].LastDrop = new(Seconds(0))
			s.Lanes[0].Dropped = 1200
		}, Fault, "The queue's normal lane overflowed 0s ago, and has dropped 1,200 messages"},
		{func(s *Snapshot) {
			s.Uplinks[0].Refusing = true
			s.Uplinks[0].LastError = "quota"
		}, Fault, "Uplink cloud is connected, but its server refuses messages: quota"},
		{func(s *Snapshot) {
			s.Uplinks[0].State = Down
			s.Uplinks[0].LastError = "EOF"
		}, Fault, "Uplink cloud has been down for 1h 0m: EOF"},
		{func(s *Snapshot) {
			s.Uplinks = nil
			s.Devices[4].State = Offline
		}, Fault, "Device d4 has been offline for 0s"},
		{func(s *Snapshot) {
			for i := range s.Devices {
				s.Devices[i].State = Offline
			}
		}, Fault, "5 devices are offline: d0, d1, d2 and 2 more"},
	} {
		s := working(5)
		c.change(s)
		s.Judge()
		first := ""
		if len(s.Problems) > 0 {
			first = s.Problems[0].String()
		}
		if s.Health != c.health || first != c.first {
			t.Errorf("got %s %q, want %s %q", s.Health, first, c.health, c.first)
		}
	}
}

func TestTrendsFollowRatesResetsAndDrains(t *testing.T) {
	var trends Trends
	now := time.Unix(0, 0)
	key := Key{What: "n"}
	step := func(seconds time.Duration) *Trends {
		now = now.Add(seconds * time.Second)
		trends.Begin(now)
		return &trends
	}
	for i, c := range []struct {
		after       time.Duration
		value, rate float64
	}{{0, 1000, 0}, {2, 1020, 10}, {8, 1100, 10}, {5, 1100, 0}, {1, 1160, 10}, {1, 3, 0}, {1, 8, 5}} {
		if got := step(c.after).Counter(key, c.value, 5*time.Second).Rate(); got != c.rate {
			t.Errorf("look %d: rate %v, want %v", i, got, c.rate)
		}
	}
	step(1)
	step(1)
	if len(trends.trends) > 0 {
		t.Error("a number that is no longer looked at was kept")
	}
	for i, c := range []struct {
		backlog   float64
		connected bool
		want      *Drain
	}{
		{backlog: 50, connected: true},
		{backlog: 900},
		{backlog: 1000, connected: true, want: &Drain{From: 1000}},
		{backlog: 750, connected: true, want: &Drain{From: 1000, Done: 0.25, Left: 30}},
		{backlog: 8, connected: true},
		{backlog: 50, connected: true},
	} {
		got := step(10).Gauge(key, c.backlog, time.Minute).Drain(c.connected, 10)
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("look %d: drain %+v, want %+v", i, got, c.want)
		}
	}
}

func reading(device string, names []string, values ...message.Value) *message.Message {
	return &message.Message{Device: device, Schema: message.NewSchema(message.Telemetry, names...), Values: values}
}

func BenchmarkJudgeAndMetrics(b *testing.B) {
	for _, n := range []int{200, 2000} {
		b.Run(fmt.Sprint(n, "devices"), func(b *testing.B) {
			s := working(n)
			b.ReportAllocs()
			for b.Loop() {
				s.Judge()
				s.Metrics()
			}
		})
	}
}
