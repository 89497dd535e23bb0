package drivers

import (
	"strconv"
	"strings"
	"unicode"
)

// PointName makes of what equipment calls a value a name that rules can use, and that is not yet taken.
func PointName(text string, taken map[string]bool) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	runes := []rune(strings.Join(words, "_"))
	runes = runes[max(0, len(runes)-45):]
	base := string(runes)
	if len(runes) == 0 || !unicode.IsLetter(runes[0]) {
		base = "n" + base
	}
	name := base
	for n := 2; taken[name]; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	taken[name] = true
	return name
}
