package registers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// remark adds a line about one row to the report.
func (m *mapping) remark(r row, format string, args ...any) {
	m.Notes = append(m.Notes, m.place(r)+": "+fmt.Sprintf(format, args...))
}

// label names a row in a list.
func (m *mapping) label(r row) string {
	return strings.TrimPrefix(fmt.Sprintf("%.26s, line %d", m.nameOf(r), r.line), ", ")
}

// readHeadings looks for what titles, headings and footers say of the rows.
func (m *mapping) readHeadings() {
	for _, header := range m.header.cells {
		if len(m.readStatement(header).factors) > 0 {
			m.remark(m.header, "the number in the header `%.80s` was not applied", header)
		}
	}
	for _, r := range slices.Concat(m.titles, m.rows) {
		if !r.heading && r.line > m.header.line || slices.Equal(r.cells, m.header.cells) {
			continue
		}
		text := r.text()
		if phrase := phrases().order.FindString(text); phrase != "" && orderOf(phrase) != "ABCD" {
			m.orderHeading = &r
		}
		if m.speaksOfValues(text) {
			m.remark(r, "not applied to any point: `%.160s`", text)
		}
	}
}

// speaksOfValues reports whether a heading says anything of a scale, an offset, a sign or a type.
func (m *mapping) speaksOfValues(text string) bool {
	words := phrases()
	return len(m.readStatement(text).factors) > 0 ||
		words.offset.MatchString(text) ||
		words.signed.MatchString(text) ||
		words.typeWords.MatchString(text) ||
		words.telling.MatchString(text)
}

type headerPatterns struct{ harmless, scale, kind *regexp.Regexp }

var otherHeaders = sync.OnceValue(func() headerPatterns {
	return headerPatterns{
		harmless: regexp.MustCompile(`default|initial|factory|step|(^|[^n])version|firmware|interval|poll|example|` +
			`page|group|^(id|no|nr|index|value)$`),
		scale: regexp.MustCompile(`scal|skal|fa[ck]tor|gain|multipl|divi|weight|resol|precision|decimal|conver|formula|unit`),
		kind:  regexp.MustCompile(`type|size|signed|^sign$|format`),
	}
})

// reviewOtherColumns names the columns that have no part in the result, and asks about one that may hold a scale or a type.
func (m *mapping) reviewOtherColumns() {
	width := 0
	for _, r := range m.rows {
		width = max(width, len(r.cells))
	}
	var unused []string
	for column := range width {
		values := m.values(column)
		if m.used(column) || len(values) == 0 {
			continue
		}
		label := m.header.cell(column)
		if label == "" {
			label = fmt.Sprint("column ", column+1)
		}
		unused = append(unused, label)
		kind, _ := roleOf(m.header.cell(column))
		passedOver := m.given(kind) && kind != typeRole || kind == scaleRole && m.given(multiplierRole)
		if slices.Contains(m.unused, column) || passedOver {
			continue
		}
		if sample := m.scaleOrTypeCell(column, values); sample != "" {
			m.ask("%s has cells such as `%.30s`, which could change a value. Pass --column ROLE=%d, where ROLE is unit, note, "+
				"multiplier, divisor, type or another; or --column unused=%[3]d", m.title(column), sample, column+1)
		}
	}
	if len(unused) > 0 {
		m.note("%s: not used: %s", m.source, listed(unused))
	}
}

// scaleOrTypeCell returns a cell which shows that a column with no role may hold a scale or a type, or "".
func (m *mapping) scaleOrTypeCell(column int, values []string) string {
	header := squash(m.header.cell(column))
	words := otherHeaders()
	// Cells beyond the header are those of rows that do not line up.
	beyondHeader := len(m.header.cells) > 0 && column >= len(m.header.cells)
	if words.harmless.MatchString(header) || beyondHeader {
		return ""
	}
	if words.kind.MatchString(header) && !m.has(typeRole) && !m.given(typeRole) {
		return values[0]
	}
	var power string
	powers := 0
	for _, cell := range values {
		n, err := readNumber(cell, m.decimal)
		switch {
		case err == nil && isPowerOfTen(n):
			powers++
			if !isOne(n) {
				power = cell
			}
		case err != nil && len(m.readStatement(cell).factors) > 0:
			return cell
		case words.scale.MatchString(header) && phrases().number.MatchString(cell) && !strings.Contains(header, "unitid"):
			return cell
		}
	}
	if 2*powers > len(values) || words.scale.MatchString(header) {
		return power
	}
	return ""
}

// report says what was done to the points that are kept, and which of their cells were not applied.
func (m *mapping) report(kept []*draft) {
	var joined, byProse, hidden, repeated []string
	for i, d := range kept {
		label := m.label(d.row)
		if d.row.wordOrder != "" {
			joined = append(joined, label)
		}
		if d.scaledByProse {
			byProse = append(byProse, label)
		}
		if d.row.hidden {
			hidden = append(hidden, label)
		}
		if i > 0 && d.mayContinue(kept[i-1]) {
			repeated = append(repeated, label)
		}
	}
	for _, group := range []struct {
		text   string
		labels []string
	}{
		{"joined from a high and a low word", joined},
		{"scaled as a name, a note or a range says", byProse},
		{"imported although hidden or struck out in the workbook", hidden},
		{"named as the register before, or not at all, and so perhaps part of its value", repeated},
	} {
		if len(group.labels) > 0 {
			m.note("%s: %s: %s", m.source, group.text, listed(group.labels))
		}
	}
	m.reportUnread(kept)
}

func (d *draft) mayContinue(above *draft) bool {
	sameName := d.name == above.name && d.name != "" || d.name == "" && above.name != ""
	return sameName && d.table == above.table && d.address == above.address+1 && d.bit == nil && above.registers() == 1
}

// reportUnread has one line for each text, however many rows have it.
func (m *mapping) reportUnread(kept []*draft) {
	type cell struct {
		column int
		text   string
	}
	var order []cell
	holders := map[cell][]*draft{}
	for _, d := range kept {
		slices.Sort(d.unread)
		for _, column := range slices.Compact(d.unread) {
			c := cell{column, d.row.cell(column)}
			if holders[c] == nil {
				order = append(order, c)
			}
			holders[c] = append(holders[c], d)
		}
	}
	for _, c := range order {
		first := holders[c][0]
		var others []string
		for _, d := range holders[c][1:] {
			others = append(others, fmt.Sprint(d.row.line))
		}
		also := ""
		if len(others) > 0 {
			also = "; likewise on line " + strings.Join(others, ", ")
		}
		m.remark(first.row, "not applied to `%.40s`: `%.160s`%s", first.name, c.text, also)
	}
}
