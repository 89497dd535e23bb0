package trial

import (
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

func TestVerdicts(t *testing.T) {
	dead := Device{Name: "meter-2", Problem: "connection refused"}
	hourly := func(s *Site) { s.Devices[1].Interval = time.Hour }
	for name, c := range map[string]struct {
		terms         Terms
		before, after func(*Site)
		mendedAt      time.Duration // from when the site works again
		want          string        // part of the reason; empty if the change is accepted
		at            time.Duration
	}{
		"nothing is wrong":       {at: shortest},
		"a short limit":          {terms: Terms{Limit: 10 * time.Second}, at: 5 * time.Second},
		"a device fails":         {after: func(s *Site) { s.Devices[1] = dead }, want: "meter-2 did not report within 5m0s: connection", at: DefaultLimit},
		"a device is slow":       {after: func(s *Site) { s.Devices[1] = dead }, mendedAt: time.Minute, at: time.Minute},
		"a device was dead":      {before: func(s *Site) { s.Devices[1] = dead }, after: func(s *Site) { s.Devices[1] = dead }, at: shortest},
		"a device may stop":      {terms: Terms{MayStop: []string{"*-2"}}, after: func(s *Site) { s.Devices[1] = dead }, at: shortest},
		"another may stop":       {terms: Terms{MayStop: []string{"*-1"}}, after: func(s *Site) { s.Devices[1] = dead }, want: "meter-2", at: DefaultLimit},
		"a device is removed":    {after: func(s *Site) { s.Devices = s.Devices[:1] }, at: shortest},
		"all are removed":        {after: func(s *Site) { s.Devices = nil }, want: "no device is left", at: lookPeriod},
		"all may be removed":     {terms: Terms{MayStop: []string{"*"}}, after: func(s *Site) { s.Devices = nil }, at: shortest},
		"all are renamed":        {after: func(s *Site) { s.Devices = []Device{{Name: "new", Reporting: true}} }, at: shortest},
		"all give way to a dud":  {after: func(s *Site) { s.Devices = []Device{{Name: "new"}} }, want: "no other reports", at: DefaultLimit},
		"the rules drop one":     {after: func(s *Site) { s.Devices[0].Blocked = true }, want: "drop the readings of device meter-1", at: DefaultLimit},
		"the rules give nothing": {after: func(s *Site) { s.Silenced = true }, want: "no reading comes out", at: DefaultLimit},
		"a fast device starves":  {after: func(s *Site) { s.Devices[1].Fresh, s.Devices[1].Untouched = false, true }, want: "meter-2", at: DefaultLimit},
		"an hourly device is left alone": {
			before: hourly, after: func(s *Site) { s.Devices[1].Fresh, s.Devices[1].Untouched = false, true }, at: shortest,
		},
		"an hourly device is changed": {
			before: hourly, after: func(s *Site) { s.Devices[1] = Device{Name: "meter-2"} }, mendedAt: time.Hour, at: time.Hour,
		},
		"an hourly device stays silent": {
			before: hourly, after: func(s *Site) { s.Devices[1] = Device{Name: "meter-2"} }, want: "within 2h0m0s", at: 2 * time.Hour,
		},
		"an hourly device fails": {before: hourly, after: func(s *Site) { s.Devices[1] = dead }, want: "refused", at: DefaultLimit},
		"the sun sets": {
			after: func(s *Site) { s.Devices[1] = Device{Name: "meter-2", Asleep: true, Untouched: true} }, at: shortest,
		},
		"a changed device seems asleep": {
			after: func(s *Site) { s.Devices[1] = Device{Name: "meter-2", Asleep: true} }, want: "meter-2", at: DefaultLimit,
		},
		"the other uplink fails": {after: func(s *Site) { s.Uplinks[1].Connected = false }, want: "uplink scada did not", at: DefaultLimit},
		"the other uplink was down": {
			before: func(s *Site) { s.Uplinks[1].Connected = false }, after: func(s *Site) { s.Uplinks[1].Connected = false }, at: shortest,
		},
		"nothing is acknowledged": {after: func(s *Site) { s.Uplinks[0].Acknowledged = false }, want: "uplink cloud did not", at: DefaultLimit},
		"only events get through": {after: func(s *Site) { s.Uplinks[0].Waiting = true }, want: "delivers no readings", at: DefaultLimit},
		"readings are set aside":  {after: func(s *Site) { s.Uplinks[0].Refused = true }, want: "set aside", at: DefaultLimit},
		"readings go elsewhere":   {after: func(s *Site) { s.Uplinks[0].Starved = true }, want: "send uplink cloud no", at: DefaultLimit},
		"a changed uplink lingers": {
			after: func(s *Site) { s.Uplinks[0].Waiting, s.Uplinks[0].Linger = true, time.Hour }, mendedAt: time.Hour, at: time.Hour,
		},
		"an untouched uplink lingers": {
			after: func(s *Site) {
				s.Uplinks[0] = Uplink{Name: "cloud", Connected: true, Acknowledged: true, Untouched: true, Waiting: true, Linger: time.Hour}
			},
			at: shortest,
		},
		"no command comes":  {terms: Terms{Readdressed: []string{"cloud"}}, want: "no command reached", at: DefaultLimit},
		"a command comes":   {terms: Terms{Readdressed: []string{"cloud"}}, after: func(s *Site) { s.Uplinks[0].Commanded = true }, at: shortest},
		"no uplink is left": {after: func(s *Site) { s.Uplinks = nil }, want: "no uplink is left", at: lookPeriod},
		"the uplinks give way to a dud": {
			after: func(s *Site) { s.Uplinks = []Uplink{{Name: "new"}} }, want: "uplink new did not", at: DefaultLimit,
		},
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
				if c.terms.Limit == 0 {
					c.terms.Limit = DefaultLimit
				}
				began := time.Now()
				err := Judge(t.Context(), c.terms, site(c.before), func() Site {
					if c.mendedAt > 0 && time.Since(began) >= c.mendedAt {
						return working()
					}
					return site(c.after)
				})
				if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) || time.Since(began) != c.at {
					t.Errorf("got %v after %v, want %q after %v", err, time.Since(began), c.want, c.at)
				}
			})
		})
	}
}
