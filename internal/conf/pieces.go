package conf

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// pieceBytes is how much text goes to the YAML library at once. It makes a tree
// of all that it is given, which takes twenty times the memory of the text.
const pieceBytes = 32 << 10

// parser builds a tree from a text, a piece at a time.
//
// A piece is cut off at a guess, and the library judges it. If it is not valid, a longer one is tried.
// If it is, all of it is kept but its last entry, which the cut may have shortened. The next piece starts
// where the library found that entry's key, after an opening that stands for the mappings around it.
// The last piece runs to the end of the text, and only its mistakes are the document's.
type parser struct {
	owner Node // the memory is taken on its behalf

	rest         []byte   // the text that is not in the tree yet
	line, column int      // where rest starts
	open         []*value // the mappings that it continues, from the root down
	opening      string   // opens as many mappings, in the same styles

	anchors map[string]*value
	scalars map[string]*body // recent ones, by their text
	forms   map[form]*form
}

// maxShared bounds the tables by which equal scalars and forms are found.
const maxShared = 4096

func newParser(owner Node, text []byte) *parser {
	return &parser{
		owner:   owner,
		rest:    text,
		line:    1,
		column:  1,
		anchors: map[string]*value{},
		scalars: map[string]*body{},
		forms:   map[form]*form{},
	}
}

// takePieces takes all but the last piece, in pieces of at least that many bytes.
func (p *parser) takePieces(least int) {
	text := bytes.TrimPrefix(p.rest, []byte("\ufeff"))
	if len(text) <= least || !canBeCut(text) {
		return
	}
	p.rest = text
	for size := least; size < len(p.rest) && !p.owner.doc.memory.refused; {
		if p.takePiece(size) {
			size = least
		} else {
			size *= 4
		}
	}
}

// canBeCut reports whether text is UTF-8 whose lines all end in a line feed, with no directive that later pieces would need.
func canBeCut(text []byte) bool {
	for _, rare := range []string{"\x00", "\u0085", "\u2028", "\u2029", "\ufeff", "%TAG"} {
		if bytes.Contains(text, []byte(rare)) {
			return false
		}
	}
	return bytes.Count(text, []byte("\r")) == bytes.Count(text, []byte("\r\n"))
}

// takePiece reports whether a piece of just over that size has added to the tree.
func (p *parser) takePiece(size int) bool {
	// A cut elsewhere could make a key of the start of a text, such as http: of a URL.
	toCut := bytes.IndexAny(p.rest[size:], "\n}")
	if toCut < 0 || mayEndAKey(p.rest[size+toCut:]) {
		return false
	}
	text := p.rest[:size+toCut+1]
	unclosed := strings.Count(p.opening, "{") + bytes.Count(text, []byte("{")) - bytes.Count(text, []byte("}"))
	var root *yaml.Node
	if unclosed > 0 {
		root = p.tryPiece(text, "\n"+strings.Repeat(" ", 4*maxDepth)+strings.Repeat("}", unclosed))
	}
	if root == nil {
		root = p.tryPiece(text, "")
	}

	var last *yaml.Node // the mapping that holds the last entry
	depth := 0
	for y := root; canBeContinued(y) && depth < maxDepth; y = y.Content[len(y.Content)-1] {
		last = y
		depth++
	}
	if last == nil {
		return false
	}
	key := last.Content[len(last.Content)-2]
	line, column := p.place(key.Line, key.Column)
	taken := p.textBefore(line, column)
	afterQuestionMark := bytes.HasSuffix(bytes.TrimSpace(taken), []byte("?")) || last.Style == 0 && key.Column != last.Column
	if len(taken) == 0 || key.Value == "" || afterQuestionMark {
		return false
	}

	last.Content = last.Content[:len(last.Content)-2]
	p.reopen(p.take(root), depth)
	p.rest = p.rest[len(taken):]
	p.line = line
	p.column = column
	return true
}

// mayEndAKey reports whether a mapping that closes on the first line of text may be a key, as in {a: 1}: b.
func mayEndAKey(text []byte) bool {
	const longestKey = 4 * 1024 // YAML's limit, in bytes
	line, _, _ := bytes.Cut(text[:min(len(text), longestKey)], []byte("\n"))
	return bytes.Contains(bytes.Join(bytes.Fields(line), nil), []byte("}:"))
}

// tryPiece returns the top of a piece, or nil if it is not one valid document.
func (p *parser) tryPiece(text []byte, closing string) *yaml.Node {
	loader := p.loader(text, closing)
	var file yaml.Node
	if loader.Load(&file) != nil || len(file.Content) == 0 || !errors.Is(loader.Load(new(yaml.Node)), io.EOF) {
		return nil
	}
	return file.Content[0]
}

