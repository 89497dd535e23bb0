package mqtt

import (
	"container/list"
	"strings"
	"time"

	"tidegate/drivers/payload"
	"tidegate/internal/message"
)

// maxRecentBytes bounds what an entry keeps of its messages, beyond the last.
const maxRecentBytes = 2 << 20

// recent is the last reading on each topic, since a device on a broker cannot be asked. The device's lock guards it.
type recent struct {
	order      list.List // of *kept, oldest first
	byTopic    map[string]*list.Element
	bytes      int
	arrival    chan struct{} // closed by the next reading, if a Read waits
	passedOver error         // why the last message that gave no reading did not
}

type kept struct {
	message.Message
	topic   string
	from    *member
	outages int // of from, when this came
	arrived time.Time
	bytes   int
}

// current reports whether the device has stayed online since k came.
func (k *kept) current() bool { return k.outages == k.from.outages }

func (r *recent) remember(topic string, from *member, m *message.Message) {
	if before := r.byTopic[topic]; before != nil {
		r.drop(before)
	} else if r.byTopic == nil {
		r.byTopic = map[string]*list.Element{}
	}
	k := &kept{Message: *m, topic: strings.Clone(topic), from: from, outages: from.outages, arrived: time.Now()}
	k.bytes = m.Size() + len(topic)
	for _, name := range m.Schema.Names {
		k.bytes += 64 + 2*len(name) // its schema may be its own
	}
	r.byTopic[k.topic] = r.order.PushBack(k)
	r.bytes += k.bytes
	for r.bytes > maxRecentBytes && r.order.Len() > 1 {
		r.drop(r.order.Front())
	}
	if r.arrival != nil {
		close(r.arrival)
		r.arrival = nil
	}
}

func (r *recent) drop(e *list.Element) {
	k := r.order.Remove(e).(*kept)
	r.bytes -= k.bytes
	delete(r.byTopic, k.topic)
}

// lastOn returns the last reading on a topic, or nil.
func (r *recent) lastOn(topic string) *kept {
	if e := r.byTopic[topic]; e != nil {
		return e.Value.(*kept)
	}
	return nil
}

// merged is the values, no older than limit, of the device that was heard last, dated by
// the oldest message. If there are none, the channel says when there are.
func (r *recent) merged(limit time.Duration) (*message.Message, <-chan struct{}) {
	var row payload.Row
	var m *message.Message
	for e := r.order.Front(); e != nil; e = e.Next() {
		k := e.Value.(*kept)
		if time.Since(k.arrived) > limit || !k.current() || k.from != r.order.Back().Value.(*kept).from {
			continue
		}
		if m == nil {
			m = new(k.Message)
		}
		for i, name := range k.Schema.Names {
			row.Set(name, k.Values[i])
		}
	}
	if m == nil {
		if r.arrival == nil {
			r.arrival = make(chan struct{})
		}
		return nil, r.arrival
	}
	m.Schema = message.NewSchema(message.Telemetry, row.Names...)
	m.Values = row.Values
	return m, nil
}
