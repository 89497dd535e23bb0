package registers

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tidegate/drivers/register"
	"tidegate/internal/conf"
)

// typeOption is what --type says that one of a vendor's words means.
type typeOption struct {
	kind, order string
	scale       *big.Rat
}

func parseTypeOptions(given []string) (map[string]typeOption, error) {
	kinds := conf.Fields(reflect.TypeFor[register.Format]())[0].Enum
	options := map[string]typeOption{}
	for _, text := range given {
		at := strings.LastIndex(text, "=")
		meaning, scale, scaled := strings.Cut(text[at+1:], "*")
		kind, order, _ := strings.Cut(meaning, ":")
		n, err := readNumber(scale, "point")
		knownKind := kind == "skip" || slices.Contains(kinds, kind)
		badOrder := order != "" && orderOf(order) == ""
		badScale := scaled && (err != nil || n.Sign() == 0)
		if at < 0 || !knownKind || badOrder || badScale {
			return nil, fmt.Errorf("--type %s: expected WORD=TYPE[:ORDER][*SCALE], where TYPE is skip or one of %s", text,
				strings.Join(kinds, ", "))
		}
		options[strings.ToLower(text[:at])] = typeOption{kind: kind, order: orderOf(order), scale: n}
	}
	return options, nil
}

// endsInWidth reports whether a type ends in its number of bits, of which there are at least 16.
func endsInWidth(kind string) bool { return len(kind) >= 2 && isDigits(kind[len(kind)-2:]) }

// findSizeUnit finds whether sizes are in bytes or registers, from the rows whose type has a fixed size.
func (m *mapping) findSizeUnit() {
	units := map[int]bool{}
	for _, r := range m.rows {
		kind := knownType(m.of(r, typeRole))
		size, _ := m.size(r)
		codec := register.Plain(kind, "")
		if size > 0 && codec.Size() > 1 && endsInWidth(kind) {
			units[codec.Size()/size] = true
		}
	}
	header := squash(m.header.cell(m.at[sizeRole]))
	switch {
	case strings.Contains(header, "byte"):
		m.sizeUnit = 1
	case strings.Contains(header, "reg"), strings.Contains(header, "word"), units[2] && !units[1]:
		m.sizeUnit = 2
	case units[1] && !units[2]:
		m.sizeUnit = 1
	}
}

// findSplitRegisters finds the addresses that some row gives a bit offset within.
func (m *mapping) findSplitRegisters() {
	m.split = map[int]bool{}
	for _, r := range m.rows {
		if l, err := m.location(r); err == nil && l.bit != nil {
			m.split[l.number] = true
		}
	}
}

// size returns the number in the size column, or -1, and the bytes in each of what it counts, or 0.
func (m *mapping) size(r row) (count, unit int) {
	cell := strings.ToLower(m.of(r, sizeRole))
	digits := strings.TrimRightFunc(cell, unicode.IsLetter)
	n, _ := readNumber(digits, "")
	count, ok := smallInt(n)
	word := cell[len(digits):]
	switch {
	case !ok:
		return -1, 0
	case word == "":
		return count, m.sizeUnit
	case strings.HasPrefix(word, "byte"):
		return count, 1
	case strings.HasPrefix(word, "word"), strings.HasPrefix(word, "reg"):
		return count, 2
	}
	return -1, 0
}

// bytes is the size that the row gives apart from its type, or 0.
func (m *mapping) bytes(r row, l location) int {
	count, unit := m.size(r)
	switch {
	case l.count > 0 || count <= 0:
		return 2 * l.count
	case count == 1 && unit == 0:
		return 2
	default:
		return count * unit
	}
}

func (m *mapping) fillType(d *draft, l location) error {
	r := d.row
	cell := m.of(r, typeRole)
	size := m.bytes(r, l)
	count, _ := m.size(r)
	g, hasTypeOption := m.typeOption(r)
	d.kind = g.kind
	d.order = g.order
	if g.scale != nil {
		d.factors = append(d.factors, &factor{n: g.scale, cell: cell})
	}
	if isField, err := m.fillBits(d, l, hasTypeOption); isField || err != nil {
		return err
	}
	switch {
	case hasTypeOption:
	case blank(cell) && (size > 2 || count > 1 && size == 0):
		return errors.New("it has several registers and no type")
	case blank(cell) && d.bit != nil:
		d.kind = "bool"
	case blank(cell):
		d.kind = "uint16"
		d.untyped = true
		m.note("rows with no type are uint16, as in a config, or int16 if their range or a note shows a sign; " +
			"--type =TYPE says otherwise")
	default:
		d.kind = knownType(cell)
		lacksWidth := strings.HasSuffix(d.kind, "int")
		switch {
		case lacksWidth && r.wordOrder != "":
			d.kind += "32"
		case lacksWidth && size > 0:
			d.kind += strconv.Itoa(8 * size)
		case lacksWidth || d.kind == "":
			m.unknown[cell] = cmp.Or(m.unknown[cell], r.line)
		}
	}
	if r.wordOrder != "" {
		return m.widen(d)
	}
	if err := m.fillSize(&d.point, cell, size, l); err != nil {
		return err
	}
	if !blank(m.of(r, sizeRole)) && size == 0 && count != d.registers() && count != 2*d.registers() {
		d.unread = append(d.unread, m.at[sizeRole])
	}
	return m.fillOrder(d)
}

