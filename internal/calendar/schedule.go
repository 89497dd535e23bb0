package calendar

import (
	"errors"
	"strings"
	"time"
)

// Schedule is a stretch of local time on some days of the week.
type Schedule struct {
	weekdays set // on which it begins
	from, to int // minutes since the midnight before it begins
}

// ParseSchedule reads days, times or both: "sat,sun", "22:00-06:00" or "mon-fri 08:00-17:00".
// A stretch that ends before it begins runs into the next day.
func ParseSchedule(text string) (Schedule, error) {
	weekdays, rest, err := cutWeekdays(text)
	s := Schedule{weekdays: weekdays, to: minutesPerDay}
	if err != nil || rest == "" {
		return s, err
	}
	from, to, found := strings.Cut(rest, "-")
	if !found {
		return s, errors.New("expected a start and an end, as in 08:00-17:00")
	}
	s.from, err = parseTimeOfDay(from)
	if err != nil {
		return s, err
	}
	s.to, err = parseTimeOfDay(to)
	switch {
	case err != nil:
		return s, err
	case s.from == minutesPerDay:
		return s, errors.New("write a start at midnight as 00:00")
	case s.from == s.to:
		return s, errors.New("it ends when it begins; for a whole day, write 00:00-24:00")
	case s.to < s.from:
		s.to += minutesPerDay
	}
	return s, nil
}

// Holds reports whether a moment is in the schedule. A repeated hour neither begins nor ends it a second time.
func (s Schedule) Holds(t time.Time, zone *time.Location) bool {
	today := wall(t, zone).Truncate(day)
	for _, midnight := range [...]time.Time{today, today.Add(-day)} {
		if !s.weekdays.has(int(midnight.Weekday())) {
			continue
		}
		begins := firstAt(midnight.Add(time.Duration(s.from)*time.Minute), zone)
		ends := firstAt(midnight.Add(time.Duration(s.to)*time.Minute), zone)
		if !t.Before(begins) && t.Before(ends) {
			return true
		}
	}
	return false
}
