package registers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"tidegate/drivers/modbus"
)

// mapping turns the rows of one sheet into points.
type mapping struct {
	*profile
	*sheet
	columns
	source        string
	convention    string
	hex           bool
	decimal       string
	sizeUnit      int                   // bytes in one of the size column's units; 0 if not known
	meanings      map[string]typeOption // from --type, by lower-case word
	unknown       map[string]int        // words that need one, with the line of each
	split         map[int]bool          // addresses that rows give a bit offset within
	orderHeading  *row                  // a title that speaks of low words first
	doubtfulPairs []string
	separatePairs []string
	questions     []string
}

// ask records what the file leaves open. All questions are put at once.
func (m *mapping) ask(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.questions, text) && len(m.questions) < 10 {
		m.questions = append(m.questions, text)
	}
}

func (m *mapping) questionsError() error {
	if len(m.unknown) > 0 {
		words := slices.SortedFunc(maps.Keys(m.unknown),
			func(a, b string) int { return cmp.Or(m.unknown[a]-m.unknown[b], strings.Compare(a, b)) })
		var listed []string
		for _, word := range words[:min(len(words), 12)] {
			listed = append(listed, fmt.Sprintf("`%.30s` (line %d)", word, m.unknown[word]))
		}
		m.questions = append(m.questions, fmt.Sprintf("these do not say how a value is stored: %s. "+
			"For each, pass --type WORD=TYPE, such as --type '%.30s=int16', "+
			"with :CDAB for an order or *0.1 for a scale after it if need be; or WORD=skip",
			strings.Join(listed, ", "), words[0]))
	}
	if len(m.questions) == 0 {
		return nil
	}
	return errors.New("this must be settled first:\n  - " + strings.Join(m.questions, "\n  - "))
}

// draft is a row on its way to being a point.
type draft struct {
	point
	row           row
	err           error // why it is left out
	untyped       bool
	factors       []*factor
	span          *span
	examples      []example
	enumColumn    int
	scaledByProse bool
	unread        []int // the columns whose cells could change the value, and were not applied
}

// addSheet adds a sheet's points. source names it in the report.
func (p *profile) addSheet(source string, s *sheet) (err error) {
	m := &mapping{profile: p, sheet: s, source: source, unknown: map[string]int{}}
	m.meanings, err = parseTypeOptions(p.Types)
	if err != nil {
		return err
	}
	if len(m.rows) == 0 {
		return errors.New("there are no rows under the header")
	}
	if err := m.findColumns(); err != nil {
		return err
	}
	if err := m.questionsError(); err != nil {
		return err
	}
	if !m.has(addressRole) {
		return errors.New("there is no column of addresses")
	}
	m.findConvention()
	m.findDecimal()
	m.askAboutOffset()
	m.askAboutTableDigits()
	m.findSplitRegisters()
	m.findSizeUnit()
	m.joinContinuations()
	m.joinWords()
	m.readHeadings()
	m.reviewOtherColumns()
	drafts := m.readRows()
	m.decideFactors(drafts)
	for _, d := range drafts {
		if d.err == nil {
			d.err = m.applyScale(d)
		}
	}
	if err := m.questionsError(); err != nil {
		return err
	}
	for _, d := range drafts {
		if d.err != nil {
			m.leaveOut(d.from, cmp.Or(d.name, d.row.text()), d.err)
			continue
		}
		if err := m.add(&d.point); err != nil {
			return err
		}
	}
	m.report(slices.DeleteFunc(drafts, func(d *draft) bool { return d.err != nil }))
	return nil
}

func (m *mapping) readRows() (drafts []*draft) {
	table := headingTable(m.name)
	for _, r := range m.titles {
		if len(r.cells) == 1 && m.Table == "" {
			table = cmp.Or(headingTable(r.text()), table)
		}
	}
	for _, r := range m.rows {
		if r.heading {
			table = cmp.Or(headingTable(r.text()), table)
			continue
		}
		d := &draft{point: point{from: m.place(r), name: m.nameOf(r)}, row: r}
		if isReserved(d.name) || d.name == "" && slices.ContainsFunc(r.cells, isReserved) {
			continue
		}
		d.err = m.fill(d, table)
		if d.kind != "skip" {
			drafts = append(drafts, d)
		}
	}
	return drafts
}

func (m *mapping) place(r row) string { return fmt.Sprintf("%s:%d", m.source, r.line) }

// shifted reports whether r has too many cells, or prose where its minimum should be.
func (m *mapping) shifted(r row) bool {
	if m.delimiter == 0 {
		return false // a workbook's cells cannot split
	}
	headers := max(len(m.header.cells), m.header.width)
	tooWide := r.width > m.width || headers > 0 && len(r.cells) > headers
	return tooWide || strings.Count(m.of(r, minRole), " ") > 2
}