// typeOption looks up the row's type, or a transform such as mod10k(True), among those given.
func (m *mapping) typeOption(r row) (typeOption, bool) {
	if transform := strings.ToLower(m.of(r, multiplierRole)); strings.HasSuffix(transform, ")") {
		if g, ok := m.meanings[transform]; ok {
			return g, true
		}
	}
	cell := strings.ToLower(m.of(r, typeRole))
	if blank(cell) {
		cell = ""
	}
	g, ok := m.meanings[cell]
	if stem, _, sized := strings.Cut(cell, "["); !ok && sized {
		g, ok = m.meanings[stem]
	}
	return g, ok
}

func (m *mapping) fillSize(pt *point, cell string, size int, l location) error {
	codec := register.Plain(pt.kind, "")
	switch {
	case pt.kind == "skip" || pt.kind == "":
	case codec.IsText() && size > 0:
		pt.length = size
	case codec.IsText():
		return m.lengthFromType(pt, cell)
	case codec.Size() == 1 && pt.half == "" && m.split[l.number] && (l.bit == nil || *l.bit%8 == 0):
		if m.B8 == "" {
			m.ask("some addresses end in .b8, and maps count the halves of a register from either end. Pass --b8 high " +
				"or --b8 low for the half that they mean")
		}
		pt.bit = nil
		pt.half = "low"
		endsInB8 := l.bit != nil && *l.bit == 8
		if endsInB8 && m.B8 == "high" || !endsInB8 && m.B8 != "high" {
			pt.half = "high"
		}
	case pt.kind == "bool" && l.bit != nil && m.B8 == "low":
		pt.kind = ""
		pt.bit = new(inOtherByte(*l.bit))
	case pt.bit != nil && pt.kind != "bool" && l.bit != nil:
		return errors.New("it is part of a register; add it with `bit` and `bits`")
	case codec.Size() == 1 && pt.half == "" && size <= 2:
		pt.half = "low"
		m.note("an 8-bit value with a register to itself is its low byte")
	case size > 0 && pt.kind != "bool" && (size+1)/2 != pt.registers():
		return fmt.Errorf("a %s does not take %d bytes", pt.kind, size)
	case pt.bit != nil && pt.kind == "bool":
		pt.kind = ""
	}
	return nil
}

// lengthFromType reads string[8], which is 8 registers to some vendors and 8 characters to others.
func (m *mapping) lengthFromType(pt *point, cell string) error {
	digits := strings.TrimFunc(cell, func(r rune) bool { return r < '0' || r > '9' })
	n, err := strconv.Atoi(digits)
	if err != nil || squash(cell) == "utf8" {
		return errors.New("it is text of no stated length")
	}
	switch m.Strings {
	case "registers":
		pt.length = 2 * n
	case "bytes":
		pt.length = n
	default:
		m.ask("the length in a type such as string[8] may be in registers or in bytes. " +
			"Pass --strings registers or --strings bytes")
	}
	return nil
}

// fillOrder takes the order from the row's column or notes, or else from --order.
func (m *mapping) fillOrder(d *draft) error {
	said := m.of(d.row, orderRole)
	for _, column := range m.prose() {
		phrase := phrases().order.FindString(d.row.cell(column))
		switch {
		case phrase == "" || d.registers() == 1 || d.length > 0:
		case blank(said):
			said = phrase
		case orderOf(said) != "" && orderOf(phrase) != "" && orderOf(said) != orderOf(phrase):
			return fmt.Errorf("its order is both `%s` and `%s`", said, phrase)
		}
	}
	if d.order == "" && !blank(said) {
		d.order = orderOf(said)
		if d.order == "" && m.Order == "" {
			m.ask("vendors mean different things by the order `%.30s`. Pass --order CDAB or --order DCBA for such rows; "+
				"`tidegate raw` shows which is right", said)
		}
	}
	switch {
	case d.length > 0:
		d.order = ""
	case d.order != "":
	case m.Order != "":
		d.order = m.Order
	case d.registers() > 1 && m.orderHeading != nil:
		m.ask("line %d speaks of the order of words: `%.80s`. Pass --order ABCD, CDAB, BADC or DCBA", m.orderHeading.line,
			m.orderHeading.text())
	case d.registers() > 1:
		m.note("the file gives no byte order, so values of several registers are ABCD; check one with `tidegate raw`, " +
			"and set `order` or pass --order")
	}
	if d.registers() == 1 {
		d.order = orderOfOneRegister(d.order)
	}
	return nil
}

func swapsBytes(order string) bool { return order == "BADC" || order == "DCBA" }

// orderOfOneRegister leaves out what an order says of words.
func orderOfOneRegister(order string) string {
	if swapsBytes(order) {
		return "BADC"
	}
	return ""
}
