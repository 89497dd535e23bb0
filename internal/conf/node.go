package conf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"

	"tidegate/internal/secret"
)

// Node is a place in a document. It may be absent, and then reports problems
// at its parent. Nodes are comparable, and only for use while loading.
type Node struct {
	doc *Document
	y   *value // nil if absent
	at  *value // where problems are reported
	key string // the key that led here, for messages
}

// Entry is a key of a mapping, with its value.
type Entry struct {
	Name       string
	Key, Value Node
}

func (n Node) child(y *value, key string) Node {
	return Node{doc: n.doc, y: resolve(y), at: y, key: key}
}

// Present reports whether n is there and not null.
func (n Node) Present() bool {
	return n.y != nil && (n.y.Kind != yaml.ScalarNode || n.y.shortTag() != "!!null")
}

// Blank reports whether n's key has nothing after it, not even `null`.
func (n Node) Blank() bool { return n.y != nil && !n.Present() && n.y.Value == "" }

// IsFixed reports whether n is a single value with no variable in it, and so the same on every machine.
func (n Node) IsFixed() bool {
	return n.Present() && n.y.Kind == yaml.ScalarNode && !variable.MatchString(n.y.Value)
}

// IsMapping reports whether n holds keys and values.
func (n Node) IsMapping() bool { return n.y != nil && n.y.Kind == yaml.MappingNode }

// IsList reports whether n holds a list.
func (n Node) IsList() bool { return n.y != nil && n.y.Kind == yaml.SequenceNode }

// Line is the line that n starts on.
func (n Node) Line() int { return n.problem("").Line }

// Place is the file and line that n starts on, for a message.
func (n Node) Place() string {
	p := n.problem("")
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func (n Node) problem(text string) Problem {
	text = secret.Hide(text)
	if n.at == nil {
		return Problem{File: n.doc.name, Text: text}
	}
	file, line := n.doc.locate(int(n.at.Line))
	return Problem{File: file, Line: line, Column: int(n.at.Column), Text: text}
}

// Errorf records a mistake at n. The same one is listed only once.
func (n Node) Errorf(format string, args ...any) {
	n.doc.record(n.problem(fmt.Sprintf(format, args...)))
}

// Warnf records something at n that works but is unlikely to be what is wanted.
func (n Node) Warnf(format string, args ...any) {
	n.doc.add(n.doc.warnings, n.problem("warning: "+fmt.Sprintf(format, args...)))
}

// Demandf records a mistake that a check refuses, but that is no reason to keep a
// site from running: the daemon starts, and reports it as a fault.
func (n Node) Demandf(format string, args ...any) {
	n.doc.add(n.doc.demands, n.problem(fmt.Sprintf(format, args...)))
}

// Unknown records that name is not among the known ones, and suggests the nearest.
func (n Node) Unknown(what, name string, known []string) {
	n.Errorf("unknown %s `%s`%s", what, name, Suggest(name, known))
}

// Suggest returns the end of a sentence about an unknown name: the nearest
// known one, or the choices if there are few.
func Suggest(name string, known []string) string {
	known = known[:min(len(known), 2000)]
	// The nearest to `float` is a toss-up, and a wrong guess gives wrong values.
	completions := slices.DeleteFunc(slices.Clone(known), func(k string) bool {
		rest, ok := strings.CutPrefix(k, strings.ToLower(name))
		return !ok || strings.Trim(rest, "0123456789") != ""
	})
	if len(completions) > 1 && len(completions) <= 32 {
		return "; expected one of: " + strings.Join(completions, ", ")
	}
	best := ""
	bestDistance := min(len(name)/3+2, 5)
	for _, k := range known {
		if max(len(k)-len(name), len(name)-len(k)) >= bestDistance {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(k)); d < bestDistance {
			best = k
			bestDistance = d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf(", did you mean `%s`?", best)
	case len(known) > 0 && len(known) <= 32:
		return "; expected one of: " + strings.Join(known, ", ")
	default:
		return ""
	}
}

func (n Node) expected(what string) {
	subject := "expected"
	if n.key != "" {
		subject = "`" + n.key + "` must be"
	}
	switch {
	case n.IsMapping():
		n.Errorf("%s %s, not keys and values", subject, what)
	case n.IsList():
		n.Errorf("%s %s, not a list", subject, what)
	default:
		n.Errorf("%s %s, not `%.60s`", subject, what, n.y.Value)
	}
}

// Entries returns the keys of a mapping in order, with `<<` merges applied. It
// reports repeated keys, and anything that is neither a mapping nor absent.
func (n Node) Entries() []Entry { return n.entriesIn(nil) }

// few is room for the entries of a usual mapping, which then need no allocation.
type few [12]Entry

// entriesIn is Entries, using the capacity of room if that is enough.
func (n Node) entriesIn(room []Entry) []Entry {
	if !n.Present() {
		return nil
	}
	if !n.IsMapping() {
		n.expected("keys and values")
		return nil
	}
	entries := slices.Grow(room[:0], len(n.y.Content)/2)
	index := make(map[string]int, len(n.y.Content)/2)
	var merged []Entry
	for pair := range slices.Chunk(n.y.Content, 2) {
		key := n.child(pair[0], "")
		name := key.y.Value
		value := n.child(pair[1], name)
		first, repeated := index[name]
		switch {
		case key.y.Kind != yaml.ScalarNode:
			key.expected("a name")
		case key.y.shortTag() == "!!merge":
			for _, source := range value.Items() {
				merged = append(merged, source.Entries()...)
			}
		case repeated:
			key.Errorf("`%s` is already set on line %d", name, entries[first].Key.Line())
		default:
			index[name] = len(entries)
			entries = append(entries, Entry{name, key, value})
		}
	}
	for _, e := range merged {
		if _, overridden := index[e.Name]; !overridden {
			index[e.Name] = len(entries)
			entries = append(entries, e)
		}
	}
	return entries
}

// Items returns the items of a list. Any other value counts as a list of one.
func (n Node) Items() []Node {
	if !n.Present() {
		return nil
	}
	if !n.IsList() {
		return []Node{n}
	}
	items := make([]Node, len(n.y.Content))
	for i, y := range n.y.Content {
		items[i] = n.child(y, n.key)
	}
	return items
}

// Get returns the value of a key. It takes time in proportion to the size of n.
func (n Node) Get(key string) Node {
	if n.IsMapping() {
		for _, e := range n.entriesIn(new(few)[:]) {
			if e.Name == key {
				return e.Value
			}
		}
	}
	return Node{doc: n.doc, at: n.at, key: key}
}

// Over returns n with the keys of base that it lacks, to any depth of nesting
// up to the given one.
func (n Node) Over(base Node, depth int) Node {
	// A blank does not inherit a single value, so that it is reported as it is without a base.
	if !n.Present() && base.y != nil && (!n.Blank() || base.IsMapping()) {
		return base
	}
	if depth == 0 || !n.IsMapping() || !base.IsMapping() {
		return n
	}
	entries := base.Entries()
	index := make(map[string]int, len(entries))
	for i, e := range entries {
		index[e.Name] = i
	}
	for _, e := range n.Entries() {
		if i, ok := index[e.Name]; ok {
			entries[i] = Entry{e.Name, e.Key, e.Value.Over(entries[i].Value, depth-1)}
		} else {
			entries = append(entries, e)
		}
	}
	n.y = newCollection(yaml.MappingNode).placedAt(n.y)
	for _, e := range entries {
		n.y.Content = append(n.y.Content, e.Key.y, e.Value.y)
	}
	return n
}

// Shared returns what build made for the same key elsewhere in the document.
// What comes with a mistake is not shared, so that each place reports its own.
func Shared[K comparable, V any](n Node, key K, build func() V) V {
	v, ok := n.doc.shared[key].(V)
	if before := n.doc.errorCount; !ok {
		v = build()
		if n.doc.errorCount == before {
			n.doc.shared[key] = v
		}
	}
	return v
}
