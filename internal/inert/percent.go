package inert

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Percent writes the reserved characters of s as a URL would, such as %2F for a slash. It does the
// same for control characters, line separators, noncharacters and bytes that are not UTF-8.
func Percent(s, reserved string) string {
	unsafe := func(r rune) bool {
		if r < utf8.RuneSelf {
			return unicode.IsControl(r) || strings.ContainsRune(reserved, r)
		}
		return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Noncharacter_Code_Point)
	}
	if !strings.ContainsFunc(s, unsafe) {
		return s
	}
	var safe []byte
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		for _, b := range []byte(s[:size]) {
			if unsafe(r) {
				safe = fmt.Appendf(safe, "%%%02X", b)
			} else {
				safe = append(safe, b)
			}
		}
		s = s[size:]
	}
	return string(safe)
}
