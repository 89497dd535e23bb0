package registers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// role is what a column holds, as --column names it.
type role string

const (
	nameRole       role = "name"
	addressRole    role = "address"
	lastRole       role = "last" // the last of a value's addresses
	tableRole      role = "table"
	typeRole       role = "type"
	sizeRole       role = "size"
	bitRole        role = "bit"
	orderRole      role = "order"
	multiplierRole role = "multiplier"
	divisorRole    role = "divisor"
	exponentRole   role = "exponent"
	offsetRole     role = "offset"
	unitRole       role = "unit"
	enumRole       role = "enum"
	accessRole     role = "access"
	decimalsRole   role = "decimals"
	rangeRole      role = "range"
	minRole        role = "min"
	maxRole        role = "max"
	noteRole       role = "note"   // several columns may have it
	unusedRole     role = "unused" // likewise

	scaleRole role = "scale" // one of multiplier, divisor and exponent; its header does not say which
)

// headers lists what each role is called, squashed. For names, the better come first.
var headers = [...]struct {
	role  role
	words string
}{
	{nameRole, `name pointname tagname tag variablename variable registername signalname signal parametername parameter datapoint
		point key title bezeichnung objectdesignation designation documentedname label description beschreibung`},
	{addressRole, `address addr adr adresse register reg registers wireaddress pduaddress protocoladdress registeraddress
		regaddress regaddr startaddress startingaddress startregister modbusaddress modbusregister registernumber registerno
		plcaddress dataaddress registeroffset addressoffset hex dec`},
	{lastRole, "addrend addressend endaddr endaddress endingaddress endregister registerend lastaddress lastregister"},
	{tableRole, "table function functioncode fc readfunction modbusfunction registertype regtype objecttype area funktionscode"},
	{typeRole, "type datatype format dataformat valuetype typ datentyp"},
	{sizeRole, `size length len count quantity words wordcount registercount numberofregisters noofregisters bytes noofbytes
		numberofbytes länge`},
	{bitRole, "bit bitnumber bitno bitposition"},
	{orderRole, "order byteorder wordorder endian endianness"},
	{multiplierRole, "multiplier multiply resolution transform multiplikator auflösung"},
	{divisorRole, "divisor divider divide divideby divisionfactor teiler"},
	{exponentRole, "exponent"},
	{decimalsRole, "decimals decimalplaces nachkommastellen"},
	{scaleRole, "scale scaling factor scalefactor scalingfactor gain sf faktor skalierung ratio coefficient"},
	{offsetRole, "offset"},
	{unitRole, "unit units uom unitofmeasure unitofmeasurement engineeringunit engineeringunits einheit"},
	{enumRole, "enum enumeration values states"},
	{accessRole, "access rw readwrite writeread writable writeable accesstype permission zugriff"},
	{rangeRole, "range valuerange datarange settingrange limits minmax bereich wertebereich"},
	{minRole, "min minimum minvalue"},
	{maxRole, "max maximum maxvalue"},
	{noteRole, `note notes comment comments remark remarks info information details explanation meaning coding weight
		bemerkung bemerkungen kommentar hinweis`},
	{unusedRole, ""},
}

// roleOf reads a header, less any note in brackets and any "hex" or "dec" beside it.
func roleOf(header string) (_ role, rank int) {
	if bracket := strings.IndexAny(header, "(["); bracket > 0 {
		header = header[:bracket]
	}
	word := squash(header)
	bare := word
	for _, base := range []string{"hexadecimal", "hex", "decimal", "dec"} {
		bare = strings.TrimPrefix(strings.TrimSuffix(bare, base), base)
	}
	found := cmp.Or(headerIndex()[word], headerIndex()[bare])
	return found.role, found.rank
}

type rankedRole struct {
	role role
	rank int
}

var headerIndex = sync.OnceValue(func() map[string]rankedRole {
	index := map[string]rankedRole{}
	for _, h := range headers {
		for rank, word := range strings.Fields(h.words) {
			index[word] = rankedRole{role: h.role, rank: rank}
		}
	}
	return index
})

