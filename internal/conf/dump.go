package conf

import (
	"bytes"
	"slices"

	"go.yaml.in/yaml/v4"
)

// pieceValues is the most values that go to the YAML library at once. It needs
// over a kilobyte for each until it has written them all.
const pieceValues = 2000

// appendYAML appends y as text, with indent before each line.
func appendYAML(text []byte, y *yaml.Node, indent string) ([]byte, error) {
	if isSmall(y) {
		return appendPiece(text, y, indent)
	}
	width := 1
	if y.Kind == yaml.MappingNode {
		width = 2
	}
	var err error
	for entry := range slices.Chunk(y.Content, width) {
		text, err = appendEntry(text, y.Kind, entry, indent)
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

// appendEntry appends a key and its value, or an item of a list.
func appendEntry(text []byte, kind yaml.Kind, entry []*yaml.Node, indent string) ([]byte, error) {
	alone := &yaml.Node{Kind: kind, Content: slices.Clone(entry)}
	value := entry[len(entry)-1]
	if isSmall(value) {
		return appendPiece(text, alone, indent)
	}
	// The line that opens a large value is that of an empty one.
	alone.Content[len(entry)-1] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Anchor: value.Anchor}
	text, err := appendPiece(text, alone, indent)
	if err != nil {
		return nil, err
	}
	return appendYAML(text, value, indent+"  ")
}

func appendPiece(text []byte, y *yaml.Node, indent string) ([]byte, error) {
	piece, err := yaml.Dump(y, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	for line := range bytes.Lines(piece) {
		// The library ends the document after text that keeps its last line breaks.
		if string(line) != "...\n" {
			text = append(text, indent...)
			text = append(text, line...)
		}
	}
	return text, err
}

func isSmall(y *yaml.Node) bool { return writtenValues(y) <= pieceValues }

// writtenValues counts an alias as one value.
func writtenValues(y *yaml.Node) int {
	count := 1
	for _, child := range y.Content {
		count += writtenValues(child)
	}
	return count
}
