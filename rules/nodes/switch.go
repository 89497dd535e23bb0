package nodes

import (
	"fmt"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/rules"
	"tidegate/rules/formula"
)

type cases []output

// switchOn leaves by the relation that its result names.
type switchOn struct{ *formula.Formula }

func declareNamedSwitch(b *rules.Builder) {
	b.Decides = true
	b.Role = rules.Filters
	b.AnyRelation = true
	b.Onward = nil
}

func buildSwitch(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "cases and their conditions, or an expression")
	if !at.IsMapping() {
		declareNamedSwitch(b)
		f := b.Expression(at)
		b.Describe("%s", f.Source)
		return switchOn{f}
	}
	var c cases
	var described []string
	b.Decides = true
	b.Relations = []string{rules.Other}
	b.Onward = nil
	for _, e := range at.Entries() {
		name := strings.ToLower(e.Name)
		if name == rules.Failure {
			e.Key.Errorf("a case cannot be named `failure`")
		}
		c = append(c, output{name, readCondition(b, e.Value)})
		b.Relations = append(b.Relations, name)
		b.Onward = append(b.Onward, name)
		described = append(described, name+": "+c[len(c)-1].Source)
	}
	if !slices.ContainsFunc(c, func(each output) bool { return strings.TrimSpace(each.Source) == "true" }) {
		b.Cases = b.Onward
	}
	b.Describe("%s", strings.Join(described, ", "))
	return c
}

func (c cases) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	for _, each := range c {
		holds, err := msg.Test(each.Formula)
		if err != nil {
			return rules.Restricted(fmt.Errorf("%s: %w", each.name, err))
		}
		if holds {
			return rules.Leave(each.name)
		}
	}
	return rules.Unmatched
}

func (n switchOn) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	v, err := msg.Eval(n.Formula)
	if err != nil {
		return rules.Restricted(err)
	}
	if relation := strings.ToLower(v.String()); node.Links(relation) {
		return rules.Leave(relation)
	}
	return rules.Unmatched
}
