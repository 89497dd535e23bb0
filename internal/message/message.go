package message

import (
	"math/rand/v2"
	"slices"

	"tidegate/internal/clock"
)

// Lane is a message's priority. High is always served before Normal.
type Lane uint8

// The lanes.
const (
	Normal Lane = iota
	High
	// Alarm is the front of the high lane. The buffer moves alarm events there,
	// so that they keep their order and overtake everything else.
	Alarm
)

// Lanes lists the lanes that a source or a rule can choose, in the order that they are served.
var Lanes = [...]Lane{High, Normal}

// BufferLanes lists the lanes of the buffer and the uplinks, in the order that they are served.
var BufferLanes = [...]Lane{Alarm, High, Normal}

func (l Lane) String() string {
	if l == Normal {
		return "normal"
	}
	return "high"
}

// Epoch tells one run of sequence numbers from another. It is drawn at random
// and never read back for new messages, so a copy of the gateway's state cannot repeat it.
type Epoch uint32

// NewEpoch returns a random epoch, which is never 0.
func NewEpoch() Epoch { return Epoch(1 + rand.Uint32N(1<<32-1)) }

// Message is a reading or an event: one value for each name in its schema.
//
// Whoever holds a message may change its fields until it is buffered, after
// which it is read-only. The contents of Values are shared and never change
// once the message has left its maker: replace the slice instead.
type Message struct {
	Schema *Schema
	Device string // empty for events about the gateway itself
	Values []Value
	Stamp  clock.Stamp
	Lane   Lane
	// Summary says that it stands for a period of its own, so that no later message takes its place. The buffer does not keep this.
	Summary bool
	// Setup tells readings that were taken under different settings of their device apart. It is 0 if not known.
	Setup uint32
	// Received is when it reached the gateway, on the monotonic clock. It is set only if Stamp is the device's own.
	Received int64

	// Epoch and Seq identify the message. The buffer sets them; Seq starts at 1.
	Epoch Epoch
	Seq   uint64

	Uplinks []string // the uplinks that it goes to; nil means all
	Receipt func()   // if set, called by Settle
	Changes []Change // to durable state; the buffer takes them off
}

// Settle tells the source that m has been buffered, filtered out or counted as
// dropped. Whoever does one of these calls it.
func (m *Message) Settle() {
	if receipt := m.Receipt; receipt != nil {
		m.Receipt = nil
		receipt()
	}
}

// Get returns the named value, which is Absent if m has none.
func (m *Message) Get(name string) Value {
	if slot, ok := m.Schema.Slot(name); ok {
		return m.Values[slot]
	}
	return Value{}
}

// GoesTo reports whether m is routed to the named uplink.
func (m *Message) GoesTo(uplink string) bool {
	return m.Uplinks == nil || slices.Contains(m.Uplinks, uplink)
}

// Size estimates the memory that m holds, in bytes.
func (m *Message) Size() int {
	size := 176 + 16*len(m.Values)
	for _, v := range m.Values {
		if v.tag != intTag {
			size += len(v.Text())
		}
	}
	return size
}

// Field is a named value of an event.
type Field struct {
	Name  string
	Value Value
}

// TextField returns a field that holds text.
func TextField(name, text string) Field { return Field{name, TextValue(text)} }

// IntField returns a field that holds an integer.
func IntField(name string, n int64) Field { return Field{name, IntValue(n)} }

// NewEvent returns a message of the given type, stamped now.
func NewEvent(eventType, device string, lane Lane, fields ...Field) *Message {
	names := make([]string, len(fields))
	values := make([]Value, len(fields))
	for i, f := range fields {
		names[i] = f.Name
		values[i] = f.Value
	}
	return &Message{Schema: NewSchema(eventType, names...), Device: device, Values: values, Stamp: clock.Now(), Lane: lane}
}

// Loss sums up messages that were dropped for one reason.
type Loss struct {
	Count    int64
	From, To int64 // the range of their timestamps, in Unix milliseconds
}

// Add counts m as lost.
func (l *Loss) Add(m *Message) {
	if l.Count == 0 {
		l.From = m.Stamp.Unix
		l.To = m.Stamp.Unix
	}
	l.Count++
	l.From = min(l.From, m.Stamp.Unix)
	l.To = max(l.To, m.Stamp.Unix)
}

// Event reports the loss upstream.
func (l Loss) Event(reason string, lane Lane, more ...Field) *Message {
	return NewEvent(Dropped, "", High, append([]Field{
		TextField("reason", reason), TextField("lane", lane.String()),
		IntField("count", l.Count), IntField("from", l.From), IntField("to", l.To),
	}, more...)...)
}
