package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// maxWaiting bounds the messages in one line of writes.
const maxWaiting = 100

var (
	errCrowded = fmt.Errorf("the limit of %d messages are waiting already", maxWaiting)
	errExpired = errors.New("the message waited past its timeout")
	errRetired = errors.New("a reload has changed or removed the node")
)

type retrySettings struct {
	Retries int           `yaml:"retries" range:"0,10" doc:"Further tries after a failure. A write is tried again only if nothing was sent."`
	Backoff time.Duration `yaml:"backoff" range:"1ms,1m" doc:"The pause before the first of them; each is twice the last, up to 30s."`
}

// longestPause keeps the tries close enough together to notice soon that an outage is over.
const longestPause = 30 * time.Second

// pause is the time to wait after a try, of which the first is 0.
func (s retrySettings) pause(try int) time.Duration {
	return max(s.Backoff, min(s.Backoff<<try, longestPause))
}

// retry calls try until it succeeds, fails for good or has had its tries.
func (e *Engine) retry(ctx context.Context, s retrySettings, try func() (again bool, _ error)) (err error) {
	for tries := 0; ; tries++ {
		again := false
		if panicked := e.guarded(func() { again, err = try() }); panicked != nil {
			return panicked
		}
		if err == nil || !again || tries == s.Retries {
			return err
		}
		if e.sim != nil {
			continue
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(s.pause(tries)):
		}
	}
}

type writeSettings struct {
	Device  string        `yaml:"device" doc:"The device to write to; the message's if left out."`
	Point   string        `yaml:"point,required" doc:"A writable point; a template."`
	Value   message.Value `yaml:"value" doc:"The value to write."`
	Expr    conf.Node     `yaml:"expr" doc:"An expression for the value."`
	Renew   time.Duration `yaml:"renew" range:"1ms," doc:"Writes the value again this often, for as long as the rules still ask for it."`
	Always  bool          `yaml:"always" doc:"Writes for every message."`
	Timeout time.Duration `yaml:"timeout" range:"1ms,1m" doc:"Nothing is sent later than this after the reading."`
	retrySettings
}

type writeNode struct {
	writeSettings
	point formula.Template
	expr  *formula.Formula
}

func parseWrite(d *draft, at conf.Node) step {
	s := writeSettings{Timeout: freshFor, retrySettings: retrySettings{Backoff: 100 * time.Millisecond}}
	if !at.Decode(&s) {
		return nil
	}
	n := &writeNode{writeSettings: s, point: d.template(at.Get("point"), s.Point)}
	shown := s.Value.String()
	if s.Value.Good() == s.Expr.Present() {
		at.Errorf("a write needs either a `value` or an `expr`")
	} else if s.Expr.Present() {
		n.expr = d.expression(s.Expr)
		n.Expr = conf.Node{}
		shown = n.expr.Source
	}
	point, _ := n.point.Fixed()
	if s.Device != "" {
		d.knownDevice(at.Get("device"), s.Device)
	}
	d.write = &writeTarget{at.Get("point"), s.Device, point, s.Value}
	d.describe("%s %s = %s", s.Device, s.Point, shown)
	return n
}

type pointKey struct{ device, point string }

// pointLine is the writes to one point, from all nodes, and what came of the last.
type pointLine struct {
	waiting []*order // the first is under way

	written  message.Value // Absent if the outcome is unknown
	sent     bool
	sentAt   int64 // when the last write that may have had an effect ended
	renewed  int64 // the time of the message behind it
	refused  message.Value
	failure  error // of the last try, which was to write refused
	failedAt int64
	failures int   // in a row
	tried    int64 // when the last write began

	standing *standingOrder
	renewer  *instance // whose timer is set for that, if any, and
	renewDue int64     // for when
}

// order is a write that a message asks for.
type order struct {
	*writeNode
	flight   *flight
	key      pointKey
	value    message.Value
	deadline int64
	renewal  bool // a timer asks for it, and no message of the chain
}

func (n *writeNode) run(w *worker, f *flight) outcome {
	o := &order{writeNode: n, flight: f, key: pointKey{device: cmp.Or(n.Device, f.Device)}, value: n.Value, deadline: f.born + n.Timeout.Milliseconds()}
	if f.request != nil {
		o.deadline = min(o.deadline, f.request.deadline)
	}
	var err error
	o.key.point, err = w.machine.Expand(n.point, w.scope(f), nil)
	if err == nil && n.expr != nil {
		o.value, err = w.machine.Eval(n.expr, w.scope(f))
		if err == nil && !o.value.Good() {
			err = errors.New("the expression has no value")
		}
	}
	if err = cmp.Or(err, f.stale(w.now.Mono)); err != nil {
		return w.decline(o, err)
	}
	if f.unfit {
		return w.decline(o, errUnfit)
	}
	if f.node.retired {
		return w.decline(o, errRetired)
	}
	line := w.points[o.key]
	if line == nil {
		line = &pointLine{}
	}
	if len(line.waiting) >= maxWaiting {
		return w.decline(o, errCrowded)
	}
	w.stand(line, o)
	if len(line.waiting) == 0 {
		if out, settled := w.settle(line, o); settled {
			return out
		}
	}
	w.keepPlace(f)
	w.enqueue(line, o)
	return taken
}

// enqueue puts an order in its point's line, and starts it if it is the first.
func (w *worker) enqueue(line *pointLine, o *order) {
	o.flight.node.waiting.Add(1)
	w.points[o.key] = line
	line.waiting = append(line.waiting, o)
	if len(line.waiting) == 1 {
		w.perform(line, o)
	}
}

