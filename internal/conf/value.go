package conf

import "go.yaml.in/yaml/v4"

// value is a node of a document's tree, with the fields of yaml.Node other than its comments. It takes a fraction
// of the memory, since equal scalars share a body and like values share a form. What is shared must not be changed.
type value struct {
	*body
	Line, Column int32
}

type body struct {
	*form
	Value   string
	Content []*value
}

type form struct {
	Kind   yaml.Kind
	Style  yaml.Style
	Tag    string
	Anchor string
	Alias  *value
}

func newValue(f form, text string) *value { return &value{body: &body{form: &f, Value: text}} }

func newCollection(kind yaml.Kind, content ...*value) *value {
	v := newValue(form{Kind: kind}, "")
	v.Content = content
	return v
}

// quoted is the form of text in double quotes.
func quoted(anchor string) form {
	return form{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Tag: "!!str", Anchor: anchor}
}

// placedAt gives v the line and column of other, and returns it.
func (v *value) placedAt(other *value) *value {
	v.Line = other.Line
	v.Column = other.Column
	return v
}

func resolve(v *value) *value {
	if v.Kind == yaml.AliasNode {
		return v.Alias
	}
	return v
}

// shortTag is the value's type, such as `!!int`.
func (v *value) shortTag() string {
	v = resolve(v)
	if v.Tag != "" && v.Tag != "!" {
		return v.Tag
	}
	return (&yaml.Node{Kind: v.Kind, Style: v.Style, Value: v.Value}).ShortTag()
}

// forWriting returns v as the YAML library takes it. An alias has only its name.
func (v *value) forWriting() *yaml.Node {
	y := &yaml.Node{Kind: v.Kind, Style: v.Style, Tag: v.Tag, Value: v.Value, Anchor: v.Anchor}
	for _, child := range v.Content {
		y.Content = append(y.Content, child.forWriting())
	}
	return y
}
