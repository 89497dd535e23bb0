package registers

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tidegate/drivers/modbus"
)

// location is a cell of the address column, as written.
type location struct {
	digits string // of a decimal number, with its leading zeros
	number int
	count  int // of registers, if the cell gives a range
	bit    *int
	half   string
}

type addressPatterns struct{ cell, hex, fraction, scientific *regexp.Regexp }

var addresses = sync.OnceValue(func() addressPatterns {
	return addressPatterns{
		// The groups are the address, the last one of a range, and then a bit or a half.
		cell: regexp.MustCompile(`^(.+?)` +
			`(?: ?(?:~|-|\.\.+|…) ?([0-9a-fxh,. ]+))?` +
			`(?:(?:\.b|:| bit ?)([0-9]{1,2})| \(?(high|low)(?: byte)?\)?)?$`),
		hex:        regexp.MustCompile(`^(?:(?:0x|\$|&h|16#)([0-9a-f]{1,8})|([0-9a-f]{1,8})h)$`),
		scientific: regexp.MustCompile(`^([0-9])[.,]?([0-9]*)e\+([0-9]{1,2})$`),
		fraction:   regexp.MustCompile(`[.,]0{1,2}$`),
	}
})

var errAddress = errors.New("its address is not a number")

// readLocation takes bare digits as hex if told to.
func readLocation(cell string, hex bool) (l location, err error) {
	match := addresses().cell.FindStringSubmatch(strings.ToLower(cell))
	if match == nil {
		return l, errAddress
	}
	l.number, l.digits, err = readAddress(match[1], hex)
	if err != nil {
		return l, err
	}
	if match[2] != "" {
		last, _, err := readAddress(match[2], l.digits == "")
		l.count = last - l.number + 1
		if err != nil || l.count < 1 {
			return l, errors.New("its range of addresses cannot be read")
		}
	}
	if bit, err := strconv.Atoi(match[3]); err == nil {
		l.bit = &bit
	}
	l.half = match[4]
	return l, nil
}

// location reads a row's address, and its last address if that has a column.
func (m *mapping) location(r row) (location, error) {
	cell := m.of(r, addressRole)
	if last := m.of(r, lastRole); !blank(last) && last != cell {
		cell += "~" + last
	}
	return readLocation(cell, m.hex)
}

func readAddress(text string, hex bool) (number int, digits string, _ error) {
	if match := addresses().hex.FindStringSubmatch(text); match != nil {
		text = match[1] + match[2]
		hex = true
	}
	base := 16
	text = without(text, " '’")
	if !hex {
		// A spreadsheet may have grouped the thousands, or added a fraction of zeros.
		text = addresses().fraction.ReplaceAllString(text, "")
		if numbers().grouped.MatchString(text) {
			text = without(text, ".,")
		}
		// 1.20E+01 has all its digits, and 4.01E+04 has not.
		if match := addresses().scientific.FindStringSubmatch(text); match != nil {
			places, _ := strconv.Atoi(match[3])
			if places <= len(match[2]) && strings.Trim(match[2][places:], "0") == "" {
				text = match[1] + match[2][:places]
			}
		}
		base = 10
		digits = text
	}
	n, err := strconv.ParseUint(text, base, 24)
	if err != nil && strings.Contains(text, "e+") {
		return 0, "", errors.New("its address is in scientific notation, and may have lost digits; format the column as text")
	}
	if err != nil {
		return 0, "", errAddress
	}
	return int(n), digits, nil
}

// isHex reports whether a column's header says that it is hex, or all its addresses do.
func (m *mapping) isHex(column int) bool {
	if strings.Contains(squash(m.header.cell(column)), "hex") {
		return true
	}
	marked := false
	for _, cell := range m.values(column) {
		l, err := readLocation(cell, false)
		if err != nil {
			continue
		}
		if l.digits != "" {
			return false
		}
		marked = true
	}
	return marked
}

// decimalAddresses returns the decimal addresses of a column, and a cell that could only be hex with no 0x, if there is one.
func (m *mapping) decimalAddresses(column int) (decimal []location, lettered string) {
	for _, cell := range m.values(column) {
		l, err := readLocation(cell, m.hex)
		if err == nil {
			if l.digits != "" {
				decimal = append(decimal, l)
			}
			continue
		}
		if _, err := readLocation(cell, true); err == nil && strings.ContainsAny(cell, "0123456789") {
			lettered = cell
		}
	}
	return decimal, lettered
}

