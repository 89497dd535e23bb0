package latest

import "sync/atomic"

// Budget bounds what several devices keep together, beyond the short values of their declared points.
type Budget struct {
	points, textBytes atomic.Int64 // that are left
}

// NewBudget has room for 50,000 undeclared points, and for so many bytes of long texts.
func NewBudget(textBytes int64) *Budget {
	b := &Budget{}
	b.points.Store(50_000)
	b.textBytes.Store(textBytes)
	return b
}

// take subtracts n from what is left, unless it does not fit and can be done without.
func take(left *atomic.Int64, n int, needed bool) bool {
	if left.Add(-int64(n)) >= 0 || needed {
		return true
	}
	left.Add(int64(n))
	return false
}
