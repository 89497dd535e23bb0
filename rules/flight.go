package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

const (
	// maxSteps bounds the nodes that one message passes, and maxCopies the copies that it makes.
	maxSteps  = 1000
	maxCopies = 1000
	// freshFor is how long a reading may raise an alarm or drive a write.
	freshFor = 10 * time.Second
)

var (
	errSteps  = fmt.Errorf("the message has passed the limit of %d nodes", maxSteps)
	errCopies = fmt.Errorf("the message has made the limit of %d copies", maxCopies)
	errStale  = fmt.Errorf("the reading is over %v old", freshFor)
	errEarly  = errors.New("a stop or reload released the message early")
	errUnfit  = errors.New("an earlier node failed to convert the message")
)

// flight is a message on its way through the nodes.
type flight struct {
	*message.Message
	device   *device
	node     *instance // where it is
	callers  *caller
	metadata map[string]string // nil until asked for; replaced, never changed
	steps    int

	// These are on the monotonic clock.
	at       int64 // when it was read, by the device's own account if that dates its messages
	received int64 // when it was read or reached the gateway, whatever the device's clock says
	born     int64 // from when its freshness counts
	heldAt   int64 // when its node took it; 0 if that has not

	repeats int64 // the milliseconds after which its source sends the next, if that is not a device
	spans   *span // the times that its deltas stand for, if a window takes them

	restraint restraint
	excused   int64 // the milliseconds that it waited for a write that failed, which do not age it for alarms

	side     bool // it is not buffered at its end
	directed bool // a relation or source has sent it, so nodes see it whatever its type
	early    bool // it has left a node before its time
	unfit    bool // a node has failed to reshape it, so any value may mean something else
	paused   bool // it has waited for a script or a costly expression
	owned    bool // Values is a copy that nothing else holds

	line  *line // that it came in by; nil if a node made it
	hurry error // if set, why it is not to wait for a script or a costly expression

	family  *family
	ticket  *ticket
	request *request
	trace   *trace
}

// caller is the stack of call nodes that a flight has yet to return to.
type caller struct {
	node  *instance
	outer *caller
}

// family is what the copies of one message share.
type family struct {
	copies    int
	buffered  []message.Message
	unsettled atomic.Int32
	receipt   func() // the original's, which is due once all have settled
}

func (k *family) settle() {
	if k.unsettled.Add(-1) == 0 {
		k.receipt()
	}
}

// repeats reports whether the family has already buffered the like of m, and otherwise remembers it.
func (k *family) repeats(m *message.Message) bool {
	for _, b := range k.buffered {
		if b.Device == m.Device && b.Stamp == m.Stamp && b.Lane == m.Lane && slices.Equal(b.Uplinks, m.Uplinks) &&
			b.Schema.Type == m.Schema.Type && slices.Equal(b.Schema.Names, m.Schema.Names) && slices.EqualFunc(b.Values, m.Values, exact.Same) {
			return true
		}
	}
	k.buffered = append(k.buffered, *m)
	return false
}

// room reports whether f may make that many more copies.
func (f *flight) room(copies int) bool {
	if f.family != nil {
		copies += f.family.copies
	}
	return copies <= maxCopies
}

func (f *flight) copy() *flight {
	if f.family == nil {
		f.family = &family{receipt: f.Receipt}
		if f.Receipt != nil {
			f.Receipt = f.family.settle
			f.family.unsettled.Store(1)
		}
	}
	f.family.copies++
	if f.Receipt != nil {
		f.family.unsettled.Add(1)
	}
	f.owned = false
	if f.ticket != nil {
		f.ticket.holders++
	}
	c := *f
	c.Message = new(*f.Message)
	return &c
}

// sideCopy returns a copy that is not buffered, keeps no place in line and returns to no call.
func (f *flight) sideCopy() *flight {
	c := f.copy()
	if c.ticket != nil {
		c.ticket.holders--
	}
	c.side = true
	c.ticket = nil
	c.callers = nil
	return c
}

