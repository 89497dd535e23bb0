package modbus

import (
	"bytes"
	"slices"

	"tidegate/drivers/register"
	"tidegate/internal/message"
)

var (
	scaleChanged = message.BadValue("its scale changed during the read")
	notConfirmed = message.BadValue("what it requires could not be read again")
)

// reply is the answer to one read.
type reply struct {
	span
	data    []byte
	refusal error // in place of data
}

// replies is what a block's values are made from.
type replies struct {
	own    reply   // to the block's own read
	others []reply // to those of scales and requirements that lie outside it
}

// covering returns the reply that has s.
func (r *replies) covering(s span) (_ *reply, found bool) {
	if r.own.covers(s) {
		return &r.own, true
	}
	for i := range r.others {
		if r.others[i].span == s {
			return &r.others[i], true
		}
	}
	return nil, false
}

// decode reads b into the values. What they depend on outside b is read before and after it.
func (p *reading) decode(b *block) error {
	before, err := p.readOutside(b)
	if err != nil {
		return err
	}
	got := replies{others: before}
	if before != nil && p.markUnmet(b, &got) == len(b.fields) {
		return nil
	}
	data, err := p.request(b.span)
	if err != nil {
		return err
	}
	got.own = reply{span: b.span, data: data}
	p.setValues(b, &got)
	if before == nil {
		return nil
	}
	return p.confirm(b, before)
}

// setValues is apart from decode so that its variables are not on the stack during a request.
// A poll then fits in 4 KiB of stack, and every device has a stack of its own.
func (p *reading) setValues(b *block, got *replies) {
	row := p.row()
	var checked *requirements // neighbours mostly have the same
	var unmet message.Value
	for _, f := range b.fields {
		if f.requires != checked {
			checked = f.requires
			unmet = checked.unmet(got)
		}
		switch {
		case unmet.Kind() == message.Bad:
			row[f.slot] = unmet
		case f.source != nil:
			row[f.slot] = p.scaled(f, got)
		default:
			row[f.slot] = f.codec.Decode(f.bytesIn(b.span, got.own.data))
		}
	}
}

func (p *reading) scaled(f *field, got *replies) message.Value {
	source, _ := got.covering(f.source.span)
	if source.refusal != nil {
		return f.refused(source.refusal, source.span)
	}
	scale := p.note(f, f.scaleIn(source.span, source.data))
	if f.optional && scale == register.NoValue {
		return scale
	}
	return f.codec.DecodeBy(f.bytesIn(got.own.span, got.own.data), f.factor(scale))
}

// confirm reads again what lies outside b, and takes back the values for which it does not hold.
func (p *reading) confirm(b *block, before []reply) error {
	after, err := p.readOutside(b)
	was := replies{others: before}
	now := replies{others: after}
	for _, f := range b.fields {
		if f.source != nil && !b.covers(f.source.span) {
			first, _ := was.covering(f.source.span)
			if second, found := now.covering(f.source.span); !found || !bytes.Equal(first.data, second.data) {
				p.row()[f.slot] = scaleChanged
			}
		} else if err != nil && !b.coversNeeds(f) {
			p.row()[f.slot] = notConfirmed
		}
	}
	p.markUnmet(b, &now)
	return err
}

// markUnmet makes the fields bad whose requirements are not met, and counts them.
func (p *reading) markUnmet(b *block, got *replies) (marked int) {
	for _, f := range b.fields {
		if why := f.requires.unmet(got); why.Kind() == message.Bad {
			p.row()[f.slot] = why
			marked++
		}
	}
	return marked
}

// readOutside reads the requirements and scales that b does not cover. It returns nil if there are none.
func (p *reading) readOutside(b *block) ([]reply, error) {
	got := replies{own: reply{span: b.span}}
	for _, f := range b.fields {
		if f.requires == nil {
			continue
		}
		for _, s := range f.requires.spans {
			if err := p.readInto(&got, s); err != nil {
				return nil, err
			}
		}
	}
	for _, f := range b.fields {
		if f.source == nil {
			continue
		}
		if err := p.readInto(&got, f.source.span); err != nil {
			return nil, err
		}
	}
	return got.others, nil
}

// readInto adds s to the replies unless they have it. A refusal counts as a reply.
func (p *reading) readInto(got *replies, s span) error {
	if _, found := got.covering(s); found {
		return nil
	}
	data, err := p.request(s)
	if _, refused := refusal(err); err != nil && !refused {
		return err
	}
	got.others = append(got.others, reply{span: s, data: slices.Clone(data), refusal: err})
	return nil
}

// coversNeeds reports whether s has f's scale and all that f requires.
func (s span) coversNeeds(f *field) bool {
	if f.source != nil && !s.covers(f.source.span) {
		return false
	}
	return f.requires == nil || !slices.ContainsFunc(f.requires.spans, func(need span) bool { return !s.covers(need) })
}
