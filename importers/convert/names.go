package convert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tidegate/internal/conf"
)

// Quote keeps a file's text from being read as YAML or as a ${VARIABLE}.
func Quote(s string) string {
	keywords := []string{"null", "true", "false", "yes", "no", "on", "off"}
	if s != "" && s == Identifier(s) && !slices.Contains(keywords, strings.ToLower(s)) {
		return s
	}
	return strconv.Quote(conf.Literal(s))
}

// Identifier makes a name that rules can use, with room for a suffix. One that already is such a name is kept.
func Identifier(s string) string {
	words := strings.FieldsFunc(s, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' })
	name := strings.Join(words, "_")
	if name != s {
		name = strings.ToLower(name)
	}
	if name != "" && unicode.IsDigit([]rune(name)[0]) {
		name = "_" + name
	}
	return strings.ToValidUTF8(name[:min(len(name), conf.MaxName-20)], "")
}

// Names hands out distinct names.
type Names map[string]int

// Unique returns want, or else that with the separator and a number after it.
func (n Names) Unique(want, separator string) string {
	name := want
	for n[name] > 0 {
		n[want]++
		name = fmt.Sprint(want, separator, n[want])
	}
	n[name] = 1
	return name
}
