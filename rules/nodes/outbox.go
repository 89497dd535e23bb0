package nodes

import (
	"context"
	"errors"
	"slices"
	"time"

	"tidegate/rules"
)

const (
	// maxOutgoing bounds the messages that wait for each device.
	maxOutgoing = 1000
	// slowSend is the milliseconds after which sending counts as held up, and the readings behind it are stored.
	slowSend = 1000
)

var errInterrupted = errors.New("the gateway crashed while the message waited")

// sender is the part of an outbox that knows a protocol.
type sender interface {
	// prepare takes from a message all that sending it needs.
	prepare(node *rules.Node, msg *rules.Message) (sendFunc, error)
	// unsent is the outcome of a message for which nothing was sent.
	unsent(node *rules.Node, msg *rules.Message, err error) rules.Outcome
}

// sendFunc is run by Node.Go, and makes all the tries. What it returns gives the message the result.
type sendFunc func(ctx context.Context) (finish func() rules.Outcome)

// outbox is a step that holds each message while something is sent for it. A device's messages are sent in order.
type outbox struct {
	sender  sender
	burst   int           // how many of a device's are sent at once
	maxWait time.Duration // for a message's turn
}

// newOutbox lets a message wait for its turn as long as its own tries could have taken.
func newOutbox(s sender, burst int, timeout time.Duration, retry rules.Retry) *outbox {
	maxWait := timeout
	for try := range retry.Retries {
		maxWait += retry.Pause(try) + timeout
	}
	return &outbox{sender: s, burst: burst, maxWait: maxWait}
}

// sendQueue is one device's messages.
type sendQueue struct {
	running int
	began   int64 // when the last send did
	waiting []*outgoing
}

type outgoing struct {
	msg      *rules.Message
	send     sendFunc
	deadline int64 // for its turn
	hold     rules.Hold
}

func (x *outgoing) end(out rules.Outcome) {
	x.hold.Release(x.msg)
	x.msg.Continue(out)
}

// Restore lets a reading that was waiting at a crash go on. It is not sent, since it may have been already.
func (o *outbox) Restore(node *rules.Node, r rules.Restored) {
	x := &outgoing{msg: r.Message}
	x.msg.Early = true
	x.hold.AddRestored(r)
	node.At(node.Now().Mono, func(bool) { x.end(o.sender.unsent(node, x.msg, errInterrupted)) })
}

func (o *outbox) Start(node *rules.Node) {
	if starter, ok := o.sender.(rules.Starter); ok {
		starter.Start(node)
	}
}

func (o *outbox) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	send, err := o.sender.prepare(node, msg)
	queue := rules.PerDevice[sendQueue](node, msg.DeviceState())
	if len(queue.waiting) >= maxOutgoing {
		err = errLimit(maxOutgoing)
	}
	if err != nil {
		return o.sender.unsent(node, msg, err)
	}
	now := node.Now().Mono
	x := &outgoing{msg: msg, send: send, deadline: now + o.maxWait.Milliseconds(), hold: rules.Hold{Brief: true}}
	if err := x.hold.Add(msg); err != nil {
		return o.sender.unsent(node, msg, err)
	}
	if !msg.Side && queue.running == o.burst && now-queue.began >= slowSend {
		x.hold.Save(msg, x.deadline, 1)
	}
	queue.waiting = append(queue.waiting, x)
	o.serve(node, queue)
	return rules.Held
}

// serve starts as many of the waiting messages as the burst allows.
func (o *outbox) serve(node *rules.Node, queue *sendQueue) {
	for queue.running < o.burst && len(queue.waiting) > 0 {
		x := queue.waiting[0]
		queue.waiting = slices.Delete(queue.waiting, 0, 1)
		if node.Now().Mono >= x.deadline {
			x.end(o.sender.unsent(node, x.msg, rules.ErrExpired))
			continue
		}
		queue.running++
		queue.began = node.Now().Mono
		node.Go(func(ctx context.Context) func() {
			finish := x.send(ctx)
			return func() {
				queue.running--
				x.end(finish())
				o.serve(node, queue)
			}
		})
	}
}
