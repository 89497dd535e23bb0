package registers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"tidegate/drivers/modbus"
)

// mapping turns the rows of one sheet into points.
type mapping struct {
	*profile
	*sheet
	columns
	convention string
	hex        bool
	decimal    string
	sizeUnit   int              // bytes in one of the size column's units; 0 if not known
	meanings   map[string]gloss // from --type, by lower-case word
	unknown    map[string]int   // words that need one, with the line of each
	split      map[int]bool     // addresses that rows give a bit offset within
	questions  []string
}

// ask records what the file leaves open. All questions are put at once.
func (m *mapping) ask(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.questions, text) && len(m.questions) < 10 {
		m.questions = append(m.questions, text)
	}
}

func (m *mapping) unsettled() error {
	if len(m.unknown) > 0 {
		words := slices.SortedFunc(maps.Keys(m.unknown), func(a, b string) int { return cmp.Or(m.unknown[a]-m.unknown[b], strings.Compare(a, b)) })
		var listed []string
		for _, word := range words[:min(len(words), 12)] {
			listed = append(listed, fmt.Sprintf("`%.30s` (line %d)", word, m.unknown[word]))
		}
		m.questions = append(m.questions, fmt.Sprintf("these do not say how a value is stored: %s. For each, pass --type WORD=TYPE, such as --type '%.30s=int16', "+
			"with :CDAB for an order or *0.1 for a scale after it if need be; or WORD=skip", strings.Join(listed, ", "), words[0]))
	}
	if len(m.questions) == 0 {
		return nil
	}
	return errors.New("this must be settled first:\n  - " + strings.Join(m.questions, "\n  - "))
}

func (p *profile) addSheet(text string) (err error) {
	m := &mapping{profile: p, unknown: map[string]int{}}
	if m.meanings, err = parseGlosses(p.Types); err != nil {
		return err
	}
	if m.sheet, err = readSheet(text, p.Columns); err != nil {
		return err
	}
	if len(m.rows) == 0 {
		return errors.New("there are no rows under the header")
	}
	if err := m.findColumns(); err != nil || len(m.questions) > 0 || !m.has(addressRole) {
		return cmp.Or(err, m.unsettled(), errors.New("there is no column of addresses"))
	}
	m.findConvention()
	m.findDecimal()
	m.findScale()
	m.doubtOffset()
	m.doubtTableDigits()
	m.survey()
	if err := m.addRows(); err != nil {
		return err
	}
	m.noteUnused()
	return m.unsettled()
}

func (m *mapping) addRows() error {
	var heading modbus.Table
	for _, r := range m.rows {
		if r.heading {
			heading = cmp.Or(headingTable(strings.Join(r.cells, " ")), heading)
			continue
		}
		pt := &point{from: fmt.Sprintf("%s:%d", m.file, r.line)}
		for _, column := range m.names {
			if pt.name == "" && !blank(r.cell(column)) {
				pt.name = r.cell(column)
			}
		}
		switch err := m.fill(pt, r, heading); {
		case oneOf(squash(pt.name), "reserved", "reserve", "unused", "notused") || pt.kind == "skip":
		case err != nil:
			m.leaveOut(pt.from, cmp.Or(pt.name, r.cells[0]), err)
		default:
			if err := m.add(pt); err != nil {
				return err
			}
		}
	}
	return nil
}

// shifted reports whether r has too many cells, or prose where its minimum should be.
func (m *mapping) shifted(r row) bool {
	headers := max(len(m.header.cells), m.header.width)
	return r.width > m.width || headers > 0 && len(r.cells) > headers || strings.Count(m.of(r, minRole), " ") > 2
}

func (m *mapping) fill(pt *point, r row, heading modbus.Table) error {
	if m.shifted(r) {
		return fmt.Errorf("its cells do not line up with the columns; one may hold a %q and lack quotes", m.delimiter)
	}
	l, err := readLocation(m.of(r, addressRole), m.hex)
	if err != nil {
		return err
	}
	if err := m.locate(pt, r, l, heading); err != nil {
		return err
	}
	pt.writable = pt.table.Writable() && mayWrite(m.header.cell(m.at[accessRole]), m.of(r, accessRole))
	if pt.table == modbus.Coil || pt.table == modbus.Discrete {
		if l.count > 1 {
			return errors.New("it is a range of bits; give each a row")
		}
		return nil
	}
	if err := m.fillType(pt, r, l); err != nil {
		return err
	}
	return m.fillScale(pt, r)
}

