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

// quantity is a number and the unit after it, as in 0.1V, 1/10 °C or 10^-2 A.
type quantity struct {
	n       *big.Rat
	divides bool // it is written as one over n
	exact   bool // it is written as a power or a division, and so is no vendor's shorthand
	unit    string
}

type unitPatterns struct{ quantity, stray, times, leading, small *regexp.Regexp }

var unitWords = sync.OnceValue(func() unitPatterns {
	return unitPatterns{
		quantity: regexp.MustCompile(`^(?:10 ?\^ ?\(?([-+]?[0-9]{1,2})\)?|(1? ?[/÷] ?)?` +
			`([-+]?[0-9]*[.,]?[0-9]+(?:[.,'’ ][0-9]+)*(?:[eE][-+]?[0-9]+)?))` +
			` ?((?:[^0-9/:.,~^⁻\p{No}…'’ -].*)?)$`),
		// A digit is part of a unit only after a letter, as in m3 and m^2, or in 1/min and l/100km.
		stray:   regexp.MustCompile(`(?:^|[^\pL0-9/^]|\PL\^)(?:[02-9]|1(?:$|[^/]))|/ ?[0-9]+(?:$|[^\pL0-9])|[xX][0-9]|[¼½¾⅒⅛]`),
		times:   regexp.MustCompile(`^(.*?) ?[(\[]?([xX×*/]) ?([0-9]*[.,]?[0-9]+)[)\]]? ?([\pL°%℃]*)$`),
		leading: regexp.MustCompile(`^[0-9]+(?:[.,][0-9]+)? ?(?:[^\PLx]|[°%])`),
		// Nobody states millivolts in order to divide them.
		small: regexp.MustCompile(`^[mµμu][AVWsS][hH]?$`),
	}
})

func (m *mapping) readQuantity(r row, text string) (quantity, error) {
	match := unitWords().quantity.FindStringSubmatch(text)
	if match == nil || unitWords().stray.MatchString(match[4]) {
		return quantity{}, errNotNumber
	}
	q := quantity{unit: match[4], divides: match[2] != "", exact: match[1] != "" || match[2] != ""}
	if exponent, err := strconv.Atoi(match[1]); err == nil {
		q.n = tenToThe(exponent)
		return q, nil
	}
	var err error
	q.n, err = m.number(r, match[3])
	return q, err
}

// splitTimes takes apart a unit such as V*10 or x0.1 A. It returns nothing for any other.
func splitTimes(cell string) (unit, operator, number string) {
	match := unitWords().times.FindStringSubmatch(cell)
	if match == nil {
		return "", "", ""
	}
	before := match[1]
	after := match[4]
	if before != "" && after != "" || unitWords().stray.MatchString(before) {
		return "", "", ""
	}
	return before + after, match[2], match[3]
}

// readUnit also takes a scale that is folded into the unit, and the states or notes that some maps keep in its column.
func (m *mapping) readUnit(d *draft) error {
	cell := m.of(d.row, unitRole)
	_, _, namesBits := readBits(cell)
	if namesBits || blank(cell) || d.length > 0 || m.spanInUnit(d.row) != nil {
		return nil
	}
	d.enum = enumOf(cell)
	if d.enum != nil {
		d.enumColumn = m.at[unitRole]
		return nil
	}
	unclear := fmt.Errorf("its unit, `%.40s`, has a number that may not be a scale; give the scale a column, and the "+
		"unit alone", cell)
	if q, err := m.readQuantity(d.row, cell); err == nil && len(q.unit) <= 24 && !strings.HasPrefix(cell, "0x") {
		unambiguous := q.exact || unitWords().small.MatchString(q.unit)
		if q.n.IsInt() && !isPowerOfTen(q.n) && !unambiguous {
			return unclear
		}
		f := &factor{n: q.n, divides: q.divides, style: inUnit, cell: cell}
		if unambiguous {
			f.style = stated
		}
		d.factors = append(d.factors, f)
		d.unit = cmp.Or(q.unit, d.unit)
		return nil
	}
	if unit, operator, number := splitTimes(cell); number != "" {
		n, err := m.number(d.row, number)
		if err != nil || n.Sign() == 0 {
			return unclear
		}
		if operator == "/" {
			n.Inv(n)
		}
		d.factors = append(d.factors, &factor{n: n, style: withTimes, cell: cell})
		d.unit = unit
		return nil
	}
	if len(cell) > 24 || strings.ContainsAny(cell, "=:;") {
		if unitWords().leading.MatchString(cell) && len(m.readStatement(cell).factors) == 0 {
			return unclear
		}
		return m.readText(d, m.at[unitRole])
	}
	s := m.readStatement(cell)
	rest := strings.TrimSpace(s.rest)
	if unitWords().stray.MatchString(rest) || phrases().spelledOut.MatchString(rest) {
		return unclear
	}
	d.factors = append(d.factors, s.factors...)
	d.unit = cmp.Or(s.unit, rest)
	return nil
}
