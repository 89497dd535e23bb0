package registers

import (
	"fmt"
	"math/big"
)

// style is a way of writing a scale. Vendors write a tenth as 0.1 and as 10 in each but the first.
type style int

const (
	stated    style = iota // the cell or its header says whether it multiplies
	inUnit                 // 10V
	withTimes              // x10, V*10 or "factor 10"
	inColumn               // under a header such as "scale" or "gain"
)

// factor is what one cell says of a row's scale.
type factor struct {
	n       *big.Rat
	divides bool
	style   style
	cell    string
	inProse bool // it comes from a name, a note or a range
}

func (f *factor) negative() bool { return f.n.Sign() < 0 }

// value is what the raw number is multiplied by.
func (f *factor) value() *big.Rat {
	if f.divides && f.n.Sign() != 0 {
		return new(big.Rat).Inv(f.n)
	}
	return f.n
}

// direction is what a row shows that a factor does.
type direction int

const (
	unproven direction = iota
	multiplies
	divides
)

var directionWords = [...]string{multiplies: "multiply", divides: "divide"}

// direction holds a factor against the row's range, its worked examples, and those of its other factors that are settled.
func (d *draft) direction(f *factor) direction {
	if !isPowerOfTen(f.n) || isOne(abs(f.n)) {
		return unproven
	}
	inverse := new(big.Rat).Inv(f.n)
	var shown []*big.Rat
	if implied := d.impliedFactor(); implied != nil {
		shown = append(shown, implied.n)
	}
	for _, other := range d.factors {
		// A unit of 10W beside a gain of 10 may well mean both.
		if other.style < f.style && f.style != inUnit && !other.value().IsInt() {
			shown = append(shown, other.value())
		}
	}
	for _, n := range shown {
		switch {
		case abs(n).Cmp(abs(f.n)) == 0:
			return multiplies
		case abs(n).Cmp(abs(inverse)) == 0:
			return divides
		}
	}
	// A range that is merely too wide for a fraction more likely shows a wrong type.
	if d.span == nil || !f.n.IsInt() || d.fits(f.n) == d.fits(inverse) {
		return unproven
	}
	if d.fits(f.n) {
		return multiplies
	}
	return divides
}

// class is the whole numbers of one style, or its fractions.
type class struct {
	proven map[direction]int
	open   []*factor
	line   int // of the first that is open
}

// provenDirection is the direction that all of the class's proven factors have.
func (c *class) provenDirection() direction {
	switch {
	case c.proven[multiplies] > 0 && c.proven[divides] == 0:
		return multiplies
	case c.proven[divides] > 0 && c.proven[multiplies] == 0:
		return divides
	}
	return unproven
}

func (c *class) size() int { return len(c.open) + c.proven[multiplies] + c.proven[divides] }

// decideFactors decides which factors divide: each by its own row, else as the rest of the sheet does, else by asking.
func (m *mapping) decideFactors(drafts []*draft) {
	for _, s := range []style{inUnit, withTimes, inColumn} {
		wholes := &class{proven: map[direction]int{}}
		fractions := &class{proven: map[direction]int{}}
		for _, d := range drafts {
			for _, f := range d.factors {
				// In a column, -1 may be a power of ten.
				sameEitherWay := isOne(f.n) || s != inColumn && isOne(abs(f.n))
				if f.style != s || d.err != nil || sameEitherWay {
					continue
				}
				c := fractions
				if f.n.IsInt() {
					c = wholes
				}
				if way := d.direction(f); way != unproven {
					c.proven[way]++
					f.divides = way == divides
					continue
				}
				if len(c.open) == 0 {
					c.line = d.row.line
				}
				c.open = append(c.open, f)
			}
		}
		m.decideOpenFactors(s, wholes, m.defaultForWholes(s, wholes, fractions))
		if wholes.proven[divides] == 0 {
			m.decideOpenFactors(s, fractions, multiplies)
		} else {
			m.decideOpenFactors(s, fractions, unproven)
		}
	}
}

// defaultForWholes takes a 10 to multiply on a sheet that writes a tenth as 0.1.
func (m *mapping) defaultForWholes(s style, wholes, fractions *class) direction {
	switch {
	case fractions.size() == 0 || fractions.proven[divides] > 0:
		return unproven
	case s == inColumn && oneOf(squash(m.header.cell(m.at[scaleRole])), "gain", "scalefactor", "ratio"):
		return unproven
	case fractions.size() < wholes.size():
		// A sheet that divides by 10 writes a multiple of ten as 0.1, in a few rows.
		return unproven
	}
	return multiplies
}

// decideOpenFactors gives a direction to the factors that their own rows leave open.
// byDefault is the one to take if no row proves any.
func (m *mapping) decideOpenFactors(s style, c *class, byDefault direction) {
	if len(c.open) == 0 {
		return
	}
	first := c.open[0]
	way := m.givenDirection(s)
	switch {
	case way != unproven:
	case c.provenDirection() != unproven:
		way = c.provenDirection()
		if way == divides || first.n.IsInt() {
			m.note("%s: numbers such as that of `%.30s` (line %d) were taken to %s, as other rows show",
				m.source, first.cell, c.line, directionWords[way])
		}
	case byDefault != unproven && c.size() == len(c.open):
		way = byDefault
		if first.n.IsInt() {
			m.note("%s: numbers such as that of `%.30s` (line %d) were taken to multiply, as the sheet's fractions "+
				"do; %s says otherwise",
				m.source, first.cell, c.line, m.flags(s))
		}
	case s == inColumn:
		m.ask("%s has values such as %s, which may multiply, divide or be a power of ten. Pass %s",
			m.title(m.at[scaleRole]), first.cell, m.flags(s))
	default:
		m.ask("line %d: the number in `%.40s` may multiply or divide, and no range shows which. Pass %s",
			c.line, first.cell, m.flags(s))
	}
	for _, f := range c.open {
		f.divides = way == divides
	}
}

// givenDirection is what the options say of a style.
func (m *mapping) givenDirection(s style) direction {
	var option string
	switch s {
	case inUnit:
		option = m.InUnit
	case withTimes:
		option = m.Times
	}
	switch option {
	case directionWords[multiplies]:
		return multiplies
	case directionWords[divides]:
		return divides
	}
	return unproven
}

func (m *mapping) flags(s style) string {
	switch s {
	case inUnit:
		return "--in-unit multiply or --in-unit divide"
	case withTimes:
		return "--times multiply or --times divide"
	}
	return fmt.Sprintf("--column multiplier=%d, divisor=%[1]d or exponent=%[1]d", m.at[scaleRole]+1)
}
