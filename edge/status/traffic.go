package status

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Traffic is this month's bytes as a carrier counts them: both ways, with headers.
type Traffic struct {
	State     string    `json:"state"` // within, near or spent
	Used      int64     `json:"used_bytes"`
	Limit     int64     `json:"limit_bytes,omitempty"`
	Projected int64     `json:"projected_bytes,omitempty"` // for the whole month, at the rate so far
	Ends      time.Time `json:"month_ends,omitzero"`
	Partial   bool      `json:"partial,omitempty"` // a power cut took part of the count
}

// String is in the decimal units that carriers use.
func (t Traffic) String() string {
	text := humanize.Bytes(uint64(t.Used))
	if t.Partial {
		text = "at least " + text
	}
	if t.Limit > 0 {
		text += " of " + humanize.Bytes(uint64(t.Limit))
	}
	text += " this month"
	if t.Projected > 0 {
		text += ", " + humanize.Bytes(uint64(t.Projected)) + " by its end at this rate"
	}
	return text
}

func (s *Snapshot) judgeTraffic() {
	t := s.Traffic
	wait := "They go when `budget.monthly` is raised, or the next month begins."
	if !t.Ends.IsZero() {
		wait = fmt.Sprintf("They go when `budget.monthly` is raised, or on %s.", t.Ends.Format(time.DateOnly))
	}
	switch {
	case t.State == "spent":
		s.Report(Fault, "The month's data is spent, so all messages but alarms wait in the buffer", t.String(), wait)
	case t.State == "near":
		s.Report(Fault, "The month's data is nearly spent, so normal messages wait in the buffer", t.String(), wait)
	case t.Limit > 0 && t.Projected > t.Limit:
		s.Report(Warning, "The month's data will run out at this rate", t.String(), "Send less, with `thin`, `only` or `linger`.")
	}
}
