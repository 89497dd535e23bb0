package rules

import (
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// TraceStep is one thing that happened to a traced message.
type TraceStep struct {
	Message  int64         `json:"message"` // numbers the message; its copies share it
	Device   string        `json:"device"`
	Event    string        `json:"event"` // entered, node, buffered, dropped or ended
	Node     string        `json:"node,omitempty"`
	Kind     string        `json:"kind,omitempty"`
	Relation string        `json:"relation,omitempty"`
	Error    string        `json:"error,omitempty"`
	Took     time.Duration `json:"took_ns,omitempty"`
	// Record is the message as it entered or was buffered.
	Record json.RawMessage `json:"record,omitempty"`
	// Set and Removed are what the node changed.
	Set     map[string]string `json:"set,omitempty"`
	Removed []string          `json:"removed,omitempty"`
	// Missed counts the steps before this one that the reader was too slow for.
	Missed int64 `json:"missed,omitempty"`
}

// Tracer follows some of the messages.
type Tracer struct {
	Steps <-chan TraceStep

	steps    chan TraceStep
	device   string
	limiter  *rate.Limiter
	messages atomic.Int64
	missed   atomic.Int64
}

// Trace follows up to perSecond messages a second, of one device or of all,
// until stop is called. A slow reader misses steps and holds nothing up.
func (e *Engine) Trace(device string, perSecond float64) (_ *Tracer, stop func()) {
	burst := max(1, int(min(perSecond, 1000)))
	t := &Tracer{steps: make(chan TraceStep, 2048), device: device, limiter: rate.NewLimiter(rate.Limit(perSecond), burst)}
	t.Steps = t.steps
	e.changeTracers(func(list []*Tracer) []*Tracer { return append(list, t) })
	return t, func() {
		e.changeTracers(func(list []*Tracer) []*Tracer {
			return slices.DeleteFunc(list, func(u *Tracer) bool { return u == t })
		})
	}
}

func (e *Engine) changeTracers(change func([]*Tracer) []*Tracer) {
	e.turn.Lock()
	defer e.turn.Unlock()
	var list []*Tracer
	if old := e.tracers.Load(); old != nil {
		list = slices.Clone(*old)
	}
	list = change(list)
	if len(list) == 0 {
		e.tracers.Store(nil)
	} else {
		e.tracers.Store(&list)
	}
}

// trace is how a message was last shown, and to whom. Its copies share it until they change.
type trace struct {
	followers []follower
	shown     message.Message
	took      time.Duration
}

type follower struct {
	*Tracer
	message int64
}

func (w *worker) beginTrace(msg *Message) {
	tracers := w.tracers.Load()
	if tracers == nil {
		return
	}
	var followers []follower
	for _, t := range *tracers {
		if (t.device == "" || t.device == msg.Device) && t.limiter.Allow() {
			followers = append(followers, follower{t, t.messages.Add(1)})
		}
	}
	if followers != nil {
		msg.trace = &trace{followers: followers, shown: *msg.Message}
		msg.owned = false
		msg.trace.send(TraceStep{Device: msg.Device, Event: "entered", Record: msg.AppendJSON(nil)})
	}
}

func (t *trace) send(s TraceStep) {
	for _, to := range t.followers {
		s.Message = to.message
		s.Missed = to.missed.Swap(0)
		select {
		case to.steps <- s:
		default:
			to.missed.Add(s.Missed + 1)
		}
	}
}

func (t *trace) step(msg *Message, out Outcome) {
	s := TraceStep{
		Device:   msg.Device,
		Event:    "node",
		Node:     msg.node.id,
		Kind:     msg.node.kind,
		Relation: out.relation,
		Took:     t.took,
		Set:      map[string]string{},
	}
	if out.relation == Inner {
		s.Relation = msg.node.kind
	}
	if out.err != nil {
		s.Error = secret.Hide(out.err.Error())
	}
	for i, v := range msg.Values {
		if name := msg.Schema.Names[i]; !isAbsent(v) && !v.Equal(t.shown.Get(name)) {
			s.Set[name] = secret.Hide(v.String())
		}
	}
	for i, v := range t.shown.Values {
		if name := t.shown.Schema.Names[i]; !isAbsent(v) && isAbsent(msg.Get(name)) {
			s.Removed = append(s.Removed, name)
		}
	}
	t.send(s)
	msg.trace = &trace{followers: t.followers, shown: *msg.Message}
	msg.owned = false
}

// end does nothing on a nil trace.
func (t *trace) end(msg *Message, event string) {
	if t == nil {
		return
	}
	s := TraceStep{Device: msg.Device, Event: event}
	if event == "buffered" {
		s.Record = msg.AppendJSON(nil)
	}
	t.send(s)
}
