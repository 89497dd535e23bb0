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
	restoreAnchors(root.y, map[string]*value{})
	return doc.asYAML(root.y)
}

func (e Edit) node() *value {
	list := newValue(form{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}, "")
	for _, text := range e.Values {
		list.Content = append(list.Content, newValue(quoted(""), text))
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

// edited returns a copy of the mapping n with v at path. It returns nil for a nested one that is left empty.
func (n Node) edited(path []string, v *value) *value {
	if len(path) > 1 {
		v = n.Get(path[0]).edited(path[1:], v)
	}
	entries := n.Entries()
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == path[0] }) {
		key := newValue(form{Kind: yaml.ScalarNode, Tag: "!!str"}, path[0])
		entries = append(entries, Entry{Name: path[0], Key: n.child(key, "")})
	}
	copied := newCollection(yaml.MappingNode)
	for _, e := range entries {
		switch {
		case e.Name != path[0]:
			copied.Content = append(copied.Content, e.Key.at, e.Value.at)
		case v != nil:
			copied.Content = append(copied.Content, e.Key.at, v)
		}
	}
	if len(copied.Content) == 0 && n.key != "" {
		return nil
	}
	return copied
}

// restoreAnchors writes a value out at its first alias, if an edit has replaced the place that defined it.
func restoreAnchors(y *value, defined map[string]*value) {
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
	fresh, err := d.again()
	if err != nil {
		return nil, err
	}
	excerpt := newCollection(yaml.MappingNode)
	for _, e := range fresh.Root().Get(section).Entries() {
		if e.Name == name {
			excerpt.Content = []*value{e.Key.at, e.Value.at}
		}
	}
	restoreAnchors(excerpt, map[string]*value{})
	return fresh.asYAML(excerpt)
}
