package page

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"tidegate/hub"
	"tidegate/hub/overview"
)

// search is what was typed in the box. It is done here, since a browser is never sent the whole fleet.
// Words are found as kit/search.js finds them: in any case and order, and with or without accents.
type search struct {
	words      []string
	selections []hub.Selection
}

// parseSearch takes a word that holds `=` for a selection.
func parseSearch(typed string) (search, error) {
	var s search
	if len(typed) > maxSearch {
		return s, fmt.Errorf("a search can be at most %d bytes long", maxSearch)
	}
	for word := range strings.FieldsSeq(typed) {
		if !strings.Contains(word, "=") {
			s.words = append(s.words, fold(word))
			continue
		}
		selection, err := hub.ParseSelection(strings.TrimSuffix(word, ","))
		if err != nil {
			return s, err
		}
		s.selections = append(s.selections, selection)
	}
	return s, nil
}

func (s search) finds(g *overview.Gateway) bool {
	for _, selection := range s.selections {
		if !selection.Matches(g.Gateway) {
			return false
		}
	}
	if len(s.words) == 0 {
		return true
	}
	text := spellings(searchedText(g))
	for _, word := range s.words {
		if !strings.Contains(text, word) && !runs(g, word) {
			return false
		}
	}
	return true
}

// runs reports whether the word begins a version that g runs. A short one is more likely a number in a name.
func runs(g *overview.Gateway, word string) bool {
	const shortest = 4
	software := strings.TrimPrefix(strings.ToLower(g.Version), "v")
	isSoftware := strings.HasPrefix(software, strings.TrimPrefix(word, "v"))
	isConfig := g.Health != nil && strings.HasPrefix(g.Health.ConfigVersion, word)
	return isSoftware && (word == software || strings.Contains(word, ".")) || isConfig && len(word) >= shortest
}

// searchedText leaves out health that is not current.
func searchedText(g *overview.Gateway) string {
	parts := []string{g.Name}
	for _, value := range g.Labels {
		parts = append(parts, value)
	}
	if g.Health != nil {
		parts = append(parts, g.Health.Problem)
	}
	if g.Rollout != nil {
		parts = append(parts, g.Rollout.State)
	}
	return strings.Join(parts, " ")
}

var (
	plain      = strings.NewReplacer("ß", "ss", "ø", "o", "ł", "l", "đ", "d", "æ", "ae", "œ", "oe", "ı", "i")
	spelledOut = strings.NewReplacer("ä", "ae", "ö", "oe", "ü", "ue", "ø", "oe", "å", "aa")
)

// spellings holds both "kuhl" and "kuehl" for "Kühl".
func spellings(text string) string {
	text = strings.ToLower(text)
	if utf8.RuneCountInString(text) == len(text) {
		return text
	}
	return fold(text + " " + spelledOut.Replace(norm.NFC.String(text)))
}

func fold(text string) string {
	withoutMarks := func(r rune) rune {
		if unicode.IsMark(r) {
			return -1
		}
		return r
	}
	return plain.Replace(strings.Map(withoutMarks, norm.NFKD.String(strings.ToLower(text))))
}
