package mqtt

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"tidegate/drivers/drivertest"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

func TestDeviceTimes(t *testing.T) {
	const (
		evening = "2023-11-14T22:13:20Z"
		berlin  = "timezone: Europe/Berlin"
	)
	for _, c := range []struct{ settings, given, want, problem string }{
		{given: "1700000000", want: evening},
		{given: "1700000000.25", want: "2023-11-14T22:13:20.25Z"},
		{given: "1700000000123", want: "2023-11-14T22:13:20.123Z"},
		{given: "1700000000123456789", want: "2023-11-14T22:13:20.123Z"},
		{given: "2023-11-14T23:13:20+01:00", want: evening},
		{given: "2023-11-14T23:13:20+0100", want: evening},
		{given: "2023-11-14 23:13:20+01", want: evening},
		{given: "2023-11-14 17:13:20 -0500", want: evening},
		{given: "20231114T221320Z", want: evening},
		{given: "2023-11-14T22:13:20.250000+0000", want: "2023-11-14T22:13:20.25Z"},
		{settings: berlin, given: "2023-11-14T23:13:20", want: evening},
		{settings: berlin, given: "2023-07-14 12:00:00", want: "2023-07-14T10:00:00Z"},
		{settings: berlin, given: evening, want: evening},
		{settings: `timezone: "+05:30"`, given: "2023-11-15T03:43:20", want: evening},
		{settings: berlin + `, time_format: "%d.%m.%Y %H:%M:%S.%f"`, given: "14.11.2023 23:13:20.000", want: evening},
		{settings: `timezone: UTC, time_format: "%Y%m%d%H%M%S"`, given: "20231114221320", want: evening},
		{settings: `time_format: "%m/%d/%y %I:%M %p %z"`, given: "1/2/23 3:04 PM -0500", want: "2023-01-02T20:04:00Z"},
		{given: "2023-11-14 22:13:20 UTC", want: evening},
		{settings: berlin + `, time_format: "%a, %d %b %Y %H:%M:%S %z"`, given: "Tue, 14 Nov 2023 22:13:20 GMT", want: evening},
		{settings: `time_format: "%a %b %d %Y %H:%M:%S %z"`, given: "Tue Nov 14 2023 23:13:20 GMT+0100", want: evening},
		{settings: berlin, given: "2023-11-14 16:13:20 CST", problem: "`time_format`"},
		{given: "2023-11-14T22:13:20", problem: "`timezone`"},
		{given: "14.11.2023 23:13", problem: "`time_format`"},
		{settings: berlin + `, time_format: "%d.%m.%Y %H:%M"`, given: "11.14.2023 23:13", problem: "does not fit"},
		{given: "86400", problem: "not plausible"},
		{given: "1800000000", problem: "not plausible"},
		{given: "1.7976931348623157e308", problem: "not plausible"},
	} {
		s := drivertest.Parse(t, Driver, entry("topic: a, time: ts, "+c.settings, "")).(*spec)
		now := clock.Stamp{Unix: 1700000100000, Mono: 500000, Boot: 1}
		got, err := s.date(message.TextValue(c.given), now)
		if c.problem != "" {
			if err == nil || !strings.Contains(err.Error(), c.problem) || got != now {
				t.Errorf("%s: got %+v and %v, want the arrival and %q", c.given, got, err, c.problem)
			}
		} else if text := got.Time().UTC().Format(time.RFC3339Nano); err != nil || text != c.want {
			t.Errorf("%s: got %s and %v, want %s", c.given, text, err, c.want)
		}
	}
}

func TestTheHourThatComesTwiceIsTheNearerOne(t *testing.T) {
	s := drivertest.Parse(t, Driver, entry("topic: a, time: ts, timezone: Europe/Berlin", "")).(*spec)
	for _, hour := range []int{0, 1} {
		want := time.Date(2023, time.October, 29, hour, 30, 0, 0, time.UTC)
		got, err := s.date(message.TextValue("2023-10-29 02:30:00"), clock.Stamp{Unix: want.UnixMilli() + 900})
		if err != nil || !got.Time().Equal(want) {
			t.Errorf("got %v and %v, want %v", got.Time().UTC(), err, want)
		}
	}
}

func TestTimeSettingsAreChecked(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		entry("topic: a, timezone: UTC", ""):                                "need `time`",
		entry("topic: a, time: ts, timezone: Berlin", ""):                   "Europe/Berlin",
		entry(`topic: a, time: ts, time_format: "%H:%M"`, ""):               "expected a year",
		entry(`topic: a, time: ts, time_format: "%Y-%m-%d %I:%M"`, ""):      "expected a year",
		entry(`topic: a, time: ts, time_format: "%Y-%m-%d %H:%M %Z"`, ""):   "%Z is not one of",
		entry(`topic: a, time: ts, time_format: "2006-01-02 15:04:05"`, ""): "cannot stand",
	})
}
