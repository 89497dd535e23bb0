package registers

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// span is a row's range. Vendors give it in raw numbers or in scaled values, and seldom say which.
type span struct {
	low, high *big.Rat
	text      string
	unit      string
	decimals  bool    // it is written with some, as 0.0 to 100.0 is
	factor    *factor // if the cell gives the range both ways
	column    int
}

type spanPatterns struct{ both, around, twice, unread, decimals *regexp.Regexp }

var spanWords = sync.OnceValue(func() spanPatterns {
	const number = `([-+]? ?(?:0x[0-9a-fA-F]+|[0-9]+(?:[.,'][0-9]+)*))`
	const unit = `((?:m3|[\pL°%℃])(?:m3|[\pL°%³²/])*)?`
	return spanPatterns{
		// The first unit is lazy, so that it does not take the word "to".
		both: regexp.MustCompile(`^[(\[]?` + number + ` ?` + unit + `? ?(?:to|bis|~|-|\.\.+|…|÷) ?` +
			number + ` ?` + unit + `[)\]]?$`),
		around:   regexp.MustCompile(`^(?:±|\+/-) ?` + number + ` ?` + unit + `$`),
		twice:    regexp.MustCompile(`^([^(]+?) ?\((.+)\)$`),
		unread:   regexp.MustCompile(`^-?[0-9]+ ?[-~] ?[0-9]+ ?\(-?[0-9][^~)]* ?[-~] ?[0-9]`),
		decimals: regexp.MustCompile(`[0-9][.,][0-9]{1,2}(?:$|[^0-9])`),
	}
})

// readSpan returns a row's range, or nil, and the columns that it has read in full.
func (m *mapping) readSpan(r row) (_ *span, read []int) {
	low := m.bound(m.of(r, minRole))
	high := m.bound(m.of(r, maxRole))
	if low != nil || high != nil {
		s := &span{low: cmp.Or(low, high), high: cmp.Or(high, low), text: m.of(r, minRole) + " to " + m.of(r, maxRole)}
		if low != nil {
			read = append(read, m.at[minRole])
		}
		if high != nil {
			read = append(read, m.at[maxRole])
		}
		s.column = read[0]
		return s.ordered(), read
	}
	var columns []int
	for _, kind := range []role{rangeRole, enumRole} {
		if m.has(kind) {
			columns = append(columns, m.at[kind])
		}
	}
	for _, column := range append(columns, m.notes...) {
		if s := m.parseSpan(r.cell(column)); s != nil {
			s.column = column
			return s, []int{column}
		}
	}
	return m.spanInUnit(r), nil
}

// spanInUnit reads a unit such as 0-255 or 0-100%. One such as 4-20 mA is the range of a signal, and says nothing of the number.
func (m *mapping) spanInUnit(r row) *span {
	s := m.parseSpan(m.of(r, unitRole))
	if s == nil || !oneOf(s.unit, "", "%") {
		return nil
	}
	s.column = m.at[unitRole]
	return s
}

// bound returns nil for what is no number, or could be about one or about a thousand.
func (m *mapping) bound(text string) *big.Rat {
	text = without(text, " ")
	if strings.Contains(text, "0x") {
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			return nil
		}
		return big.NewRat(n, 1)
	}
	n, _ := readNumber(strings.TrimRight(text, "°CFK%"), m.decimal)
	return n
}

func (m *mapping) parseSpan(cell string) *span {
	words := spanWords()
	s := &span{text: cell, decimals: words.decimals.MatchString(cell)}
	if match := words.both.FindStringSubmatch(cell); match != nil {
		s.low = m.bound(match[1])
		s.high = m.bound(match[3])
		s.unit = match[4]
	} else if match := words.around.FindStringSubmatch(cell); match != nil {
		s.low = m.bound("-" + match[1])
		s.high = m.bound(match[1])
		s.unit = match[2]
	} else if match := words.twice.FindStringSubmatch(cell); match != nil {
		return spanBothWays(m.parseSpan(match[1]), m.parseSpan(match[2]), cell)
	}
	if s.low == nil || s.high == nil {
		return nil
	}
	return s.ordered()
}

func (s *span) ordered() *span {
	if s.low.Cmp(s.high) > 0 {
		s.low, s.high = s.high, s.low
	}
	return s
}

