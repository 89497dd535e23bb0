package command

import (
	"encoding/json"
	"strconv"
	"sync"

	"tidegate/internal/state"
)

const unfinishedOwner = "audit.unfinished"

// Unfinished notes the commands that are running, so that one which a crash cuts short still gets an audit.
// The zero value notes nothing.
type Unfinished struct {
	Store *state.Store

	mu    sync.Mutex
	count int      // of the names that records have been given
	free  []string // those that are not in use
}

// runningAudit is the record of a command that has begun.
type runningAudit Audit

func (a *runningAudit) Fields(c *state.Codec) {
	id := string(a.ID)
	c.Stamp(&a.Stamp)
	c.Text(&a.Caller)
	c.Text(&id)
	c.Text(&a.Method)
	c.Text(&a.Device)
	c.Text(&a.Point)
	c.Value(&a.Value)
	c.Text(&a.Params)
	a.ID = json.RawMessage(id)
	a.estimated = c.Behind()
}

// begin notes a command. Call end once its audit has been sent.
func (u *Unfinished) begin(a Audit) (end func()) {
	// No secret goes to the card.
	a.Method = short(a.Method)
	a.Device = short(a.Device)
	a.Point = short(a.Point)
	a.Value = auditedValue(a.Value)
	a.Params = short(a.Params)
	key := state.Key{Owner: unfinishedOwner, Name: u.takeName()}
	u.Store.Note(key, (*runningAudit)(&a))
	return func() {
		u.Store.Note(key, nil)
		u.mu.Lock()
		defer u.mu.Unlock()
		u.free = append(u.free, key.Name)
	}
}

// takeName uses names again, so that the store holds no more than have run at once.
func (u *Unfinished) takeName() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	if last := len(u.free) - 1; last >= 0 {
		name := u.free[last]
		u.free = u.free[:last]
		return name
	}
	u.count++
	return strconv.Itoa(u.count)
}

// Recover sends the audits that a crash has left. Call it before the first command.
func (u *Unfinished) Recover(send func(Audit)) {
	for _, key := range u.Store.Keys(unfinishedOwner) {
		left := runningAudit{Error: Errorf(OutcomeUnknown, "the gateway stopped while running this command")}
		if u.Store.Load(key, &left) {
			send(Audit(left))
		}
		u.Store.Put(key, nil)
	}
}
