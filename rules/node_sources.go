package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Types of the messages that sources make.
const (
	timerType = "timer"
	rpcType   = "rpc"
)

type timerSettings struct {
	Every  time.Duration `yaml:"every,required" range:"10ms," doc:"The period."`
	Count  int           `yaml:"count" range:"0," doc:"Stops after this many periods; never if 0."`
	Device string        `yaml:"device" doc:"The device of its messages, which need not be declared."`
}

type timerNode struct{ timerSettings }

func parseTimer(d *draft, at conf.Node) step {
	n := &timerNode{}
	d.source = true
	if at.IsMapping() {
		at.Decode(&n.timerSettings)
	} else {
		n.Every = d.period(at)
	}
	if n.Device != "" && d.selection != nil {
		at.Errorf("give `device` or `for`, not both")
	}
	d.describe("%v", n.Every)
	return n
}

func (*timerNode) run(*worker, *flight) outcome { return passed }

func (n *timerNode) start(w *worker, in *instance) {
	if running := ownOf[bool](in); !*running {
		*running = true
		n.schedule(w, in, w.now.Mono, 1)
	}
}

func (n *timerNode) schedule(w *worker, in *instance, last int64, count int) {
	// Periods that were missed are skipped, not made up for.
	every := n.Every.Milliseconds()
	due := last + ((w.now.Mono-last)/every+1)*every
	w.at(due, in, func(w *worker, early bool) {
		if early {
			return
		}
		if count != n.Count {
			n.schedule(w, in, due, count+1)
		}
		if in.selection == nil {
			w.begin(in, &message.Message{Schema: message.NewSchema(timerType), Device: n.Device}, nil)
		}
		for place := range in.selected.all() {
			w.begin(in, &message.Message{Schema: message.NewSchema(timerType), Device: w.running.Load().site.Devices[place].Name}, nil)
		}
	})
}

// begin sends a source's message on its way.
func (w *worker) begin(in *instance, m *message.Message, r *request) {
	m.Stamp = w.now
	f := w.originate(in, w.device(m.Device), m)
	f.side = true
	f.request = r
	if timer, ok := in.step.(*timerNode); ok {
		f.repeats = timer.Every.Milliseconds()
	}
	in.messages.Add(1)
	w.resume(f, passed)
}

// rpcNode is the methods that it answers.
type rpcNode []string

func parseRPC(d *draft, at conf.Node) step {
	d.required(at, "a method, or a list of them")
	var methods []string
	at.Decode(&methods)
	d.source = true
	d.c.answerers = append(d.c.answerers, d.node)
	d.makes(at, "method")
	d.makes(at, "params")
	d.describe("%s", strings.Join(methods, ", "))
	return rpcNode(methods)
}

func (rpcNode) run(*worker, *flight) outcome { return passed }

// Request is a command that rules may answer.
type Request struct {
	Method, Device string
	Params         message.Value
}

// answerer returns the node that answers a request: the first to name its method, or else the first with "*".
func (p *Program) answerer(r Request) *node {
	for _, method := range []string{r.Method, "*"} {
		for _, n := range p.answerers {
			if slices.Contains(n.step.(rpcNode), method) && (n.selection == nil || n.selected.has(p.place(r.Device))) {
				return n
			}
		}
	}
	return nil
}

// Answers reports whether a chain answers the request.
func (e *Engine) Answers(r Request) bool { return e.running.Load().answerer(r) != nil }

// request is a Request that is being answered.
type request struct {
	deadline int64
	answer   func(message.Value, error) // only the first call counts
	stored   atomic.Bool                // it has changed durable state

	mu      sync.Mutex
	failure error
}

var (
	errTurnedAway = errors.New("the request does not meet its condition")
	errUnanswered = errors.New("no rule answers this method")
	errStopped    = errors.New("the gateway is stopping")
)

// fail notes why the request has not been carried out. It does nothing on a nil request.
func (r *request) fail(in *instance, err error) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failure = cmp.Or(r.failure, fmt.Errorf("rule %s: %w", in.id, err))
	}
}

// end answers a request whose messages have all ended, if none of them has.
func (r *request) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer(message.Marshal(map[string]bool{"ok": true}), r.failure)
}

func (e *Engine) ask(r Request, within time.Duration, answer func(message.Value, error)) *request {
	var once sync.Once
	state := &request{answer: func(v message.Value, err error) { once.Do(func() { answer(v, err) }) }}
	state.deadline = e.clock().Mono + within.Milliseconds()
	e.act(func(w *worker) {
		running := e.running.Load()
		switch n := running.answerer(r); {
		case e.closed:
			answer(message.Value{}, errStopped)
		case n == nil:
			answer(message.Value{}, errUnanswered)
		default:
			m := message.NewEvent(rpcType, r.Device, message.Normal, message.TextField("method", r.Method), message.Field{Name: "params", Value: r.Params})
			m.Receipt = state.end
			w.begin(running.instance(n), m, state)
		}
	})
	return state
}

// awaitStored waits until what a request has changed is on the card.
func (e *Engine) awaitStored(ctx context.Context, r *request) error {
	// The turn that gave the answer may not have emitted its changes yet.
	e.act(func(*worker) {})
	if !r.stored.Load() {
		return nil
	}
	if err := e.host.Store.Sync(ctx); err != nil {
		return fmt.Errorf("%w: it is in force, but a power cut would undo it: %w", ErrOutcomeUnknown, err)
	}
	return nil
}

// Ask runs a request through its chain and returns the answer, once what it has stored
// is on the card. If ctx ends first or the card fails, the error matches ErrOutcomeUnknown.
func (e *Engine) Ask(ctx context.Context, r Request) (message.Value, error) {
	type result struct {
		value message.Value
		err   error
	}
	within := freshFor
	answered := make(chan result, 1)
	if deadline, ok := ctx.Deadline(); ok {
		within = time.Until(deadline)
	}
	asked := e.ask(r, within, func(v message.Value, err error) { answered <- result{v, err} })
	select {
	case a := <-answered:
		stored := e.awaitStored(ctx, asked)
		return a.value, cmp.Or(a.err, stored)
	case <-ctx.Done():
		return message.Value{}, fmt.Errorf("%w: the rules did not answer in time", ErrOutcomeUnknown)
	}
}

type replySettings struct {
	Result conf.Node `yaml:"result" doc:"An expression for the result; the message's values if left out."`
	Error  string    `yaml:"error" doc:"Answers with this error; a template."`
}

func parseReply(d *draft, at conf.Node) step {
	var s replySettings
	if at.Decode(&s) && s.Error != "" && s.Result.Present() {
		at.Errorf("give `result` or `error`, not both")
	}
	compose := func(_ *worker, f *flight) (v message.Value, refusal, err error) {
		err = v.UnmarshalJSON(f.body())
		return v, nil, err
	}
	if s.Error != "" {
		text := d.template(at.Get("error"), s.Error)
		compose = func(w *worker, f *flight) (_ message.Value, refusal, err error) {
			reason, err := w.machine.Expand(text, w.scope(f), nil)
			return message.Value{}, errors.New(reason), err
		}
	} else if s.Result.Present() {
		result := d.expression(s.Result)
		compose = func(w *worker, f *flight) (v message.Value, refusal, err error) {
			v, err = w.machine.Eval(result, w.scope(f))
			return v, nil, err
		}
	}
	return action(func(w *worker, f *flight) outcome {
		if f.request == nil {
			return failed(errors.New("the message is no request, or has been answered for"))
		}
		v, refusal, err := compose(w, f)
		if err == nil {
			f.request.answer(v, refusal)
		}
		return failed(err)
	})
}
