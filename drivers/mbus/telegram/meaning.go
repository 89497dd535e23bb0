package telegram

import (
	"fmt"
	"strings"
)

// meaning is what a record's VIF and its extensions say.
type meaning struct {
	quantity string
	unit     string // as it is spelt in a name
	suffix   string
	form     form
	// The raw number is multiplied by times × 10^exponent.
	times    int64
	exponent int
	fault    byte // the meter's code for an error of this record
}

func (m meaning) name() string {
	if m.unit == "" {
		return m.quantity + m.suffix
	}
	return m.quantity + "_" + m.unit + m.suffix
}

// raw is for a record that is not understood. It is named by its codes, and is not scaled.
func raw(codes []byte) meaning { return meaning{quantity: fmt.Sprintf("raw_%x", codes), times: 1} }

const (
	vifTableFB = 0xFB
	vifTableFD = 0xFD
	vifMaker   = 0x7F
)

func meaningOf(vif byte, label string, vifes []byte) meaning {
	unknown := raw(append([]byte{vif}, vifes...))
	m, known := lookUp(int(vif &^ extended))
	switch {
	case vif&^extended == vifMaker:
		return unknown
	case vif&^extended == vifText:
		m = meaning{quantity: "custom_" + nameOf(label), times: 1}
		known = true
		unknown.suffix = "_" + nameOf(label)
	case vif == vifTableFD && len(vifes) > 0:
		m, known = lookUp(tableFD | int(vifes[0]&^extended))
		vifes = vifes[1:]
	case vif == vifTableFB && len(vifes) > 0:
		m, known = lookUp(tableFB | int(vifes[0]&^extended))
		vifes = vifes[1:]
	}
	if m.form == private {
		return m
	}
	if !m.extend(vifes) || !known {
		unknown.fault = m.fault
		return unknown
	}
	return m
}

// extend applies the combinable VIFEs, and reports whether it knew them all.
func (m *meaning) extend(vifes []byte) bool {
	known := true
	corrections := 0
	correction := 0
	for i, vife := range vifes {
		switch code := vife &^ extended; {
		case code == 0: // no error
		case code <= 0x0F, code >= 0x15 && code <= 0x18, code == 0x1C:
			m.fault = code
		case code >= 0x70 && code <= 0x77:
			correction = int(code&7) - 6
			corrections++
		case code == 0x7D:
			correction = 3
			corrections++
		case code == vifMaker: // the codes after it are the maker's too, and often name a phase
			m.suffix += fmt.Sprintf("_maker%x", vifes[i+1:])
			m.exponent += correction
			return known && corrections <= 1
		case code == 0x7C: // the next code is from another table
			return false
		default:
			known = m.qualify(code) && known
		}
	}
	m.exponent += correction
	return known && corrections <= 1
}

// qualify applies a VIFE that makes the record something other than its plain quantity.
func (m *meaning) qualify(code byte) bool {
	which := [...]string{"_first", "_last"}[code>>2&1]
	switch {
	case code == 0x28, code == 0x29:
		m.suffix += fmt.Sprint("_per_pulse", code&1)
	case code == 0x3A:
		m.suffix += "_uncorrected"
	case code == 0x3B:
		m.suffix += "_forward"
	case code == 0x3C:
		m.suffix += "_backward"
	case code == 0x7E:
		m.suffix += "_future"
	case code&0x70 == 0x50:
		m.quantity += which + [...]string{"_below_limit", "_above_limit"}[code>>3&1]
		m.unit = "s"
		m.times = secondsIn(int(code & 3))
		m.exponent = 0
	case code&0x7A == 0x6A:
		m.quantity += which + [...]string{"_begin", "_end"}[code&1]
		m.unit = ""
		m.form = date
	default:
		return false
	}
	return true
}

// nameOf makes a meter's own label fit to be part of a name.
func nameOf(label string) string {
	words := strings.FieldsFunc(strings.ReplaceAll(label, "%", " percent "), func(r rune) bool {
		return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	name := strings.Join(words, "_")
	return name[:min(len(name), 24)]
}
