package conf

import (
	"bytes"
	"io"
	"slices"

	"go.yaml.in/yaml/v4"
)

// pieceValues is the most values that go to the YAML library at once. It needs
// over a kilobyte for each until it has written them all.
const pieceValues = 2000

// asYAML returns v as text, if d's allowance has the memory to send that as an answer.
func (d *Document) asYAML(v *value) ([]byte, error) {
	text := &meteredBuffer{doc: d}
	if err := writeYAML(text, v, ""); err != nil {
		return nil, err
	}
	return bytes.Join(text.pieces, nil), nil
}

// meteredBuffer collects text within a document's allowance.
type meteredBuffer struct {
	doc    *Document
	pieces [][]byte
}

func (b *meteredBuffer) Write(text []byte) (int, error) {
	if !(Node{doc: b.doc}).Reserve(answerCopies * int64(len(text))) {
		return 0, b.doc.Err()
	}
	b.pieces = append(b.pieces, bytes.Clone(text))
	return len(text), nil
}

// writeYAML writes v as text, with indent before each line.
func writeYAML(w io.Writer, v *value, indent string) error {
	if isSmall(v) {
		return writePiece(w, v, indent)
	}
	width := 1
	if v.Kind == yaml.MappingNode {
		width = 2
	}
	for entry := range slices.Chunk(v.Content, width) {
		if err := writeEntry(w, v.Kind, entry, indent); err != nil {
			return err
		}
	}
	return nil
}

// writeEntry writes a key and its value, or an item of a list.
func writeEntry(w io.Writer, kind yaml.Kind, entry []*value, indent string) error {
	alone := newCollection(kind, slices.Clone(entry)...)
	v := entry[len(entry)-1]
	if isSmall(v) {
		return writePiece(w, alone, indent)
	}
	// The line that opens a large value is that of an empty one.
	alone.Content[len(entry)-1] = newValue(form{Kind: yaml.ScalarNode, Tag: "!!null", Anchor: v.Anchor}, "")
	if err := writePiece(w, alone, indent); err != nil {
		return err
	}
	return writeYAML(w, v, indent+"  ")
}

func writePiece(w io.Writer, v *value, indent string) error {
	piece, err := yaml.Dump(v.forWriting(), yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		return err
	}
	text := make([]byte, 0, len(piece)+len(indent)*bytes.Count(piece, []byte("\n")))
	for line := range bytes.Lines(piece) {
		// The library ends the document after text that keeps its last line breaks.
		if string(line) != "...\n" {
			text = append(text, indent...)
			text = append(text, line...)
		}
	}
	_, err = w.Write(text)
	return err
}

func isSmall(v *value) bool { return writtenValues(v) <= pieceValues }

// writtenValues counts an alias as one value.
func writtenValues(v *value) int {
	count := 1
	for _, child := range v.Content {
		count += writtenValues(child)
	}
	return count
}
