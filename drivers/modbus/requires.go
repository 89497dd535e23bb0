package modbus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/order"
)

// requirements are the points that show whether a profile fits the device, such
// as the header of a SunSpec model. A point that has some is neither read nor
// written unless each of them has a value.
type requirements struct {
	points []requirement // those that were named first, then what they require
	spans  []span        // the reads that fetch them, with neighbours joined
}

type requirement struct {
	*field
	name  string
	valid register.Range
	read  span // the one of spans that covers it
}

// linkRequirements gives each field what it and its scale require, directly or through others.
func (p *profile) linkRequirements(entries []conf.Entry, links []pointLinks) {
	for slot, e := range entries {
		for _, name := range links[slot].requires {
			p.checkRequired(e.Value, name)
		}
	}
	shared := map[string]*requirements{}
	for slot := range p.fields {
		f := &p.fields[slot]
		names := links[slot].requires
		if f.source != nil {
			names = slices.Concat(names, links[f.source.slot].requires)
		}
		if len(names) == 0 {
			continue
		}
		key := strings.Join(names, "\n")
		if shared[key] == nil {
			shared[key] = p.gather(names, links)
		}
		f.requires = shared[key]
	}
	p.warnOfUncheckedModels(entries, links, len(shared) > 0)
}

func (p *profile) checkRequired(n conf.Node, name string) {
	slot, ok := p.schema.Slot(name)
	if !ok {
		n.Unknown("point", name, p.schema.Names)
		return
	}
	if f := &p.fields[slot]; f.table.Bits() || f.source != nil || !f.codec.CanLackValue() {
		n.Errorf("`%s` cannot be required: it must be a register with `valid` or `no_value`, and with no scale in another", name)
	}
}

// warnOfUncheckedModels finds a SunSpec profile whose model headers guard nothing.
func (p *profile) warnOfUncheckedModels(entries []conf.Entry, links []pointLinks, guarded bool) {
	if guarded {
		return
	}
	for slot, e := range entries {
		valid := links[slot].valid
		if valid.Min.Good() && valid.Min.Equal(valid.Max) && e.Name == "model_"+valid.Min.String() {
			e.Key.Warnf("no point `requires` this SunSpec model's header, so values and writes go astray if the model moves; " +
				"import the profile again with `tidegate import sunspec`")
			return
		}
	}
}

func (p *profile) gather(names []string, links []pointLinks) *requirements {
	r := &requirements{}
	seen := map[int]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		slot, ok := p.schema.Slot(queue[0])
		if !ok || seen[slot] {
			continue
		}
		seen[slot] = true
		r.points = append(r.points, requirement{field: &p.fields[slot], name: queue[0], valid: links[slot].valid})
		queue = append(queue, links[slot].requires...)
	}
	r.joinSpans(p.limits)
	return r
}

func (r *requirements) joinSpans(l limits) {
	sorted := slices.Clone(r.points)
	order.Sort(sorted, func(a, b requirement) int {
		return cmp.Or(cmp.Compare(a.table, b.table), a.start-b.start)
	})
	for _, point := range sorted {
		most, _ := l.of(point.table)
		last := len(r.spans) - 1
		joins := last >= 0 && r.spans[last].table == point.table && r.spans[last].distance(point.span) <= 0
		if joins && r.spans[last].union(point.span).count <= most {
			r.spans[last] = r.spans[last].union(point.span)
		} else {
			r.spans = append(r.spans, point.span)
		}
	}
	for i := range r.points {
		point := &r.points[i]
		point.read = r.spans[slices.IndexFunc(r.spans, func(s span) bool { return s.covers(point.span) })]
	}
}

// unmet returns a Bad value that says which requirement is not met, or else an
// Absent one. It passes over those that are not among the replies. r may be nil.
func (r *requirements) unmet(in *replies) message.Value {
	if r == nil {
		return message.Value{}
	}
	for i := range r.points {
		point := &r.points[i]
		got, found := in.covering(point.read)
		if !found {
			continue
		}
		if got.refusal != nil {
			return message.BadValue(fmt.Sprintf("it requires `%s`, and the device refuses %v: %v",
				point.name, point.read, got.refusal))
		}
		if data := point.bytesIn(got.span, got.data); !point.codec.Decode(data).Good() {
			return message.BadValue(point.explain(data))
		}
	}
	return message.Value{}
}

func (r *requirement) explain(data []byte) string {
	wanted := "have a value"
	if r.valid.Min.Good() && r.valid.Min.Equal(r.valid.Max) {
		wanted = "be " + r.valid.Min.String()
	}
	held := strings.Trim(fmt.Sprint(wire.Words(data[:r.codec.Size()&^1])), "[]")
	if r.codec.Size() == 1 {
		held = fmt.Sprint(data[0])
	}
	return fmt.Sprintf("it requires `%s` to %s, and %v holds %s; the profile may not fit the device",
		r.name, wanted, r.span, held)
}

// checkRequirements reads what f requires, ahead of a write.
func (c *call) checkRequirements(f *field) error {
	if f.requires == nil {
		return nil
	}
	var got replies
	for _, s := range f.requires.spans {
		data, err := c.readFirst(s)
		if err != nil {
			return err
		}
		got.others = append(got.others, reply{span: s, data: slices.Clone(data)})
	}
	if why := f.requires.unmet(&got); why.Kind() == message.Bad {
		return fmt.Errorf("nothing was written, because %s", why.Text())
	}
	return nil
}
