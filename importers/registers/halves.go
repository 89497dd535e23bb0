package registers

import (
	"cmp"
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
	isPart := l.bit != nil || l.half != "" || !blank(m.of(r, bitRole))
	if err != nil || r.heading || isPart || l.count > 1 || !m.holdsWords(r) {
		return nil
	}
	h := &half{index: index, address: l.number, stems: map[int]string{}}
	for _, column := range m.prose() {
		text := phrases().order.ReplaceAllString(r.cell(column), "")
		isNote := slices.Contains(m.notes, column)
		found := findMark(text, isNote)
		if found == nil {
			continue
		}
		if found.word == "lsb" && len(m.readStatement(text).factors) > 0 {
			continue // LSB = 0.1 V
		}
		if found.explicit && found.mixed {
			return nil // it tells what each byte of one register holds
		}
		first := len(h.stems) == 0
		overrules := found.explicit && !h.explicit
		if !first && found.high != h.high && !overrules {
			continue
		}
		namesByte := strings.Contains(found.word, "byte") || strings.HasSuffix(found.word, "sb")
		h.inPassing = first && isNote && namesByte
		h.leads = h.leads || found.leads
		h.high = found.high
		h.explicit = h.explicit || found.explicit
		h.terse = h.terse || found.terse
		h.stems[column] = found.stem
	}
	if len(h.stems) == 0 {
		return nil
	}
	return h
}

// halfMark is the last word of a cell that says high or low. The fields that it shares with half mean the same.
type halfMark struct {
	word     string // squashed
	stem     string
	high     bool
	explicit bool
	terse    bool
	leads    bool
	mixed    bool // the cell's first such word says the opposite
}

// findMark returns the clearest kind of mark that a cell has, or nil.
func findMark(text string, isNote bool) *halfMark {
	words := halfWords()
	patterns := []*regexp.Regexp{words.explicit, words.terse}
	if !isNote {
		patterns = append(patterns, words.plain)
	}
	isHigh := func(match []int) bool { return match[4] >= 0 }
	for _, pattern := range patterns {
		matches := pattern.FindAllStringSubmatchIndex(strings.ReplaceAll(text, "_", " "), -1)
		if matches == nil {
			continue
		}
		last := matches[len(matches)-1]
		start := last[2]
		end := last[3]
		return &halfMark{
			word:     squash(text[start:end]),
			stem:     stemOf(text[:start], text[end:]),
			high:     isHigh(last),
			explicit: pattern == words.explicit,
			terse:    pattern == words.terse,
			leads:    start == 0 && end < len(text),
			mixed:    isHigh(last) != isHigh(matches[0]),
		}
	}
	return nil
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
