package rules

import (
	"fmt"
	"strings"

	"tidegate/internal/conf"
	"tidegate/rules/formula"
)

type filter struct{ *formula.Formula }

func (d *draft) filters() {
	d.guards = true
	d.role = sifts
	d.relations = []string{"true", "false"}
	d.onward = []string{"true"}
}

func parseFilter(d *draft, at conf.Node) step {
	d.filters()
	f := d.condition(at)
	d.describe("%s", f.Source)
	return filter{f}
}

func (n filter) run(w *worker, f *flight) outcome {
	return verdict(w.machine.Test(n.Formula, w.scope(f)))
}

func verdict(holds bool, err error) outcome {
	switch {
	case err != nil:
		return halted(err)
	case holds:
		return outcome{relation: "true"}
	default:
		return outcome{relation: "false", otherwise: drop}
	}
}

var unmatched = outcome{relation: other, otherwise: restrained}

type cases []output

// switchOn leaves by the relation that its result names.
type switchOn struct{ *formula.Formula }

func (d *draft) switchesByName() {
	d.guards = true
	d.role = sifts
	d.anyNames = true
	d.onward = nil
}

func parseSwitch(d *draft, at conf.Node) step {
	d.required(at, "cases and their conditions, or an expression")
	if !at.IsMapping() {
		d.switchesByName()
		f := d.expression(at)
		d.describe("%s", f.Source)
		return switchOn{f}
	}
	var c cases
	var described []string
	d.guards = true
	d.relations = []string{other}
	d.onward = nil
	for _, e := range at.Entries() {
		name := strings.ToLower(e.Name)
		if name == failure {
			e.Key.Errorf("a case cannot be named `failure`")
		}
		c = append(c, output{name, d.condition(e.Value)})
		d.relations = append(d.relations, name)
		d.onward = append(d.onward, name)
		described = append(described, name+": "+c[len(c)-1].Source)
	}
	d.describe("%s", strings.Join(described, ", "))
	return c
}

func (c cases) run(w *worker, f *flight) outcome {
	for _, each := range c {
		if holds, err := w.machine.Test(each.Formula, w.scope(f)); err != nil {
			return halted(fmt.Errorf("%s: %w", each.name, err))
		} else if holds {
			return outcome{relation: each.name}
		}
	}
	return unmatched
}

func (n switchOn) run(w *worker, f *flight) outcome {
	v, err := w.machine.Eval(n.Formula, w.scope(f))
	if err != nil {
		return halted(err)
	}
	if relation := strings.ToLower(v.String()); f.node.links[relation] != nil {
		return outcome{relation: relation}
	}
	return unmatched
}
