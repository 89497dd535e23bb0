package conf

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

// Edit sets the key at the end of a path to one text or a list of them. With no values it removes the key.
type Edit struct {
	Path   []string `json:"path"`
	Values []string `json:"values,omitempty"`
}

// Rewrite returns a document's text with edits made. An edit changes only its
// own place, even one that an alias or `<<` shares with others.
func Rewrite(name string, text []byte, edits []Edit) ([]byte, error) {
	if len(edits) == 0 {
		return text, nil
	}
	doc := Parse(name, text)
	root := doc.Root()
	for _, edit := range edits {
		root.y = root.edited(edit.Path, edit.node())
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	restoreAnchors(root.y, map[string]*yaml.Node{})
	return appendYAML(nil, root.y, "")
}

func (e Edit) node() *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, value := range e.Values {
		text := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value}
		list.Content = append(list.Content, text)
	}
	switch len(e.Values) {
	case 0:
		return nil
	case 1:
		return list.Content[0]
	default:
		return list
	}
}

// edited returns a copy of the mapping n with value at path. It returns nil for a nested one that is left empty.
func (n Node) edited(path []string, value *yaml.Node) *yaml.Node {
	if len(path) > 1 {
		value = n.Get(path[0]).edited(path[1:], value)
	}
	entries := n.Entries()
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == path[0] }) {
		key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: path[0]}
		entries = append(entries, Entry{Name: path[0], Key: n.child(key, "")})
	}
	copied := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range entries {
		switch {
		case e.Name != path[0]:
			copied.Content = append(copied.Content, e.Key.at, e.Value.at)
		case value != nil:
			copied.Content = append(copied.Content, e.Key.at, value)
		}
	}
	if len(copied.Content) == 0 && n.key != "" {
		return nil
	}
	return copied
}

// restoreAnchors writes a value out at its first alias, if an edit has replaced the place that defined it.
func restoreAnchors(y *yaml.Node, defined map[string]*yaml.Node) {
	if y.Anchor != "" {
		defined[y.Anchor] = y
	}
	for i, child := range y.Content {
		if child.Kind == yaml.AliasNode && defined[child.Value] != child.Alias {
			y.Content[i] = child.Alias
		}
		restoreAnchors(y.Content[i], defined)
	}
}

// Excerpt returns one entry of a section as a document of its own, with the values of the anchors that it uses.
func (d *Document) Excerpt(section, name string) ([]byte, error) {
	redacting.Lock()
	defer redacting.Unlock()
	fresh := newDocument(d.name, d.source)
	if !fresh.Root().Reserve(treeBytes(d.source)) {
		return nil, fresh.Err()
	}
	fresh.parse()
	excerpt := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range fresh.Root().Get(section).Entries() {
		if e.Name == name {
			excerpt.Content = []*yaml.Node{e.Key.at, e.Value.at}
		}
	}
	restoreAnchors(excerpt, map[string]*yaml.Node{})
	return appendYAML(nil, excerpt, "")
}
