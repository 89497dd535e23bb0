package trial

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func working() Site {
	return Site{
		Devices: []Device{
			{Name: "meter-1", Reporting: true, Fresh: true, Interval: time.Second},
			{Name: "meter-2", Reporting: true, Fresh: true, Interval: time.Second},
		},
		Uplinks: []Uplink{
			{Name: "cloud", Connected: true, Acknowledged: true},
			{Name: "scada", Connected: true, Acknowledged: true},
		},
	}
}

func device(d Device) func(*Site) {
	d.Name = "meter-2"
	return func(s *Site) { s.Devices[1] = d }
}

func only(devices ...Device) func(*Site) { return func(s *Site) { s.Devices = devices } }

// cloud changes an uplink that is connected and has had an acknowledgement.
func cloud(u Uplink) func(*Site) {
	u.Name = "cloud"
	u.Connected = true
	u.Acknowledged = true
	return func(s *Site) { s.Uplinks[0] = u }
}

func TestVerdicts(t *testing.T) {
	dead := device(Device{Problem: "connection refused"})
	hourly := device(Device{Reporting: true, Interval: time.Hour})
	leftAlone := device(Device{Reporting: true, Untouched: true})
	night := only(Device{Name: "inverter", Asleep: true})
	scadaDown := func(s *Site) { s.Uplinks[1].Connected = false }
	readdressed := Terms{Readdressed: []string{"cloud"}}
	for name, c := range map[string]struct {
		terms         Terms
		before, after func(*Site)
		mendedAt      time.Duration // from when the site works again
		want          string        // part of the reason; empty if the change is accepted
		at            time.Duration // of the verdict, if not the usual one
	}{
		"nothing is wrong":       {},
		"a short limit":          {terms: Terms{Limit: 10 * time.Second}, at: 5 * time.Second},
		"a device fails":         {after: dead, want: "meter-2 did not report within 5m0s: connection"},
		"a device is slow":       {after: dead, mendedAt: time.Minute, at: time.Minute},
		"a device was dead":      {before: dead, after: dead},
		"a device may stop":      {terms: Terms{MayStop: []string{"*-2"}}, after: dead},
		"another may stop":       {terms: Terms{MayStop: []string{"*-1"}}, after: dead, want: "meter-2"},
		"a device is removed":    {after: only(working().Devices[0])},
		"all are removed":        {after: only(), want: "no device is left", at: lookPeriod},
		"all may be removed":     {terms: Terms{MayStop: []string{"*"}}, after: only()},
		"all are renamed":        {after: only(Device{Name: "new", Reporting: true})},
		"all give way to a dud":  {after: only(Device{Name: "new"}), want: "no other reports"},
		"the rules drop one":     {after: device(Device{Reporting: true, Fresh: true, Blocked: true}), want: "drop the readings"},
		"the rules give nothing": {after: func(s *Site) { s.Silenced = true }, want: "no reading comes out"},
		"a fast device starves":  {after: leftAlone, want: "meter-2"},

		"an hourly one is left alone": {before: hourly, after: leftAlone},
		"an hourly one is changed":    {before: hourly, after: device(Device{}), mendedAt: time.Hour, at: time.Hour},
		"an hourly one stays silent":  {before: hourly, after: device(Device{}), want: "within 2h0m0s", at: 2 * time.Hour},
		"an hourly one fails":         {before: hourly, after: dead, want: "refused"},
		"the sun sets":                {after: device(Device{Asleep: true, Untouched: true})},
		"a changed one seems asleep":  {after: device(Device{Asleep: true}), want: "meter-2"},
		"all sleep":                   {before: night, after: night},
		"all are removed at night":    {before: night, after: only(), want: "no device is left", at: lookPeriod},
		"all are dropped at night":    {before: night, after: only(Device{Name: "inverter", Blocked: true}), want: "drop the"},

		"the other uplink fails":    {after: scadaDown, want: "uplink scada did not"},
		"the other uplink was down": {before: scadaDown, after: scadaDown},
		"nothing is acknowledged":   {after: func(s *Site) { s.Uplinks[0].Acknowledged = false }, want: "uplink cloud did not"},
		"only events get through":   {after: cloud(Uplink{Waiting: true}), want: "delivers no readings"},
		"readings are set aside":    {after: cloud(Uplink{Refused: true}), want: "set aside"},
		"readings go elsewhere":     {after: cloud(Uplink{Starved: true}), want: "send uplink cloud no"},
		"a changed uplink lingers":  {after: cloud(Uplink{Waiting: true, Linger: time.Hour}), mendedAt: time.Hour, at: time.Hour},
		"an untouched one lingers":  {after: cloud(Uplink{Untouched: true, Waiting: true, Linger: time.Hour})},
		"no command comes":          {terms: readdressed, want: "no command reached"},
		"a command comes":           {terms: readdressed, after: cloud(Uplink{Commanded: true})},
		"no uplink is left":         {after: func(s *Site) { s.Uplinks = nil }, want: "no uplink is left", at: lookPeriod},
		"only a dud uplink is left": {after: func(s *Site) { s.Uplinks = []Uplink{{Name: "new"}} }, want: "uplink new did not"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				site := func(change func(*Site)) Site {
					s := working()
					if change != nil {
						change(&s)
					}
					return s
				}
				c.terms.Limit = cmp.Or(c.terms.Limit, DefaultLimit)
				if c.want == "" {
					c.at = cmp.Or(c.at, shortest)
				} else {
					c.at = cmp.Or(c.at, DefaultLimit)
				}
				began := time.Now()
				err := Judge(t.Context(), c.terms, site(c.before), func() Site {
					if c.mendedAt > 0 && time.Since(began) >= c.mendedAt {
						return working()
					}
					return site(c.after)
				})
				accepted := err == nil
				if accepted != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) || time.Since(began) != c.at {
					t.Errorf("got %v after %v, want %q after %v", err, time.Since(began), c.want, c.at)
				}
			})
		})
	}
}
