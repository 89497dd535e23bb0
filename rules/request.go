package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/message"
)

// RequestType is the type of a message that is a Request. Its values are method and params.
const RequestType = "rpc"

// Request is a command that rules may answer.
type Request struct {
	Method string
	Device string
	Params message.Value
}

// answerer returns the node that answers a request: the first to name its method, or else the first with "*".
func (p *Program) answerer(r Request) *compiledNode {
	for _, method := range []string{r.Method, "*"} {
		for _, n := range p.answerers {
			if slices.Contains(n.methods, method) && (n.selection == nil || n.selected.has(p.place(r.Device))) {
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
	errNoRequest  = errors.New("the message is no request, or has been answered for")
	errStopped    = errors.New("the gateway is stopping")
)

// fail notes why the request has not been carried out. It does nothing on a nil request.
func (r *request) fail(node *Node, err error) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failure = cmp.Or(r.failure, fmt.Errorf("rule %s: %w", node.id, err))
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
	asked := &request{answer: func(v message.Value, err error) { once.Do(func() { answer(v, err) }) }}
	asked.deadline = e.clock().Mono + within.Milliseconds()
	e.inTurn(func(w *worker) {
		running := e.running.Load()
		switch n := running.answerer(r); {
		case e.closed:
			answer(message.Value{}, errStopped)
		case n == nil:
			answer(message.Value{}, errUnanswered)
		default:
			m := message.NewEvent(RequestType, r.Device, message.Normal,
				message.TextField("method", r.Method), message.Field{Name: "params", Value: r.Params})
			m.Receipt = asked.end
			m.Stamp = w.now
			msg := w.newMessage(running.nodeFor(n), w.device(r.Device), m)
			msg.Side = true
			msg.request = asked
			w.resume(msg, Passed)
		}
	})
	return asked
}

// awaitStored waits until what a request has changed is on the card.
func (e *Engine) awaitStored(ctx context.Context, r *request) error {
	// The turn that gave the answer may not have emitted its changes yet.
	e.catchUp()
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
	within := FreshFor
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

// Reply answers the caller of a request with a result, or with a refusal. Only the first
// answer counts. It fails if no caller is waiting for the message.
func (msg *Message) Reply(result message.Value, refusal error) error {
	if msg.request == nil {
		return errNoRequest
	}
	msg.request.answer(result, refusal)
	return nil
}
