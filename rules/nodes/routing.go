package nodes

import (
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// always is a step that has the same outcome for every message.
func always(out rules.Outcome) rules.Step {
	return rules.StepFunc(func(*rules.Node, *rules.Message) rules.Outcome { return out })
}

func buildPass(_ *rules.Builder, at conf.Node) rules.Step {
	at.Decode(&none{})
	return always(rules.Passed)
}

func buildDrop(b *rules.Builder, at conf.Node) rules.Step {
	at.Decode(&none{})
	b.Relations = nil
	b.Onward = nil
	return always(rules.Drop(""))
}

func buildSend(_ *rules.Builder, at conf.Node) rules.Step {
	at.Decode(&none{})
	return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
		msg.Buffer()
		return rules.Passed
	})
}

func buildLane(b *rules.Builder, at conf.Node) rules.Step {
	var name string
	at.Decode(&name)
	i := slices.IndexFunc(message.Lanes[:], func(l message.Lane) bool { return strings.EqualFold(l.String(), name) })
	if i < 0 {
		at.Unknown("lane", name, []string{"high", "normal"})
	}
	b.Describe("%s", name)
	return rules.StepFunc(func(_ *rules.Node, msg *rules.Message) rules.Outcome {
		msg.Lane = message.Lanes[i]
		return rules.Passed
	})
}

func buildUplinks(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "a list of uplinks")
	var names []string
	for _, item := range at.Items() {
		var name string
		if item.Decode(&name) && !slices.Contains(b.Site().Uplinks, name) {
			item.Unknown("uplink", name, b.Site().Uplinks)
		}
		names = append(names, name)
	}
	b.Describe("%s", strings.Join(names, ", "))
	return rules.StepFunc(func(_ *rules.Node, msg *rules.Message) rules.Outcome {
		msg.Uplinks = names
		return rules.Passed
	})
}

func buildFork(b *rules.Builder, at conf.Node) rules.Step {
	b.Targets = at
	return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
		msg.Branch(rules.Inner)
		return rules.Passed
	})
}

func buildCall(b *rules.Builder, at conf.Node) rules.Step {
	at.Decode(new(string))
	b.Targets = at
	b.Calls = true
	b.AnyRelation = true
	return always(rules.Called)
}

func buildReturn(b *rules.Builder, at conf.Node) rules.Step {
	relation := rules.Success
	at.Decode(&relation)
	b.Relations = nil
	b.Onward = nil
	b.Describe("%s", relation)
	return always(rules.Return(strings.ToLower(relation)))
}
