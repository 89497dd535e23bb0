package nodes

import (
	"fmt"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

type compute []output

func buildCompute(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "names and their expressions")
	var c compute
	var names []string
	for _, e := range at.Entries() {
		expression := b.Expression(e.Value)
		b.Makes(e.Key, e.Name)
		c = append(c, output{e.Name, expression})
		names = append(names, e.Name)
		withoutSpaces := strings.Join(strings.Fields(expression.Source), "")
		b.Derivations = append(b.Derivations, rules.Derivation{Name: e.Name, From: expression.Names, How: withoutSpaces})
		for _, point := range expression.Points {
			b.Derivations = append(b.Derivations, rules.Derivation{
				Name:   e.Name,
				From:   []string{point.Name},
				How:    point.Name,
				Device: &point.Device,
			})
		}
	}
	b.Describe("%s", strings.Join(names, ", "))
	return c
}

func (c compute) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	var first error
	for _, out := range c {
		v, err := msg.Eval(out.Formula)
		if err != nil && !lacksValue(err) {
			v = message.BadValue(err.Error())
			if first == nil {
				first = fmt.Errorf("%s: %w", out.name, err)
			}
		}
		if !isAbsent(v) || !isAbsent(msg.Get(out.name)) {
			msg.Set(out.name, v)
		}
	}
	return rules.Failed(first)
}
