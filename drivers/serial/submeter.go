package serial

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

const (
	// replacedAfter is how far behind another of its kind a meter's last report may be. They report at least hourly.
	replacedAfter = 3 * time.Hour
	// silentAfter is how far behind the telegram's own time it may be.
	silentAfter = 48 * time.Hour
)

// media are the M-Bus device types that have a name.
var media = [...]struct {
	deviceType int
	name       string
}{{3, "gas"}, {4, "heat"}, {7, "water"}}

// submeter is a meter that reports through one of the electricity meter's M-Bus channels.
type submeter struct {
	channel string
	reading string
	at      time.Time // zero if it has never reported
}

// submeters gives the name of each medium to the right channel. A replaced meter keeps its channel and its last reading.
type submeters struct {
	// holders has, for each medium that has several live meters, the one that went by its name in the last telegram.
	holders map[string]submeter
	// confirmed has the channel of a holder that has gone on reporting beside another. It keeps the name even if it
	// falls silent, since the other is then a second meter and not its successor.
	confirmed map[string]string
	sources   drivers.Sources // keeps confirmed through a restart
}

func newSubmeters(sources drivers.Sources) *submeters {
	s := &submeters{holders: map[string]submeter{}, confirmed: map[string]string{}, sources: sources}
	for _, medium := range media {
		s.confirmed[medium.name] = sources.Recall(medium.name).Text()
	}
	return s
}

func isSubmeterReading(o cosem) bool {
	onChannel := o.code[:2] == "0-" && o.code[2] != '0'
	return onChannel && len(o.values) >= 2 && slices.Contains([]string{"24.2.1", "24.2.3", "24.3.0"}, o.code[4:])
}

func submeterOf(o cosem) submeter {
	return submeter{channel: o.code[2:3], reading: o.values[len(o.values)-1], at: meterTime(o.values[0])}
}

// add takes all of a telegram's objects, and its time, which may be zero.
func (s *submeters) add(objects []cosem, now time.Time, row *meterRow) {
	byMedium := map[string][]submeter{}
	for _, o := range objects {
		if !isSubmeterReading(o) {
			continue
		}
		m := submeterOf(o)
		medium := mediumOf(m.channel, objects)
		if !slices.ContainsFunc(byMedium[medium], func(other submeter) bool { return other.channel == m.channel }) {
			byMedium[medium] = append(byMedium[medium], m)
		}
	}
	for _, medium := range slices.Sorted(maps.Keys(byMedium)) {
		meters := byMedium[medium]
		chosen := s.choose(medium, meters)
		chosen.addTo(row, medium)
		if !chosen.at.IsZero() && now.Sub(chosen.at) > silentAfter {
			row.Set(medium, message.BadValue("the meter has not reported since "+chosen.at.Format(time.DateOnly)))
		}
		for _, m := range meters {
			if len(meters) > 1 && !m.at.IsZero() {
				m.addTo(row, medium+m.channel)
			}
		}
	}
}

func mediumOf(channel string, objects []cosem) string {
	for _, o := range objects {
		if o.code != "0-"+channel+":24.1.0" {
			continue
		}
		deviceType, _ := strconv.Atoi(o.values[0])
		for _, medium := range media {
			if medium.deviceType == deviceType {
				return medium.name
			}
		}
	}
	return "mbus" + channel
}

// choose returns the first of the meters that still report.
func (s *submeters) choose(medium string, meters []submeter) submeter {
	for _, m := range meters {
		if m.channel == s.confirmed[medium] && !m.at.IsZero() {
			return m
		}
	}
	newest := slices.MaxFunc(meters, func(a, b submeter) int { return a.at.Compare(b.at) })
	live := slices.DeleteFunc(slices.Clone(meters), func(m submeter) bool { return newest.at.Sub(m.at) > replacedAfter })
	first := live[0]
	before := s.holders[medium]
	delete(s.holders, medium)
	if len(live) > 1 && !first.at.IsZero() {
		s.holders[medium] = first
		if before.channel == first.channel && first.at.After(before.at) {
			s.confirmed[medium] = first.channel
			s.sources.Record(medium, message.TextValue(first.channel))
		}
	}
	return first
}

func (m submeter) addTo(row *meterRow, name string) {
	if m.at.IsZero() {
		row.Set(name, register.NoValue) // a meter that has not reported yet shows zero, at no real time
	} else {
		_, unit, _ := strings.Cut(m.reading, "*")
		row.addQuantity(name, m.reading, unit)
	}
	row.Set(name+"_time", timeValue(m.at))
}
