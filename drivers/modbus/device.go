package modbus

import (
	"context"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

type device struct {
	*spec
	feed    *drivers.Feed
	bus     *bus
	release func()
	hangUp  func()  // stops waiting for a converter that dials in
	totals  *totals // nil if no point is rising

	// These belong to whoever has the turn.
	reader   reader
	renewals map[*field]*renewal

	// These belong to Run.
	polling  *call
	health   health
	next     []time.Time // when each group is due
	due      []bool
	hadValue []bool // for each optional point, whether it had a value when it was last polled
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	hangUp := func() {}
	if s.caller != nil {
		listening := *s
		listening.station, hangUp = s.caller.Open(host)
		s = &listening
	}
	d := &device{spec: s, hangUp: hangUp, feed: feed, reader: reader{profile: s.profile, blocks: s.blocks, feed: feed}}
	d.bus, d.release = shareBus(host, s.URL)
	d.next = make([]time.Time, len(s.periods))
	d.due = make([]bool, len(s.periods))
	d.hadValue = make([]bool, len(s.optional))
	pollRank := normalPoll
	if s.high {
		pollRank = highPoll
	}
	d.polling = newCall(d.bus, &s.Link, newTicket(pollRank, feed), s.markers)
	if s.rising != nil {
		d.totals = loadTotals(host, s, feed.Log())
	}
	return d
}

func (d *device) Run(ctx context.Context) {
	if d.Broadcast && !slices.ContainsFunc(d.periods, func(period time.Duration) bool { return period != 0 }) {
		d.feed.Heard() // nothing will ever answer
	}
	d.feed.Poll(ctx, d.tick, d.poll)
	d.health.setLiveness(d.bus, untried)
}

func (d *device) Close() {
	d.release()
	d.hangUp()
}

// BusUse implements drivers.OnBus.
func (d *device) BusUse() drivers.BusUse {
	return drivers.BusUse{
		Name:     d.URL.name(),
		Busy:     d.bus.used(),
		Requests: d.bus.requests.Load(),
		Failures: d.bus.failures.Load(),
	}
}

// command runs use with the bus to itself, ahead of polls.
func (d *device) command(ctx context.Context, use func(*call) error) error {
	c := newCall(d.bus, &d.Link, newTicket(command, nil), d.markers)
	if err := c.begin(ctx); err != nil {
		return err
	}
	defer c.end()
	return use(c)
}

// Read fetches every point, whenever and however it is sent.
func (d *device) Read(ctx context.Context) (m *message.Message, err error) {
	err = d.command(ctx, func(c *call) error {
		values, err := d.reader.read(c, nil)
		if err == nil {
			d.omitUnimplemented(values, nil)
			d.totals.check(values)
			m = d.feed.Message(d.schema, values)
		}
		return err
	})
	return m, err
}

// poll reads the points that are due. Those that are not are Absent in its message.
func (d *device) poll(ctx context.Context) (*message.Message, error) {
	now := time.Now()
	if d.health.resting(d.bus, now) {
		return nil, nil
	}
	for group, period := range d.periods {
		d.due[group] = period == d.tick || period != 0 && !now.Add(d.tick/2).Before(d.next[group])
	}
	values, err := d.readDue(ctx)
	if err != nil {
		clear(d.next)
		return nil, err
	}
	if !slices.Contains(d.due, true) {
		return nil, nil
	}
	for group, period := range d.periods {
		if d.due[group] && period != d.tick {
			d.next[group] = d.next[group].Add(period)
			if d.next[group].Before(now) {
				d.next[group] = now.Add(period)
			}
		}
	}
	d.omitUnimplemented(values, d.hadValue)
	if d.optional != nil && !slices.ContainsFunc(values, func(v message.Value) bool { return v.Kind() != message.Absent }) {
		d.feed.Heard()
		return nil, nil
	}
	d.totals.check(values)
	m := d.feed.Message(d.schema, values)
	if d.attributes == nil {
		return m, nil
	}
	d.feed.Report(m, d.attributes)
	return nil, nil
}

func (d *device) readDue(ctx context.Context) ([]message.Value, error) {
	c := d.polling
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	defer c.end()
	if !slices.Contains(d.due, true) {
		d.renew(c)
		return nil, nil
	}
	d.health.beforePoll(c)
	values, err := d.reader.read(c, d.due)
	d.health.afterPoll(c, err)
	if err != nil {
		d.notePollFailure(err)
		return nil, err
	}
	d.renew(c)
	return values, nil
}
