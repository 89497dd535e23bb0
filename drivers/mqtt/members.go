package mqtt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

const (
	// idleAfter is the silence after which a device with no `offline_after` gives its place to a new one.
	idleAfter = time.Hour
	// searchPause is the time between searches for such a device, while there is none.
	searchPause = time.Second
)

var errReplaced = errors.New("it has been silent for over an hour, and a new device has taken its place among `max_devices`")

// member is one of the devices that an entry stands for. The device's lock guards it.
type member struct {
	feed  *drivers.Feed
	heard time.Time
	gone  bool
	// cutOff says that the broker, and not the device, is the last known reason why it is gone.
	cutOff bool
}

// Member implements drivers.Group.
func (d *device) Member(id string) drivers.Device {
	if !d.many || id == "" || !conf.ValidName(d.name+"/"+id) {
		return nil
	}
	return memberDevice{entry: d, id: id}
}

// memberDevice reads and writes one of the devices of an entry, which runs and closes them all.
type memberDevice struct {
	entry *device
	id    string
}

func (memberDevice) Run(context.Context) {}
func (memberDevice) Close()              {}

func (m memberDevice) Read(ctx context.Context) (*message.Message, error) {
	return m.entry.read(ctx, m.id)
}

func (m memberDevice) Write(ctx context.Context, point string, value message.Value) error {
	_, err := m.Ask(ctx, point, value)
	return err
}

func (m memberDevice) Ask(ctx context.Context, point string, value message.Value) (message.Value, error) {
	return m.entry.ask(ctx, m.id, point, value)
}

// member returns the device that has just been heard.
func (d *device) member(id string) (*member, error) {
	m := d.members[id]
	if m == nil {
		name := d.name + "/" + id
		if id == "" || !conf.ValidName(name) {
			return nil, fmt.Errorf("%.40q cannot name a device", id)
		}
		if len(d.members) >= d.MaxDevices && !d.evict() {
			return nil, fmt.Errorf("%.40q is one device more than `max_devices`, %d, and the others are all in use", id,
				d.MaxDevices)
		}
		m = &member{feed: d.feed.Member(name, d.log)}
		d.members[strings.Clone(id)] = m
	}
	m.heard = time.Now()
	m.gone = false
	return m, nil
}

// evict forgets the device that has been silent for longest, of those that are offline or idle.
func (d *device) evict() bool {
	if time.Now().Before(d.nextSearch) {
		return false
	}
	var oldest *member
	var oldestID string
	for id, m := range d.members {
		idle := d.OfflineAfter == 0 && time.Since(m.heard) > idleAfter
		if (m.gone || idle) && (oldest == nil || m.heard.Before(oldest.heard)) {
			oldest = m
			oldestID = id
		}
	}
	if oldest == nil {
		d.nextSearch = time.Now().Add(searchPause)
		return false
	}
	if !oldest.gone {
		d.lose(oldest, errReplaced)
	}
	oldest.feed.Forget()
	delete(d.members, oldestID)
	return true
}

func (d *device) checkSilence() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.members {
		if !m.gone && time.Since(m.heard) > d.OfflineAfter {
			d.lose(m, fmt.Errorf("no message for %v", d.OfflineAfter))
		}
	}
}

func (d *device) lose(m *member, err error) {
	m.gone = true
	m.cutOff = false
	m.feed.Failed(err)
	d.nextSearch = time.Time{}
}
