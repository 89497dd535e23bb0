package nodes

import (
	"fmt"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// reshape renames and removes values.
type reshape struct {
	newName    func(name string) string // "" removes the value
	keepsMarks bool                     // of the values that stay
}

func buildRename(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "old names and their new ones")
	names := map[string]string{}
	taken := map[string]bool{}
	b.Derivations = []rules.Derivation{} // a name that stays the same makes nothing
	for _, e := range at.Entries() {
		var name string
		e.Value.Decode(&name)
		if taken[name] {
			e.Value.Errorf("two values cannot both be named `%s`", name)
		}
		b.Needs(e.Key, e.Name)
		b.Makes(e.Value, name)
		names[e.Name] = name
		taken[name] = true
		if name != e.Name {
			b.Derivations = append(b.Derivations, rules.Derivation{Name: name, From: []string{e.Name}, How: e.Name})
		}
	}
	return reshape{newName: func(name string) string {
		if renamed, ok := names[name]; ok {
			return renamed
		}
		return name
	}}
}

func buildRemove(b *rules.Builder, at conf.Node) rules.Step { return buildSelection(b, at, false) }
func buildKeep(b *rules.Builder, at conf.Node) rules.Step   { return buildSelection(b, at, true) }

func buildSelection(b *rules.Builder, at conf.Node, keep bool) rules.Step {
	require(b, at, "a list of values")
	names := readPoints(b, at)
	listed := map[string]bool{}
	for _, name := range names {
		listed[name] = true
	}
	b.Describe("%s", strings.Join(names, ", "))
	return reshape{keepsMarks: keep, newName: func(name string) string {
		if listed[name] != keep {
			return ""
		}
		return name
	}}
}

type reshaping struct {
	schema *message.Schema
	slots  []int // where each of its values comes from; nil if all stay in place
	err    error
}

func (r reshape) plan(node *rules.Node, from *message.Schema) (p reshaping) {
	marks := marksOf(node, from.Names, func(name string) bool { return r.keepsMarks && r.newName(name) != "" })
	var names []string
	p.slots = []int{}
	taken := map[string]bool{}
	for slot, old := range from.Names {
		name := r.newName(old)
		if marks[old] {
			name = old
		}
		if name == "" {
			continue
		}
		if taken[name] {
			return reshaping{err: fmt.Errorf("the message already has a `%s`", name)}
		}
		names = append(names, name)
		p.slots = append(p.slots, slot)
		taken[name] = true
	}
	p.schema = message.NewSchema(from.Type, names...)
	if len(names) == len(from.Names) {
		p.slots = nil
	}
	return p
}

func (r reshape) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	p := rules.PerSchema(msg, func() reshaping { return r.plan(node, msg.Schema) })
	if p.err != nil {
		return failedToConvert(node, msg, p.err)
	}
	if p.slots == nil {
		msg.Schema = p.schema
		return rules.Passed
	}
	values := make([]message.Value, len(p.slots))
	for i, slot := range p.slots {
		values[i] = msg.Values[slot]
	}
	msg.Reshape(p.schema, values)
	if isEmpty(msg) {
		return rules.Drop("")
	}
	return rules.Passed
}