func (p *parser) loader(text []byte, closing string) *yaml.Loader {
	piece := io.MultiReader(strings.NewReader(p.opening), bytes.NewReader(text), strings.NewReader(closing))
	names := &anchorNames{earlier: p.anchors, own: map[string]bool{}}
	// These options cannot fail.
	loader, _ := yaml.NewLoader(&meteredReader{text: piece, owner: p.owner}, yaml.WithV3Defaults(), yaml.WithPlugin(names))
	return loader
}

// canBeContinued is true of a mapping with entries. One with an anchor or a tag is placed at that, which hides its indentation.
func canBeContinued(y *yaml.Node) bool {
	return y != nil && len(y.Content) > 0 && y.Kind == yaml.MappingNode &&
		y.Anchor == "" && y.Tag == "!!map" && y.Style&yaml.TaggedStyle == 0
}

// reopen makes the next piece continue that many mappings, each the last value of the one before.
func (p *parser) reopen(root *value, depth int) {
	p.open = []*value{root}
	for len(p.open) < depth {
		content := p.open[len(p.open)-1].Content
		p.open = append(p.open, content[len(content)-1])
	}
	starts := make([]string, depth)
	for i, mapping := range p.open {
		starts[i] = "{"
		if mapping.Style != yaml.FlowStyle {
			starts[i] = "\n" + strings.Repeat(" ", int(mapping.Column)-1)
		}
	}
	p.opening = strings.Join(starts, "key: ")
}

// place turns a line and column of the piece into those of the whole text.
func (p *parser) place(line, column int) (int, int) {
	if line == 0 {
		return 0, column
	}
	line -= strings.Count(p.opening, "\n") + 1
	if line == 0 {
		column += p.column - (len(p.opening) - strings.LastIndexByte(p.opening, '\n'))
	}
	return p.line + line, column
}

// textBefore returns the part of rest that lies before a place in the whole text.
func (p *parser) textBefore(line, column int) []byte {
	if line < p.line {
		return nil
	}
	after := p.rest
	characters := column - p.column
	for range line - p.line {
		_, after, _ = bytes.Cut(after, []byte("\n"))
		characters = column - 1
	}
	for range characters {
		_, size := utf8.DecodeRune(after)
		after = after[size:]
	}
	return p.rest[:len(p.rest)-len(after)]
}

// take adds the top of a piece to the tree, and returns the root.
func (p *parser) take(top *yaml.Node) *value {
	open := p.open
	if len(open) == 0 {
		return p.convert(top)
	}
	p.open = nil
	p.extend(open, top)
	return open[0]
}

// extend adds the entries of y to the first of the open mappings. Its first entry is the opening's, and continues the others.
func (p *parser) extend(open []*value, y *yaml.Node) {
	children := y.Content
	if len(open) > 1 {
		p.extend(open[1:], children[1])
		children = children[2:]
	}
	v := open[0]
	v.Content = slices.Grow(v.Content, len(children))
	for _, child := range children {
		v.Content = append(v.Content, p.convert(child))
	}
}

func (p *parser) convert(y *yaml.Node) *value {
	line, column := p.place(y.Line, y.Column)
	v := &value{body: p.bodyOf(y), Line: int32(line), Column: int32(column)}
	p.owner.Reserve(valueBytes)
	if y.Anchor != "" {
		p.anchors[y.Anchor] = v
	}
	if len(y.Content) > 0 {
		p.extend([]*value{v}, y)
	}
	return v
}

func (p *parser) bodyOf(y *yaml.Node) *body {
	f := form{Kind: y.Kind, Style: y.Style, Tag: y.Tag, Anchor: y.Anchor}
	if y.Kind == yaml.AliasNode {
		f.Alias = p.anchors[y.Value]
	}
	isScalar := y.Kind == yaml.ScalarNode
	if b := p.scalars[y.Value]; isScalar && b != nil && *b.form == f {
		return b
	}
	if len(p.scalars)+len(p.forms) >= maxShared {
		clear(p.scalars)
		clear(p.forms)
	}
	shared := p.forms[f]
	if shared == nil {
		shared = new(f)
		p.forms[f] = shared
		p.owner.Reserve(formBytes)
	}
	b := &body{form: shared, Value: y.Value}
	p.owner.Reserve(bodyBytes + int64(len(y.Value)))
	if isScalar {
		p.scalars[y.Value] = b
	}
	return b
}

// anchorNames is the library's AliasDataPlugin for one piece. It says which anchors exist, and bodyOf finds them.
type anchorNames struct {
	earlier map[string]*value
	own     map[string]bool
}

func (a *anchorNames) NewAliasDataContext(yaml.AliasDataServices) (yaml.AliasDataContext, error) {
	return a, nil
}

func (a *anchorNames) BeginDocument() error { return nil }

func (a *anchorNames) DefineAnchor(name string, _ *yaml.Node) error {
	a.own[name] = true
	return nil
}

func (a *anchorNames) ResolveAlias(name string) (*yaml.Node, bool, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, a.own[name] || a.earlier[name] != nil, nil
}

func (a *anchorNames) EndDocument() error {
	a.earlier = nil
	clear(a.own)
	return nil
}
