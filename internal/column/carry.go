package column

import "tidegate/internal/message"

// Carry links successive tables of one series, so that a column's first delta
// is from the table before and not from 0. It holds the bits of the last bool
// or number in each column, and starts as zeros.
type Carry []int64

// Subtract makes the freshly encoded c, of so many rows, follow on from the table before.
func (last Carry) Subtract(c Cells, rows int) {
	c.eachColumn(rows, len(last), func(col int, deltas []int64) {
		deltas[0] -= last[col]
		last[col] += sum(deltas)
	})
}

// Add undoes Subtract, so that c can be decoded.
func (last Carry) Add(c Cells, rows int) {
	c.eachColumn(rows, len(last), func(col int, deltas []int64) {
		deltas[0] += last[col]
		last[col] = sum(deltas)
	})
}

// eachColumn visits the columns that have deltas. It stops where c is malformed, which Decode reports.
func (c Cells) eachColumn(rows, columns int, visit func(col int, deltas []int64)) {
	var form, left uint32
	for col := range columns {
		numbers := 0
		for due := uint32(rows); due > 0; {
			if left == 0 {
				if len(c.Forms) < 2 {
					return
				}
				form = c.Forms[0]
				left = c.Forms[1]
				c.Forms = c.Forms[2:]
			}
			run := min(due, left)
			due -= run
			left -= run
			if kind := message.Kind(form & 15); kind >= message.Bool && kind <= message.Float64 {
				numbers += int(run)
			}
		}
		if numbers > len(c.Deltas) {
			return
		}
		if numbers > 0 {
			visit(col, c.Deltas[:numbers])
			c.Deltas = c.Deltas[numbers:]
		}
	}
}

func sum(deltas []int64) (total int64) {
	for _, d := range deltas {
		total += d
	}
	return total
}
