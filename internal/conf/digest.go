package conf

import (
	"crypto/sha256"
	"fmt"

	"go.yaml.in/yaml/v4"
)

// Digest is equal for settings that differ only in layout and comments.
// State on disk is keyed by digests, so the way to compute one is a stored format.
type Digest [sha256.Size]byte

// Digest sums up n, including the secrets and files that decoding it has read.
func (n Node) Digest() Digest {
	text := make([]byte, 0, 1024)
	if n.y != nil {
		text = n.doc.appendPlain(text, n.y)
	}
	return sha256.Sum256(text)
}

// ExactDigest is equal only for nodes that decode alike. Unlike Digest it covers the value of every
// variable that has been read, and the quotes that decide whether `${LIMIT}` is a number or a text.
func (n Node) ExactDigest() Digest {
	sum := n.Digest()
	text := sum[:]
	n.eachVariable(func(in *value, content []byte) {
		text = fmt.Appendf(text, "%t%q", in.Style == 0, content)
	})
	return sha256.Sum256(text)
}

// appendPlain writes y without its layout. A collection is written as its own
// digest, so that text is never longer than the widest one needs.
func (d *Document) appendPlain(text []byte, y *value) []byte {
	y = resolve(y)
	if y.Kind != yaml.ScalarNode {
		start := len(text)
		text = append(text, byte(y.Kind))
		for _, child := range y.Content {
			text = d.appendPlain(text, child)
		}
		sum := sha256.Sum256(text[start:])
		return append(append(text[:start], '('), sum[:]...)
	}
	tag := y.shortTag()
	value := y.Value
	if secret, ok := d.secrets[placeOf(y)]; ok {
		tag = "secret"
		value = secret
	} else if unused, ok := d.Kept[value]; ok {
		value = unused
	}
	for _, part := range [...]string{tag, value, d.files[placeOf(y)]} {
		text = append(append(text, part...), 0)
	}
	return text
}
