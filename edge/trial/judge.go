package trial

import (
	"fmt"
	"slices"
	"time"

	"tidegate/internal/pattern"
)

const ifMeant = " (if that is meant, say so with `may_stop`)"

// judge holds what a site owes because of how it was before a change.
type judge struct {
	Terms
	shortest  time.Duration
	owed      map[string]bool          // the devices that there were, less those that may stop
	reporting map[string]time.Duration // those of them that must report, with their intervals
	connected map[string]bool          // every uplink that there was
}

func newJudge(terms Terms, before Site) *judge {
	j := &judge{
		Terms:     terms,
		shortest:  min(shortest, terms.Limit/2),
		owed:      map[string]bool{},
		reporting: map[string]time.Duration{},
		connected: map[string]bool{},
	}
	for _, d := range before.Devices {
		if terms.Excuses(d.Name) {
			continue
		}
		j.owed[d.Name] = true
		if d.Reporting {
			j.reporting[d.Name] = d.Interval
		}
	}
	for _, u := range before.Uplinks {
		j.connected[u.Name] = u.Connected
	}
	return j
}

// Excuses reports whether MayStop names a device.
func (t Terms) Excuses(device string) bool { return pattern.FitsAny(t.MayStop, device) }

func (j *judge) failings(now Site) []failing {
	failings := j.uplinkFailings(now.Uplinks)
	if len(j.owed) == 0 {
		return failings
	}
	if len(now.Devices) == 0 {
		return append(failings, failing{text: "no device is left" + ifMeant})
	}
	if len(now.Uplinks) == 0 && len(j.connected) > 0 {
		return append(failings, failing{text: "no uplink is left" + ifMeant})
	}
	if now.Silenced {
		failings = append(failings, failing{"no reading comes out of the rules" + ifMeant, j.Limit})
	}
	return append(failings, j.deviceFailings(now.Devices)...)
}

func (j *judge) deviceFailings(devices []Device) (failings []failing) {
	kept := false
	for _, d := range devices {
		interval, reported := j.reporting[d.Name]
		kept = kept || reported
		switch {
		case d.Blocked && j.owed[d.Name]:
			failings = append(failings, failing{"the rules drop the readings of device " + d.Name + ifMeant, j.Limit})
		case reported:
			failings = append(failings, j.deviceFailing(d, interval)...)
		}
	}
	anyReports := slices.ContainsFunc(devices, func(d Device) bool { return d.Reporting && !d.Blocked })
	if kept || anyReports || len(j.reporting) == 0 {
		return failings
	}
	return append(failings, failing{"the devices that were reporting are gone, and no other reports" + ifMeant, j.Limit})
}

func (j *judge) deviceFailing(d Device, interval time.Duration) []failing {
	// One that was left running is not waited for if its next reading may lie beyond the trial.
	notDue := d.Untouched && 2*interval > j.shortest
	switch {
	case d.Asleep && d.Untouched:
		return nil
	case d.Reporting && (d.Fresh || notDue):
		return nil
	case d.Problem != "":
		return []failing{{fmt.Sprintf("device %s did not report within %v: %s", d.Name, j.Limit, d.Problem), j.Limit}}
	}
	allowed := min(max(j.Limit, 2*interval), MaxLimit)
	return []failing{{fmt.Sprintf("device %s did not report within %v%s", d.Name, allowed.Round(time.Second), ifMeant), allowed}}
}

func (j *judge) uplinkFailings(uplinks []Uplink) (failings []failing) {
	// An uplink that is new must work only if it takes the place of all that did.
	replaced := !slices.ContainsFunc(uplinks, func(u Uplink) bool { return j.connected[u.Name] })
	anyConnected := false
	for _, connected := range j.connected {
		anyConnected = anyConnected || connected
	}
	for _, u := range uplinks {
		_, known := j.connected[u.Name]
		if u.Name == j.Uplink || j.connected[u.Name] || !known && replaced && anyConnected {
			failings = append(failings, j.uplinkFailing(u)...)
		}
	}
	return failings
}

func (j *judge) uplinkFailing(u Uplink) []failing {
	switch {
	case !u.Connected || !u.Acknowledged:
		text := fmt.Sprintf("uplink %s did not come back within %v", u.Name, j.Limit)
		if u.Problem != "" {
			text += ": " + u.Problem
		}
		return []failing{{text, j.Limit}}
	case slices.Contains(j.Readdressed, u.Name) && !u.Commanded:
		return []failing{{fmt.Sprintf("no command reached uplink %s at its new address within %v", u.Name, j.Limit), j.Limit}}
	case u.Refused:
		return []failing{{"a server will not take some messages, which have been set aside", j.Limit}}
	case u.Starved && len(j.owed) > 0:
		return []failing{{fmt.Sprintf("the rules send uplink %s no readings%s", u.Name, ifMeant), j.Limit}}
	case u.Waiting && (!u.Untouched || 2*u.Linger <= j.shortest):
		return []failing{{fmt.Sprintf("uplink %s is connected, and delivers no readings", u.Name), j.Limit + u.Linger}}
	}
	return nil
}
