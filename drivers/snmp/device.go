//go:build !slim

package snmp

import (
	"context"
	"errors"
	"slices"

	"github.com/gosnmp/gosnmp"

	"tidegate/drivers"
	"tidegate/internal/message"
)

type device struct {
	*spec
	feed *drivers.Feed
	turn drivers.Turn // held for a reading or a write; it guards the rest

	session *session
	decoder *decoder
	atOnce  int // how many points a request may have
	rows    map[rowKey]row
	samples map[*field]sample // of the counters, at the last poll
	earlier map[*field]sample // at the poll before that
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	return &device{
		spec:    s,
		feed:    feed,
		turn:    drivers.NewTurn(),
		session: &session{agent: &s.agent, trace: host.Trace, progress: feed.Progress},
		decoder: newDecoder(),
		atOnce:  s.MaxPoints,
		rows:    map[rowKey]row{},
	}
}

func (d *device) Close() {
	d.turn.TakeToClose()
	defer d.turn.Release()
	d.session.close()
}

func (d *device) Run(ctx context.Context) {
	d.feed.Poll(ctx, d.poll, func(ctx context.Context) (*message.Message, error) {
		m, err := d.read(ctx, true)
		if err != nil {
			return nil, err
		}
		if drivers.AnyPresent(m.Values) {
			d.feed.Report(m, d.attributes)
		} else {
			d.feed.Heard()
		}
		return nil, nil
	})
}

// Read compares counters with earlier polls, and changes nothing for the next poll.
func (d *device) Read(ctx context.Context) (*message.Message, error) { return d.read(ctx, false) }

// reading is what has been gathered of one.
type reading struct {
	isPoll  bool
	values  []message.Value
	samples map[*field]sample
	moved   []*field // whose rows were not where they had been
}

func (d *device) read(ctx context.Context, isPoll bool) (*message.Message, error) {
	if err := d.turn.Take(ctx); err != nil {
		return nil, err
	}
	defer d.turn.Release()
	r := &reading{isPoll: isPoll, values: make([]message.Value, len(d.fields)), samples: map[*field]sample{}}
	fields := d.readable
	if isPoll {
		fields = d.polled
	}
	err := d.gather(ctx, fields, r)
	if err == nil && len(r.moved) > 0 {
		err = d.gather(ctx, slices.Clone(r.moved), r)
	}
	if err != nil {
		clear(d.rows) // the agent may come back with other rows
		return nil, err
	}
	if isPoll {
		d.earlier = d.samples
		d.samples = r.samples
	}
	return d.feed.Message(d.schema, r.values), nil
}

// gather asks the agent at least once, so that its silence is noticed even if there is nothing to read.
func (d *device) gather(ctx context.Context, fields []*field, r *reading) error {
	if err := d.findRows(ctx, fields); err != nil {
		return err
	}
	wanted := make([]*field, 0, len(fields))
	for _, f := range fields {
		if f.RowBy != "" && d.rows[f.row].problem != nil {
			r.values[f.slot] = message.BadValue(d.rows[f.row].problem.Error())
		} else {
			wanted = append(wanted, f)
		}
	}
	if len(wanted) == 0 {
		_, err := d.session.get(ctx, []string{sysUpTime})
		return err
	}
	for len(wanted) > 0 {
		batch := wanted[:min(d.atOnce, len(wanted))]
		err := d.fetch(ctx, batch, r)
		tooBig := errors.Is(err, refusal(gosnmp.TooBig))
		switch {
		case tooBig && len(batch) > 1:
			d.atOnce = len(batch) / 2
			continue
		case tooBig:
			r.values[batch[0].slot] = message.BadValue(err.Error())
		case err != nil:
			return err
		}
		wanted = wanted[len(batch):]
	}
	for _, f := range r.moved {
		delete(d.rows, f.row)
	}
	return nil
}

// fetch reads fields in one request, with the names of their rows and the uptime for their counters.
func (d *device) fetch(ctx context.Context, fields []*field, r *reading) error {
	names := make([]string, len(fields), len(fields)+2)
	include := func(name string) int {
		if i := slices.Index(names, name); i >= 0 {
			return i
		}
		names = append(names, name)
		return len(names) - 1
	}
	nameAt := make([]int, len(fields))
	uptimeAt := 0
	for i, f := range fields {
		names[i] = string(f.OID)
		if f.RowBy != "" {
			index := d.rows[f.row].index
			names[i] += index
			nameAt[i] = include(string(f.RowBy) + index)
		}
		if f.Counter != "" {
			uptimeAt = include(sysUpTime)
		}
	}
	got, err := d.session.get(ctx, names)
	if err != nil {
		return err
	}
	for i, f := range fields {
		raw := valueOf(got[i])
		if f.RowBy != "" && !f.row.namedBy(got[nameAt[i]]) {
			raw = rowMoved
			r.moved = append(r.moved, f)
		} else if f.Counter != "" {
			raw, r.samples[f] = f.follow(d.baseline(f, r.isPoll), got[i], got[uptimeAt], d.session)
			if raw.Kind() == message.Absent && !r.isPoll {
				raw = notCompared
			}
		}
		r.values[f.slot] = d.decoder.decode(f, raw)
	}
	return nil
}

// baseline is the sample to compare a counter with. A read may come just after a poll, and many agents
// refresh their counters only every few seconds, so a read takes a rate from the poll before the last.
func (d *device) baseline(f *field, isPoll bool) sample {
	if isPoll || f.Counter != "rate" {
		return d.samples[f]
	}
	if d.samples[f].pace < 0 {
		return sample{} // the last poll found a restart or a reset, or was the first
	}
	return d.earlier[f]
}
