package workbook

import (
	"cmp"
	"strconv"
	"strings"
)

// textXML is a text, which is in runs if its parts look different.
type textXML struct {
	Plain string `xml:"t"`
	Runs  []struct {
		Text string   `xml:"t"`
		Font *fontXML `xml:"rPr"` // if left out, the cell's
	} `xml:"r"`
}

// read leaves out what is struck out, unless that is all, and keeps raised digits raised. Otherwise
// a corrected address, a footnote's mark or a power of ten would run into the number beside it.
func (t *textXML) read(cell fontXML) (text string, struck bool) {
	if len(t.Runs) == 0 {
		return unescape(t.Plain), cell.isStruck()
	}
	var all, standing strings.Builder
	for _, run := range t.Runs {
		font := cmp.Or(run.Font, &cell)
		part := unescape(run.Text)
		if font.Position.Name == "superscript" {
			part = strings.Map(raise, part)
		}
		all.WriteString(part)
		if font.isStruck() {
			struck = true
		} else {
			standing.WriteString(part)
		}
	}
	if strings.TrimSpace(standing.String()) == "" {
		return all.String(), struck
	}
	return standing.String(), struck
}

// size is the work that read takes.
func (t *textXML) size() int {
	size := len(t.Plain)
	for _, run := range t.Runs {
		size += 1 + len(run.Text)
	}
	return size
}

func raise(r rune) rune {
	if i := strings.IndexRune("0123456789+-", r); i >= 0 {
		return []rune("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")[i]
	}
	return r
}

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
	err := r.decode(part, &source)
	r.strings = source.Texts
	return err
}
