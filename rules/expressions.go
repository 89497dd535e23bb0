package rules

import (
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// declareFormula declares all that an expression reads.
func (b *Builder) declareFormula(at conf.Node, f *formula.Formula) {
	b.formulas = append(b.formulas, f)
	b.Needs(at, f.Names...)
	for _, point := range f.Points {
		b.Lookup(at, &point.Device, point.Name)
	}
	for _, m := range f.Matches {
		u := use{name: m.Name, at: at, text: &m.Text}
		if m.Device == "" {
			b.uses = append(b.uses, u)
		} else if device, declared := b.c.Device(m.Device); declared {
			u.checkEnum(device.Enums[m.Name])
		}
	}
}

// pointValue is what a lookup would give for a point that an expression names. It is Bad if that would fail.
func (node *Node) pointValue(p formula.Point) message.Value {
	v, err := node.latest(p.Device, p.Name, 0)
	if err != nil {
		return message.BadValue(err.Error())
	}
	return v
}
