package registers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// joinWords makes one row of the two that hold the high and the low word of a value.
func (m *mapping) joinWords() {
	var halves []*half
	at := map[int][]*half{}
	for i := range m.rows {
		if h := m.readHalf(i); h != nil {
			halves = append(halves, h)
			at[h.address] = append(at[h.address], h)
		}
	}
	gone := map[int]bool{}
	// Names that match come first, so that a misspelt one cannot take its neighbour's partner.
	for _, belong := range []func(a, b *half) bool{sameStem, followsOn} {
		for _, first := range halves {
			for _, second := range at[first.address+1] {
				if !m.mayPair(first, second) || !belong(first, second) {
					continue
				}
				if joined := m.pair(first, second); joined {
					gone[second.index] = true
				}
			}
		}
	}
	m.reviewUnpaired(slices.DeleteFunc(halves, func(h *half) bool { return h.paired }))
	m.reportPairs()
	var rows []row
	for i, r := range m.rows {
		if !gone[i] {
			rows = append(rows, r)
		}
	}
	m.rows = rows
}

func (m *mapping) mayPair(a, b *half) bool {
	table := m.of(m.rows[b.index], tableRole)
	return !a.paired && !b.paired && a.high != b.high &&
		(blank(table) || tableOf(table) == tableOf(m.of(m.rows[a.index], tableRole)))
}

func sameStem(a, b *half) bool {
	for column, stem := range a.stems {
		if stem != "" && squash(stem) == squash(b.stems[column]) {
			return true
		}
	}
	return false
}

func followsOn(a, b *half) bool {
	return b.index == a.index+1 && (a.explicit || a.terse) && (b.explicit || b.terse)
}

// looksWide reports whether a half's mark and unit leave no doubt that it is a word of a wider value.
func (m *mapping) looksWide(h *half) bool {
	r := m.rows[h.index]
	return h.explicit || h.terse && halfWords().wide.MatchString(m.of(r, unitRole)) && !halfWords().limit.MatchString(r.text())
}

// pair decides what two neighbours are, and reports whether the second has become part of the first.
func (m *mapping) pair(first, second *half) bool {
	first.paired = true
	second.paired = true
	a := m.rows[first.index]
	b := m.rows[second.index]
	looksLikeLimits := !first.terse && (first.leads || halfWords().limit.MatchString(a.text()))
	switch {
	case first.explicit || second.explicit:
	case m.Pairs == "apart" && !m.looksWide(first), looksLikeLimits:
		m.separatePairs = append(m.separatePairs, m.label(a))
		return false
	case m.Pairs == "" && !m.looksWide(first):
		m.doubtfulPairs = append(m.doubtfulPairs, m.label(a))
		return false
	}
	high := a
	low := b
	if second.high {
		high = b
		low = a
	}
	if problem := m.unjoinable(high, low); problem != nil {
		m.rows[first.index].problem = problem
		m.rows[second.index].problem = problem
		return false
	}
	m.rows[first.index] = m.joined(first, second, high)
	return true
}

func (m *mapping) unjoinable(high, low row) error {
	for _, kind := range []role{unitRole, scaleRole, multiplierRole, divisorRole, exponentRole, offsetRole} {
		a := m.of(high, kind)
		b := m.of(low, kind)
		if !blank(a) && !blank(b) && !strings.EqualFold(without(a, " "), without(b, " ")) {
			return fmt.Errorf("lines %d and %d are the words of one value, but one has the %s `%.20s` and the other `%.20s`",
				high.line, low.line, kind, a, b)
		}
	}
	if s, _ := m.readSpan(low); s != nil && oneOf(s.high.RatString(), "99", "255", "999", "9999") {
		return fmt.Errorf("lines %d and %d are parts of one value, but the low one ends at %s and so is no whole word; "+
			"if at 9999, the type is mod10k32", high.line, low.line, s.high.RatString())
	}
	return nil
}

// joined is the first row, with what only the second says, and without what is true of one word alone.
func (m *mapping) joined(first, second *half, high row) row {
	r := m.rows[first.index]
	r.cells = slices.Clone(r.cells)
	for column, cell := range m.rows[second.index].cells {
		if stem, marked := second.stems[column]; marked {
			cell = stem
		}
		held := r.cell(column)
		_, marked := first.stems[column]
		if blank(held) {
			r.set(column, cell)
		} else if !marked && cell != held && slices.Contains(m.notes, column) {
			r.set(column, strings.TrimSpace(held+" "+cell))
		}
	}
	for column, stem := range first.stems {
		r.set(column, stem)
	}
	if kind := m.of(high, typeRole); !blank(kind) {
		r.set(m.at[typeRole], kind) // the sign is in the high word
	}
	r.wordOrder = "CDAB"
	if first.high {
		r.wordOrder = "ABCD"
	}
	return r
}

// reviewUnpaired leaves out a word whose other words are missing or elsewhere, since alone it is a wrong value.
func (m *mapping) reviewUnpaired(halves []*half) {
	shared := map[string]int{}
	for _, r := range m.rows {
		shared[m.of(r, addressRole)]++
	}
	// A type that is wider than a word, or narrower, says all that is needed, as does a row for each byte.
	isWord := func(r row) bool {
		l, _ := m.location(r)
		return m.extent(r, l) == 1 && !oneOf(knownType(m.of(r, typeRole)), "uint8", "int8") && shared[m.of(r, addressRole)] == 1
	}
	lone := errors.New("it is marked as one part of a wider value, and cannot be joined with a single row at the next address")
	stems := map[string]*half{}
	for _, h := range halves {
		r := &m.rows[h.index]
		if !isWord(*r) || h.inPassing {
			continue
		}
		stem := squash(h.stems[m.nameColumn(*r)])
		other := stems[stem]
		if m.looksWide(h) {
			r.problem = lone
		} else if other != nil && other.high != h.high && h.terse {
			m.separatePairs = append(m.separatePairs, m.label(m.rows[other.index]))
		}
		stems[stem] = h
	}
	for i, r := range m.rows {
		isMiddle := func(column int) bool {
			mark := halfWords().middle.FindString(r.cell(column))
			return len(mark) > 3 || mark != "" && halfWords().wide.MatchString(m.of(r, unitRole))
		}
		if slices.ContainsFunc(m.prose(), isMiddle) && isWord(r) {
			m.rows[i].problem = lone
		}
	}
}

func (m *mapping) reportPairs() {
	if len(m.doubtfulPairs) > 0 {
		m.ask("these rows and their neighbours are named high and low, and may be the words of one value or two values: %s. "+
			"Pass --pairs join or --pairs apart", listed(m.doubtfulPairs))
	}
	if len(m.separatePairs) > 0 {
		m.note("%s: named high and low, and taken as two values, not as the words of one: %s", m.source, listed(m.separatePairs))
	}
}

// widen gives a row that stands for two words its type and order.
func (m *mapping) widen(d *draft) error {
	if oneOf(d.kind, "uint16", "int16") {
		d.kind = strings.Replace(d.kind, "16", "32", 1)
	}
	if d.kind != "" && d.kind != "skip" && d.registers() != 2 {
		return fmt.Errorf("it and its neighbour are the high and low words of one value, which a %s cannot be", d.kind)
	}
	said := cmp.Or(d.order, orderOf(m.of(d.row, orderRole)), m.Order)
	switch {
	case !swapsBytes(said):
		d.order = d.row.wordOrder
	case d.row.wordOrder == "ABCD":
		d.order = "BADC"
	default:
		d.order = "DCBA"
	}
	return nil
}
