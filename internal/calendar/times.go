package calendar

import (
	"errors"
	"strings"
	"time"
)

// Times are the minutes of local time at which something is due.
type Times struct {
	minutes  set
	hours    set
	dates    set
	months   set
	weekdays set
	// eitherDay says that a day need only be among the dates or among the weekdays.
	eitherDay bool
}

// ParseAt reads a time of day, which may have days of the week before it: "06:30" or "mon-fri 06:30".
func ParseAt(text string) (Times, error) {
	weekdays, rest, err := cutWeekdays(text)
	if err != nil {
		return Times{}, err
	}
	minutes, err := parseTimeOfDay(rest)
	if err != nil {
		return Times{}, err
	}
	if minutes == minutesPerDay {
		return Times{}, errors.New("write midnight as 00:00")
	}
	t := Times{dates: everything, months: everything, weekdays: weekdays}
	t.hours = 1 << (minutes / 60)
	t.minutes = 1 << (minutes % 60)
	return t, nil
}

// ParseCron reads the five fields of a line of a crontab.
func ParseCron(text string) (Times, error) {
	parts := strings.Fields(text)
	if len(parts) != 5 {
		return Times{}, errors.New("expected 5 fields: the minute, hour, day of the month, month and day of the week")
	}
	var t Times
	sets := []*set{&t.minutes, &t.hours, &t.dates, &t.months, &t.weekdays}
	for i, f := range []field{minuteField, hourField, dateField, monthField, weekdayField} {
		var err error
		*sets[i], err = f.parse(parts[i])
		if err != nil {
			return Times{}, err
		}
	}
	t.eitherDay = !strings.HasPrefix(parts[2], "*") && !strings.HasPrefix(parts[4], "*")
	if !t.hasAnyDay() {
		return Times{}, errors.New("none of those months has such a day")
	}
	return t, nil
}

// hasAnyDay looks through 28 years, in which each date falls on each day of the week.
func (t Times) hasAnyDay() bool {
	for date := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC); date.Year() < 2028; date = date.Add(day) {
		if t.hasDay(date) {
			return true
		}
	}
	return false
}

func (t Times) hasDay(reading time.Time) bool {
	date := t.dates.has(reading.Day())
	weekday := t.weekdays.has(int(reading.Weekday()))
	return t.months.has(int(reading.Month())) && (date && weekday || t.eitherDay && (date || weekday))
}

// Next returns the first time after a moment. Both are in Unix milliseconds.
// Times that are due in every hour go on as usual through a repeated hour. Others are due once.
func (t Times) Next(after int64, zone *time.Location) int64 {
	const everyHour = 1<<24 - 1
	from := time.UnixMilli(after + 1)
	if t.hours == everyHour {
		return search(from, zone, t.firstReading).UnixMilli()
	}
	reading := wall(time.UnixMilli(after), zone)
	for {
		reading = t.firstReading(reading)
		if due := firstAt(reading, zone); !due.Before(from) {
			return due.UnixMilli()
		}
		reading = reading.Add(time.Minute)
	}
}

// firstReading returns the first reading of a clock that is among the times, from one on.
func (t Times) firstReading(from time.Time) time.Time {
	reading := from.Add(time.Minute - 1).Truncate(time.Minute)
	for {
		switch {
		case !t.hasDay(reading):
			reading = reading.Truncate(day).Add(day)
		case !t.hours.has(reading.Hour()):
			reading = reading.Truncate(time.Hour).Add(time.Hour)
		case !t.minutes.has(reading.Minute()):
			reading = reading.Add(time.Minute)
		default:
			return reading
		}
	}
}
