// Package secret keeps secrets out of what the program says.
//
// A secret can turn up in any error, because libraries and servers repeat what
// they were given. So the config reader tells this package each secret that it
// meets, and text passes through Hide on its way to a log, a status or a caller.
// A secret stays known until the process ends: an old one is still worth hiding.
package secret

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"tidegate/internal/order"
)

const (
	// shortest is the length below which a secret cannot be told from ordinary text.
	shortest = 4
	// distinct is the length from which a secret is hidden even inside a longer word.
	distinct = 8
	// most bounds the memory and time that a stream of new configs can take. The oldest go first.
	most = 10_000
)

// spelling is one way in which a secret may be written, and what is shown in its place.
type spelling struct {
	text  string
	shown string
}

var known struct {
	sync.RWMutex
	spellings []spelling // oldest first
}

// Add makes Hide put shown in the place of value.
func Add(value, shown string) {
	value = strings.TrimSpace(value)
	if len(value) < shortest {
		return
	}
	quoted := strconv.Quote(value)
	inPath := (&url.URL{Path: value}).EscapedPath()

	known.Lock()
	defer known.Unlock()
	for _, text := range []string{value, quoted[1 : len(quoted)-1], inPath, url.QueryEscape(value)} {
		if !slices.ContainsFunc(known.spellings, func(s spelling) bool { return s.text == text }) {
			known.spellings = append(known.spellings, spelling{text, shown})
		}
	}
	if extra := len(known.spellings) - most; extra > 0 {
		known.spellings = slices.Delete(known.spellings, 0, extra)
	}
}

// Hide returns text without the secrets in it. Call it before text is cut short,
// since a part of a secret is not recognised.
func Hide(text string) string {
	known.RLock()
	defer known.RUnlock()
	var present []spelling
	for _, s := range known.spellings {
		if strings.Contains(text, s.text) {
			present = append(present, s)
		}
	}
	if present == nil {
		return text
	}

	// One secret may begin with another.
	order.Stable(present, func(a, b spelling) int { return len(b.text) - len(a.text) })
	var hidden strings.Builder
	for at := 0; at < len(text); {
		shown, length := next(text, at, present)
		hidden.WriteString(shown)
		at += length
	}
	return hidden.String()
}

// next returns what to show for the start of text[at:], and how many bytes that stands for.
func next(text string, at int, spellings []spelling) (shown string, length int) {
	for _, s := range spellings {
		if strings.HasPrefix(text[at:], s.shown) {
			return s.shown, len(s.shown) // it has been hidden before
		}
		if s.startsAt(text, at) {
			return s.shown, len(s.text)
		}
	}
	return text[at : at+1], 1
}

func (s spelling) startsAt(text string, at int) bool {
	if !strings.HasPrefix(text[at:], s.text) {
		return false
	}
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at+len(s.text):])
	return len(s.text) >= distinct || !inWord(before) && !inWord(after)
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }
