// Package conf reads YAML so that every problem is reported, with its place
// and its likely fix. Drivers, rule nodes and uplinks each decode their own
// part of the file through a Node.
package conf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"tidegate/internal/order"
)

// Limits on a document. Nodes are counted with aliases expanded.
const (
	MaxBytes = 16 << 20
	maxNodes = 4_000_000
	maxDepth = 64
)

// Problem is a mistake in a document, or a warning about it.
type Problem struct {
	File         string
	Line, Column int
	Text         string
	NoMemory     bool // it is no mistake: the process is short of memory, which may pass
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Text
	}
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Text)
}

// Problems is an error that lists problems, one to a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Reference is something outside a document that it names.
type Reference struct {
	Env  bool // an environment variable; otherwise a file
	Name string
	Key  string // the key whose value names it
	Path bool   // the file is named and not read, as a directory is
}

// Document is a parsed file and what has been found in it so far.
type Document struct {
	// Permit, if set, says which variables and files the document may name.
	Permit func(Reference) bool
	// Kept holds the secrets that the placeholders of Redacted stand for.
	Kept map[string]string
	// Given is used in place of the variables and files of the same names.
	Given Inputs

	name          string
	source        []byte
	root          *value
	includes      []included
	includedRoots []*value
	memory        allowance
	errors        map[Problem]bool
	warnings      map[Problem]bool
	demands       map[Problem]bool
	errorCount    int
	references    map[Reference]bool
	read          Inputs
	secrets       map[place]string // the values of Secret keys
	files         map[place]string // the contents of named files
	variables     variables
	shared        map[any]any
}

// place identifies a node, also in another parse of the same text.
type place struct {
	line, column int32
	kind         yaml.Kind
}

func placeOf(y *value) place { return place{y.Line, y.Column, y.Kind} }

// Parse reads YAML. name labels its problems and anchors its relative paths.
// A document that does not parse has an error and an empty root.
func Parse(name string, data []byte) *Document {
	d := newDocument(name, data)
	d.parse(d.Root(), pieceBytes)
	if d.root != nil && !d.Root().Reserve(aliasBytes(d.root)) {
		d.root = nil
	}
	return d
}

func newDocument(name string, data []byte) *Document {
	return &Document{
		name:       name,
		source:     data,
		memory:     newAllowance(),
		shared:     map[any]any{},
		errors:     map[Problem]bool{},
		demands:    map[Problem]bool{},
		warnings:   map[Problem]bool{},
		references: map[Reference]bool{},
		read:       Inputs{},
		secrets:    map[place]string{},
		files:      map[place]string{},
	}
}

// parse sets the root, taking the memory on behalf of owner, which is told if there is too little.
func (d *Document) parse(owner Node, pieceBytes int) {
	p := newParser(owner, d.source)
	p.takePieces(pieceBytes)
	loader := p.loader(p.rest, "")
	for {
		var file yaml.Node
		var top *value
		var line, column int
		var syntax *yaml.LoadError
		err := loader.Load(&file)
		if errors.As(err, &syntax) {
			line, column = p.place(syntax.Mark.Line, syntax.Mark.Column)
		} else if len(file.Content) > 0 {
			line, column = p.place(file.Line, file.Column)
			top = p.take(file.Content[0])
		}
		switch {
		case owner.doc.memory.refused:
		case errors.Is(err, io.EOF):
			return
		case syntax != nil && strings.Contains(syntax.Message, "unknown anchor"):
			// The name is not repeated, since it may be a password.
			d.fail(line, column, "this `*` refers to no anchor above it; "+
				"put text that starts with `*` in quotes")
		case syntax != nil:
			d.fail(line, column, "not valid YAML: "+syntax.Message+syntaxHint(d.source, line))
		case err != nil:
			d.fail(0, 0, "not valid YAML: "+err.Error())
		case !(Node{y: top}).Present():
			continue
		case d.root != nil:
			d.fail(line, column, "a second YAML document starts here; remove the `---`")
		case !bounded(top, 0, new(maxNodes)):
			d.fail(0, 0, fmt.Sprintf("with its aliases expanded, the file has over %d values or is nested over %d deep",
				maxNodes, maxDepth))
		default:
			d.root = top
			d.findSlips(d.root)
			continue
		}
		d.root = nil
		return
	}
}

var (
	barePercent  = regexp.MustCompile(`: +%`)
	bareVariable = regexp.MustCompile(`\{.*: +\$\{`)
)

