package conf

import (
	"iter"
	"maps"
	"path/filepath"
	"strings"
)

// Inputs holds the values of variables and the contents of files, by Reference.Input.
type Inputs map[string][]byte

// Input is `${NAME}` for a variable, and the absolute path for a file.
func (r Reference) Input() string {
	if r.Env {
		return "${" + r.Name + "}"
	}
	path, _ := filepath.Abs(r.Name)
	return path
}

// File returns the reference that name would make in the document.
func (d *Document) File(name string) Reference { return Reference{Name: d.path(name)} }

// References lists what the parts decoded so far name.
func (d *Document) References() iter.Seq[Reference] { return maps.Keys(d.references) }

// Inputs returns what the parts decoded so far have read. With that as Given,
// the same text decodes the same whatever has become of the originals.
func (d *Document) Inputs() Inputs { return d.read }

// Source is the document's text.
func (d *Document) Source() []byte { return d.source }

func (n Node) readVariable(name string) (string, bool) {
	input := Reference{Env: true, Name: name}.Input()
	value, ok := n.doc.Given[input]
	if !ok {
		var text string
		text, ok = n.lookup(name, &n.doc.variables)
		value = []byte(text)
	}
	if ok {
		n.doc.read[input] = value
	}
	return string(value), ok
}

func (d *Document) readFile(file Reference) ([]byte, error) {
	input := file.Input()
	data, given := d.Given[input]
	if !given {
		var err error
		data, err = ReadText(file.Name)
		if err != nil {
			return nil, err
		}
	}
	d.read[input] = data
	return data, nil
}

// HasVariable reports whether decoding n has read a variable, other than under a secret key.
func (n Node) HasVariable() (found bool) {
	n.eachVariable(func(*value, []byte) { found = true })
	return found
}

// eachVariable gives, in order, each variable that decoding n has read and the scalar that it is in.
// It leaves out those under secret keys, which Digest covers.
func (n Node) eachVariable(visit func(in *value, content []byte)) {
	if n.y != nil && len(n.doc.read) > 0 {
		n.doc.eachVariable(n.y, visit)
	}
}

func (d *Document) eachVariable(y *value, visit func(in *value, content []byte)) {
	y = resolve(y)
	_, isSecret := d.secrets[placeOf(y)]
	if !isSecret && strings.Contains(y.Value, "${") {
		for _, input := range variable.FindAllString(y.Value, -1) {
			visit(y, d.read[input])
		}
	}
	for _, child := range y.Content {
		d.eachVariable(child, visit)
	}
}
