package calendar

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// set holds numbers below 64.
type set uint64

func (s set) has(n int) bool { return s>>n&1 != 0 }

const everything = ^set(0)

// field describes a list of numbers or names, such as "1-5,10", "*/15" or "mon-fri".
type field struct {
	what        string
	least, most int
	names       string // for the numbers from least on, with spaces between
}

var (
	minuteField  = field{what: "minute", least: 0, most: 59}
	hourField    = field{what: "hour", least: 0, most: 23}
	dateField    = field{what: "day of the month", least: 1, most: 31}
	monthField   = field{what: "month", least: 1, most: 12, names: "jan feb mar apr may jun jul aug sep oct nov dec"}
	weekdayField = field{what: "day of the week", least: 0, most: 7, names: "sun mon tue wed thu fri sat"}
)

func (f field) parse(text string) (numbers set, _ error) {
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		span, stepText, stepped := strings.Cut(item, "/")
		step := 1
		if stepped {
			var err error
			step, err = strconv.Atoi(stepText)
			if err != nil || step < 1 || step > f.most {
				return 0, fmt.Errorf("the step in `%.20s` must be from 1 to %d", item, f.most)
			}
			if span != "*" && !strings.Contains(span, "-") {
				return 0, fmt.Errorf("the step in `%.20s` needs `*` or a range before it", item)
			}
		}
		first, last, err := f.parseSpan(span)
		if err != nil {
			return 0, err
		}
		for n := first; n <= last; n += step {
			if f == weekdayField {
				numbers |= 1 << (n % 7)
			} else {
				numbers |= 1 << n
			}
		}
	}
	return numbers, nil
}

// parseSpan reads "*", "5" or "1-5". Days of the week may run over the weekend, and last is then 7 or more.
func (f field) parseSpan(text string) (first, last int, err error) {
	if text == "*" {
		return f.least, f.most, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	first, err = f.parseNumber(from)
	if err != nil || !isRange {
		return first, first, err
	}
	last, err = f.parseNumber(to)
	switch {
	case err != nil || first <= last:
		return first, last, err
	case f == weekdayField:
		return first, last + 7, nil
	default:
		return 0, 0, fmt.Errorf("the range `%s` runs backwards; write two ranges with a comma between", text)
	}
}

func (f field) parseNumber(text string) (int, error) {
	names := strings.Fields(f.names)
	if i := slices.Index(names, text); i >= 0 {
		return f.least + i, nil
	}
	n, err := strconv.Atoi(text)
	switch {
	case err == nil && n >= f.least && n <= f.most:
		return n, nil
	case len(names) > 0:
		return 0, fmt.Errorf("`%.20s` is no %s; use %s", text, f.what, strings.Join(names, ", "))
	default:
		return 0, fmt.Errorf("`%.20s` is no %s; use %d to %d", text, f.what, f.least, f.most)
	}
}

// cutWeekdays takes days such as "mon-fri" or "sat, sun" from the front of a text. With none, it gives every day.
func cutWeekdays(text string) (weekdays set, rest string, err error) {
	text = strings.TrimSpace(text)
	digit := strings.IndexAny(text, "0123456789")
	if digit == 0 {
		return everything, text, nil
	}
	if digit < 0 {
		digit = len(text)
	}
	weekdays, err = weekdayField.parse(strings.ReplaceAll(text[:digit], " ", ""))
	return weekdays, text[digit:], err
}

// parseTimeOfDay returns the minutes since midnight of a time from 00:00 to 24:00.
func parseTimeOfDay(text string) (int, error) {
	text = strings.TrimSpace(text)
	hourText, minuteText, _ := strings.Cut(text, ":")
	hour, hourErr := strconv.ParseUint(hourText, 10, 8)
	minute, minuteErr := strconv.ParseUint(minuteText, 10, 8)
	minutes := int(60*hour + minute)
	if hourErr != nil || minuteErr != nil || len(minuteText) != 2 || minute > 59 || minutes > minutesPerDay {
		return 0, fmt.Errorf("`%.20s` is no time of day; write hours and minutes, as in 06:30 or 18:00", text)
	}
	return minutes, nil
}
