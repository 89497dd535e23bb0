// Package calendar works with local time: zones, periods such as days, times at which to do something, and weekly schedules.
//
// Summer time skips some readings of a local clock and repeats others. Something that is due at a
// reading happens when the clock first reaches or passes it, and so exactly once.
package calendar

import (
	"bytes"
	"errors"
	"strings"
	"time"
)

// Zone is a time zone in a config. Its Location is nil unless it is given.
type Zone struct{ Location *time.Location }

// UnmarshalText implements encoding.TextUnmarshaler.
func (z *Zone) UnmarshalText(text []byte) error {
	if t, err := time.Parse("-07:00", string(text)); err == nil {
		_, offset := t.Zone()
		z.Location = time.FixedZone(string(text), offset)
		return nil
	}
	if bytes.ContainsRune(text, ',') {
		var err error
		z.Location, err = zoneOfRule(string(text))
		return err
	}
	location, err := time.LoadLocation(string(text))
	if err != nil || len(text) == 0 {
		return errors.New("expected UTC, an offset such as +01:00, or a name such as Europe/Berlin; " +
			"in the slim build, names need the system's tzdata package, or give a rule such as " + exampleRule)
	}
	z.Location = location
	return nil
}

const exampleRule = "CET-1CEST,M3.5.0,M10.5.0/3"

// zoneOfRule makes a zone from a rule in the form of POSIX's TZ, and so needs no zone files.
// Go reads such a rule only from the end of a zone file (RFC 8536), so it is given one that holds nothing else.
func zoneOfRule(rule string) (*time.Location, error) {
	const unusedName = "?"
	// A header and a block, which has one type of time and its name. A file has them twice.
	part := "TZif2" + strings.Repeat("\x00", 31) + "\x00\x00\x00\x01" + "\x00\x00\x00\x02" +
		strings.Repeat("\x00", 6) + unusedName + "\x00"
	zone, err := time.LoadLocationFromTZData(rule, []byte(part+part+"\n"+rule+"\n"))
	if err != nil {
		return nil, err
	}
	// Go falls back on that type if the rule is not valid.
	if name, _ := time.Unix(0, 0).In(zone).Zone(); name == unusedName {
		return nil, errors.New("expected a rule such as " + exampleRule)
	}
	return zone, nil
}

// Correction is the least step back that shows a clock to have been wrong altogether.
// After a smaller step, what has been done for a time is not done again.
const Correction = 3 * time.Hour

const (
	day           = 24 * time.Hour
	minutesPerDay = 24 * 60
)

// wall returns what the local clock reads at t, as a time in UTC, where days and hours are all of one length.
func wall(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstAt returns when the local clock first reaches a reading. time.Date leaves that open where the offset changes.
func firstAt(reading time.Time, zone *time.Location) time.Time {
	atOrAfter := func(from time.Time) time.Time {
		if from.After(reading) {
			return from
		}
		return reading
	}
	return search(reading.Add(-day), zone, atOrAfter)
}

// search returns the first moment from t on at which the local clock shows a reading that find gives.
// find returns the first such reading at or after its argument. It is asked again at each change of the offset.
func search(t time.Time, zone *time.Location, find func(from time.Time) time.Time) time.Time {
	for {
		from := wall(t, zone)
		found := t.Add(find(from).Sub(from))
		_, change := t.In(zone).ZoneBounds()
		// ZoneBounds may give an end that is not after t, on the last day of a leap year. No offset changes then.
		if !change.IsZero() && !change.After(t) {
			change = t.Add(day)
		}
		if change.IsZero() || found.Before(change) {
			return found
		}
		t = change
	}
}
