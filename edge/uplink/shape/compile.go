package shape

import (
	"slices"
	"strings"
	"unicode"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

const (
	batchVariable = "$batch"
	// spreadKey puts all the values of a message beside the other keys of an object.
	spreadKey = "..."
)

var (
	// variables are those that a shape has beside the ones of every expression.
	variables      = []string{"$gateway", "$time", "$local_time", "$unsynced", "$epoch", "$seq", "$values", "$errors", "$record"}
	valueVariables = []string{"$point", "$value", "$unit", "$error"}
	// contentVariables are those that have something to say of any reading.
	contentVariables = []string{"$values", "$errors", "$record", "$value"}
)

type nodeKind int

const (
	constantNode nodeKind = iota
	loneNode              // a template that is one {{ }}, whose value keeps its type
	textNode              // any other template
	objectNode
	listNode
)

// node is a part of a body.
type node struct {
	kind     nodeKind
	constant []byte // as JSON
	template template
	members  []member // of an object, or with no keys of a list
	spread   bool     // the object also holds all the values of the message

	points  []string // that it and its members name
	general bool     // it or a member uses one of contentVariables
}

type member struct {
	name  string    // if the key is fixed
	key   []byte    // that name as JSON, with its colon
	keyBy *template // if it is not
	value *node
}

// template is text around expressions.
type template struct {
	texts       []string // one more than expressions
	expressions []expression
	separators  string // the punctuation in texts, which a value must not bring with it into a body of text
}

type expression struct {
	*formula.Formula
	// If it is only a name, one of these has that, and it needs no evaluation.
	point, variable string
}

func fixedTemplate(text string) template { return template{texts: []string{text}} }

// hasNothingFor reports whether n is about points, none of which m holds.
func (n *node) hasNothingFor(m *message.Message) bool {
	if n.general || len(n.points) == 0 {
		return false
	}
	return !slices.ContainsFunc(n.points, func(point string) bool { return m.Get(point).Kind() != message.Absent })
}

// countBatches returns how often $batch is a value on its own, and how often it is used at all.
func (n *node) countBatches() (lone, all int) {
	all = n.template.count(batchVariable)
	if n.kind == loneNode && n.template.expressions[0].variable == batchVariable {
		lone = 1
	}
	for _, m := range n.members {
		memberLone, memberAll := m.value.countBatches()
		lone += memberLone
		all += memberAll
		if m.keyBy != nil {
			all += m.keyBy.count(batchVariable)
		}
	}
	return lone, all
}

func (t *template) count(variable string) (uses int) {
	for _, e := range t.expressions {
		if slices.Contains(e.Given, variable) {
			uses++
		}
	}
	return uses
}

type compiler struct {
	variables []string
	site      *uplink.Site // nil if names are not checked
}

func (c compiler) template(at conf.Node, source string) template {
	compiled, err := formula.CompileTemplate(source, c.variables...)
	if err != nil {
		at.Errorf("in this template: %v", err)
		return fixedTemplate("x")
	}
	t := template{texts: compiled.Texts, separators: separators(compiled.Texts)}
	for _, f := range compiled.Formulas {
		e := expression{Formula: f}
		switch source := strings.TrimSpace(f.Source); {
		case slices.Equal(f.Names, []string{source}):
			e.point = source
		case slices.Equal(f.Given, []string{source}) || source == "$device" || source == "$ts":
			e.variable = source
		}
		if c.site != nil {
			c.site.Needs(at, f.Names...)
		}
		t.expressions = append(t.expressions, e)
	}
	return t
}

func separators(texts []string) string {
	found := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-", r) {
			return -1
		}
		return r
	}, strings.Join(texts, ""))
	return found + `%"\`
}

func (c compiler) node(at conf.Node) *node {
	switch {
	case at.IsMapping():
		return c.object(at)
	case at.IsList():
		list := &node{kind: listNode}
		for _, item := range at.Items() {
			list.add(member{value: c.node(item)})
		}
		return list
	}
	var v message.Value
	at.Decode(&v)
	if v.Kind() != message.Text || !strings.Contains(v.Text(), "{{") {
		return &node{kind: constantNode, constant: v.AppendJSON(nil)}
	}
	n := &node{kind: textNode, template: c.template(at, v.Text())}
	if len(n.template.expressions) == 1 && strings.TrimSpace(strings.Join(n.template.texts, "")) == "" {
		n.kind = loneNode
		n.template.texts = []string{"", ""}
	}
	for _, e := range n.template.expressions {
		n.points = append(n.points, e.Names...)
		n.general = n.general || slices.ContainsFunc(e.Given, func(v string) bool { return slices.Contains(contentVariables, v) })
	}
	return n
}

func (c compiler) object(at conf.Node) *node {
	object := &node{kind: objectNode}
	// To YAML, {{ temp }} without quotes is a mapping whose key is a mapping.
	var keys map[string]conf.Node
	if !at.Decode(&keys) && len(keys) == 0 {
		at.Errorf("put a template in quotes, as in \"{{ temp }}\"")
	}
	for _, e := range at.Entries() {
		value := c.node(e.Value)
		switch {
		case e.Name == spreadKey:
			if value.kind != loneNode || value.template.expressions[0].variable != "$values" {
				e.Value.Errorf("the key `...` takes only \"{{ $values }}\"")
			}
			object.spread = true
			object.general = true
		case strings.Contains(e.Name, "{{"):
			object.add(member{keyBy: new(c.template(e.Key, e.Name)), value: value})
		default:
			object.add(member{name: e.Name, key: append(message.AppendString(nil, e.Name), ':'), value: value})
		}
	}
	return object
}

func (n *node) add(m member) {
	n.members = append(n.members, m)
	n.points = append(n.points, m.value.points...)
	n.general = n.general || m.value.general
}
