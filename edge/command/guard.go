package command

import (
	"context"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// Guard enforces permissives. Its refusals wrap drivers.ErrNotPermitted.
type Guard interface {
	// Write calls send if the value may be written. recheck, unless it is nil, is for the write's drivers.Terms.
	Write(ctx context.Context, device string, point *drivers.Point, value message.Value,
		send func(recheck func() error) error) error
	// Check returns the refusal that Write would give at this moment, if any.
	Check(device string, point *drivers.Point, value message.Value) error
	// CheckRaw refuses a write by address that would get round a permissive.
	CheckRaw(device, table string, address uint16, values int) error
}

// unguarded is the Guard of a service that has been given none. It lets no point with a permissive be written.
type unguarded struct{}

func (u unguarded) Write(_ context.Context, device string, point *drivers.Point, value message.Value,
	send func(func() error) error,
) error {
	if err := u.Check(device, point, value); err != nil {
		return err
	}
	return send(nil)
}

func (unguarded) Check(_ string, point *drivers.Point, _ message.Value) error {
	if point.Permissive != nil {
		return drivers.ErrNotPermitted
	}
	return nil
}

func (unguarded) CheckRaw(string, string, uint16, int) error { return nil }

// How often an audit is sent of something that a rule does again and again.
const (
	refusalAuditPeriod  = time.Hour   // a write that a permissive keeps refusing
	variableAuditPeriod = time.Minute // a write of a number to a variable
)

// repeats thins out the audits of rules, which ask at every reading.
type repeats struct {
	mu      sync.Mutex
	audited map[repeatKey]repeat
}

type repeatKey struct{ caller, device, point string }

type repeat struct {
	result Code // empty for a success
	at     time.Time
}

// maxRepeats bounds the writes that are remembered. Forgetting them costs one more audit each.
const maxRepeats = 10_000

// due reports whether a rule's write is to be audited. held says that its point is a variable.
func (r *repeats) due(a Audit, held bool) bool {
	key := repeatKey{caller: a.Caller, device: a.Device, point: a.Point}
	var result Code
	var period time.Duration
	switch {
	case a.Error != nil && a.Error.Code == NotPermitted:
		result = NotPermitted
		period = refusalAuditPeriod
	case a.Error == nil && held && a.Value.IsNumber():
		period = variableAuditPeriod
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if period == 0 {
		delete(r.audited, key)
		return true
	}
	if last, found := r.audited[key]; found && last.result == result && time.Since(last.at) < period {
		return false
	}
	if r.audited == nil || len(r.audited) >= maxRepeats {
		r.audited = map[repeatKey]repeat{}
	}
	r.audited[key] = repeat{result: result, at: time.Now()}
	return true
}
