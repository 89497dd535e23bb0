// Package inert escapes what could drive a terminal, so that text from devices and servers stays text.
package inert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns s, quoted if it has anything that is not graphic.
func Text(s string) string {
	if !strings.ContainsFunc(strings.ToValidUTF8(s, "\x00"), func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return s
	}
	return strconv.QuoteToGraphic(s)
}

// Lines is Text for each line of s.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

// PrintJSON writes value as JSON, on one line.
func PrintJSON(w io.Writer, value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "%s\n", JSON(bytes.TrimSpace(text.Bytes())))
	return err
}

// JSON escapes the characters that compact JSON lets through and a terminal would obey. Its meaning is the same.
func JSON(text []byte) (safe []byte) {
	if !slices.ContainsFunc(text, func(b byte) bool { return b < ' ' || b > '~' }) {
		return text
	}
	for _, r := range string(text) {
		if unicode.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
