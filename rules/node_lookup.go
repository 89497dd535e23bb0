package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/latest"
	"tidegate/internal/message"
)

type lookupSettings struct {
	Device    *string       `yaml:"device" doc:"Whose value to take; the message's device if left out."`
	Point     string        `yaml:"point" doc:"A point, or a value that rules computed and buffered."`
	Attribute string        `yaml:"attribute" doc:"An attribute."`
	Scope     string        `yaml:"scope" enum:"shared,client" doc:"Only attributes that the cloud set, or that the device reported."`
	MaxAge    time.Duration `yaml:"max_age" range:"1ms," doc:"An older point is bad; three polls plus 10s if left out."`
	Default   message.Value `yaml:"default" doc:"Stands in for a value that is missing or bad."`
	Optional  bool          `yaml:"optional" doc:"Leaves out such a value instead of failing."`
	Metadata  bool          `yaml:"metadata" doc:"Puts the result in the metadata."`
}

type lookup struct {
	name string
	lookupSettings
}

type lookups []lookup

func parseLookup(d *draft, at conf.Node) step {
	d.required(at, "names, each with a `point` or an `attribute`")
	var all lookups
	var names []string
	for _, e := range at.Entries() {
		l := lookup{name: e.Name}
		if e.Value.Decode(&l.lookupSettings) && (l.Point == "") == (l.Attribute == "") {
			e.Value.Errorf("give either a `point` or an `attribute`")
		}
		if !l.Metadata {
			d.makes(e.Key, e.Name)
		}
		if l.Point != "" {
			d.c.wanted[l.Point] = true
			d.c.lookups = append(d.c.lookups, lookedUp{d, e.Value.Get("point"), l})
		}
		all = append(all, l)
		names = append(names, e.Name)
	}
	d.describe("%s", strings.Join(names, ", "))
	return all
}

// lookedUp is a point that a lookup names, which is checked once all that rules make is known.
type lookedUp struct {
	*draft
	at conf.Node
	lookup
}

func (a *analysis) checkLookups() {
	declared := map[string]set{}
	made := map[string]bool{}
	for _, l := range a.lookups {
		declared[l.Point] = nil
	}
	a.index(func(d Device) []string { return d.Points }, declared)
	var free set
	for place, d := range a.site.Devices {
		if d.More {
			free = free.with(place)
		}
	}
	opaque := slices.Contains(a.opaque, true)
	moves := slices.Contains(a.moves, true)
	for _, d := range a.drafts {
		for _, u := range d.uses {
			made[u.name] = made[u.name] || u.makes && d.kind != "lookup"
		}
	}
	for _, l := range a.lookups {
		places := l.applied.without(a.others)
		if l.Device != nil && (moves || l.knownDevice(l.at, *l.Device)) {
			places = set{}.with(a.place(*l.Device))
		}
		if !places.and(declared[l.Point].or(free).or(a.others)).empty() || made[l.Point] || opaque {
			continue
		}
		for place := range places.all() {
			l.at.Unknown("point", l.Point, a.site.Devices[place].Points)
			break
		}
	}
}

func (all lookups) run(w *worker, f *flight) outcome {
	var first error
	for i := range all {
		l := &all[i]
		v, err := l.find(w, f.device)
		switch {
		case err == nil:
		case l.Default.Good():
			v = l.Default
		case l.Optional:
			continue
		default:
			v, first = message.BadValue(err.Error()), cmp.Or(first, fmt.Errorf("%s: %w", l.name, err))
		}
		if !l.Metadata {
			w.set(f, l.name, v)
		} else if v.Good() {
			f.setMeta(l.name, v.String())
		}
	}
	return failed(first)
}

func (l *lookup) find(w *worker, d *device) (message.Value, error) {
	if l.Device != nil {
		d = w.devices[*l.Device]
		if d == nil {
			return message.Value{}, latest.ErrNoValue
		}
	}
	if l.Point == "" {
		if v, ok := d.set[l.Attribute]; ok && l.Scope != "client" {
			return v, nil
		}
		if v, ok := d.client[l.Attribute]; ok && l.Scope != "shared" {
			return v, nil
		}
		return message.Value{}, fmt.Errorf("there is no attribute `%s`", l.Attribute)
	}
	return d.fresh(l.Point, w.now.Mono, l.MaxAge)
}
