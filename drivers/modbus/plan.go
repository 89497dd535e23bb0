package modbus

import (
	"cmp"
	"slices"

	"tidegate/drivers/modbus/wire"
	"tidegate/internal/order"
)

// limits bound one read.
type limits struct {
	registers, bits     int
	registerGap, bitGap int  // unused addresses in a row that it may span
	strict              bool // the user set the gap, so not even a scale is reached across a wider one
}

func (l limits) of(t Table) (count, gap int) {
	if t.Bits() {
		return l.bits, l.bitGap
	}
	if t.width() == wideRegister {
		if !l.strict {
			l.registerGap /= 2
		}
		return min(l.registers, wire.MaxReadRegisters/2), l.registerGap
	}
	return l.registers, l.registerGap
}

// block is one read request.
type block struct {
	span
	fields  []*field // in order of address
	bridged bool     // it spans addresses that none of its fields has
}

// lesson is what a device's refusals have shown about one field.
type lesson uint8

const (
	startsBlock lesson = 1 << iota // it cannot be read with the field before it
	alone                          // it is refused even by itself
	apart                          // it cannot be read together with its scale and requirements
)

// plan returns the reads that fetch all fields, given the lessons by slot, if
// any. It never splits a value, and never mixes groups.
func (p *profile) plan(lessons []lesson) (blocks []block) {
	if lessons == nil {
		lessons = make([]lesson, len(p.fields))
	}
	sorted := make([]*field, len(p.fields))
	for i := range sorted {
		sorted[i] = &p.fields[i]
	}
	slices.SortStableFunc(sorted, func(a, b *field) int {
		return cmp.Or(a.group-b.group, cmp.Compare(a.table, b.table), a.start-b.start, a.count-b.count)
	})
	var reach span
	first := 0
	for i, f := range sorted {
		next := p.reach(f, lessons)
		if i > 0 {
			before := sorted[i-1]
			count, gap := p.of(f.table)
			if before.group == f.group && before.table == f.table &&
				reach.distance(next) <= gap && reach.union(next).count <= count &&
				lessons[f.slot]&(startsBlock|alone) == 0 && lessons[before.slot]&alone == 0 {
				reach = reach.union(next)
				continue
			}
			blocks = append(blocks, p.block(sorted[first:i], lessons))
		}
		first = i
		reach = next
	}
	if len(sorted) > 0 {
		blocks = append(blocks, p.block(sorted[first:], lessons))
	}
	return blocks
}

// reach is what must be read for f: with its scale and requirements if possible, so that all are of one moment.
func (p *profile) reach(f *field, lessons []lesson) span {
	reach := f.span
	if lessons[f.slot]&apart != 0 {
		return reach
	}
	if f.source != nil {
		reach = p.extend(reach, f.source.span)
	}
	if f.requires != nil {
		for _, s := range f.requires.spans {
			reach = p.extend(reach, s)
		}
	}
	return reach
}

// extend returns a read of both spans, or only the first if the limits allow no such read.
func (l limits) extend(first, second span) span {
	count, gap := l.of(first.table)
	both := first.union(second)
	if first.table != second.table || both.count > count || l.strict && first.distance(second) > gap {
		return first
	}
	return both
}

func (p *profile) block(fields []*field, lessons []lesson) block {
	b := block{span: fields[0].span, fields: fields}
	own := b.span
	for _, f := range fields {
		b.bridged = b.bridged || own.distance(f.span) > 0
		own = own.union(f.span)
		b.span = b.union(p.reach(f, lessons))
	}
	b.bridged = b.bridged || own != b.span
	return b
}

// gaps returns the indexes of the fields that follow unused addresses, and the index after the widest such gap.
func (b *block) gaps() (all []int, widest int) {
	own := b.fields[0].span
	width := 0
	for i, f := range b.fields {
		if d := own.distance(f.span); d > 0 {
			all = append(all, i)
			// Of equal gaps the middle one is taken, so that a search takes few steps.
			if d > width || d == width && i <= len(b.fields)/2 {
				widest = i
				width = d
			}
		}
		own = own.union(f.span)
	}
	return all, widest
}

// chooseMarkers returns up to two reads of polled points whose replies differ, the shortest first.
func (p *profile) chooseMarkers() (markers []span) {
	spans := make([]span, 0, 2*len(p.fields))
	for _, b := range p.blocks {
		if p.periods[b.fields[0].group] == 0 {
			continue
		}
		run := b.fields[0].span
		for _, f := range b.fields {
			spans = append(spans, f.span)
			if run.distance(f.span) <= 0 {
				run = run.union(f.span)
				spans = append(spans, run)
			}
		}
	}
	order.Stable(spans, func(a, b span) int { return a.count - b.count })
	for _, s := range spans {
		if markers == nil {
			markers = append(markers, s)
			continue
		}
		first := readRequest(0, markers[0])
		this := readRequest(0, s)
		if !first.confusable(&this) {
			return append(markers, s)
		}
	}
	return markers
}
