//go:build !slim

package mbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/mbus/telegram"
	"tidegate/drivers/payload"
	"tidegate/drivers/serialport"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

type device struct {
	*spec
	feed    *drivers.Feed
	bus     *bus
	release func()
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	b, release := drivers.Share(host, s.endpoint, func() *bus { return newBus(s.endpoint, host.Trace) })
	return &device{spec: s, feed: feed, bus: b, release: release}
}

func (d *device) Close() { d.release() }

func (d *device) Write(context.Context, string, message.Value) error { return drivers.ErrNotWritable }

func (d *device) BusUse() drivers.BusUse { return d.bus.use.Use(d.bus.name) }

func (d *device) Run(ctx context.Context) {
	var before []string
	d.feed.Poll(ctx, d.poll, func(ctx context.Context) (*message.Message, error) {
		row, err := d.readOnceReachable(ctx)
		if err != nil {
			return nil, err
		}
		names := slices.Clone(row.Names)
		for _, name := range before {
			if !slices.Contains(names, name) {
				row.Add(name, drivers.Unavailable)
			}
		}
		before = names
		return d.message(row), nil
	})
}

// readOnceReachable keeps trying to open the bus, so that a converter that starts after the gateway does not cost a whole poll.
func (d *device) readOnceReachable(ctx context.Context) (payload.Row, error) {
	backoff := serialport.Backoff()
	giveUp := time.Now().Add(d.poll - time.Minute)
	for {
		row, err := d.readRecords(ctx)
		if _, again := errors.AsType[unreachable](err); !again || time.Now().After(giveUp) || ctx.Err() != nil {
			return row, err
		}
		d.feed.Failed(err)
		d.feed.Progress()
		if !backoff.Wait(ctx) {
			return row, ctx.Err()
		}
	}
}

func (d *device) Read(ctx context.Context) (*message.Message, error) {
	row, err := d.readRecords(ctx)
	if err != nil {
		return nil, err
	}
	return d.message(row), nil
}

// readRecords fails as a whole if a telegram is missing.
func (d *device) readRecords(ctx context.Context) (row payload.Row, _ error) {
	r := readout{
		master: &master{bus: d.bus, timeout: d.timeout, retries: d.retries, progress: d.feed.Progress, reject: d.feed.Reject},
		meter:  d.meter,
	}
	err := d.bus.hold(ctx, d.feed.Progress, func() error {
		if err := r.begin(ctx); err != nil {
			return fmt.Errorf("%v: %w", d.meter, err)
		}
		for range cmp.Or(d.telegrams, defaultTelegrams) {
			more, err := r.next(ctx)
			if err != nil {
				return fmt.Errorf("%v, telegram %d: %w", d.meter, len(r.telegrams)+1, err)
			}
			row = rowOf(r.telegrams)
			if !more || d.hasEveryPoint(row) {
				return nil
			}
		}
		if d.telegrams == 0 {
			d.feed.Reject(hint.With(fmt.Errorf("the meter has over %d telegrams, and the rest were not read", defaultTelegrams),
				"set `telegrams` to the number that you need"))
		}
		return nil
	})
	return row, err
}

func (d *device) hasEveryPoint(row payload.Row) bool {
	missing := func(record string) bool { return !slices.Contains(row.Names, record) }
	return len(d.records) > 0 && !slices.ContainsFunc(d.records, missing)
}

// rowOf numbers the records that a meter describes alike. One without a value keeps its number, so that none takes its name.
func rowOf(telegrams []telegram.Telegram) (row payload.Row) {
	row.Add("meter_id", message.TextValue(telegrams[0].Identity.ID()))
	row.Add("meter_status", message.IntValue(int64(telegrams[0].Status)))
	taken := map[string]bool{}
	for _, t := range telegrams {
		for _, record := range t.Records {
			name := record.Name
			for n := 2; taken[name]; n++ {
				name = fmt.Sprint(record.Name, "_", n)
			}
			taken[name] = true
			// Healthy meters send such a record after the present value, to tell of their last error.
			if record.Value != telegram.ErrorState || !row.Get(record.Name).Good() {
				row.Add(name, record.Value)
			}
		}
	}
	return row
}

func (d *device) message(row payload.Row) *message.Message {
	if len(d.points) == 0 {
		return d.feed.Message(message.NewSchema(message.Telemetry, row.Names...), row.Values)
	}
	values := make([]message.Value, len(d.points))
	for i, record := range d.records {
		switch v := row.Get(record); {
		case v.Kind() == message.Absent:
			values[i] = message.BadValue(fmt.Sprintf("the meter sent no record `%s`%s", record, conf.Suggest(record, row.Names)))
		case v.Kind() == message.Text && d.scalings[i] != nil:
			values[i] = message.BadValue("the record is text, which cannot be scaled")
		default:
			values[i] = d.scalings[i].Apply(v)
		}
	}
	return d.feed.Message(d.schema, values)
}
