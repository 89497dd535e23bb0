package calendar

import (
	"bytes"
	"errors"
	"time"

	"tidegate/internal/conf"
)

// Period is a way to divide time: into local days, weeks from Monday or months, or into parts of one length.
type Period struct {
	Length time.Duration // 0 for days, weeks and months
	unit   string
}

var errPeriod = errors.New("expected `day`, `week`, `month` or a duration such as 15m")

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Period) UnmarshalText(text []byte) error {
	switch unit := string(text); unit {
	case "day", "week", "month":
		*p = Period{unit: unit}
		return nil
	}
	// A duration such as 1d would be taken for a local day, which is not always 24 hours.
	length, ok := conf.ReadDuration(string(text))
	if !ok || length == 0 || bytes.HasSuffix(text, []byte("d")) {
		return errPeriod
	}
	*p = Period{Length: length}
	return nil
}

func (p Period) String() string {
	if p.unit != "" {
		return p.unit
	}
	return p.Length.String()
}

// IsDate reports whether the periods are days, weeks or months.
func (p Period) IsDate() bool { return p.unit != "" }

// FitsDay reports whether every day begins with a period. Bounds needs that.
func (p Period) FitsDay() bool { return p.IsDate() || p.Length > 0 && day%p.Length == 0 }

// Bounds returns the period that holds a moment, from its start to just before its end. All are in Unix milliseconds.
//
// Periods of up to an hour keep their length when summer time changes, so that day has more or fewer of them.
// Longer ones keep their times of day, so one of them is longer or shorter.
func (p Period) Bounds(at int64, zone *time.Location) (start, end int64) {
	t := time.UnixMilli(at)
	if !p.IsDate() && time.Hour%p.Length == 0 {
		return p.shortBounds(t, zone)
	}
	reading := p.truncate(wall(t, zone))
	for {
		next := p.after(reading)
		if ends := firstAt(next, zone); ends.After(t) {
			return firstAt(reading, zone).UnixMilli(), ends.UnixMilli()
		}
		reading = next
	}
}

// shortBounds has a period begin whenever the clock shows a multiple of its length.
func (p Period) shortBounds(t time.Time, zone *time.Location) (start, end int64) {
	multiple := func(from time.Time) time.Time { return from.Add(p.Length - 1).Truncate(p.Length) }
	// A change of the offset by part of a period makes one of them longer, but never twice as long.
	next := search(t.Add(-2*p.Length), zone, multiple)
	for !next.After(t) {
		start = next.UnixMilli()
		next = search(next.Add(time.Nanosecond), zone, multiple)
	}
	return start, next.UnixMilli()
}

// truncate returns the reading at which the period of a reading begins.
func (p Period) truncate(reading time.Time) time.Time {
	midnight := reading.Truncate(day)
	switch p.unit {
	case "day":
		return midnight
	case "week":
		sinceMonday := (int(reading.Weekday()) + 6) % 7
		return midnight.AddDate(0, 0, -sinceMonday)
	case "month":
		return midnight.AddDate(0, 0, 1-reading.Day())
	default:
		return reading.Truncate(p.Length)
	}
}

func (p Period) after(start time.Time) time.Time {
	switch p.unit {
	case "day":
		return start.AddDate(0, 0, 1)
	case "week":
		return start.AddDate(0, 0, 7)
	case "month":
		return start.AddDate(0, 1, 0)
	default:
		return start.Add(p.Length)
	}
}