// columns says where each role is.
type columns struct {
	at           map[role]int // -1 if --column says none
	names        []int        // the first that is not empty names a row
	descriptions []int        // those that could have named the rows, had --column not named another
	notes        []int
	unused       []int // those that --column says are
}

func (c *columns) of(r row, kind role) string {
	if column, ok := c.at[kind]; ok {
		return r.cell(column)
	}
	return ""
}

// findColumns takes what --column says, and the rest from the header.
func (m *mapping) findColumns() error {
	m.at = map[role]int{}
	taken := map[int]bool{}
	for _, given := range m.Columns {
		kind, column, err := m.parseColumn(given)
		if err != nil {
			return err
		}
		taken[column] = true
		switch {
		case kind == unusedRole:
			m.unused = append(m.unused, column)
		case kind == noteRole && column >= 0:
			m.notes = append(m.notes, column)
		default:
			m.at[kind] = column
		}
	}
	candidates := map[role][]int{}
	for column, header := range m.header.cells {
		if kind, _ := roleOf(header); kind != "" && !taken[column] {
			kind = m.secondLook(kind, column)
			candidates[kind] = append(candidates[kind], column)
		}
	}
	if len(candidates[addressRole]) == 0 && !m.has(addressRole) {
		candidates[addressRole] = candidates[offsetRole]
		candidates[offsetRole] = nil
	}
	m.chooseNames(candidates[nameRole])
	for _, h := range headers[1:] {
		_, given := m.at[h.role]
		switch {
		case given:
		case h.role == noteRole:
			m.notes = append(m.notes, candidates[noteRole]...)
		default:
			m.choose(h.role, candidates[h.role])
		}
	}
	if len(candidates[addressRole]) == 0 && !m.has(addressRole) {
		m.askForColumns()
	}
	return nil
}

func (c *columns) has(kind role) bool {
	column, ok := c.at[kind]
	return ok && column >= 0
}

// secondLook lets the cells overrule a header that has two meanings.
func (m *mapping) secondLook(kind role, column int) role {
	values := m.values(column)
	every := func(is func(string) bool) bool { return len(values) > 0 && all(values, is) }
	title := strings.ToLower(m.header.cell(column))
	scales := kind == scaleRole || kind == multiplierRole
	header := squash(title)
	switch {
	case kind == typeRole && every(func(v string) bool { return tableNamed(v) != 0 }):
		return tableRole
	case (kind == tableRole || kind == sizeRole) && every(func(v string) bool { return knownType(v) != "" }):
		return typeRole
	case kind == typeRole && every(func(v string) bool { return oneOf(squash(v), "r", "ro", "rw", "w", "wo") }):
		return accessRole
	case scales && (strings.Contains(title, "10^") || strings.Contains(title, "power of")):
		return exponentRole
	case scales && (strings.Contains(title, "1/") || strings.Contains(title, "divi")):
		return divisorRole
	case kind == multiplierRole && slices.ContainsFunc(values, func(v string) bool { return oneOf(v, "-2", "-3") }):
		return scaleRole // they may be powers of ten
	case header == "registers" && every(func(v string) bool { return len(v) <= 2 }) && m.hasAddressesBeside(header):
		return sizeRole
	}
	return kind
}

// hasAddressesBeside reports whether a header other than the one given names addresses.
func (m *mapping) hasAddressesBeside(header string) bool {
	return slices.ContainsFunc(m.header.cells, func(other string) bool {
		kind, _ := roleOf(other)
		return kind == addressRole && squash(other) != header
	})
}

// values returns a column's cells, less the empty ones and those of headings.
func (m *mapping) values(column int) (values []string) {
	for _, r := range m.rows {
		if v := r.cell(column); !blank(v) && !r.heading {
			values = append(values, v)
		}
	}
	return values
}

