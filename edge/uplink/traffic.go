package uplink

import (
	"context"
	"sync"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/link"
	"tidegate/internal/state"
)

// trafficPeriod is how often the day's count is noted.
const trafficPeriod = 10 * time.Second

// day is the bytes of one day.
type day struct {
	Day      int64 `json:"day"` // since 1970, in UTC
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	partial  bool  // a power cut has taken some of the count
}

func (d *day) Fields(c *state.Codec) {
	c.Int64(&d.Day)
	c.Int64(&d.Sent)
	c.Int64(&d.Received)
	c.Bool(&d.partial)
	if c.Behind() {
		d.partial = true
	}
}

// traffic keeps the day's bytes across restarts.
type traffic struct {
	store *state.Store
	key   state.Key
	meter *link.Meter
	saved day

	mu             sync.Mutex
	today          day
	sent, received int64 // of the meter, already in today
}

func loadTraffic(env Env) *traffic {
	t := &traffic{store: env.Store, key: state.Key{Owner: "uplink.traffic", Name: env.Name}, meter: env.Meter}
	// The first release kept the count in a file.
	_ = t.store.Import(func() (map[state.Key]state.Record, error) {
		released := &day{}
		released.partial = env.State.Load("traffic", released) != nil
		return map[state.Key]state.Record{t.key: released}, nil
	}, env.State.Path("traffic"))
	t.store.Load(t.key, &t.today)
	t.saved = t.today
	return t
}

// update returns the day's count. A clock that is not set begins no new day.
func (t *traffic) update(now clock.Stamp) day {
	t.mu.Lock()
	defer t.mu.Unlock()
	if number := now.Unix / (24 * time.Hour).Milliseconds(); !now.Unsynced && number != t.today.Day {
		t.today = day{Day: number}
	}
	sent := t.meter.Sent.Load()
	received := t.meter.Received.Load()
	t.today.Sent += sent - t.sent
	t.today.Received += received - t.received
	t.sent = sent
	t.received = received
	return t.today
}

func (t *traffic) run(ctx context.Context, now func() clock.Stamp) {
	for link.Sleep(ctx, trafficPeriod) {
		t.save(now())
	}
}

func (t *traffic) save(now clock.Stamp) {
	if today := t.update(now); today != t.saved {
		t.store.Note(t.key, &today)
		t.saved = today
	}
}