// fill reads all that a row says. heading is the table that the last heading named.
func (m *mapping) fill(d *draft, heading modbus.Table) error {
	r := d.row
	if r.problem != nil {
		return r.problem
	}
	if m.shifted(r) {
		return fmt.Errorf("its cells do not line up with the columns; one may hold a %q and lack quotes", m.delimiter)
	}
	for _, h := range headers {
		cell := m.of(r, h.role)
		if cell == uncalculated {
			return fmt.Errorf("its %s is a formula with no saved result; open the workbook in a spreadsheet, and save it", h.role)
		}
		if isErrorValue(cell) {
			return fmt.Errorf("its %s is the spreadsheet's error %s", h.role, cell)
		}
	}
	l, err := m.location(r)
	if err != nil {
		return err
	}
	if err := m.locate(&d.point, r, l, heading); err != nil {
		return err
	}
	if err := m.checkBare(d); err != nil {
		return err
	}
	d.writable = d.table.Writable() && mayWrite(m.header.cell(m.at[accessRole]), m.of(r, accessRole))
	if d.table == modbus.Coil || d.table == modbus.Discrete {
		if l.count > 1 {
			return errors.New("it is a range of bits; give each a row")
		}
		for _, column := range m.notes {
			if phrases().number.MatchString(r.cell(column)) {
				d.unread = append(d.unread, column) // it may say that 0 is on
			}
		}
		return nil
	}
	if err := m.fillType(d, l); err != nil {
		return err
	}
	return m.readScale(d)
}

// checkBare refuses a row that has an address and nothing else of a point.
func (m *mapping) checkBare(d *draft) error {
	last := d.row.line == m.rows[len(m.rows)-1].line
	switch {
	case !blank(m.of(d.row, typeRole)) || !blank(m.of(d.row, unitRole)):
	case d.name == "" && len(m.names) > 0 && m.has(typeRole):
		return errors.New("it has no name, type or unit")
	case last && oneOf(squash(d.name), "total", "sum", "summe"):
		return errors.New("it looks like a sum of the rows above; if it is a register, give it a type")
	}
	return nil
}

// findDecimal takes the decimal mark from the numbers that can be read only one way.
func (m *mapping) findDecimal() {
	var found []string
	for _, kind := range []role{scaleRole, multiplierRole, divisorRole, offsetRole, unitRole, rangeRole, minRole, maxRole} {
		if m.has(kind) {
			for _, cell := range m.values(m.at[kind]) {
				found = append(found, numbers().within.FindAllString(cell, -1)...)
			}
		}
	}
	m.decimal = cmp.Or(m.Decimal, decimalStyle(found))
}

// number reads a number on which a value depends, and asks if its separator is in doubt.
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

// given reports whether --column has named a role.
func (m *mapping) given(kind role) bool {
	return slices.ContainsFunc(m.Columns, func(c string) bool { return strings.HasPrefix(c, string(kind)+"=") })
}

// askAboutOffset asks about a column called "offset" unless a sign or a fraction shows that it holds no addresses.
func (m *mapping) askAboutOffset() {
	if !m.has(offsetRole) || m.given(offsetRole) {
		return
	}
	column := m.at[offsetRole]
	whole := ""
	for _, cell := range m.values(column) {
		n, err := readNumber(cell, cmp.Or(m.decimal, "point"))
		if err != nil {
			continue
		}
		if n.Sign() < 0 || !n.IsInt() {
			return
		}
		if n.Sign() > 0 {
			whole = cmp.Or(whole, cell)
		}
	}
	if whole != "" {
		m.ask("%s has values such as %s, which may be addresses or be added to the value. Pass --column offset=%d to "+
			"add them, or --column offset=none", m.title(column), whole, column+1)
	}
}

// askAboutTableDigits asks about a bare digit: function 4 reads input registers, but table 4 is the holding registers.
// Register numbers need no question, since their own first digit is checked against it.
func (m *mapping) askAboutTableDigits() {
	column := m.at[tableRole]
	header := squash(m.header.cell(column))
	saysFunction := strings.Contains(header, "fun") || strings.HasPrefix(header, "fc")
	if !m.has(tableRole) || m.given(tableRole) || m.convention == "register" || saysFunction {
		return
	}
	if slices.ContainsFunc(m.values(column), func(cell string) bool { return oneOf(cell, "1", "3", "4") }) {
		m.ask("%s has bare digits, which may be function codes or the first digit of register numbers. "+
			"Pass --column table=%d for function codes; otherwise write them as 0x, 1x, 3x and 4x", m.title(column), column+1)
	}
}
