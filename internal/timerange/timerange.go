// Package timerange reads the times with which users ask for stored records.
package timerange

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/conf"
)

// MaxTime is later than any reading, in Unix milliseconds.
const MaxTime = 1 << 53

// leastMilliseconds is 1973 in Unix milliseconds. A smaller number is more likely to be seconds, or to lack its unit.
const leastMilliseconds = 1e11

// ParseTime reads a time as a user gives it, and returns Unix milliseconds. A duration counts back
// from now, and a time with no zone is in the zone of now.
func ParseTime(text string, now time.Time) (int64, error) {
	text = strings.TrimSpace(text)
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && (ms == 0 || ms >= leastMilliseconds && ms <= MaxTime) {
		return ms, nil
	}
	if ago, ok := conf.ReadDuration(text); ok {
		return now.Add(-ago).UnixMilli(), nil
	}
	if t, ok := parseAny(text, time.UTC, time.RFC3339, "2006-01-02T15:04Z07:00"); ok {
		return t.UnixMilli(), nil
	}
	if t, ok := parseLocal(text, now.Location()); ok {
		return t.UnixMilli(), nil
	}
	return 0, fmt.Errorf("%.60q is not a time; give an age such as 90m or 7d, a date such as 2026-03-01 or "+
		"2026-03-01T14:30:00Z, or Unix milliseconds", text)
}

// IsLocal reports whether text is a date or a time with no zone.
func IsLocal(text string) bool {
	_, ok := parseLocal(strings.TrimSpace(text), time.UTC)
	return ok
}

func parseLocal(text string, zone *time.Location) (time.Time, bool) {
	return parseAny(text, zone, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly)
}

func parseAny(text string, zone *time.Location, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// Parse reads the start and the end of a range. With no end it reaches past now, where a clock that
// was set back may have left readings.
func Parse(since, until string, now time.Time) (from, to int64, err error) {
	from, err = ParseTime(since, now)
	if err != nil {
		return 0, 0, fmt.Errorf("since: %w", err)
	}
	if until == "" {
		return from, MaxTime, nil
	}
	to, err = ParseTime(until, now)
	if err != nil {
		return 0, 0, fmt.Errorf("until: %w", err)
	}
	if from >= to {
		return 0, 0, fmt.Errorf("since (%s) must be earlier than until (%s)", Format(from), Format(to))
	}
	return from, to, nil
}

// Format writes Unix milliseconds as a time in UTC.
func Format(unix int64) string { return time.UnixMilli(unix).UTC().Format("2006-01-02T15:04:05.000Z") }
