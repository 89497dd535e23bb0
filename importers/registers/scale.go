package registers

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// readScale gathers what each of a row's cells says of its scale, unit, states and range.
func (m *mapping) readScale(d *draft) error {
	if err := m.readScaleColumns(d); err != nil {
		return err
	}
	if err := m.readUnit(d); err != nil {
		return err
	}
	if d.enum == nil {
		d.enum = enumOf(m.of(d.row, enumRole))
		d.enumColumn = m.at[enumRole]
	}
	var read []int
	d.span, read = m.readSpan(d.row)
	if d.span != nil && d.span.factor != nil {
		d.factors = append(d.factors, d.span.factor)
	}
	if d.span != nil {
		d.unit = cmp.Or(d.unit, d.span.unit)
	}
	for _, kind := range []role{minRole, maxRole} {
		if m.has(kind) && !slices.Contains(read, m.at[kind]) && phrases().number.MatchString(m.of(d.row, kind)) {
			d.unread = append(d.unread, m.at[kind])
		}
	}
	texts := m.prose()
	if m.has(rangeRole) {
		texts = append(texts, m.at[rangeRole])
	}
	if m.has(enumRole) && (d.enum == nil || d.enumColumn != m.at[enumRole]) {
		texts = append(texts, m.at[enumRole])
	}
	for _, column := range texts {
		if slices.Contains(read, column) {
			continue
		}
		if err := m.readText(d, column); err != nil {
			return err
		}
	}
	goesBelowZero := d.span != nil && d.span.low.Sign() < 0
	explained := d.offset != "" || slices.ContainsFunc(d.factors, (*factor).negative)
	if d.untyped && goesBelowZero && !explained {
		d.kind = strings.TrimPrefix(d.kind, "u")
	}
	if m.given(rangeRole) && !m.has(rangeRole) {
		d.span = nil
	}
	return nil
}

func (m *mapping) readScaleColumns(d *draft) error {
	for _, kind := range []role{scaleRole, multiplierRole, divisorRole, exponentRole, decimalsRole, offsetRole} {
		cell := m.of(d.row, kind)
		_, hasTypeOption := m.meanings[strings.ToLower(cell)]
		if blank(cell) || hasTypeOption && !isDigits(cell) {
			continue
		}
		text := cell
		if strings.HasPrefix(strings.ToLower(text), "scale(") {
			text = strings.TrimSuffix(text[len("scale("):], ")")
		}
		q, err := m.readQuantity(d.row, strings.TrimLeft(text, "xX×* "))
		exponent, whole := smallInt(q.n)
		isExponent := whole && exponent >= -18 && exponent <= 18
		switch {
		case err != nil && strings.HasSuffix(text, ")") && !strings.HasPrefix(text, "("):
			m.unknown[text] = cmp.Or(m.unknown[text], d.row.line)
		case err != nil, (kind == exponentRole || kind == decimalsRole) && !isExponent:
			return fmt.Errorf("its %s, `%.30s`, is not a number", kind, cell)
		case kind == offsetRole:
			if q.divides {
				return fmt.Errorf("its offset, `%.30s`, is not a decimal number", cell)
			}
			if q.n.Sign() != 0 {
				d.offset = printNumber(q.n)
			}
		case kind == exponentRole:
			d.factors = append(d.factors, &factor{n: tenToThe(exponent), cell: cell})
		case kind == decimalsRole && d.isInteger():
			d.factors = append(d.factors, &factor{n: tenToThe(-exponent), cell: cell})
		case kind == decimalsRole: // a float carries its own
		case kind == scaleRole && !q.divides:
			d.factors = append(d.factors, &factor{n: q.n, style: inColumn, cell: cell})
		case kind == divisorRole && q.divides:
			return fmt.Errorf("its divisor, `%.30s`, is itself a division", cell)
		default:
			d.factors = append(d.factors, &factor{n: q.n, divides: q.divides || kind == divisorRole, cell: cell})
		}
		d.unit = cmp.Or(d.unit, q.unit)
	}
	return nil
}

func (d *draft) isInteger() bool {
	return (d.bit == nil || d.bits > 0) && !oneOf(d.kind, "bool", "string", "hex") && !strings.HasPrefix(d.kind, "float")
}

// applyScale gives a point the one scale that all its cells agree on, or says where they do not.
func (m *mapping) applyScale(d *draft) error {
	var chosen *factor
	for _, f := range d.factors {
		switch {
		case f.n.Sign() == 0:
			return fmt.Errorf("its scale, `%.30s`, is 0", f.cell)
		case isOne(f.n):
		case chosen == nil:
			chosen = f
		case f.value().Cmp(chosen.value()) != 0:
			return fmt.Errorf("it has two scales, `%.40s` and `%.40s`, which may or may not both apply", chosen.cell, f.cell)
		}
	}
	if chosen == nil && all(d.factors, func(f *factor) bool { return f.style == inUnit }) {
		chosen = d.impliedFactor()
	}
	scale := big.NewRat(1, 1)
	if chosen != nil {
		scale = chosen.value()
		d.scaledByProse = chosen.inProse
		_, finite := scale.FloatPrec()
		dividesByWhole := chosen.divides && chosen.n.IsInt() && !scale.IsInt()
		if dividesByWhole || !finite {
			d.divide = printNumber(new(big.Rat).Inv(scale))
		} else {
			d.scale = printNumber(scale)
		}
	}
	if err := m.checkSpan(d, scale); err != nil {
		return err
	}
	for _, e := range d.examples {
		if value := d.valueOf(e.raw, scale); !near(value, e.value) {
			return fmt.Errorf("its text says `%s`, but the rest of its row makes that %s", e.phrase, value.FloatString(2))
		}
	}
	return m.keepStates(d, chosen != nil)
}

// impliedFactor is the scale that a row's range or worked example shows, if no cell states one.
func (d *draft) impliedFactor() *factor {
	if n := d.spanScale(); n != nil && !isOne(n) {
		return &factor{n: n, inProse: true}
	}
	for _, e := range d.examples {
		if n := new(big.Rat).Quo(e.value, e.raw); isPowerOfTen(n) && !isOne(n) && d.offset == "" {
			return &factor{n: n, inProse: true}
		}
	}
	return nil
}

func (d *draft) valueOf(raw, scale *big.Rat) *big.Rat {
	offset, _ := new(big.Rat).SetString(cmp.Or(d.offset, "0"))
	return offset.Add(offset, new(big.Rat).Mul(raw, scale))
}

// near allows for a scale that a manual has rounded, such as 0.00244 for 10/4095.
func near(a, b *big.Rat) bool {
	difference := abs(new(big.Rat).Sub(a, b))
	return difference.Mul(difference, big.NewRat(200, 1)).Cmp(abs(b)) <= 0
}

// keepStates drops a list of states that cannot name the point's values.
func (m *mapping) keepStates(d *draft, scaled bool) error {
	if d.enum == nil {
		return nil
	}
	if scaled && m.has(unitRole) && d.enumColumn == m.at[unitRole] {
		return errors.New("it has both a scale and a list of states")
	}
	// The list beside a word of flags numbers its bits, not its values.
	word := squash(m.of(d.row, typeRole))
	flags := strings.Contains(word, "bitfield") || strings.Contains(word, "flags")
	if flags || scaled || d.offset != "" || !d.isInteger() && d.bit == nil {
		d.enum = nil
		d.unread = append(d.unread, d.enumColumn)
	}
	return nil
}