// readAt is when m was read. A device that dates its own messages may claim a
// time to come, after which all its real readings would look old.
func (e *Engine) readAt(m *message.Message) int64 { return min(m.Stamp.Mono, e.now.Mono) }

// receivedAt is when m was read or reached the gateway, by the gateway's clock alone.
func (e *Engine) receivedAt(m *message.Message) int64 {
	return min(cmp.Or(m.Received, m.Stamp.Mono), e.now.Mono)
}

// stale returns an error if f is too old to act on.
func (f *flight) stale(now int64) error {
	switch {
	case f.early:
		return errEarly
	case now-f.born-f.excused > freshFor.Milliseconds():
		return errStale
	default:
		return nil
	}
}

// unconverted is failed, for a node that cannot say which values it would have
// changed. Unless the config deals with the failure, f then drives no write.
func (f *flight) unconverted(err error) outcome {
	f.unfit = f.unfit || err != nil && f.node.links[failure] == nil
	return failed(err)
}

func (f *flight) meta() map[string]string {
	if f.metadata == nil {
		f.metadata = map[string]string{"deviceName": f.Device, "deviceType": cmp.Or(f.device.profile, "default")}
		if f.Schema.Type == message.Telemetry {
			f.metadata["ts"] = strconv.FormatInt(f.Stamp.Unix, 10)
		}
	}
	return f.metadata
}

// setMeta sets keys to values, given in turn.
func (f *flight) setMeta(pairs ...string) {
	f.metadata = maps.Clone(f.meta())
	for pair := range slices.Chunk(pairs, 2) {
		f.metadata[pair[0]] = pair[1]
	}
}

// put replaces the value in a slot.
func (f *flight) put(slot int, v message.Value) {
	f.own()
	f.Values[slot] = v
}

func (f *flight) own() {
	if !f.owned {
		f.Values = append(make([]message.Value, 0, len(f.Values)+4), f.Values...)
		f.owned = true
	}
}

// fill replaces the type and all the values.
func (f *flight) fill(messageType string, fields []message.Field) {
	m := message.NewEvent(messageType, "", f.Lane, fields...)
	f.Schema = m.Schema
	f.Values = m.Values
	f.owned = true
}

func (f *flight) empty() bool {
	return !slices.ContainsFunc(f.Values, func(v message.Value) bool { return !isAbsent(v) })
}

// set gives f a value, adding its name if need be.
func (w *worker) set(f *flight, name string, v message.Value) {
	if slot, ok := f.Schema.Slot(name); ok {
		f.put(slot, v)
		return
	}
	f.own()
	f.Values = append(f.Values, v)
	f.Schema = planned(w, planKey{schema: f.Schema, name: name}, func() *message.Schema {
		return message.NewSchema(f.Schema.Type, append(slices.Clone(f.Schema.Names), name)...)
	})
}

// scope lets expressions see f.
func (w *worker) scope(f *flight) formula.Scope {
	w.current = f
	if w.currentMeta == nil {
		w.currentMeta = func() map[string]string { return w.current.meta() }
	}
	return formula.Scope{Message: f.Message, Profile: f.device.profile, Metadata: w.currentMeta}
}

// missing reports whether err says that a message lacks a value.
func missing(err error) bool {
	_, ok := errors.AsType[formula.MissingError](err)
	return ok
}

// plans caches what depends only on a schema, and a node or a name.
type plans struct {
	cached map[planKey]any
	names  int // in their schemas, which they keep in memory
}

type planKey struct {
	schema *message.Schema
	node   *node
	name   string
}

const maxPlannedNames = 1 << 18

func planned[T any](w *worker, key planKey, build func() T) T {
	plan, ok := w.plans.cached[key].(T)
	if !ok {
		if w.plans.cached == nil || w.plans.names > maxPlannedNames {
			w.plans = plans{cached: map[planKey]any{}}
		}
		plan = build()
		w.plans.cached[key] = plan
		w.plans.names += len(key.schema.Names) + 16
	}
	return plan
}

// plan is planned for f's schema at its node.
func plan[T any](w *worker, f *flight, build func() T) T {
	return planned(w, planKey{schema: f.Schema, node: f.node.node}, build)
}
