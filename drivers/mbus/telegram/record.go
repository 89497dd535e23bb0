package telegram

import (
	"errors"
	"fmt"

	"tidegate/drivers"
	"tidegate/internal/message"
)

const (
	extended       = 0x80 // another byte of the same field follows
	mostExtensions = 10
	vifText        = 0x7C
)

var (
	errExtensions = errors.New("a record has more than ten extensions")
	errReserved   = errors.New("a record has a coding whose length is not known")
)

// ErrorState is the value of a record that the meter marks as one from an error state.
var ErrorState = message.BadValue("the meter marks it as an error state")

// cursor reads fields. Once it has failed it gives zeros, so a caller checks err only at the end.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) take(n int) []byte {
	if c.err == nil && n > len(c.rest) {
		c.err = errShort
	}
	if c.err != nil {
		return make([]byte, n)
	}
	field := c.rest[:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) byte() byte { return c.take(1)[0] }

// extensions reads the DIFEs or VIFEs that follow last.
func (c *cursor) extensions(last byte) (found []byte) {
	for last&extended != 0 {
		if len(found) == mostExtensions {
			c.err = errExtensions
			break
		}
		last = c.byte()
		found = append(found, last)
	}
	return found
}

// record reads what follows a DIF.
func (c *cursor) record(dif byte) Record {
	place := placeOf(dif, c.extensions(dif))
	vif := c.byte()
	label := ""
	if vif&^extended == vifText {
		label = text(c.take(int(c.byte())))
	}
	m := meaningOf(vif, label, c.extensions(vif))
	value := m.decode(c.data(dif))
	const maximum, minimum, duringError = 1, 2, 3
	name := m.name()
	switch dif >> 4 & 3 {
	case maximum:
		name += "_max"
	case minimum:
		name += "_min"
	case duringError:
		value = ErrorState
		// Healthy meters send the hours spent in error just before their whole hours, whose name that must not take.
		if m.form == duration {
			name += "_in_error"
			value = drivers.Unavailable
		}
	}
	return Record{Name: name + place, Value: value}
}

// placeOf names a record's storage number, tariff and subunit, where they are not 0.
func placeOf(dif byte, difes []byte) (suffix string) {
	storage := uint64(dif >> 6 & 1)
	var tariff, subunit uint64
	for i, dife := range difes {
		storage |= uint64(dife&0x0F) << (1 + 4*i)
		tariff |= uint64(dife>>4&3) << (2 * i)
		subunit |= uint64(dife>>6&1) << i
	}
	if storage != 0 {
		suffix += fmt.Sprint("_storage", storage)
	}
	if tariff != 0 {
		suffix += fmt.Sprint("_tariff", tariff)
	}
	if subunit != 0 {
		suffix += fmt.Sprint("_subunit", subunit)
	}
	return suffix
}

// data reads a record's value, as the low half of its DIF describes it.
func (c *cursor) data(dif byte) (coding, []byte) {
	switch field := int(dif & 0x0F); field {
	case 0, 1, 2, 3, 4, 6:
		return integer, c.take(field)
	case 5:
		return float, c.take(4)
	case 7:
		return integer, c.take(8)
	case 8, 9, 10, 11, 12, 14:
		return bcd, c.take(field - 8)
	case 13:
		return c.variableData()
	}
	c.err = errReserved
	return integer, nil
}

func (c *cursor) variableData() (coding, []byte) {
	switch lvar := int(c.byte()); {
	case lvar <= 0xBF:
		return characters, c.take(lvar)
	case lvar <= 0xC9:
		return bcd, c.take(lvar - 0xC0)
	case lvar >= 0xD0 && lvar <= 0xD9:
		return negativeBCD, c.take(lvar - 0xD0)
	case lvar >= 0xE0 && lvar <= 0xEF:
		return integer, c.take(lvar - 0xE0)
	case lvar >= 0xF0 && lvar <= 0xF4:
		return integer, c.take(4 * (lvar - 0xEC))
	case lvar == 0xF5:
		return integer, c.take(48)
	case lvar == 0xF6:
		return integer, c.take(64)
	}
	c.err = errReserved
	return integer, nil
}