// findConvention works out how the addresses count, where the file proves it.
func (m *mapping) findConvention() {
	column := m.at[addressRole]
	m.convention = m.Addresses
	m.hex = m.Addresses == "hex" || m.isHex(column)
	decimal, lettered := m.decimalAddresses(column)
	header := squash(m.header.cell(column))
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(header, w) })
	}
	anyZero := slices.ContainsFunc(decimal, func(l location) bool { return l.number == 0 })
	anyPastLastAddress := slices.ContainsFunc(decimal, func(l location) bool { return l.number > 1<<16 })
	anyPadded := slices.ContainsFunc(decimal, func(l location) bool { return l.digits[0] == '0' && l.number > 9 })
	allFourDigits := all(decimal, func(l location) bool { return len(l.digits) == 4 })
	numbered := all(decimal, func(l location) bool {
		_, _, err := modbus.ParseNumber(l.digits)
		return err == nil
	})
	switch {
	case m.convention != "":
	case lettered != "":
		m.ask("the address `%.20s` looks like hex with no 0x. If they all are, pass --addresses hex; if not, "+
			"--addresses wire or from-1", lettered)
	case len(decimal) == 0:
		m.convention = "wire"
		m.note("hex addresses were taken as those on the wire; if the manual counts them from 1, pass --addresses from-1")
	case says("wire", "pdu", "protocol", "zerobased", "0based", "base0"):
		m.convention = "wire"
	case numbered && (says("4x", "modicon", "plc") || anyPastLastAddress || m.tablesMatchDigits()):
		m.convention = "register"
	case numbered:
		table, address, _ := modbus.ParseNumber(decimal[0].digits)
		m.ask("addresses such as %s may be register numbers, or meant literally. If that one is %v %d, as in most "+
			"manuals, pass --addresses register; if %d goes on the wire, --addresses wire; if %d does, --addresses from-1",
			decimal[0].digits, table, address, decimal[0].number, decimal[0].number-1)
	case says("1based", "onebased", "base1"):
		m.convention = "from-1"
	case allFourDigits && anyPadded:
		m.ask("addresses such as %s may be hex or decimal. Pass --addresses hex, wire or from-1", decimal[len(decimal)-1].digits)
	case anyZero:
		m.convention = "wire"
	default:
		m.ask("the addresses may count from 0 or from 1. If %d goes on the wire as it is, pass --addresses wire; "+
			"if as %d, --addresses from-1. `tidegate raw` shows what the device has at each",
			decimal[0].number, decimal[0].number-1)
	}
}

// tablesMatchDigits reports whether rows of several tables each begin with that table's digit.
func (m *mapping) tablesMatchDigits() bool {
	seen := map[modbus.Table]bool{}
	for _, r := range m.rows {
		if l, err := readLocation(m.of(r, addressRole), false); err == nil {
			table, _, _ := modbus.ParseNumber(l.digits)
			seen[table] = true
			if table != tableOf(m.of(r, tableRole)) {
				return false
			}
		}
	}
	return len(seen) > 1
}

// locate gives pt its table and wire address. heading is the table that the last heading named.
func (m *mapping) locate(pt *point, r row, l location, heading modbus.Table) error {
	pt.address = l.number
	pt.bit = l.bit
	pt.half = l.half
	cell := m.of(r, tableRole)
	pt.table = tableOf(cell)
	if pt.table == 0 && !blank(cell) {
		return fmt.Errorf("`%.30s` is not a table or a function code; if the column is something else, "+
			"pass --column table=none", cell)
	}
	if m.convention == "register" {
		number := l.digits
		if len(number) < 5 && pt.table == modbus.Coil {
			number = fmt.Sprintf("%05d", l.number) // a spreadsheet drops a coil's leading zeros
		}
		table, address, err := modbus.ParseNumber(number)
		if err == nil && pt.table != 0 && pt.table != table {
			err = fmt.Errorf("%s is in the %v table, but its row says %v", number, table, pt.table)
		}
		pt.table = table
		pt.address = address
		return err
	}
	if m.convention == "from-1" {
		pt.address--
	}
	if pt.table == 0 {
		pt.table = heading
	}
	if pt.table == 0 {
		pt.table, _ = modbus.ParseTable(m.Table)
	}
	if pt.table == 0 {
		pt.table = tableNamed(m.header.cell(m.at[addressRole]))
	}
	if pt.table == 0 && m.has(tableRole) {
		return errors.New("it names no table; --table gives one to such rows")
	}
	if pt.table == 0 && (m.convention != "" || len(l.digits) < 5) {
		m.ask("the file does not say which table each address is in. Pass --table holding, input, coil or discrete")
	}
	return nil
}
