package thingsboard

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const maxPending = 512

// pendingCalls tells a repeated RPC from a new one with the same id.
//
// The server counts ids from 0 for each device whenever it starts, so an id
// alone says nothing. It repeats a call only while it has no reply to it, and
// only just after the device has subscribed. So each call gets an identity of
// its own for the command path, and keeps it for just that long.
type pendingCalls struct {
	file document

	mu    sync.Mutex
	calls []*pendingCall // oldest first
	dirty bool
}

type pendingCall struct {
	Device   string `json:"device"`
	ID       int32  `json:"id"`
	Digest   string `json:"digest"`
	Identity string `json:"identity"`

	on       *conn                     // where it last arrived
	answered atomic.Pointer[time.Time] // when the server acknowledged the reply
	stored   bool
}

func loadPending(file document) *pendingCalls {
	p := &pendingCalls{file: file}
	file.load(&p.calls)
	p.calls = slices.DeleteFunc(p.calls, func(call *pendingCall) bool { return call == nil })
	return p
}

// identify returns the call that r repeats, or else a new one, which is on disk.
func (p *pendingCalls) identify(c *conn, device string, r rpc) *pendingCall {
	digest := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q%s", r.Method, r.Params)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prune(c)
	if i := slices.IndexFunc(p.calls, func(call *pendingCall) bool { return call.Device == device && call.ID == r.ID }); i >= 0 {
		if call := p.calls[i]; call.Digest == digest {
			call.on = c
			return call
		}
		p.calls = slices.Delete(p.calls, i, i+1)
	}
	call := &pendingCall{Device: device, ID: r.ID, Digest: digest, Identity: fmt.Sprintf("%d-%.12s", r.ID, rand.Text()), on: c}
	p.calls = append(p.calls[max(0, len(p.calls)-maxPending+1):], call)
	p.save()
	return call
}

func (call *pendingCall) requestID() json.RawMessage {
	id, _ := json.Marshal(call.Identity)
	return id
}

// acknowledged notes that the server has the reply. It does not block.
func (call *pendingCall) acknowledged() { call.answered.Store(new(time.Now())) }

// prune forgets the calls that the server can no longer repeat.
func (p *pendingCalls) prune(c *conn) {
	p.calls = slices.DeleteFunc(p.calls, func(call *pendingCall) bool {
		if at := call.answered.Load(); at != nil {
			p.dirty = p.dirty || call.stored
			// A repeat may have crossed the reply, but not into another connection.
			return call.on != c || time.Since(*at) > c.timing.redelivery/6
		}
		lapsed := call.on != c && c.openFor(call.Device) > c.timing.redelivery
		p.dirty = p.dirty || lapsed
		return lapsed
	})
}

func (p *pendingCalls) expire(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prune(c)
	if p.dirty {
		p.save()
	}
}

func (p *pendingCalls) save() {
	var open []*pendingCall
	for _, call := range p.calls {
		call.stored = call.answered.Load() == nil
		if call.stored {
			open = append(open, call)
		}
	}
	p.file.save(open)
	p.dirty = false
}
