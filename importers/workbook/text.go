package workbook

import (
	"strconv"
	"strings"
)

// textXML is a text, which is in runs if its parts look different.
type textXML struct {
	Plain string   `xml:"t"`
	Runs  []string `xml:"r>t"`
}

func (t textXML) String() string { return unescape(t.Plain + strings.Join(t.Runs, "")) }

// unescape undoes the _x000D_ that stands for a character which XML cannot hold.
func unescape(text string) string {
	var plain strings.Builder
	for {
		before, after, found := strings.Cut(text, "_x")
		plain.WriteString(before)
		if !found {
			return plain.String()
		}
		digits, rest, closed := strings.Cut(after, "_")
		code, err := strconv.ParseUint(digits, 16, 16)
		if closed && len(digits) == 4 && err == nil {
			plain.WriteRune(rune(code))
			text = rest
		} else {
			plain.WriteString("_x")
			text = after
		}
	}
}

// readStrings reads the texts that cells refer to by number.
func (r *reader) readStrings(part string) error {
	if r.part(part) == nil {
		return nil
	}
	var source struct {
		Texts []textXML `xml:"si"`
	}
	if err := r.decode(part, &source); err != nil {
		return err
	}
	for _, t := range source.Texts {
		r.strings = append(r.strings, t.String())
	}
	return nil
}
