package modbus

import (
	"errors"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

const (
	// forgetAfter is how long a split is remembered: the refusal may have been a passing one.
	forgetAfter = time.Hour
	// A read that keeps failing rests for a tenth of the time that it has, up to this long.
	longestRest = time.Minute
)

// missed is the value of a point that went unanswered, in a poll where others did not.
func missed(err error) message.Value {
	if odd, ok := errors.AsType[*oddReply](err); ok {
		return message.BadValue(odd.advice())
	}
	for _, kind := range []error{errSilent, errGarbled, errLost} {
		if errors.Is(err, kind) {
			err = kind // without the advice, which is for a device that is offline
		}
	}
	return message.BadValue(err.Error())
}

// reader reads a device's points, and learns which requests it takes. It
// belongs to whoever has the turn on the bus.
type reader struct {
	*profile
	feed    *drivers.Feed
	blocks  []block
	lessons []lesson // by slot; nil while there are none
	learned time.Time
	warned  time.Time
	proven  map[span]bool // bridged reads that have been answered
	resting map[span]*rest
	first   int        // the block that polls begin with
	last    lastScales // anyone may use it
}

// rest keeps a read that keeps failing from using up the bus.
type rest struct {
	since, until time.Time
	value        message.Value
}

// reading is one pass over the blocks.
type reading struct {
	*reader
	call     *call
	values   []message.Value // see row
	answered bool            // the device has said something
	changed  bool            // a lesson has been learned or dropped
	refused  []int           // the slots of points newly found to be refused
}

// read fetches the groups that are due, or all if due is nil. A point that the
// device refuses or ignores is bad. It fails only if the device says nothing.
func (r *reader) read(c *call, due []bool) ([]message.Value, error) {
	if r.lessons != nil && time.Since(r.learned) > forgetAfter {
		r.forget()
	}
	p := reading{reader: r, call: c}
	err := p.readBlocks(due)
	if p.changed {
		r.blocks = r.plan(r.lessons)
		r.learned = time.Now()
	}
	if len(p.refused) > 0 && time.Since(r.warned) > forgetAfter {
		p.warnOfRefusals()
	}
	if err != nil {
		return nil, err
	}
	return p.row(), nil
}

func (p *reading) warnOfRefusals() {
	slot := p.refused[0]
	p.warned = time.Now()
	p.feed.Log().Warn("the device refuses points", "count", len(p.refused),
		"first", p.points[slot].Name, "reason", p.row()[slot].Text())
}

// row returns the values. They are made at their first use, so that a poll holds none while it waits for its reply.
func (p *reading) row() []message.Value {
	if p.values == nil {
		p.values = make([]message.Value, len(p.fields))
	}
	return p.values
}

// forget drops the splits that have been learned, but not which points are refused.
func (r *reader) forget() {
	for slot := range r.lessons {
		r.lessons[slot] &= alone
	}
	r.blocks = r.plan(r.lessons)
	r.learned = time.Now()
}

// After this many reads in a row have gone unanswered, a poll gives up on the rest.
const maxMisses = 2

func (p *reading) readBlocks(due []bool) error {
	blocks := p.blocks
	first := p.first
	misses := 0
	var why message.Value
	for i := range blocks {
		b := &blocks[(first+i)%len(blocks)]
		if due != nil && !due[b.fields[0].group] {
			continue
		}
		if misses == maxMisses {
			p.mark(b, why) // the device has gone; what it said before is kept
			continue
		}
		if rest := p.restOf(b); rest != nil && p.answered && p.call.rank != command && time.Now().Before(rest.until) {
			p.mark(b, rest.value)
			continue
		}
		_, err := p.fetch(b)
		switch {
		case err == nil:
			misses = 0
		case !p.answered:
			// The device may only be ignoring this read, so the next poll begins with another.
			p.first = (first + i + 1) % len(blocks)
			return err
		case p.call.ctx.Err() != nil:
			return p.call.ctx.Err()
		default:
			misses++
			if !unanswered(err) || p.call.caller.Err() != nil {
				misses = maxMisses
			}
			why = missed(err)
			p.fail(b, why)
		}
	}
	return nil
}

// fetch reads b, in pieces if need be, and reports whether it went in one.
func (p *reading) fetch(b *block) (whole bool, err error) {
	err = p.decode(b)
	if err == nil {
		p.succeed(b)
		return true, nil
	}
	e, refused := refusal(err)
	switch {
	case refused && (e == wire.IllegalFunction || e == wire.DeviceBusy || e == wire.Acknowledged):
		p.fail(b, message.BadValue(readError(err, b.span).Error()))
		return false, nil
	case refused:
		return false, p.bisect(b, err)
	case b.bridged && !p.proven[b.span] && p.call.caller.Err() == nil &&
		(unanswered(err) || errors.Is(err, errLost) || errors.Is(err, wire.NoTarget)):
		return false, p.unbridge(b)
	}
	return false, err
}

// bisect finds what the device refuses in b. A split is remembered only where
// both sides can be read, so the next plan has no more requests than it needs.
func (p *reading) bisect(b *block, why error) error {
	f := b.fields[0]
	if len(b.fields) == 1 {
		if b.span != f.span {
			p.learn(f, apart)
			_, err := p.fetch(&block{span: f.span, fields: b.fields})
			return err
		}
		value := f.refused(why, b.span)
		if p.learn(f, alone) && value != register.NoValue {
			p.refused = append(p.refused, f.slot)
		}
		p.fail(b, value)
		return nil
	}
	_, at := b.gaps()
	if at == 0 {
		at = len(b.fields) / 2
	}
	p.allocateLessons()
	both := true
	for _, fields := range [][]*field{b.fields[:at], b.fields[at:]} {
		half := p.block(fields, p.lessons)
		whole, err := p.fetch(&half)
		if err != nil {
			return err
		}
		both = both && whole
	}
	if both {
		p.learn(b.fields[at], startsBlock)
	}
	return nil
}

// unbridge reads only b's own addresses, for a device that ignores a read of missing ones, or hangs up.
func (p *reading) unbridge(b *block) error {
	cuts, _ := b.gaps()
	from := 0
	for _, to := range append(cuts, len(b.fields)) {
		part := block{span: b.fields[from].span, fields: b.fields[from:to]}
		for _, f := range part.fields {
			part.span = part.union(f.span)
		}
		if !p.answered {
			p.call.retries = 0
		}
		if _, err := p.fetch(&part); err != nil {
			return err
		}
		p.learn(part.fields[0], startsBlock)
		for _, f := range part.fields {
			if !part.coversNeeds(f) {
				p.learn(f, apart)
			}
		}
		from = to
	}
	return nil
}

// request is one read on the wire.
func (p *reading) request(s span) ([]byte, error) {
	if p.answered {
		p.call.bus.yield()
	}
	data, err := p.call.read(s)
	if _, refused := refusal(err); !p.answered && (err == nil || refused) {
		p.answered = true
		p.call.replyTimeout = p.call.Timeout
		p.call.retries = p.call.Link.retries()
		p.call.probing = false
	}
	return data, err
}

func (p *reading) succeed(b *block) {
	if b.bridged && !p.proven[b.span] {
		if p.proven == nil {
			p.proven = map[span]bool{}
		}
		p.proven[b.span] = true
	}
	if len(p.resting) > 0 {
		delete(p.resting, b.span)
	}
	if slot := b.fields[0].slot; p.lessons != nil && p.lessons[slot]&alone != 0 {
		p.lessons[slot] = 0
		p.changed = true
		// The device may have woken, so the others need not wait.
		for _, r := range p.resting {
			r.until = time.Time{}
		}
	}
}

// fail marks the fields of b as bad, and leaves b out of the next polls for a while.
func (p *reading) fail(b *block, why message.Value) {
	now := time.Now()
	r := p.restOf(b)
	if r == nil {
		r = &rest{since: now}
		if p.resting == nil {
			p.resting = map[span]*rest{}
		}
		p.resting[b.span] = r
	}
	r.until = now.Add(min(now.Sub(r.since)/10, longestRest))
	r.value = why
	p.mark(b, why)
}

func (r *reader) restOf(b *block) *rest { return r.resting[b.span] }

// mark gives a reason to the fields of b that have no value yet.
func (p *reading) mark(b *block, why message.Value) {
	row := p.row()
	for _, f := range b.fields {
		if row[f.slot].Kind() == message.Absent {
			row[f.slot] = why
		}
	}
}

func (r *reader) allocateLessons() {
	if r.lessons == nil {
		r.lessons = make([]lesson, len(r.fields))
		r.learned = time.Now()
	}
}

// learn reports whether the lesson is new.
func (p *reading) learn(f *field, l lesson) bool {
	p.allocateLessons()
	fresh := p.lessons[f.slot]&l == 0
	p.lessons[f.slot] |= l
	p.changed = p.changed || fresh
	return fresh
}
