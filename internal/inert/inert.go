// Package inert escapes what could drive a terminal, so that text from devices and servers stays text.
package inert

import (
	"fmt"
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

// JSON escapes the characters that compact JSON lets through and a terminal would obey. Its meaning is the same.
func JSON(text []byte) (safe []byte) {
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