func (m *mapping) findDecimal() {
	var cells []string
	for _, kind := range []role{scaleRole, multiplierRole, divisorRole, offsetRole} {
		if m.has(kind) {
			cells = append(cells, m.values(m.at[kind])...)
		}
	}
	m.decimal = cmp.Or(m.Decimal, decimalStyle(cells))
}

func (m *mapping) number(r row, cell string) (*big.Rat, error) {
	n, err := readNumber(cell, m.decimal)
	if errors.Is(err, errSeparator) {
		if m.delimiter == ',' && strings.Contains(cell, ".") {
			return readNumber(cell, "point")
		}
		m.ask("line %d: `%s` could be about one or about a thousand. Pass --decimal point or --decimal comma", r.line, cell)
		m.decimal = "point" // so that it is asked once
	}
	return n, err
}

// findScale decides what a column called "scale" or "gain" does. Vendors write
// a tenth as 0.1, as 10 and as -1, and only the first shows which is meant.
func (m *mapping) findScale() {
	if !m.has(scaleRole) {
		return
	}
	column, one := m.at[scaleRole], big.NewRat(1, 1)
	var fraction bool
	var whole string
	for _, cell := range m.values(column) {
		if n, err := readNumber(withoutTimes(cell), cmp.Or(m.decimal, "point")); err == nil && !n.IsInt() {
			fraction = true
		} else if err == nil && n.Cmp(one) != 0 {
			whole = cmp.Or(whole, cell)
		}
	}
	doubtful := oneOf(squash(m.header.cell(column)), "gain", "scalefactor", "ratio")
	if m.has(multiplierRole) || whole != "" && (!fraction || doubtful) {
		m.ask("%s has values such as %s, which may multiply, divide or be a power of ten. Pass --column multiplier=%d, divisor=%[3]d or exponent=%[3]d",
			m.title(column), cmp.Or(whole, m.values(column)[0]), column+1)
	}
	m.at[multiplierRole] = column
}

// given reports whether --column has named a role.
func (m *mapping) given(kind role) bool {
	return slices.ContainsFunc(m.Columns, func(c string) bool { return strings.HasPrefix(c, string(kind)+"=") })
}

// doubtOffset asks about a column called "offset" unless a sign or a fraction shows that it holds no addresses.
func (m *mapping) doubtOffset() {
	if !m.has(offsetRole) || m.given(offsetRole) {
		return
	}
	column, whole := m.at[offsetRole], ""
	for _, cell := range m.values(column) {
		if n, err := readNumber(cell, cmp.Or(m.decimal, "point")); err == nil && (n.Sign() < 0 || !n.IsInt()) {
			return
		} else if err == nil && n.Sign() > 0 {
			whole = cmp.Or(whole, cell)
		}
	}
	if whole != "" {
		m.ask("%s has values such as %s, which may be addresses or be added to the value. Pass --column offset=%d to add them, or --column offset=none", m.title(column), whole, column+1)
	}
}

// doubtTableDigits asks about a bare digit: function 4 reads input registers, but table 4 is the holding registers.
// Register numbers need no question, since their own first digit is checked against it.
func (m *mapping) doubtTableDigits() {
	column := m.at[tableRole]
	header := squash(m.header.cell(column))
	if !m.has(tableRole) || m.given(tableRole) || m.convention == "register" || strings.Contains(header, "fun") || strings.HasPrefix(header, "fc") {
		return
	}
	if slices.ContainsFunc(m.values(column), func(cell string) bool { return oneOf(cell, "1", "3", "4") }) {
		m.ask("%s has bare digits, which may be function codes or the first digit of register numbers. "+
			"Pass --column table=%d for function codes; otherwise write them as 0x, 1x, 3x and 4x", m.title(column), column+1)
	}
}

// withoutTimes takes the sign off "x10", which vendors write both for what was done to a value and for what to do to it.
func withoutTimes(cell string) string { return strings.TrimLeft(cell, "xX×* ") }

var errTwoScales = errors.New("it has two scales, which may or may not both apply")