// spanBothWays reads a cell such as "50~350 (5.0~35.0 °C)", in which the range with decimals is the scaled one.
func spanBothWays(raw, scaled *span, cell string) *span {
	if raw == nil || scaled == nil || raw.decimals == scaled.decimals {
		return nil
	}
	if raw.decimals {
		raw, scaled = scaled, raw
	}
	if raw.high.Sign() == 0 {
		return nil
	}
	n := new(big.Rat).Quo(scaled.high, raw.high)
	if !isPowerOfTen(n) || new(big.Rat).Mul(raw.low, n).Cmp(scaled.low) != 0 {
		return nil
	}
	scaled.factor = &factor{n: n, cell: cell, inProse: true}
	return scaled
}

// capacity returns the least and the greatest raw number of an integer, or nil.
func (d *draft) capacity() (least, greatest *big.Rat) {
	kind := cmp.Or(d.kind, "uint16")
	width, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(kind, "u"), "int"))
	if err != nil || !d.isInteger() || d.row.wordOrder != "" {
		return nil, nil
	}
	bits := cmp.Or(d.bits, width)
	least = new(big.Rat)
	if !strings.HasPrefix(kind, "u") {
		bits-- // for the sign
		least.Neg(twoToThe(bits))
	}
	return least, new(big.Rat).Sub(twoToThe(bits), big.NewRat(1, 1))
}

// spanScale returns the power of ten by which the range is that of a whole register or two, as 0 to 6553.5 is by 0.1.
// It is nil if there is none.
func (d *draft) spanScale() *big.Rat {
	_, greatest := d.capacity()
	if d.span == nil || greatest == nil || d.offset != "" {
		return nil
	}
	end := abs(d.span.high)
	if end.Cmp(abs(d.span.low)) < 0 {
		end = abs(d.span.low)
	}
	// A range of 0 to 25.5 is a byte's, but 0 to 2550 may be anything's.
	tops := []int64{1<<15 - 1, 1<<16 - 1, 1<<31 - 1, 1<<32 - 1}
	if greatest.Cmp(big.NewRat(255, 1)) <= 0 {
		tops = []int64{1<<7 - 1, 1<<8 - 1}
	}
	for _, top := range tops {
		// Tables are often out by one at the top.
		for _, raw := range []int64{top, top + 1, top - 1} {
			if n := new(big.Rat).Quo(end, big.NewRat(raw, 1)); isPowerOfTen(n) {
				return n
			}
		}
	}
	return nil
}

// fits reports whether the point can hold both ends of its range, as scaled values or as raw numbers.
func (d *draft) fits(scale *big.Rat) bool {
	least, greatest := d.capacity()
	if greatest == nil {
		return true
	}
	greatest.Add(greatest, big.NewRat(1, 1))
	holds := func(raw *big.Rat, whole bool) bool {
		return raw.Cmp(least) >= 0 && raw.Cmp(greatest) <= 0 && (raw.IsInt() || !whole)
	}
	holdsScaled := func(value *big.Rat) bool {
		raw := new(big.Rat).Sub(value, d.valueOf(new(big.Rat), scale))
		return holds(raw.Quo(raw, scale), isPowerOfTen(scale) && !value.IsInt())
	}
	asRaw := holds(d.span.low, true) && holds(d.span.high, true)
	asScaled := holdsScaled(d.span.low) && holdsScaled(d.span.high)
	return asRaw || asScaled
}

// checkSpan refuses a scale or a type that the row's own range contradicts.
func (m *mapping) checkSpan(d *draft, scale *big.Rat) error {
	if d.span == nil {
		return nil
	}
	// A whole register's raw range says nothing of the scale.
	if n := d.spanScale(); n != nil && !isOne(n) && n.Cmp(abs(scale)) != 0 {
		return fmt.Errorf("its range, `%.40s`, shows a scale of %s, but its row gives %s", d.span.text, printNumber(n),
			scale.RatString())
	}
	kind := cmp.Or(d.kind, "uint16")
	if d.fits(scale) {
		if d.span.decimals && isOne(scale) && d.isInteger() {
			d.unread = append(d.unread, d.span.column)
		}
		return nil
	}
	isUnsignedRange := d.spanScale() != nil && d.span.low.Sign() >= 0
	if isUnsignedRange && kind == "int16" || d.bits > 0 {
		// The range is a careless copy of another type's, and small values read the same either way.
		d.unread = append(d.unread, d.span.column)
		return nil
	}
	return fmt.Errorf("its range, `%.40s`, does not fit a %s with a scale of %s; --column range=none takes it all the same",
		d.span.text, kind, scale.RatString())
}
