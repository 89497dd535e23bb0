package calendar

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

const layout = "2006-01-02 15:04-07:00"

func zoneNamed(t testing.TB, name string) *time.Location {
	t.Helper()
	var z Zone
	if err := z.UnmarshalText([]byte(name)); err != nil {
		t.Fatal(err)
	}
	return z.Location
}

func moment(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func periodNamed(t *testing.T, text string) (p Period) {
	t.Helper()
	if err := p.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPeriodsFollowTheLocalClock(t *testing.T) {
	for _, c := range []struct{ zone, period, at, start, length string }{
		{"Europe/Berlin", "day", "2025-03-30 12:00+02:00", "2025-03-30 00:00+01:00", "23h0m0s"},
		{"Europe/Berlin", "day", "2025-10-26 12:00+01:00", "2025-10-26 00:00+02:00", "25h0m0s"},
		{"Europe/Berlin", "week", "2025-10-26 12:00+01:00", "2025-10-20 00:00+02:00", "169h0m0s"},
		{"Europe/Berlin", "month", "2024-02-29 23:59+01:00", "2024-02-01 00:00+01:00", "696h0m0s"},
		{"Europe/Berlin", "15m", "2025-10-26 02:20+01:00", "2025-10-26 02:15+01:00", "15m0s"},
		{"Europe/Berlin", "6h", "2025-10-26 02:20+01:00", "2025-10-26 00:00+02:00", "7h0m0s"},
		{"Europe/Berlin", "day", "2040-12-31 12:00+01:00", "2040-12-31 00:00+01:00", "24h0m0s"},
		{"Asia/Kolkata", "1h", "2025-01-01 10:10+05:30", "2025-01-01 10:00+05:30", "1h0m0s"},
		// Midnight is skipped in the first, and comes twice in the second.
		{"America/Santiago", "day", "2025-09-07 12:00-03:00", "2025-09-07 01:00-03:00", "23h0m0s"},
		{"America/Havana", "day", "2025-11-02 00:30-05:00", "2025-11-02 00:00-04:00", "25h0m0s"},
	} {
		zone := zoneNamed(t, c.zone)
		start, end := periodNamed(t, c.period).Bounds(moment(t, c.at).UnixMilli(), zone)
		gotStart := time.UnixMilli(start).In(zone).Format(layout)
		length := time.Duration(end-start) * time.Millisecond
		if gotStart != c.start || length.String() != c.length {
			t.Errorf("%v: got %v from %s", c, length, gotStart)
		}
	}
}

func TestARuleGivesTheSameDaysAsTheZoneFile(t *testing.T) {
	p := periodNamed(t, "day")
	for name, rule := range map[string]string{"Europe/Berlin": exampleRule, "Australia/Sydney": "AEST-10AEDT,M10.1.0,M4.1.0/3"} {
		byName := zoneNamed(t, name)
		byRule := zoneNamed(t, rule)
		at := moment(t, "2024-01-01 00:00+00:00").UnixMilli()
		for range 5 * 366 {
			_, want := p.Bounds(at, byName)
			if _, got := p.Bounds(at, byRule); got != want {
				t.Fatalf("%s: the day of %v ends at %d, not %d", rule, time.UnixMilli(at), got, want)
			}
			at = want
		}
	}
	for _, text := range []string{"", "Berlin", "Europe,Berlin", "CET-1CEST,M3.5.0", "UTC+1"} {
		if new(Zone).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestPeriodsLeaveNoGapAndNoOverlap(t *testing.T) {
	names := []string{"Europe/Berlin", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"}
	for _, name := range names {
		zone := zoneNamed(t, name)
		for _, every := range []string{"20m", "1h", "2h", "day", "week", "month"} {
			p := periodNamed(t, every)
			_, at := p.Bounds(moment(t, "2025-03-01 00:00+00:00").UnixMilli(), zone)
			for last := moment(t, "2025-11-05 00:00+00:00").UnixMilli(); at < last; {
				start, end := p.Bounds(at, zone)
				lastStart, lastEnd := p.Bounds(end-1, zone)
				if start != at || end <= at || lastStart != start || lastEnd != end {
					t.Fatalf("%s in %s at %v: %d to %d", every, name, time.UnixMilli(at).In(zone), start, end)
				}
				at = end
			}
		}
	}
}

func parseTimes(text string) (Times, error) {
	if strings.Contains(text, ":") {
		return ParseAt(text)
	}
	return ParseCron(text)
}

func TestTimesComeOnceThroughBothChangesOfSummerTime(t *testing.T) {
	berlin := zoneNamed(t, "Europe/Berlin")
	for _, c := range []struct{ times, from, want string }{
		{"02:30", "2025-03-29 12:00+01:00", "03-30 03:00+02, 03-31 02:30+02"},
		{"02:30", "2025-10-25 12:00+02:00", "10-26 02:30+02, 10-27 02:30+01"},
		{"02:30", "2025-10-26 02:10+01:00", "10-27 02:30+01"},
		{"Fri-Mon 6:00", "2025-01-05 06:00+01:00", "01-06 06:00+01, 01-10 06:00+01"},
		{"0,30 2 * * *", "2025-03-30 01:00+01:00", "03-30 03:00+02, 03-31 02:00+02"},
		{"30 * * * *", "2025-10-26 02:00+02:00", "10-26 02:30+02, 10-26 02:30+01, 10-26 03:30+01"},
		{"30 * * * *", "2025-03-30 01:00+01:00", "03-30 01:30+01, 03-30 03:30+02"},
		{"0 0 13 * 5", "2025-01-09 00:00+01:00", "01-10 00:00+01, 01-13 00:00+01, 01-17 00:00+01"},
		{"0 8-18/5 * * 7", "2025-01-05 09:00+01:00", "01-05 13:00+01, 01-05 18:00+01, 01-12 08:00+01"},
		{"0 0 29 feb *", "2025-01-01 00:00+01:00", "02-29 00:00+01"},
	} {
		times, err := parseTimes(c.times)
		if err != nil {
			t.Fatal(err)
		}
		at := moment(t, c.from).UnixMilli()
		var got []string
		for range strings.SplitSeq(c.want, ",") {
			at = times.Next(at, berlin)
			got = append(got, time.UnixMilli(at).In(berlin).Format("01-02 15:04-07"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%v: got %v", c, got)
		}
	}
}

func TestSchedules(t *testing.T) {
	berlin := zoneNamed(t, "Europe/Berlin")
	for _, c := range []struct {
		schedule, at string
		want         bool
	}{
		{"mon-fri 08:00-17:00", "2025-01-03 08:00+01:00", true},
		{"mon-fri 08:00-17:00", "2025-01-03 17:00+01:00", false},
		{"mon-fri 08:00-17:00", "2025-01-04 12:00+01:00", false},
		{"fri 22:00-06:00", "2025-01-04 05:59+01:00", true},
		{"fri 22:00-06:00", "2025-01-03 05:59+01:00", false},
		{"sat, sun", "2025-01-05 23:59+01:00", true},
		{"22:00 - 02:30", "2025-10-26 02:10+02:00", true},
		{"22:00-02:30", "2025-10-26 02:10+01:00", false},
		{"02:30-05:00", "2025-10-26 02:10+01:00", true},
		{"02:30-05:00", "2025-03-30 03:00+02:00", true},
	} {
		s, err := ParseSchedule(c.schedule)
		if err != nil || s.Holds(moment(t, c.at), berlin) != c.want {
			t.Errorf("%v: %v", c, err)
		}
	}
}

func TestAScheduleFollowsTheClockOnOrdinaryDays(t *testing.T) {
	zone := zoneNamed(t, "America/New_York")
	s, _ := ParseSchedule("tue-thu 07:15-19:45")
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		at := time.Unix(1_700_000_000+random.Int64N(1e9), 0).In(zone)
		text := at.Format("15:04")
		want := at.Weekday() >= time.Tuesday && at.Weekday() <= time.Thursday && text >= "07:15" && text < "19:45"
		if s.Holds(at, zone) != want {
			t.Fatalf("at %v, want %v", at, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"25:00":        "no time of day",
		"6:5":          "no time of day",
		"6:30pm":       "no time of day",
		"24:00":        "00:00",
		"monday 06:00": "use sun, mon",
		"* * * *":      "5 fields",
		"60 * * * *":   "0 to 59",
		"*/0 * * * *":  "step",
		"0 22-6 * * *": "backwards",
		"0 0 30 feb *": "such a day",
	} {
		if _, err := parseTimes(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{"", "08:00", "08:00-08:00", "8-17", "weekdays 08:00-17:00", "08:00-12:00,13:00-17:00"} {
		if _, err := ParseSchedule(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzTimes(f *testing.F) {
	f.Add("*/15 6-18 1,15 jan-mar mon-fri", uint32(1761440400))
	f.Add("sat,sun 02:30", uint32(1743296400))
	zone := zoneNamed(f, "Europe/Berlin")
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		at := 1000 * int64(seconds)
		if times, err := parseTimes(text); err == nil && times.Next(at, zone) <= at {
			t.Error("the next time is not later")
		}
		if s, err := ParseSchedule(text); err == nil {
			s.Holds(time.UnixMilli(at), zone)
		}
	})
}
