package httpdevice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// maxSenders is the most devices that one entry's pushes may name.
const maxSenders = 1000

// sender is the device that pushes, or one of those that an entry's pushes name. The inbox's lock guards it.
type sender struct {
	feed  *drivers.Feed
	heard time.Time // of its last reading, or else when it was opened
}

// senderOf returns the device that a push is from.
func (d *device) senderOf(body []byte) (*sender, error) {
	in := d.inbox
	if d.Push.Device == nil {
		return in.senders[""], nil
	}
	document, _ := payload.ParseJSON(body)
	id := d.Push.Device.Value(document)
	if id.Kind() != message.Text && !id.IsNumber() {
		return nil, errors.New("it has no text or number at `device`")
	}
	if known := in.senders[id.String()]; known != nil {
		return known, nil
	}
	if d.Member(id.String()) == nil {
		return nil, fmt.Errorf("%.40q cannot name a device", id.String())
	}
	if len(in.senders) >= maxSenders {
		d.forgetSilent()
	}
	if len(in.senders) >= maxSenders {
		return nil, fmt.Errorf("%.40q is one device more than the limit of %d", id.String(), maxSenders)
	}
	added := &sender{feed: d.feed.Member(d.feed.Name()+"/"+id.String(), d.log)}
	in.senders[id.String()] = added
	return added, nil
}

// forgetSilent makes room, by dropping the devices that have been silent for offline_after, or else an hour.
func (d *device) forgetSilent() {
	for id, s := range d.inbox.senders {
		if time.Since(s.heard) > cmp.Or(d.Push.OfflineAfter, time.Hour) {
			s.feed.Failed(d.nothingCame())
			s.feed.Forget()
			delete(d.inbox.senders, id)
		}
	}
}

func (d *device) checkSilence() {
	d.inbox.mu.Lock()
	defer d.inbox.mu.Unlock()
	for _, s := range d.inbox.senders {
		if time.Since(s.heard) > d.Push.OfflineAfter && s.feed.Status().State != drivers.Offline {
			s.feed.Failed(d.nothingCame())
		}
	}
}

func (d *device) nothingCame() error {
	return hint.New("the device has pushed nothing in time",
		fmt.Sprintf("check that it sends to %s at %s, with its token", d.Push.Path, d.Push.Listen))
}

// awaitPush returns the last push if it came within offline_after, or a minute, and otherwise waits
// for the next. With a name, that push must be from the device of that name.
func (d *device) awaitPush(ctx context.Context, name string) (*message.Message, error) {
	in := d.inbox
	if err := in.listener.start(); err != nil {
		return nil, err
	}
	for {
		in.mu.Lock()
		last := in.last
		fresh := time.Since(in.lastAt) < cmp.Or(d.Push.OfflineAfter, time.Minute)
		arrival := in.arrival
		in.mu.Unlock()
		if last != nil && fresh && (name == "" || name == last.Device) {
			return copyOf(last), nil
		}
		select {
		case <-arrival:
		case <-ctx.Done():
			return nil, d.nothingCame()
		}
	}
}

func copyOf(m *message.Message) *message.Message {
	copied := *m
	copied.Values = slices.Clone(m.Values)
	return &copied
}

// Member implements drivers.Group.
func (d *device) Member(id string) drivers.Device {
	name := d.feed.Name() + "/" + id
	if d.Push == nil || d.Push.Device == nil || id == "" || !conf.ValidName(name) {
		return nil
	}
	return member{entry: d, name: name}
}

// member reads one of the devices of an entry, which runs and closes them all.
type member struct {
	entry *device
	name  string
}

func (member) Run(context.Context) {}
func (member) Close()              {}

func (m member) Read(ctx context.Context) (*message.Message, error) {
	return m.entry.awaitPush(ctx, m.name)
}

func (member) Write(context.Context, string, message.Value) error { return drivers.ErrNotWritable }
