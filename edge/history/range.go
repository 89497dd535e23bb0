package history

import (
	"time"

	"tidegate/internal/timerange"
)

// MaxTime is the end of a range that has none.
const MaxTime = timerange.MaxTime

// Bounded ends a range that has no end at now, as a trend needs.
func (q Query) Bounded(now time.Time) Query {
	if q.To == MaxTime {
		q.To = now.UnixMilli() + 1
	}
	return q
}
