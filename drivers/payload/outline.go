package payload

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"tidegate/internal/message"
)

// An outline is the text of a JSON object with its values left out. A device sends the same few again and
// again, so the names that Flatten gives are worked out once for each. Only an object within it is not a value.

const (
	// valueMark stands for a value in an outline. Valid JSON never holds it.
	valueMark = 0
	// Larger outlines are not remembered, and all are forgotten once they take maxNamingBytes.
	maxOutlineBytes = 32 << 10
	maxNamingBytes  = 512 << 10
)

// naming is what Flatten makes of the objects that have one outline.
type naming struct {
	names  []string
	places []int // of each name's value among those of the text
}

type namingKey struct{ prefix, outline string }

var namings struct {
	sync.Mutex
	known map[namingKey]*naming // nil for an outline that Flatten must see each time
	bytes int
}

// FlatRow returns what Row.Flatten would make of src, without building the document. It reports false if src
// is not a strictly valid JSON object, has no values, or has some that Flatten would leave out or keep whole.
func (src *Source) FlatRow(prefix string) (_ Row, ok bool) {
	w, ok := src.walk()
	if !ok {
		return Row{}, false
	}
	outline, texts := w.outline(make([]byte, 0, 512), make([][]byte, 0, 64))
	if len(outline) > maxOutlineBytes {
		return Row{}, false
	}
	n := namingOf(prefix, outline)
	if n == nil {
		return Row{}, false
	}
	values := make([]message.Value, len(n.places))
	for i, place := range n.places {
		values[i] = valueOf(texts[place])
	}
	return Row{Names: slices.Clone(n.names), Values: values}, true
}

// outline appends the outline of the walk's object, and the text of each value.
func (w *walk) outline(outline []byte, texts [][]byte) ([]byte, [][]byte) {
	copied := 0
	for w.at < len(w.text) {
		switch w.text[w.at] {
		case '"':
			w.skipString()
		case ':':
			w.skipSeparators()
			if start := w.at; w.text[start] != '{' {
				w.skipValue()
				outline = append(append(outline, w.text[copied:start]...), valueMark)
				texts = append(texts, w.text[start:w.at])
				copied = w.at
			}
		default:
			w.at++
		}
	}
	return append(outline, w.text[copied:]...), texts
}

func namingOf(prefix string, outline []byte) *naming {
	namings.Lock()
	defer namings.Unlock()
	if n, known := namings.known[namingKey{prefix, string(outline)}]; known {
		return n
	}
	if namings.known == nil || namings.bytes > maxNamingBytes {
		namings.known = map[namingKey]*naming{}
		namings.bytes = 0
	}
	n := newNaming(prefix, outline)
	namings.known[namingKey{strings.Clone(prefix), string(outline)}] = n
	namings.bytes += 128 + len(prefix) + len(outline)
	if n != nil {
		for _, name := range n.names {
			namings.bytes += 32 + len(name)
		}
	}
	return n
}

// newNaming flattens an object whose values are their own places, and sees where each ends up.
func newNaming(prefix string, outline []byte) *naming {
	var numbered []byte
	var place int64
	for _, c := range outline {
		if c == valueMark {
			numbered = strconv.AppendInt(numbered, place, 10)
			place++
		} else {
			numbered = append(numbered, c)
		}
	}
	var row Row
	document, err := parseStrictJSON(numbered)
	if err != nil || row.Flatten(prefix, document) != nil || len(row.Names) == 0 {
		return nil
	}
	n := &naming{names: row.Names}
	for _, v := range row.Values {
		if v.Kind() != message.Int {
			return nil
		}
		n.places = append(n.places, int(v.Int()))
	}
	return n
}
