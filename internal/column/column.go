// Package column turns rows of values into columns of small numbers, which
// compress far better. The buffer and the gRPC protocol both store these.
package column

import (
	"errors"
	"math"

	"tidegate/internal/message"
)

// Cells holds a table of values, column after column, each from its first row to its last.
type Cells struct {
	// Forms are pairs of a form and the number of consecutive cells that have
	// it. A form is the message.Kind, plus 16 times the places of a Decimal.
	Forms []uint32
	// Deltas has an entry for each bool or number: its 64 bits less those of
	// the last bool or number above it in the column (or 0), wrapping.
	Deltas []int64
	// Texts has an entry for each Bad, Text or JSON cell.
	Texts []string
}

// ErrMalformed means that Cells do not describe a table of the stated size.
var ErrMalformed = errors.New("malformed columns")

// Encode replaces c with the values of rows, which must share a schema.
func (c *Cells) Encode(rows []*message.Message) {
	c.Forms = c.Forms[:0]
	c.Deltas = c.Deltas[:0]
	c.Texts = c.Texts[:0]
	for col := range rows[0].Values {
		var above uint64
		for _, row := range rows {
			v := row.Values[col]
			form := uint32(v.Kind()) | uint32(v.Places())<<4
			if n := len(c.Forms); n > 0 && c.Forms[n-2] == form {
				c.Forms[n-1]++
			} else {
				c.Forms = append(c.Forms, form, 1)
			}
			switch v.Kind() {
			case message.Absent:
			case message.Bad, message.Text, message.JSON:
				c.Texts = append(c.Texts, v.Text())
			default:
				c.Deltas = append(c.Deltas, int64(v.Bits()-above))
				above = v.Bits()
			}
		}
	}
}

// Decode returns the table row after row. The caller bounds rows × columns.
func (c Cells) Decode(rows, columns int) ([]message.Value, error) {
	table := make([]message.Value, rows*columns)
	var form, left uint32
	for col := range columns {
		var bits uint64
		for row := range rows {
			if left == 0 {
				if len(c.Forms) < 2 || c.Forms[1] == 0 {
					return nil, ErrMalformed
				}
				form = c.Forms[0]
				left = c.Forms[1]
				c.Forms = c.Forms[2:]
			}
			left--
			ok := false
			switch cell := &table[row*columns+col]; message.Kind(form & 15) {
			case message.Absent:
				ok = true
			case message.Bad, message.Text, message.JSON:
				if len(c.Texts) > 0 {
					*cell, ok = text(form, c.Texts[0])
					c.Texts = c.Texts[1:]
				}
			default:
				if len(c.Deltas) > 0 {
					bits += uint64(c.Deltas[0])
					*cell, ok = number(form, bits)
					c.Deltas = c.Deltas[1:]
				}
			}
			if !ok {
				return nil, ErrMalformed
			}
		}
	}
	if left > 0 || len(c.Forms)+len(c.Deltas)+len(c.Texts) > 0 {
		return nil, ErrMalformed
	}
	return table, nil
}

func text(form uint32, s string) (v message.Value, ok bool) {
	switch message.Kind(form & 15) {
	case message.Bad:
		return message.BadValue(s), true
	case message.Text:
		return message.TextValue(s), true
	default:
		err := v.UnmarshalJSON([]byte(s))
		return v, err == nil
	}
}

func number(form uint32, bits uint64) (_ message.Value, ok bool) {
	switch kind := message.Kind(form & 15); {
	case kind == message.Int:
		return message.IntValue(int64(bits)), true
	case kind == message.Bool:
		return message.BoolValue(bits != 0), true
	case kind == message.Uint:
		return message.UintValue(bits), true
	case kind == message.Decimal && form>>4 <= message.MaxPlaces:
		return message.DecimalValue(int64(bits), int(form>>4)), true
	case kind == message.Float32:
		return message.Float32Value(math.Float32frombits(uint32(bits))), true
	case kind == message.Float64:
		return message.Float64Value(math.Float64frombits(bits)), true
	default:
		return message.Value{}, false
	}
}

// Group splits messages into series that share a device and a schema, keeping
// their order within each.
func Group(messages []*message.Message) [][]*message.Message {
	type key struct {
		device string
		schema *message.Schema
	}
	index := map[key]int{}
	var series [][]*message.Message
	for _, m := range messages {
		i, ok := index[key{m.Device, m.Schema}]
		if !ok {
			i = len(series)
			series = append(series, nil)
			index[key{m.Device, m.Schema}] = i
		}
		series[i] = append(series[i], m)
	}
	return series
}
