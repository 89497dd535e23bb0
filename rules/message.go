package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"tidegate/internal/message"
	"tidegate/rules/formula"
)

const (
	// maxSteps bounds the nodes that one message passes, and maxCopies the copies that it makes.
	maxSteps  = 1000
	maxCopies = 1000
	// FreshFor is how long a reading may raise an alarm or drive a write.
	FreshFor = 10 * time.Second
)

var (
	errSteps  = fmt.Errorf("the message has passed the limit of %d nodes", maxSteps)
	errCopies = fmt.Errorf("the message has made the limit of %d copies", maxCopies)
	errStale  = fmt.Errorf("the reading is over %v old", FreshFor)
	errEarly  = errors.New("a stop or reload released the message early")
	// ErrUnconverted fails a message that is Unconverted.
	ErrUnconverted = errors.New("an earlier node failed to convert the message")
)

// Message is a message on its way through the nodes. A step may set its Lane, Uplinks and Stamp.
// Its values may be shared with other messages, so they change only through Set, Put and Reshape.
type Message struct {
	*message.Message

	// ReadAt is when it was read, by the device's own account if that dates its messages.
	ReadAt int64
	// ReceivedAt is when it was read or reached the gateway, whatever the device's clock says.
	ReceivedAt int64
	// FreshFrom is when its freshness counts from. See Stale.
	FreshFrom int64
	// NextIn is the milliseconds after which its source sends the next, or 0 if that is a device.
	NextIn int64
	// Spans are the times that its deltas stand for, if a later node has asked for them.
	Spans *Span

	// Side says that it is not buffered at its end.
	Side bool
	// Directed says that a relation or a source has sent it, so that nodes see it whatever its type.
	Directed bool
	// Early says that it has left a node before its time, so that it drives no write and no alarm.
	Early bool
	// Repeat says that it may have passed the later nodes before a power cut, so that none of them counts it.
	Repeat bool
	// Unconverted says that a node has failed to reshape it, so that it drives no write and is not counted.
	Unconverted bool

	paused      bool // it has waited for a script or a costly expression
	owned       bool // Values is a copy that nothing else holds
	restriction restriction

	device    *DeviceState
	node      *Node // where it is
	callers   *caller
	metadata  map[string]string // nil until asked for; replaced, never changed
	steps     int
	heldAt    int64 // when its node took it; 0 if that has not
	writeWait int64 // the milliseconds that it waited for a write that failed, which do not age it for alarms

	line     *line // that it came in by; nil if a node made it
	skipSlow error // if set, why it is not to wait for a script or a costly expression

	group       *copyGroup
	reservation *reservation
	request     *request
	trace       *trace
}

// Span tells a later node which time a delta stands for.
type Span struct {
	Delta     string // the name of the delta
	Point     string // the name of its counter
	Believed  bool   // the counter's reading was believed; if not, the fields below are not set
	From      int64  // it covers the time from here to its reading
	Unseen    int64  // the milliseconds of that whose use is not known
	Broken    bool   // readings in that time were missed or not believed
	Estimated bool
	Next      *Span // of another delta on the same message
}

// DeviceState is the message's device.
func (msg *Message) DeviceState() *DeviceState { return msg.device }

// deviceOr returns the device that a node's settings name, or else the message's.
func (msg *Message) deviceOr(named *string) string {
	if named != nil {
		return *named
	}
	return msg.Device
}

// Restricted reports whether an earlier failure keeps the message from driving actions.
func (msg *Message) Restricted() bool { return msg.restriction != unrestricted }

// readAt is when m was read. A device that dates its own messages may claim a
// time to come, after which all its real readings would look old.
func (e *Engine) readAt(m *message.Message) int64 { return min(m.Stamp.Mono, e.now.Mono) }

// receivedAt is when m was read or reached the gateway, by the gateway's clock alone.
func (e *Engine) receivedAt(m *message.Message) int64 {
	return min(cmp.Or(m.Received, m.Stamp.Mono), e.now.Mono)
}

