package registers

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// half is a row whose text says that it is the high or the low one of two.
type half struct {
	index     int // among the rows
	address   int
	high      bool
	explicit  bool           // it speaks of a word, and so cannot be an upper or lower limit
	terse     bool           // it has H or L, or the word in brackets
	stems     map[int]string // by column, the text less its mark
	leads     bool           // the mark comes first, as in "high pressure"
	inPassing bool           // only a note has the mark, and speaks of a byte
	paired    bool
}

type halfPatterns struct{ explicit, terse, plain, middle, limit, wide *regexp.Regexp }

var halfWords = sync.OnceValue(func() halfPatterns {
	// The groups are the mark with its brackets, its high form and its low form.
	mark := func(open, high, low, rest string) *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[^\pL]|\p{Ll}\B)((?i:` + open + `(?:(` + high + `)|(` + low + `))` + rest +
			`))(?:$|[^\pL])`)
	}
	const part = `[ _-]?(?:order[ _-])?(?:words?|wort|bytes?|register|part|16[ _-]?bits?)`
	// These marks have other meanings too, so they count only in names, and lead to a question.
	const plainHigh = `High|HIGH|Hi|H$|Upper|\b(?i:high|hi|upper|most significant|msr|hw$|31:16)`
	const plainLow = `Low|LOW|Lo|L$|Lower|\b(?i:low|lo|lower|least significant|lsr|lw$|15:0\b)`
	return halfPatterns{
		explicit: mark(`[(\[]?`,
			`(?:high|hi|higher|upper|most significant|obere[rs]?|höherwertige[rs]?)`+part+
				`|ms[wb]|bits? ?(?:31 ?[-~:.]+ ?16|16 ?[-~:.]+ ?31)`,
			`(?:low|lo|lower|least significant|untere[rs]?|niederwertige[rs]?)`+part+
				`|ls[wb]|bits? ?(?:15 ?[-~:.]+ ?0|0 ?[-~:.]+ ?15)\b`,
			`[)\]]?`),
		terse:  regexp.MustCompile(`(?:^|[^\pL])(([(\[](?i:high|hi|h)[)\]]|(?i:hi|h)$)|([(\[](?i:low|lo|l)[)\]]|(?i:lo|l)$))`),
		plain:  regexp.MustCompile(`(?:^|[^\pL]|\p{Ll})((` + plainHigh + `)|(` + plainLow + `))(?:$|[^\pL])`),
		middle: regexp.MustCompile(`(?i:\bmid(?:dle)?[ _-]?(?:word|16)|\(mid(?:dle)?\))|[ _](?:HH|HL|LH|LL|M)$`),
		limit:  regexp.MustCompile(`(?i)limit|thresh|alarm|set ?point|trip|protect|level|speed|tariff?|grenz|schwell`),
		// The units of what often needs more than 16 bits.
		wide: regexp.MustCompile(`(?i)^[0-9., ]*([km]? ?(w|va|var|a) ?h|k?(w|va|var)|s|sec|seconds?|min|h|hours?|l|m3|m³)$`),
	}
})

// readHalf returns nil unless the row's texts agree that it is high, or low.
func (m *mapping) readHalf(index int) *half {
	r := m.rows[index]
	l, err := m.location(r)
	if err != nil || r.heading || l.bit != nil || l.half != "" || l.count > 1 || !blank(m.of(r, bitRole)) || !m.holdsWords(r) {
		return nil
	}
	h := &half{index: index, address: l.number, stems: map[int]string{}}
	words := halfWords()
	for _, column := range m.prose() {
		text := phrases().order.ReplaceAllString(r.cell(column), "")
		for _, pattern := range []*regexp.Regexp{words.explicit, words.terse, words.plain} {
			found := pattern.FindAllStringSubmatchIndex(strings.ReplaceAll(text, "_", " "), -1)
			if found == nil || pattern == words.plain && slices.Contains(m.notes, column) {
				continue
			}
			last := found[len(found)-1]
			mark := squash(text[last[2]:last[3]])
			if mark == "lsb" && len(m.readStatement(text).factors) > 0 {
				break // LSB = 0.1 V
			}
			high := last[4] >= 0
			if pattern == words.explicit && high != (found[0][4] >= 0) {
				return nil // it tells what each byte of one register holds
			}
			if len(h.stems) > 0 && high != h.high && (h.explicit || pattern != words.explicit) {
				break
			}
			h.inPassing = len(h.stems) == 0 && slices.Contains(m.notes, column) &&
				(strings.Contains(mark, "byte") || strings.HasSuffix(mark, "sb"))
			h.leads = h.leads || last[2] == 0 && last[3] < len(text)
			h.high = high
			h.explicit = h.explicit || pattern == words.explicit
			h.terse = h.terse || pattern == words.terse
			h.stems[column] = stemOf(text[:last[2]], text[last[3]:])
			break
		}
	}
	if len(h.stems) == 0 {
		return nil
	}
	return h
}

// stemOf joins the text on either side of a mark, as in "Energy [31:16]" or "High word of energy".
func stemOf(before, after string) string {
	text := strings.NewReplacer("[]", "", "()", "").Replace(before + strings.TrimPrefix(after, " of "))
	return strings.Trim(tidy(text), " _-,:")
}

// holdsWords reports whether a row could be in a table of registers, and hold a number.
func (m *mapping) holdsWords(r row) bool {
	table := cmp.Or(tableOf(m.of(r, tableRole)), tableNamed(m.Table)).String()
	return !oneOf(table, "coil", "discrete") && !oneOf(knownType(m.of(r, typeRole)), "bool", "string")
}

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
				if m.mayPair(first, second) && belong(first, second) && m.pair(first, second) {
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
	switch {
	case first.explicit || second.explicit:
	case m.Pairs == "apart" && !m.looksWide(first), !first.terse && (first.leads || halfWords().limit.MatchString(a.text())):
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
		if held := r.cell(column); blank(held) {
			r.set(column, cell)
		} else if _, marked := first.stems[column]; !marked && cell != held && slices.Contains(m.notes, column) {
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
		if other := stems[stem]; m.looksWide(h) {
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
	swapsBytes := oneOf(cmp.Or(d.order, orderOf(m.of(d.row, orderRole)), m.Order), "BADC", "DCBA")
	d.order = d.row.wordOrder
	if swapsBytes {
		d.order = map[string]string{"ABCD": "BADC", "CDAB": "DCBA"}[d.order]
	}
	return nil
}
