package drivers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// poll runs a feed for a minute of fake time, and returns the types of its messages.
func poll(t *testing.T, read func(n int) error) (feed *Feed, types []string) {
	feed = NewFeed("meter", message.Normal, func(m *message.Message) { types = append(types, m.Schema.Type) },
		slog.New(slog.DiscardHandler))
	// Start on the grid, so that the first period is a whole one.
	time.Sleep(time.Second - (time.Since(gridStart)%time.Second+time.Second)%time.Second)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute-time.Millisecond)
	defer cancel()
	n := 0
	feed.Poll(ctx, time.Second, func(context.Context) (*message.Message, error) {
		n++
		if err := read(n); err != nil {
			return nil, err
		}
		return feed.Message(message.NewSchema(message.Telemetry), nil), nil
	})
	return feed, types
}

func TestPollsDueDuringASlowOneAreSkippedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed, _ := poll(t, func(n int) error {
			time.Sleep(30 * time.Millisecond)
			if n == 10 {
				time.Sleep(5700 * time.Millisecond)
			}
			return nil
		})
		if s := feed.Status(); s.Readings != 55 || s.Overruns != 5 {
			t.Errorf("got %d readings and %d overruns in 60 periods, want 55 and 5", s.Readings, s.Overruns)
		}
	})
}

func TestAnOutageIsOneEventEachWayAndNoReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed, types := poll(t, func(n int) error {
			if n > 1 && n < 60 {
				return errors.New("no reply")
			}
			return nil
		})
		want := []string{"online", "telemetry", "offline", "online", "telemetry"}
		if !slices.Equal(types, want) || feed.Status().Failures != 58 {
			t.Errorf("got %v and %d failures, want %v and 58", types, feed.Status().Failures, want)
		}
	})
}

func TestAdmitComparesLimitsExactly(t *testing.T) {
	p := Point{Writable: true, Min: message.DecimalValue(1, 1), Max: message.IntValue(1 << 53)}
	for _, c := range []struct {
		value message.Value
		want  error
	}{
		{message.Float32Value(0.1), nil},
		{message.IntValue(1 << 53), nil},
		{message.IntValue(1<<53 + 1), ErrInvalidValue},
		{message.DecimalValue(99999, 6), ErrInvalidValue},
		{message.TextValue("5"), ErrInvalidValue},
		{message.Value{}, ErrInvalidValue},
	} {
		if err := p.Admit(c.value); !errors.Is(err, c.want) {
			t.Errorf("%v: got %v, want %v", c.value, err, c.want)
		}
	}
	if err := new(Point).Admit(message.IntValue(1)); !errors.Is(err, ErrNotWritable) {
		t.Errorf("a point is writable by default: %v", err)
	}
}

func TestOneFreezeIsNoRepeatedOverrun(t *testing.T) {
	for slowPolls, want := range map[int]int64{1: 0, 3: 10} {
		synctest.Test(t, func(t *testing.T) {
			feed, _ := poll(t, func(n int) error {
				if n >= 10 && n < 10+slowPolls {
					time.Sleep(6 * time.Second)
				}
				return nil
			})
			if got := feed.Status().RepeatedOverruns; got != want {
				t.Errorf("%d slow polls gave %d repeated overruns, want %d", slowPolls, got, want)
			}
		})
	}
}

func TestAFreezeAfterAHiccupCountsOnlyAsTheHiccupDid(t *testing.T) {
	for hiccupAt, want := range map[int]int64{5: 0, 35: 1} {
		synctest.Test(t, func(t *testing.T) {
			feed, _ := poll(t, func(n int) error {
				switch n {
				case hiccupAt:
					time.Sleep(2 * time.Second)
				case 40:
					time.Sleep(10 * time.Second)
				}
				return nil
			})
			if got := feed.Status().RepeatedOverruns; got != want {
				t.Errorf("a hiccup at poll %d gave %d repeated overruns, want %d", hiccupAt, got, want)
			}
		})
	}
}
