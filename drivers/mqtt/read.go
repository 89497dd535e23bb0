package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// gathering is how long Read waits for a device's other topics, after the first.
const gathering = 250 * time.Millisecond

// Read returns what has come within offline_after, or a minute, and otherwise waits for the
// next message. For an entry that stands for many, it gives the device that was heard last.
func (d *device) Read(ctx context.Context) (*message.Message, error) { return d.read(ctx, "") }

// read is Read for the member with the given id, if that is not empty.
func (d *device) read(ctx context.Context, id string) (*message.Message, error) {
	if d.schema == nil && d.Topic == nil {
		return nil, errors.New("the device has no points that can be read")
	}
	if _, err := d.broker.connection(ctx); err != nil {
		return nil, err
	}
	for {
		m, arrival, err := d.tryRead(id)
		if m != nil || err != nil {
			return m, err
		}
		select {
		case <-arrival:
			link.Sleep(ctx, gathering)
		case <-ctx.Done():
			return nil, d.nothingCame(id)
		}
	}
}

// tryRead returns a reading, or else a channel that the entry's next one closes.
func (d *device) tryRead(id string) (*message.Message, <-chan struct{}, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	from := d.lastHeard
	if id != "" {
		from = d.members[id]
	}
	if from != nil {
		if m := recentValues(from.feed, cmp.Or(d.OfflineAfter, time.Minute)); m != nil {
			return d.asDeclared(m), nil, d.failure
		}
	}
	if d.arrival == nil {
		d.arrival = make(chan struct{})
	}
	return nil, d.arrival, d.failure
}

// recentValues returns the values that are no older than limit, dated by the oldest of them, or nil if there are none.
// A device on a broker cannot be asked, so they are those that its feed has kept.
func recentValues(feed *drivers.Feed, limit time.Duration) *message.Message {
	offlineAt := feed.Status().OfflineAt
	now := clock.Now().Mono
	var names []string
	var values []message.Value
	var oldest *latest.Sample
	for _, p := range feed.Latest().All {
		if p.Value.Kind() == message.Absent || p.At <= offlineAt || p.Age(now) > limit {
			continue
		}
		if p.Clipped {
			p.Value = message.BadValue(latest.ErrClipped.Error())
		}
		names = append(names, p.Name)
		values = append(values, p.Value)
		if oldest == nil || p.At < oldest.At {
			oldest = &p.Sample
		}
	}
	if oldest == nil {
		return nil
	}
	m := feed.Message(message.NewSchema(message.Telemetry, names...), values)
	m.Stamp.Unix = oldest.Unix
	m.Stamp.Mono = oldest.At
	m.Stamp.Unsynced = oldest.Unsynced
	return m
}

// asDeclared gives a reading a place for each declared point, so that one that has not come is not taken for unknown.
func (s *spec) asDeclared(m *message.Message) *message.Message {
	if s.schema == nil {
		return m
	}
	values := make([]message.Value, len(s.schema.Names))
	for slot, name := range s.schema.Names {
		values[slot] = m.Get(name)
	}
	m.Schema = s.schema
	m.Values = values
	return m
}

func (d *device) nothingCame(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.passedOver != nil {
		return fmt.Errorf("no reading came in time; %w", d.passedOver)
	}
	on := d.subscriptions[len(d.subscriptions)-1].topic
	if own, err := on.forDevice(id); id != "" && err == nil {
		on = own
	}
	return cmp.Or(d.failure, fmt.Errorf("nothing was published in time on %s", on))
}
