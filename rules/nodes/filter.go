package nodes

import (
	"tidegate/internal/conf"
	"tidegate/rules"
	"tidegate/rules/formula"
)

type filter struct{ *formula.Formula }

func declareFilter(b *rules.Builder) {
	b.Decides = true
	b.Role = rules.Filters
	b.Relations = []string{"true", "false"}
	b.Onward = []string{"true"}
}

func buildFilter(b *rules.Builder, at conf.Node) rules.Step {
	declareFilter(b)
	f := readCondition(b, at)
	b.Describe("%s", f.Source)
	return filter{f}
}

func (n filter) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	return filterOutcome(msg.Test(n.Formula))
}

func filterOutcome(holds bool, err error) rules.Outcome {
	switch {
	case err != nil:
		return rules.Restricted(err)
	case holds:
		return rules.Leave("true")
	default:
		return rules.Drop("false")
	}
}
