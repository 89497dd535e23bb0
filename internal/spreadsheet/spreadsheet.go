// Package spreadsheet turns the files that spreadsheets save as CSV into text.
package spreadsheet

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text takes what Excel saves: UTF-8 or UTF-16 with a byte-order mark, or Windows-1252.
// Each line of the text ends with \n alone. ok is false if data is not text.
func Text(data []byte) (_ string, ok bool) {
	// The library judges by one kilobyte less its last character, and any amount of ASCII says nothing.
	telling := bytes.TrimLeftFunc(data, func(r rune) bool { return r < utf8.RuneSelf })
	encoding, _, _ := charset.DetermineEncoding(slices.Concat(telling, []byte("\n")), "")
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), data)
	if err != nil || bytes.ContainsRune(text, 0) || bytes.HasPrefix(text, []byte("%PDF")) {
		return "", false
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), true
}
