package conf

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// The values of an included file belong to the including document, so that they
// can be merged with its own, and are held to the same permissions. Their lines
// are numbered on from that document's, which keeps all places distinct.
type included struct {
	given  string // the name as the document gives it
	path   string
	source []byte
	offset int // added to its line numbers
}

// Include reads the YAML file that n names, and returns the top of it.
// That is absent if the file is empty or has a problem.
func (n Node) Include() Node {
	var given string
	var text File
	if !n.Decode(&given) || !n.Decode(&text) || !n.Reserve(int64(len(text))) {
		return Node{doc: n.doc, at: n.at}
	}
	file := included{given: given, path: n.doc.path(given), source: text, offset: len(n.doc.source) + 2}
	if count := len(n.doc.includes); count > 0 {
		last := n.doc.includes[count-1]
		file.offset = last.offset + len(last.source) + 2
	}
	n.doc.includes = append(n.doc.includes, file)
	delete(n.doc.files, placeOf(n.y)) // its layout is no part of a digest

	parsed := file.parse(n)
	for problem := range parsed.errors {
		n.doc.record(problem)
	}
	if parsed.root == nil || !n.Reserve(aliasBytes(parsed.root)) {
		return Node{doc: n.doc, at: n.at}
	}
	n.doc.includedRoots = append(n.doc.includedRoots, parsed.root)
	return n.child(parsed.root, "")
}

// Included returns the top of each file that has been included, and is not empty.
func (d *Document) Included() (roots []Node) {
	for _, root := range d.includedRoots {
		roots = append(roots, Node{doc: d, y: root, at: root})
	}
	return roots
}

// IncludedPaths lists the files that have been included.
func (d *Document) IncludedPaths() (paths []string) {
	for _, f := range d.includes {
		paths = append(paths, f.path)
	}
	return paths
}

func (f included) parse(owner Node) *Document {
	d := newDocument(f.path, f.source)
	d.parse(owner, pieceBytes)
	if d.root != nil {
		renumber(d.root, int32(f.offset))
	}
	return d
}

func renumber(y *value, offset int32) {
	y.Line += offset
	for _, child := range y.Content {
		renumber(child, offset)
	}
}

// locate returns the file that a value's line number lies in, and its line there.
func (d *Document) locate(line int) (file string, _ int) {
	for _, f := range slices.Backward(d.includes) {
		if line > f.offset {
			return f.path, line - f.offset
		}
	}
	return d.name, line
}

// RedactedIncludes is Redacted for the files that have been included, by the names that the document gives them.
func (d *Document) RedactedIncludes() (map[string]string, error) {
	redacting.Lock()
	defer redacting.Unlock()
	files := map[string]string{}
	answer := newDocument(d.name, nil)
	for _, f := range d.includes {
		root, err := d.redactIncluded(f, map[string]string{})
		var text []byte
		if root != nil {
			text, err = answer.asYAML(root)
		}
		if err != nil {
			return nil, err
		}
		files[f.given] = string(text)
	}
	return files, nil
}

// redactIncluded returns a second parse of f without its secrets, which it adds to kept. It is nil if f is empty.
func (d *Document) redactIncluded(f included, kept map[string]string) (*value, error) {
	owner := newDocument(f.path, nil)
	root := f.parse(owner.Root()).root
	d.redact(root, kept)
	return root, owner.Err()
}

// With returns the mapping n with a key's value replaced by a number, as if that were written in its place.
func (n Node) With(key string, number int) Node {
	changed := newCollection(yaml.MappingNode).placedAt(n.y)
	for _, e := range n.Entries() {
		v := e.Value.at
		if e.Name == key {
			v = newValue(form{Kind: yaml.ScalarNode, Tag: "!!int"}, strconv.Itoa(number)).placedAt(v)
		}
		changed.Content = append(changed.Content, e.Key.at, v)
	}
	n.y = changed
	return n
}
