//go:build !slim

package opcua

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"tidegate/internal/clock"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// overflowed marks the value after which a server's queue has dropped some (OPC 10000-4, 7.39).
const overflowed ua.StatusCode = 0x480

// changes turns a subscription's notifications into readings.
type changes struct {
	of        *device
	held      []message.Value // by slot, the last of each point
	next      uint32          // the sequence number that is due, or 0 before the first change
	refreshed time.Time
	gone      []bool // by slot, the server has said that it has no such node
	moved     bool   // a value was held back, because its path has to be followed again
	refused   bool   // the server would not watch a node that it has

	pending   []message.Value // the reading being put together, or nil
	pendingAt int64           // its source time in Unix milliseconds, or 0
}

func newChanges(d *device, missing []message.Value) changes {
	c := changes{of: d, refreshed: time.Now()}
	c.held = make([]message.Value, len(missing))
	c.gone = make([]bool, len(missing))
	for slot, v := range missing {
		if v.Kind() == message.Bad {
			c.fail(slot, v)
		}
	}
	return c
}

func (c *changes) fail(slot int, bad message.Value) { c.add(slot, bad, 0) }

// take reports what a message holds. One that holds nothing shows that the held values are still right.
func (c *changes) take(m *ua.NotificationMessage) error {
	// A keep-alive has the number of the next message, though some servers give it that of the last.
	isKeepAlive := len(m.NotificationData) == 0
	if c.next != 0 && m.SequenceNumber != c.next && (!isKeepAlive || m.SequenceNumber > c.next) {
		c.of.feed.Reject(errors.New("changes were lost: the server's notifications have a gap"))
		return errResubscribe
	}
	if !isKeepAlive {
		c.next = m.SequenceNumber%math.MaxUint32 + 1
	}
	for _, data := range m.NotificationData {
		switch n := data.Value.(type) {
		case *ua.DataChangeNotification:
			for _, item := range n.MonitoredItems {
				c.change(item)
			}
		case *ua.StatusChangeNotification:
			return fmt.Errorf("the server ended the subscription with %s", statusName(n.Status))
		}
	}
	c.flush()
	if c.moved {
		return errResubscribe
	}
	c.of.feed.Heard()
	if time.Since(c.refreshed) >= c.of.Refresh {
		c.refreshed = time.Now()
		c.pending = slices.Clone(c.held)
		c.pendingAt = 0
		c.flush()
	}
	return nil
}

func (c *changes) change(item *ua.MonitoredItemNotification) {
	if item.ClientHandle >= uint32(len(c.held)) {
		c.of.feed.Reject(errors.New("the server reported a node that was not subscribed to"))
		return
	}
	slot := int(item.ClientHandle)
	p := c.of.read[slot]
	if item.Value.Status&overflowed == overflowed {
		c.of.feed.Reject(fmt.Errorf("changes of %s were lost: the server's queue overflowed", p.Name))
	}
	if c.gone[slot] && len(p.path) > 0 && !isGone(item.Value.Status) {
		// Its id may have passed to another node.
		c.moved = true
		return
	}
	c.gone[slot] = isGone(item.Value.Status)
	var at int64
	// A point's first value is no change, and its timestamp may be years old.
	if c.of.SourceTime && c.held[slot].Kind() != message.Absent && !item.Value.SourceTimestamp.IsZero() {
		at = item.Value.SourceTimestamp.UnixMilli()
	}
	c.add(slot, p.decode(item.Value), at)
}

// add begins a new reading for a point's second value, and for a value of another time.
func (c *changes) add(slot int, v message.Value, at int64) {
	if c.pending != nil && (c.pending[slot].Kind() != message.Absent || at != c.pendingAt) {
		c.flush()
	}
	if c.pending == nil {
		c.pending = make([]message.Value, len(c.held))
		c.pendingAt = at
	}
	c.pending[slot] = v
	c.held[slot] = v
}

func (c *changes) flush() {
	if c.pending == nil {
		return
	}
	m := c.of.feed.Message(c.of.schema, c.pending)
	c.pending = nil
	if c.pendingAt != 0 {
		c.date(m, c.pendingAt)
	}
	c.of.feed.Report(m, c.of.attributes)
}

// date gives a reading the server's time, if that is plausible for a change that has only just been reported.
func (c *changes) date(m *message.Message, at int64) {
	now := m.Stamp
	offBy := time.Duration(at-now.Unix) * time.Millisecond
	switch {
	case now.Unsynced && time.UnixMilli(at).Year() >= 2020:
		m.Stamp = clock.Stamp{Unix: at, Mono: now.Mono}
	case offBy.Abs() < time.Hour+c.of.poll:
		m.Stamp = now.Shifted(at - now.Unix)
	default:
		c.of.feed.Reject(hint.New("a change was dated on arrival, since its source time is not plausible",
			"check the server's clock"))
		return
	}
	m.Received = now.Mono
}
