package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tidegate/edge/command"
	store "tidegate/edge/history"
	"tidegate/edge/service"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// A resend buffers each portion once the last has been delivered. So it cannot push the backlog
	// out, and live readings wait behind one portion at most.
	portionBytes = 256 << 10
	pause        = 50 * time.Millisecond
)

var (
	errCancelled  = errors.New("it was cancelled")
	errStopped    = errors.New("the gateway stopped, or the history's settings changed")
	errCrashed    = errors.New("the gateway crashed, or lost power")
	errUplinkGone = errors.New("the uplink was removed")
)

// ResendParams are the parameters of `history.resend`.
type ResendParams struct {
	Selection
	To     string `json:"to,omitempty"`
	Cancel bool   `json:"cancel,omitempty"`
}

// Resend is how far a range has been sent again.
type Resend struct {
	Uplink  string `json:"uplink"`
	Since   int64  `json:"since"`
	Until   int64  `json:"until"`
	Count   int64  `json:"count"` // readings that have entered the buffer
	Running bool   `json:"running"`
	Damaged int    `json:"damaged,omitempty"`
	Error   string `json:"error,omitempty"` // why it ended early
}

// resendKey names the record of the resend that is under way, by which the next start knows that a crash has ended it.
var resendKey = state.Key{Owner: "history.resend"}

// Fields implements state.Record.
func (r *Resend) Fields(c *state.Codec) {
	c.Text(&r.Uplink)
	c.Int64(&r.Since)
	c.Int64(&r.Until)
	c.Int64(&r.Count)
}

// resender sends one range at a time to an uplink again.
type resender struct {
	env     service.Env
	history store.Reader
	queries chan store.Query

	mu        sync.Mutex
	latest    *Resend
	cancelled bool
	stopped   bool
}

func newResender(env service.Env, history store.Reader) *resender {
	r := &resender{env: env, history: history, queries: make(chan store.Query, 1)}
	if unfinished := new(Resend); env.Records.Load(resendKey, unfinished) {
		r.latest = unfinished
		r.finish(0, errCrashed)
	}
	return r
}

func (r *resender) progress() *Resend {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest == nil {
		return nil
	}
	return new(*r.latest)
}

func (r *resender) method(_ context.Context, call *command.Call) (any, error) {
	var params ResendParams
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	uplink, err := r.chooseUplink(params.To, call.Caller.Uplink)
	if err != nil {
		return nil, err
	}
	if params.Cancel {
		return r.cancel(uplink)
	}
	if !params.Since.Good() {
		return nil, command.Errorf(command.BadRequest, "`since` is missing")
	}
	now := time.Now().In(r.env.Zone())
	q, err := params.query(now)
	if err != nil {
		return nil, err
	}
	q.Uplink = uplink
	return r.begin(q.Bounded(now))
}

func (r *resender) chooseUplink(to, caller string) (string, error) {
	if caller != "" && to != "" && to != caller {
		return "", command.Errorf(command.Forbidden, "only the command line can send history to another uplink")
	}
	names := slices.Sorted(maps.Keys(r.env.Buffer().Backlog))
	name := cmp.Or(to, caller)
	switch {
	case len(names) == 0:
		return "", command.Errorf(command.BadRequest, "the gateway has no uplink")
	case name == "" && len(names) == 1:
		return names[0], nil
	case !slices.Contains(names, name):
		return "", command.Errorf(command.BadRequest, "`to` must name an uplink: %s", strings.Join(names, ", "))
	}
	return name, nil
}

func (r *resender) begin(q store.Query) (any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case q.From >= q.To:
		return nil, command.Errorf(command.BadRequest, "`since` is in the future")
	case r.stopped:
		return nil, command.Errorf(command.Busy, "the history is stopping")
	case r.latest != nil && r.latest.Running:
		return nil, command.Errorf(command.Busy, "a range is still being sent to `%s`; wait for it, or cancel it",
			r.latest.Uplink)
	}
	r.latest = &Resend{Uplink: q.Uplink, Since: q.From, Until: q.To, Running: true}
	r.env.Records.PutDurably(resendKey, r.latest)
	r.cancelled = false
	r.queries <- q
	return *r.latest, nil
}

func (r *resender) cancel(uplink string) (any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest == nil || !r.latest.Running || r.latest.Uplink != uplink {
		return nil, command.Errorf(command.BadRequest, "no range is being sent to `%s`", uplink)
	}
	r.cancelled = true
	return *r.latest, nil
}

func (r *resender) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case q := <-r.queries:
			r.finish(r.send(ctx, q))
		case <-ctx.Done():
		}
	}
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	if len(r.queries) > 0 {
		r.finish(0, errStopped)
	}
}

// send buffers the readings as new messages, which get new identities. Events are never sent again.
func (r *resender) send(ctx context.Context, q store.Query) (damaged int, _ error) {
	uplinks := []string{q.Uplink}
	var portion []*message.Message
	size := 0
	damaged, err := r.history.Readings(ctx, q, func(m *message.Message) error {
		m.Uplinks = uplinks
		portion = append(portion, m)
		size += m.Size()
		if size < portionBytes {
			return nil
		}
		err := r.deliver(ctx, q.Uplink, portion)
		portion = nil
		size = 0
		return err
	})
	if err == nil && len(portion) > 0 {
		err = r.deliver(ctx, q.Uplink, portion)
	}
	if err != nil && ctx.Err() != nil {
		err = errStopped
	}
	return damaged, err
}

// deliver buffers a portion, and waits until the uplink's server has it.
func (r *resender) deliver(ctx context.Context, uplink string, portion []*message.Message) error {
	taken := r.env.EmitAgain(portion)
	r.mu.Lock()
	r.latest.Count += int64(len(taken))
	r.env.Records.Put(resendKey, r.latest)
	r.mu.Unlock()
	if len(taken) == 0 {
		return nil
	}
	for {
		delivered, exists := r.env.Delivered(uplink, taken[len(taken)-1])
		r.mu.Lock()
		cancelled := r.cancelled
		r.mu.Unlock()
		switch {
		case cancelled:
			return errCancelled
		case !exists:
			return errUplinkGone
		case delivered:
			return nil
		case !link.Sleep(ctx, pause):
			return errStopped
		}
	}
}

// finish tells the uplink how the resend ended. The event follows the readings in their lane.
func (r *resender) finish(damaged int, err error) {
	end := r.progress()
	end.Running = false
	end.Damaged = damaged
	fields := []message.Field{
		message.IntField("since", end.Since),
		message.IntField("until", end.Until),
		message.IntField("count", end.Count),
		message.IntField("damaged", int64(damaged)),
	}
	if err != nil {
		end.Error = err.Error()
		fields = append(fields, message.TextField("error", end.Error))
		r.env.Log.Warn("sending history again ended early", "uplink", end.Uplink, "count", end.Count, "reason", err)
	}
	if _, exists := r.env.Buffer().Backlog[end.Uplink]; exists {
		event := message.NewEvent("history_resent", "", message.Normal, fields...)
		event.Uplinks = []string{end.Uplink}
		r.env.Emit([]*message.Message{event})
	}
	r.env.Records.PutDurably(resendKey, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = end
}