// syntaxHint names what editors and web pages leave in a file, which cannot be seen there.
func syntaxHint(data []byte, line int) string {
	var lastTwo [2][]byte // by their numbers, odd or even
	count := 0
	for text := range bytes.SplitSeq(data, []byte("\n")) {
		if count == line {
			break
		}
		count++
		lastTwo[count%2] = text
	}
	for i := count; i > 0 && i >= line-1; i-- {
		switch text := string(lastTwo[i%2]); {
		case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, so use spaces", i)
		case strings.Contains(text, "\u00A0"):
			return fmt.Sprintf("; line %d has a no-break space, so type its spaces again", i)
		case strings.ContainsAny(text, "“”‘’"):
			return fmt.Sprintf("; line %d has curly quotes, so type straight ones", i)
		case bareVariable.MatchString(text):
			return `; between { and }, put a variable in quotes, as in "${NAME}"`
		case barePercent.MatchString(text):
			return `; put text that starts with % in quotes, as in "%"`
		case strings.HasPrefix(text, "```"):
			return "; remove the ``` lines that came with the copied text"
		}
	}
	return ""
}

func bounded(y *value, depth int, budget *int) bool {
	y = resolve(y)
	*budget -= 1 + len(y.Value)/256
	if *budget < 0 || depth > maxDepth {
		return false
	}
	return !slices.ContainsFunc(y.Content, func(child *value) bool { return !bounded(child, depth+1, budget) })
}

var (
	afterComma = regexp.MustCompile(`^\d+\pL*%?$`)
	tightColon = regexp.MustCompile(`^[a-z_]+:\S`)
)

// findSlips finds what YAML would silently take for a tag, such as `!running`, or
// for a key with no value. It quotes nothing, since that may be a password.
func (d *Document) findSlips(y *value) {
	if strings.HasPrefix(y.Tag, "!") && !strings.HasPrefix(y.Tag, "!!") {
		d.failAt(y, "put text that starts with `!` in quotes")
	}
	for i, child := range y.Content {
		d.findSlips(child)
		if y.Kind != yaml.MappingNode || y.Style != yaml.FlowStyle || i%2 == 1 || !(Node{y: y.Content[i+1]}).Blank() {
			continue
		}
		if i > 0 && afterComma.MatchString(child.Value) {
			d.failAt(child, "a comma ends a value between { and }; "+
				"write numbers with a decimal point, and put text in quotes")
		} else if tightColon.MatchString(child.Value) {
			d.failAt(child, "put a space after the colon")
		}
	}
}

// Root is the top of the document.
func (d *Document) Root() Node { return Node{doc: d, y: d.root, at: d.root} }

// Release takes the tree apart, since it needs several times the memory of its
// text and any Node that is kept would hold on to it. Nodes are empty from then on.
func (d *Document) Release() {
	left := append(d.includedRoots, d.root)
	for d.root != nil && len(left) > 0 {
		y := left[len(left)-1]
		left = append(left[:len(left)-1], y.Content...)
		y.Content = nil
	}
	d.root = nil
	d.includedRoots = nil
}

// again parses the document's text once more, for a caller that holds the lock redacting.
func (d *Document) again() (*Document, error) {
	fresh := newDocument(d.name, d.source)
	fresh.parse(fresh.Root(), pieceBytes)
	if fresh.memory.refused {
		return nil, fresh.Err()
	}
	return fresh, nil
}

// Err returns the errors found so far as Problems, in file order, or nil.
func (d *Document) Err() error {
	if len(d.errors) == 0 {
		return nil
	}
	return sorted(d.errors)
}

// Demands returns what Demandf has recorded so far, in file order.
func (d *Document) Demands() Problems { return sorted(d.demands) }

// Warnings returns the warnings found so far, in file order.
func (d *Document) Warnings() Problems { return sorted(d.warnings) }

// Names reports whether the parts decoded so far name r.
func (d *Document) Names(r Reference) bool { return d.references[r] }

func (d *Document) fail(line, column int, text string) {
	d.record(Problem{File: d.name, Line: line, Column: column, Text: text})
}

func (d *Document) failAt(v *value, text string) { d.fail(int(v.Line), int(v.Column), text) }

func (d *Document) record(p Problem) {
	d.add(d.errors, p)
	d.errorCount++
}

// add puts a problem in one of the document's sets, while there is the memory to report it.
func (d *Document) add(set map[Problem]bool, p Problem) {
	if !set[p] && (Node{doc: d}).Reserve(problemBytes+answerCopies*int64(len(p.File)+len(p.Text))) {
		set[p] = true
	}
}

func (d *Document) path(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(filepath.Dir(d.name), name)
}

func sorted(set map[Problem]bool) Problems {
	ps := make(Problems, 0, len(set))
	for p := range set {
		ps = append(ps, p)
	}
	order.Sort(ps, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, strings.Compare(a.Text, b.Text))
	})
	return ps
}