// fillScale also takes a scale that is folded into the unit, as in "0.1V".
func (m *mapping) fillScale(pt *point, r row) error {
	scales := []string{pt.scale}
	for _, kind := range []role{multiplierRole, divisorRole, exponentRole, offsetRole} {
		cell := m.of(r, kind)
		if _, glossed := m.meanings[strings.ToLower(cell)]; blank(cell) || glossed && !isDigits(cell) {
			continue
		}
		if inner, ok := strings.CutPrefix(strings.ToLower(cell), "scale("); ok {
			cell = strings.TrimSuffix(inner, ")")
		}
		if divisor, ok := strings.CutPrefix(strings.TrimPrefix(cell, "1"), "/"); ok && kind == multiplierRole {
			cell, kind = divisor, divisorRole
		}
		n, err := m.number(r, withoutTimes(cell))
		switch exponent, whole := smallInt(n); {
		case err != nil && strings.HasSuffix(cell, ")"):
			m.unknown[cell] = cmp.Or(m.unknown[cell], r.line)
		case err != nil, kind == exponentRole && (!whole || max(exponent, -exponent) > 18):
			return fmt.Errorf("its %s, `%.30s`, is not a number", kind, cell)
		case kind == multiplierRole:
			scales = append(scales, printNumber(n))
		case kind == exponentRole:
			scales = append(scales, powerOfTen(exponent))
		case kind == divisorRole && pt.divide != "" && pt.divide != printNumber(n):
			return errTwoScales
		case kind == divisorRole:
			pt.divide = printNumber(n)
		default:
			pt.offset = printNumber(n)
		}
	}
	folded, err := m.fillUnit(pt, r)
	scales = slices.Compact(slices.DeleteFunc(append(scales, folded), func(s string) bool { return s == "" || s == "1" }))
	if len(scales) > 1 || len(scales) == 1 && !oneOf(pt.divide, "", "1") {
		return errTwoScales
	}
	if pt.scale = strings.Join(scales, ""); pt.scale != "" && enumOf(m.of(r, unitRole)) != nil {
		return errors.New("it has both a scale and a list of states")
	}
	// The list beside a word of flags numbers its bits, not its values.
	word := squash(m.of(r, typeRole))
	flags := strings.Contains(word, "bitfield") || strings.Contains(word, "flags")
	if flags || pt.kind == "string" || pt.kind == "bool" || pt.scale != "" || !oneOf(pt.divide, "", "1") || !oneOf(pt.offset, "", "0") || strings.HasPrefix(pt.kind, "float") {
		pt.enum = nil
	}
	return err
}

func (m *mapping) fillUnit(pt *point, r row) (scale string, _ error) {
	unit := m.of(r, unitRole)
	if pt.enum = enumOf(unit); pt.enum != nil {
		return "", nil
	}
	if pt.enum = enumOf(m.of(r, enumRole)); blank(unit) || len(unit) > 24 || isDigits(unit) || strings.Contains(unit, "=") {
		return "", nil
	}
	pt.unit = unit
	match := numbers().folded.FindStringSubmatch(unit)
	if match == nil {
		return "", nil
	}
	n, err := m.number(r, match[1])
	if err != nil || numbers().notUnit.MatchString(match[2]) || n.IsInt() && strings.TrimRight(printNumber(n), "0") != "1" {
		return "", fmt.Errorf("its unit, `%s`, begins with a number that may not be a scale; give the scale a column, and the unit alone", unit)
	}
	pt.unit = match[2]
	return printNumber(n), nil
}

func smallInt(n *big.Rat) (int, bool) {
	if n == nil {
		return 0, false
	}
	i, err := strconv.ParseInt(n.RatString(), 10, 16)
	return int(i), err == nil
}

// noteUnused names the columns that had no part in the result, in case one holds a scale or a type.
func (m *mapping) noteUnused() {
	used := slices.AppendSeq(slices.Clone(m.names), maps.Values(m.at))
	var unused []string
	for column, header := range m.header.cells {
		if header != "" && (!slices.Contains(used, column) || m.has(minRole) && m.at[minRole] == column) && len(m.values(column)) > 0 {
			unused = append(unused, fmt.Sprintf("`%.30s`", header))
		}
	}
	if len(unused) > 0 {
		m.note("%s: not used: %s", m.file, strings.Join(unused[:min(len(unused), 20)], ", "))
	}
}
