package modbus

import (
	"slices"
	"time"

	"tidegate/drivers"
)

// check finds the devices that cannot share a bus as they are declared.
func check(devices []drivers.Declared) {
	buses := map[place][]drivers.Declared{}
	for _, d := range devices {
		if at := d.Spec.(*spec).URL.place; at.address != "" {
			buses[at] = append(buses[at], d)
		}
	}
	for _, sharing := range buses {
		checkAgreement(sharing)
		checkDuplicateUnits(sharing)
		checkLoad(sharing)
	}
}

func checkAgreement(sharing []drivers.Declared) {
	first := sharing[0].Spec.(*spec)
	for _, d := range sharing[1:] {
		s := d.Spec.(*spec)
		switch {
		case s.URL != first.URL:
			d.Settings.Errorf("`%s` reaches the same bus as %v; one bus has one framing", first.name, first.URL)
		case s.IgnoreTransaction != first.IgnoreTransaction:
			d.Settings.Errorf("`%s` reaches the same bus, so both or neither must have `ignore_transaction`", first.name)
		case s.URL.Serial() && s.RS485 != first.RS485:
			d.Settings.Errorf("`%s` has other `rs485` settings for the same port", first.name)
		case s.URL.Serial() && s.Line != first.Line:
			d.Settings.Warnf("this device uses %v and `%s` uses %v on the same port, which will be reopened at each change",
				s.Line, first.name, first.Line)
		}
	}
}

// checkDuplicateUnits finds a forgotten `unit`, by which one device's values and writes pass for another's.
func checkDuplicateUnits(sharing []drivers.Declared) {
	byUnit := map[int][]*spec{}
	for _, d := range sharing {
		s := d.Spec.(*spec)
		if len(s.fields) == 0 {
			continue
		}
		same := func(other *spec) bool {
			return slices.EqualFunc(s.fields, other.fields, func(a, b field) bool { return a.span == b.span })
		}
		others := byUnit[int(s.Unit)]
		if i := slices.IndexFunc(others, same); i >= 0 {
			d.Settings.Warnf("`%s` has the same addresses of unit %d on this bus, so both are one device; "+
				"if they are two, give each its `unit`", others[i].name, s.Unit)
		} else {
			byUnit[int(s.Unit)] = append(others, s)
		}
	}
}

// checkLoad warns if the polls need more time than a serial line has.
func checkLoad(sharing []drivers.Declared) {
	var load float64
	var round time.Duration
	var first *spec
	for _, d := range sharing {
		s := d.Spec.(*spec)
		if s.charTime() == 0 {
			continue
		}
		if first == nil {
			first = s
		}
		if len(sharing) > 1 {
			extra := max(0, s.UnitGap-s.Gap)
			load += extra.Seconds() / s.tick.Seconds()
			round += extra
		}
		for _, b := range s.blocks {
			if period := s.periods[b.fields[0].group]; period != 0 {
				load += s.readTime(b.span).Seconds() / period.Seconds()
				round += s.readTime(b.span)
			}
		}
	}
	if load > 1 {
		sharing[0].At.Warnf("the polls on %s need %.0f%% of what %v can carry, so some will be skipped; "+
			"reading everything once takes about %v. Raise `poll` or `baud`, or give slow points a `poll` of their own",
			first.URL.address, 100*load, first.Line, round.Round(time.Millisecond))
	}
}
