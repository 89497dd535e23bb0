package tbgateway

import (
	"slices"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// strategy is a report strategy. The zero value sends everything.
type strategy struct {
	onChange bool
	disabled bool
	period   time.Duration
}

func (im *importer) strategy(holder convert.Object, inherited strategy) strategy {
	o := holder.Object("reportStrategy")
	if !o.Has("type") || inherited.disabled {
		return inherited
	}
	period := millisecondsAt(o, "reportPeriod", 10_000, 0)
	switch kind := strings.ToUpper(o.Text("type", "")); kind {
	case "ON_RECEIVED":
	case "DISABLED":
		return strategy{disabled: holder.Path == "thingsboard"}
	case "ON_CHANGE":
		return strategy{onChange: true}
	case "ON_REPORT_PERIOD", "ON_CHANGE_OR_REPORT_PERIOD":
		im.noteOnce("reportPeriod", "each report is a fresh reading; the last value of a dead device is not repeated")
		return strategy{onChange: kind != "ON_REPORT_PERIOD", period: period}
	default:
		o.Errorf("type", "unknown report strategy %q", kind)
	}
	return strategy{}
}

// rules returns the nodes that give a device its report strategies and its names on the server.
func (im *importer) rules(d *device) (nodes []convert.Map) {
	add := func(kind string, settings convert.Flow, more ...any) {
		nodes = append(nodes, append(convert.Map{kind, settings, "for", []string{d.name}}, more...))
	}
	type group struct {
		heartbeat time.Duration
		float     bool
	}
	var groups []group
	watched := map[group][]string{}
	renames := convert.Flow{}
	for _, p := range d.points {
		g := group{heartbeat: p.strategy.period, float: p.float}
		if p.send == "" && p.strategy.onChange {
			watched[g] = append(watched[g], p.name)
			if len(watched[g]) == 1 {
				groups = append(groups, g)
			}
		}
		if p.send == "attribute" && p.name != p.key {
			renames = append(renames, p.name, p.key)
		}
	}
	for _, g := range groups {
		settings := convert.Flow{"points", watched[g], "heartbeat", g.heartbeat}
		if g.float {
			add("deadband", append(settings, "by", 0.001))
		} else {
			add("on_change", settings)
		}
	}
	if len(renames) > 0 {
		add("rename", renames, "types", []string{"attributes"})
	}
	if d.sentAs != d.name {
		types := []string{"telemetry", "attributes"}
		if d.members != nil {
			types = append(types, "online", "offline") // or the server would make a device of each ENTRY/id
		}
		add("set", convert.Flow{"device", d.sentAs}, "types", types)
	}
	return nodes
}

// pollFloor is the time between readings that a strategy asks for, or 0.
func (s strategy) pollFloor() time.Duration {
	if s.onChange {
		return 0
	}
	return s.period
}

// reportLongerPeriod is for a driver whose points are all read at the device's poll.
func (im *importer) reportLongerPeriod(d *device, p *point) {
	if p.send == "" && p.strategy.pollFloor() > d.poll {
		im.Say(convert.Differs, d.subject(p.key), "it is sent at each poll, not once in its reportPeriod")
	}
}

// fitPollToReports polls no more often than the most frequent key is reported.
func (im *importer) fitPollToReports(d *device) {
	var periods []time.Duration
	for _, p := range d.points {
		if p.send == "" {
			periods = append(periods, p.strategy.pollFloor())
		}
	}
	if periods == nil {
		return
	}
	d.poll = max(d.poll, slices.Min(periods))
	if slices.Max(periods) > d.poll {
		im.Say(convert.Differs, d.subject(),
			"its keys have different report periods, and all are sent as often as the most frequent")
	}
}