func (m *mapping) chooseNames(candidates []int) {
	if column, given := m.at[nameRole]; given {
		m.names = []int{column}
		m.descriptions = candidates
		return
	}
	m.names = slices.SortedStableFunc(slices.Values(candidates), func(a, b int) int {
		_, rankA := roleOf(m.header.cell(a))
		_, rankB := roleOf(m.header.cell(b))
		return rankA - rankB
	})
}

func (m *mapping) choose(kind role, candidates []int) {
	if kind != addressRole {
		candidates = filterColumns(candidates, func(column int) bool { return len(m.values(column)) > 0 })
	}
	if kind == addressRole && len(candidates) > 1 {
		// Beside a column in any other convention, the hex one is what goes on the wire.
		if hex := filterColumns(candidates, m.isHex); len(hex) == 1 {
			candidates = hex
		}
	}
	if kind == typeRole && len(candidates) > 1 {
		// A "format" beside a "data type" may hold anything but types.
		typed := filterColumns(candidates, func(column int) bool {
			return slices.ContainsFunc(m.values(column), func(cell string) bool { return knownType(cell) != "" })
		})
		if len(typed) == 1 {
			candidates = typed
		}
	}
	switch len(candidates) {
	case 0:
	case 1:
		m.at[kind] = candidates[0]
	default:
		if kind == scaleRole {
			kind = multiplierRole
		}
		m.ask("%s and %s could both be the %s. Pass --column %[3]s=%d or --column %[3]s=%[5]d",
			m.title(candidates[0]), m.title(candidates[1]), kind, candidates[0]+1, candidates[1]+1)
	}
}

// used reports whether a column has a role.
func (c *columns) used(column int) bool {
	return slices.Contains(c.prose(), column) || slices.Contains(slices.Collect(maps.Values(c.at)), column)
}

// prose lists the columns of free text.
func (c *columns) prose() []int { return slices.Concat(c.names, c.descriptions, c.notes) }

// nameColumn returns where the first of a row's names is, or -1.
func (c *columns) nameColumn(r row) int {
	for _, column := range c.names {
		if !blank(r.cell(column)) {
			return column
		}
	}
	return -1
}

func (c *columns) nameOf(r row) string { return r.cell(c.nameColumn(r)) }

func (m *mapping) title(column int) string {
	if header := m.header.cell(column); header != "" {
		return fmt.Sprintf("column %d (`%.40s`)", column+1, header)
	}
	return fmt.Sprint("column ", column+1)
}

func (m *mapping) askForColumns() {
	sample := m.header
	if len(sample.cells) == 0 {
		top := m.rows[:min(len(m.rows), headerRows)]
		sample = slices.MaxFunc(top, func(a, b row) int { return len(a.cells) - len(b.cells) })
	}
	var cells []string
	for i, cell := range sample.cells[:min(len(sample.cells), 20)] {
		cells = append(cells, fmt.Sprintf("%d `%.30s`", i+1, cell))
	}
	m.ask("no header names the column of addresses. Line %d has: %s. Pass --column address=NUMBER, and likewise for any of %s",
		sample.line, strings.Join(cells, ", "), strings.Join(roleNames(), ", "))
}

func roleNames() (names []string) {
	for _, h := range headers {
		if h.role != scaleRole {
			names = append(names, string(h.role))
		}
	}
	return names
}

func (m *mapping) parseColumn(given string) (role, int, error) {
	name, where, _ := strings.Cut(given, "=")
	if !slices.Contains(roleNames(), name) {
		return "", 0, fmt.Errorf("--column %s: expected ROLE=HEADER or ROLE=NUMBER, where ROLE is one of %s", given,
			strings.Join(roleNames(), ", "))
	}
	number, err := strconv.Atoi(where)
	if err != nil {
		number = 1 + slices.IndexFunc(m.header.cells, func(header string) bool { return strings.EqualFold(header, where) })
	}
	exists := number >= 1 && (number <= len(m.header.cells) || len(m.values(number-1)) > 0)
	if where != "none" && !exists {
		return "", 0, fmt.Errorf("--column %s: there is no such column", given)
	}
	return role(name), number - 1, nil
}