// Stale returns an error if the message is too old to act on.
func (msg *Message) Stale() error {
	now := msg.node.Now().Mono
	switch {
	case msg.Early:
		return errEarly
	case now-msg.FreshFrom-msg.writeWait > FreshFor.Milliseconds():
		return errStale
	default:
		return nil
	}
}

// Metadata returns the metadata, which must not be changed in place.
func (msg *Message) Metadata() map[string]string {
	if msg.metadata == nil {
		msg.metadata = map[string]string{"deviceName": msg.Device, "deviceType": cmp.Or(msg.device.profile, "default")}
		if msg.Schema.Type == message.Telemetry {
			msg.metadata["ts"] = strconv.FormatInt(msg.Stamp.Unix, 10)
		}
	}
	return msg.metadata
}

// SetMetadata sets keys to values, given in turn.
func (msg *Message) SetMetadata(pairs ...string) {
	msg.metadata = maps.Clone(msg.Metadata())
	for pair := range slices.Chunk(pairs, 2) {
		msg.metadata[pair[0]] = pair[1]
	}
}

// Put replaces the value in a slot.
func (msg *Message) Put(slot int, v message.Value) {
	msg.ownValues()
	msg.Values[slot] = v
}

// ownValues copies Values if they are shared, so that they can be changed.
func (msg *Message) ownValues() {
	if !msg.owned {
		msg.Values = append(make([]message.Value, 0, len(msg.Values)+4), msg.Values...)
		msg.owned = true
	}
}

// Reshape gives the message another schema, and values that nothing else holds.
func (msg *Message) Reshape(schema *message.Schema, values []message.Value) {
	msg.Schema = schema
	msg.Values = values
	msg.owned = true
}

// ReplaceMetadata replaces all the metadata.
func (msg *Message) ReplaceMetadata(metadata map[string]string) { msg.metadata = metadata }

// Set gives the message a value, adding its name if need be.
func (msg *Message) Set(name string, v message.Value) {
	if slot, ok := msg.Schema.Slot(name); ok {
		msg.Put(slot, v)
		return
	}
	msg.ownValues()
	msg.Values = append(msg.Values, v)
	msg.Schema = planned(msg.node.worker, planKey{schema: msg.Schema, name: name}, func() *message.Schema {
		return message.NewSchema(msg.Schema.Type, append(slices.Clone(msg.Schema.Names), name)...)
	})
}

// Eval works out an expression from Builder.Expression. If that is costly, other devices' messages run meanwhile.
func (msg *Message) Eval(expression *formula.Formula) (message.Value, error) {
	return msg.node.worker.machine.Eval(expression, msg.scope())
}

// Test is Eval for an expression that must give true or false.
func (msg *Message) Test(condition *formula.Formula) (bool, error) {
	return msg.node.worker.machine.Test(condition, msg.scope())
}

// Expand is Eval for a Builder.Template. escape, if set, is applied to each value that is filled in.
func (msg *Message) Expand(template formula.Template, escape func(string) string) (string, error) {
	return msg.node.worker.machine.Expand(template, msg.scope(), escape)
}

// scope lets expressions see the message.
func (msg *Message) scope() formula.Scope {
	w := msg.node.worker
	w.current = msg
	if w.currentMeta == nil {
		w.currentMeta = func() map[string]string { return w.current.Metadata() }
		w.machine.Latest = func(p formula.Point) message.Value { return w.current.node.pointValue(p) }
	}
	return formula.Scope{
		Message:  msg.Message,
		Profile:  msg.device.profile,
		Metadata: w.currentMeta,
		Zone:     w.running.Load().site.Zone,
		Now:      &w.now,
	}
}

// Continue has a message that was held, copied or newly made leave its node, once the running step or timer has returned.
func (msg *Message) Continue(out Outcome) { msg.node.worker.continueLater(msg, out) }

// MoveTo is the outcome of a message that goes on as another device's. The node must have declared Traits.ChangesDevice.
func (msg *Message) MoveTo(device string) Outcome {
	w := msg.node.worker
	w.giveUpPlace(msg)
	w.moved = append(w.moved, move{msg, device})
	return Held
}
