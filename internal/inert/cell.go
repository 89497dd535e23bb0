package inert

import (
	"strings"
	"unicode"
)

// Cell keeps a spreadsheet from taking text for a formula, a number or a
// date, and a terminal from taking it for a command.
func Cell(s string) string {
	s = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
	if trimmed := strings.TrimSpace(s); s != "" && (trimmed == "" || strings.IndexAny(trimmed, "=+-@'.0123456789＝＋－＠") == 0) {
		s = "'" + s
	}
	// A spreadsheet that splits at semicolons or tabs would begin a cell there.
	var guarded strings.Builder
	previous := rune(0)
	for _, r := range s {
		if strings.ContainsRune("=+-@", r) && strings.ContainsRune(";\t\n", previous) {
			guarded.WriteByte('\'')
		}
		guarded.WriteRune(r)
		if r != ' ' && r != '"' {
			previous = r
		}
	}
	return guarded.String()
}
