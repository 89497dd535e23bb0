package drivers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// batches records which devices' readings come together, and how long after their round began.
type batches struct {
	start time.Time

	mu      sync.Mutex
	holds   int
	waiting []string
	passed  []batch
}

type batch struct {
	after   time.Duration
	devices []string
}

func (b *batches) Hold() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds++
}

func (b *batches) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds--
	b.pass()
}

func (b *batches) push(m *message.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.Schema.Type == message.Telemetry {
		b.waiting = append(b.waiting, m.Device)
	}
	if b.holds == 0 {
		b.pass()
	}
}

func (b *batches) pass() {
	if len(b.waiting) > 0 {
		b.passed = append(b.passed, batch{after: time.Since(b.start), devices: b.waiting})
		b.waiting = nil
	}
}

// secondRound polls each device twice, a second apart, and returns the batches of the second round.
// A device takes the given times to answer.
func secondRound(t *testing.T, devices map[string][2]time.Duration) []batch {
	time.Sleep(time.Second - (time.Since(gridStart)%time.Second+time.Second)%time.Second)
	b := &batches{start: time.Now().Add(time.Second)}
	rounds := NewRounds(b)
	ctx, cancel := context.WithTimeout(t.Context(), 1900*time.Millisecond)
	defer cancel()
	var polling sync.WaitGroup
	for name, takes := range devices {
		feed := NewFeed(name, message.Normal, b.push, slog.New(slog.DiscardHandler))
		feed.PollIn(rounds)
		polling.Go(func() {
			polls := 0
			feed.Poll(ctx, time.Second, func(context.Context) (*message.Message, error) {
				time.Sleep(takes[polls])
				polls++
				return feed.Message(message.NewSchema(message.Telemetry), nil), nil
			})
		})
	}
	polling.Wait()
	if b.holds != 0 || len(rounds.rounds) != 0 {
		t.Errorf("%d holds and %d rounds outlast the polls", b.holds, len(rounds.rounds))
	}
	return slices.DeleteFunc(b.passed, func(passed batch) bool { return passed.after < 0 })
}

func TestARoundGathersQuickDevicesAndWaitsForNoOther(t *testing.T) {
	const us, ms = time.Microsecond, time.Millisecond
	for name, c := range map[string]struct {
		devices map[string][2]time.Duration
		want    []batch
	}{
		"a lone device": {
			map[string][2]time.Duration{"a": {100 * us, 100 * us}},
			[]batch{{100 * us, []string{"a"}}},
		},
		"quick devices and a slow one": {
			map[string][2]time.Duration{"a": {100 * us, 100 * us}, "b": {300 * us, 300 * us}, "slow": {50 * ms, 50 * ms}},
			[]batch{{300 * us, []string{"a", "b"}}, {50 * ms, []string{"slow"}}},
		},
		"a quick device that stalls": {
			map[string][2]time.Duration{"a": {100 * us, 100 * us}, "b": {300 * us, 500 * ms}},
			[]batch{{quickPoll, []string{"a"}}, {500 * ms, []string{"b"}}},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := secondRound(t, c.devices)
			same := func(a, b batch) bool { return a.after == b.after && slices.Equal(a.devices, b.devices) }
			if !slices.EqualFunc(got, c.want, same) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		})
	}
}
