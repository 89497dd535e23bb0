package mqtt

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
	"unicode"

	"tidegate/internal/calendar"
	"tidegate/internal/clock"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// earliest is the first time, in Unix milliseconds, that a device with a set clock could give: 2001.
const earliest = 1e12

// timeSettings say how a device writes its times. Embed them.
type timeSettings struct {
	TimeFormat timeFormat    `yaml:"time_format" doc:"How the time is written, such as %d.%m.%Y %H:%M:%S, if it is not Unix time or ISO 8601."`
	Timezone   calendar.Zone `yaml:"timezone" doc:"Zone of the times that give none: UTC, +01:00 or a name such as Europe/Berlin."`
}

// timeFormat is a layout for time.Parse, or empty. Seconds may always be followed by a fraction.
type timeFormat struct{ layout string }

// zoneLayout stands for each of zoneLayouts in a layout.
const zoneLayout = "Z07:00"

var (
	zoneLayouts = []string{zoneLayout, "Z0700", "Z07"}
	// Other abbreviations are not read, since one such as CST or IST stands for several zones.
	utcNames = []struct{ name, meaning string }{
		{"UTC+", "+"}, {"UTC-", "-"}, {"GMT+", "+"}, {"GMT-", "-"}, {"UTC", "Z"}, {"GMT", "Z"},
	}
	isoLayouts = []string{"2006-01-02T15:04:05", "2006-01-02 15:04:05", "20060102T150405"}
	directives = [...]string{
		'Y': "2006",
		'y': "06",
		'm': "1",
		'b': "Jan",
		'B': "January",
		'd': "2",
		'a': "Mon",
		'H': "15",
		'I': "3",
		'p': "PM",
		'M': "04",
		'S': "05",
		'z': zoneLayout,
	}
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *timeFormat) UnmarshalText(text []byte) error {
	var layout strings.Builder
	given := map[rune]bool{}
	inDirective := false
	for _, c := range strings.Replace(string(text), "%S.%f", "%S", 1) {
		switch {
		case inDirective && (int(c) >= len(directives) || directives[c] == ""):
			return fmt.Errorf("%%%c is not one of %%Y %%y %%m %%b %%B %%d %%a %%H %%I %%p %%M %%S %%z", c)
		case inDirective:
			layout.WriteString(directives[c])
			given[c] = true
			inDirective = false
		case c == '%':
			inDirective = true
		case c != 'T' && (unicode.IsLetter(c) || unicode.IsDigit(c) || c == '_'):
			return fmt.Errorf("%q cannot stand in a format; use %%z for a Z or an offset", c)
		default:
			layout.WriteRune(c)
		}
	}
	hasDate := (given['Y'] || given['y']) && (given['m'] || given['b'] || given['B']) && given['d']
	hasTime := (given['H'] || given['I'] && given['p']) && given['M']
	if !hasDate || !hasTime || inDirective {
		return errors.New("expected a year, month, day, hour and minute, as in %d.%m.%Y %H:%M:%S")
	}
	f.layout = layout.String()
	return nil
}

// date returns the stamp for a time that a device gave. With an error it returns now.
func (s *timeSettings) date(given message.Value, now clock.Stamp) (clock.Stamp, error) {
	if !given.Good() {
		return now, errors.New("it was dated on arrival, since its `time` is missing")
	}
	ms, err := s.unixMilli(given, now.Time())
	latest := float64(now.Time().Add(24 * time.Hour).UnixMilli())
	if now.Unsynced {
		latest = 10 * earliest
	}
	if err == nil && (ms < earliest || ms > latest) {
		err = hint.New("is not plausible", "check the device's clock")
	}
	if err != nil {
		return now, fmt.Errorf("it was dated on arrival, since its `time` of %.40q %w", given.String(), err)
	}
	at := int64(math.Round(ms))
	if now.Unsynced {
		// Without its boot, this stamp says nothing of how our own clock stands.
		return clock.Stamp{Unix: at, Mono: now.Mono}, nil
	}
	return now.Shifted(at - now.Unix), nil
}

func (s *timeSettings) unixMilli(given message.Value, now time.Time) (float64, error) {
	text := strings.TrimSpace(given.String())
	if v, err := message.ParseNumber(text); err == nil && s.TimeFormat.layout == "" {
		// Seconds, and milli-, micro- and nanoseconds, do not overlap in any year that matters.
		ms := v.Float() * 1000
		for ms >= 1000*earliest && !math.IsInf(ms, 1) {
			ms /= 1000
		}
		return ms, nil
	}
	t, err := s.parseTime(text, now)
	return float64(t.UnixMilli()), err
}

func (s *timeSettings) parseTime(text string, now time.Time) (time.Time, error) {
	for _, utc := range utcNames {
		text = strings.ReplaceAll(text, utc.name, utc.meaning)
	}
	layouts := usualLayouts()
	if s.TimeFormat.layout != "" {
		layouts = withEachZone(s.TimeFormat.layout)
	}
	for _, layout := range layouts {
		t, err := time.Parse(layout, text)
		switch {
		case err != nil:
			continue
		case strings.Contains(layout, "Z07"):
			return t, nil
		case s.Timezone.Location == nil:
			return t, hint.New("has no zone", "give the device's with `timezone`")
		}
		return inZone(t, s.Timezone.Location, now), nil
	}
	if s.TimeFormat.layout != "" {
		return time.Time{}, errors.New("does not fit `time_format`")
	}
	return time.Time{}, hint.New("is neither Unix time nor ISO 8601", "describe it with `time_format`")
}

// usualLayouts are those of ISO 8601, with and without a zone.
var usualLayouts = sync.OnceValue(func() (layouts []string) {
	for _, local := range isoLayouts {
		layouts = append(layouts, withEachZone(local+zoneLayout)...)
		layouts = append(layouts, local)
		layouts = append(layouts, withEachZone(local+" "+zoneLayout)...)
	}
	return layouts
})

func withEachZone(layout string) (layouts []string) {
	if !strings.Contains(layout, zoneLayout) {
		return []string{layout}
	}
	for _, zone := range zoneLayouts {
		layouts = append(layouts, strings.Replace(layout, zoneLayout, zone, 1))
	}
	return layouts
}

// inZone takes the date and time of wall, which is in UTC, for local time. When the
// clocks go back, an hour comes twice, and the one that is nearer to now is meant.
func inZone(wall time.Time, zone *time.Location, now time.Time) time.Time {
	best := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), wall.Nanosecond(), zone)
	for _, nearby := range []time.Time{best.Add(-3 * time.Hour), best.Add(3 * time.Hour)} {
		_, offset := nearby.Zone()
		other := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := other.Zone(); actual == offset && other.Sub(now).Abs() < best.Sub(now).Abs() {
			best = other
		}
	}
	return best
}