// decline fails a write that never reaches the command path, and so has no
// audit from there. It sends one itself, at most once a minute for a node and device.
func (w *worker) decline(o *order, err error) outcome {
	f := o.flight
	if quietUntil := stateOf[int64](f.node, f.device); w.now.Mono >= *quietUntil {
		*quietUntil = w.now.Mono + time.Minute.Milliseconds()
		w.report("audit", o.key.device, message.TextField("caller", "rule:"+f.node.id), message.TextField("method", "write"),
			message.TextField("point", fmt.Sprintf("%.200s", o.key.point)), message.TextField("result", "not_attempted"),
			message.TextField("message", fmt.Sprintf("%.500s", err)))
	}
	return halted(err)
}

// settle returns the outcome of an order that is not to be sent.
func (w *worker) settle(line *pointLine, o *order) (_ outcome, settled bool) {
	f := o.flight
	target := w.devices[o.key.device]
	now := w.clock().Mono
	renew := o.Renew > 0 && (!line.sent || elapsed(line.renewed, f.born, o.Renew))
	switch {
	case o.Always:
	case !renew && w.holds(line, o, target):
		return passed, true
	case f.request == nil && line.failure != nil && sameSetting(line.refused, o.value) && !line.mayRepeat(target, f.born):
		return halted(fmt.Errorf("not tried again yet: %w", line.failure)), true
	}
	if now >= o.deadline {
		return w.decline(o, errExpired), true
	}
	return outcome{}, false
}

// holds reports whether a point is known to be as the order would leave it.
// One that rounds, or names its numbers, never reads as what was written.
func (w *worker) holds(line *pointLine, o *order, target *device) bool {
	written, polled := line.known(target, o.key.point)
	current := cmp.Or(polled, written)
	if !current.Good() || sameSetting(current, o.value) {
		return current.Good()
	}
	declared, _ := w.running.Load().Device(o.key.device)
	point := declared.write(o.key.point)
	scale := message.Value{}
	if point.ScaledBy != "" && w.host.Scale != nil {
		scale = w.host.Scale(o.key.device, point.ScaledBy)
	}
	read, err := point.ReadsAs(o.value, scale)
	if err == nil && !polled.Good() {
		current, err = point.ReadsAs(written, scale)
	}
	// A name that several numbers have does not say which of them the point holds.
	names := declared.Enums[o.key.point]
	if i := slices.Index(names, read.Text()); i >= 0 && slices.Contains(names[i+1:], read.Text()) && !sameSetting(written, o.value) {
		return false
	}
	return err == nil && sameSetting(current, read)
}

// known returns the last value written to the point, and what it has been polled as since. Either may be Absent.
func (l *pointLine) known(target *device, point string) (written, polled message.Value) {
	if target == nil {
		return l.written, polled
	}
	// A device that has been away may have restarted.
	if l.sentAt > target.lastOffline {
		written = l.written
	}
	if s := target.polled.Get(point); s.Value.Good() && !s.Clipped && (!l.sent || s.At > l.sentAt) && s.At > target.lastOffline {
		polled = s.Value
	}
	return written, polled
}

// mayRepeat reports whether a message from the given time may try what has just failed.
func (l *pointLine) mayRepeat(target *device, born int64) bool {
	if errors.Is(l.failure, ErrOutcomeUnknown) && (target == nil || target.polledAt <= l.failedAt) {
		return false
	}
	pauses := [...]int64{1, 1000, 2000, 4000, 10_000}
	return born-l.failedAt >= pauses[min(l.failures, len(pauses))-1]
}

// sameSetting reports whether a point that reads as current holds value.
func sameSetting(current, value message.Value) bool {
	switch {
	case current.Kind() == message.Float32 && value.IsNumber():
		return float32(current.Float()) == float32(value.Float())
	case current.Kind() == message.Bool && value.IsNumber():
		current = message.IntValue(current.Int())
	case current.IsNumber() && value.Kind() == message.Bool:
		value = message.IntValue(value.Int())
	}
	return exact.Same(current, value)
}

func (w *worker) perform(line *pointLine, o *order) {
	e := w.Engine
	node := o.flight.node.id
	deadline := time.Now().Add(time.Duration(o.deadline-e.clock().Mono) * time.Millisecond)
	line.tried = w.now.Mono
	e.writing.Store(true)
	e.launch(func(ctx context.Context) func(*worker) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		err := e.retry(ctx, o.retrySettings, func() (bool, error) {
			err := e.host.Write(ctx, node, o.key.device, o.key.point, o.value)
			return errors.Is(err, ErrUnreachable), err
		})
		return func(w *worker) { w.performed(line, o, err) }
	})
}

// performed ends the write that was under way, and serves the line until the next one is.
func (w *worker) performed(line *pointLine, o *order, err error) {
	out := passed
	line.record(o, err, w.now.Mono)
	if err != nil {
		out = halted(err)
	}
	for settled := true; settled; {
		o.flight.node.waiting.Add(-1)
		w.conclude(o, out)
		line.waiting = line.waiting[1:]
		if len(line.waiting) == 0 {
			line.waiting = nil
			break
		}
		o = line.waiting[0]
		out, settled = w.settle(line, o)
		if !settled {
			w.perform(line, o)
		}
	}
	if _, fixed := o.point.Fixed(); !fixed && !line.sent && line.waiting == nil {
		line.standing = nil
		delete(w.points, o.key) // a template may name any number of points that do not exist
	}
	w.runSpawned(0)
}

func (l *pointLine) record(o *order, err error, now int64) {
	l.failure = err
	if err == nil {
		l.written = o.value
		l.sent = true
		l.sentAt = now
		l.renewed = o.flight.born
		l.failures = 0
		return
	}
	l.refused = o.value
	l.failedAt = now
	l.failures = l.failures + 1
	if errors.Is(err, ErrOutcomeUnknown) {
		l.written = message.Value{}
		l.sent = true
		l.sentAt = now
	}
}
