package nodes

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/rules"
	"tidegate/rules/formula"
)

// require reports settings that are missing or empty. what says what they should be.
func require(b *rules.Builder, at conf.Node, what string) {
	if !at.Present() || at.IsMapping() && len(at.Entries()) == 0 || at.IsList() && len(at.Items()) == 0 {
		at.Errorf("`%s` needs %s", b.Kind(), what)
	}
}

// readPeriod reads a node's short form, which is a duration.
func readPeriod(b *rules.Builder, at conf.Node) (period time.Duration) {
	if at.Decode(&period) && period < time.Millisecond {
		at.Errorf("`%s` needs a duration of at least 1ms", b.Kind())
	}
	b.Describe("%v", period)
	return period
}

// readPoints reads a list of the values that the node needs.
func readPoints(b *rules.Builder, list conf.Node) (names []string) {
	for _, item := range list.Items() {
		var name string
		item.Decode(&name)
		b.Needs(item, name)
		names = append(names, name)
	}
	return names
}

// readCondition is Builder.Expression for Message.Test.
func readCondition(b *rules.Builder, at conf.Node) *formula.Formula {
	f := b.Expression(at)
	if f.Numeric {
		at.Errorf("`%.60s` gives a number, not true or false; compare it with something", f.Source)
	}
	return f
}
