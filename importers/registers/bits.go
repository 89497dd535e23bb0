package registers

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

type bitPatterns struct{ span, width *regexp.Regexp }

var bitWords = sync.OnceValue(func() bitPatterns {
	return bitPatterns{
		span:  regexp.MustCompile(`(?i)^(bits? ?)?([0-9]{1,2})(?:\.0+)?(?: ?(?:-|~|\.\.+|:|to) ?(?:bit ?)?([0-9]{1,2}))?$`),
		width: regexp.MustCompile(`(?i)^([2-79]|1[0-5])[ -]?bits?$`),
	}
})

// readBits reads "3", "Bit3" or "bits 4-7". named says that the cell has the word.
func readBits(cell string) (first, count int, named bool) {
	match := bitWords().span.FindStringSubmatch(cell)
	if match == nil {
		return 0, 0, false
	}
	from, _ := strconv.Atoi(match[2])
	to, err := strconv.Atoi(match[3])
	if err != nil {
		to = from
	}
	return min(from, to), max(from, to) - min(from, to) + 1, match[1] != ""
}

// inOtherByte is the same bit of the other half of a register.
func inOtherByte(bit int) int { return bit ^ 8 }

// fillBits finds which bits of its register a row means: by its address, its column of bits, or a type or unit that
// names them. It reports whether that gives the type too.
func (m *mapping) fillBits(d *draft, l location, hasTypeOption bool) (typeKnown bool, _ error) {
	cell := m.of(d.row, typeRole)
	count := 0
	if match := bitWords().width.FindStringSubmatch(cell); match != nil && !hasTypeOption {
		count, _ = strconv.Atoi(match[1])
		typeKnown = true
	}
	for _, kind := range []role{bitRole, typeRole, unitRole} {
		text := m.of(d.row, kind)
		first, n, named := readBits(text)
		switch {
		case kind == bitRole && n == 0 && !blank(text):
			return false, fmt.Errorf("its bit, `%.30s`, is not a number", text)
		case n == 0, kind != bitRole && !named, kind == typeRole && hasTypeOption:
			continue
		case d.bit != nil && *d.bit != first, count > 0 && count != n:
			return false, fmt.Errorf("`%.30s` does not agree with the bits that the rest of its row names", text)
		}
		d.bit = &first
		count = n
		typeKnown = typeKnown || kind == typeRole
	}
	if count == 0 || !typeKnown && count == 1 {
		return false, nil
	}
	if d.bit == nil && !m.split[l.number] {
		return false, errors.New("it does not say which bits of its register it is")
	}
	if d.bit == nil {
		d.bit = new(0)
	}
	if l.bit != nil && m.B8 == "low" {
		d.bit = new(inOtherByte(*d.bit))
	}
	if count > 1 {
		d.bits = count
	}
	// The type is that of the whole register, and gives the field its sign.
	known := knownType(cell)
	switch {
	case hasTypeOption:
	case oneOf(known, "int16", "uint32", "int32"):
		d.kind = known
	case strings.HasPrefix(known, "int"):
		d.kind = "int16"
	}
	return true, m.fillOrder(d)
}
