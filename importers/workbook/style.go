package workbook

import (
	"cmp"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"
)

// style is what matters of how a cell looks.
type style struct {
	format string
	isDate bool
	font   fontXML
}

type fontXML struct {
	Strike *struct {
		On *bool `xml:"val,attr"` // true if left out
	} `xml:"strike"`
	Position struct {
		Name string `xml:"val,attr"`
	} `xml:"vertAlign"`
}

func (f fontXML) isStruck() bool { return f.Strike != nil && (f.Strike.On == nil || *f.Strike.On) }

type stylesXML struct {
	Formats []struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	} `xml:"numFmts>numFmt"`
	Fonts  []fontXML `xml:"fonts>font"`
	Styles []struct {
		Format int  `xml:"numFmtId,attr"`
		Font   uint `xml:"fontId,attr"`
	} `xml:"cellXfs>xf"`
}

func (r *reader) readStyles(part string) error {
	if part == "" {
		return nil
	}
	var source stylesXML
	if err := r.decode(part, &source); err != nil {
		return err
	}
	own := map[int]style{}
	for _, f := range source.Formats {
		if len(f.Code) > maxFormat {
			return errTooLarge
		}
		own[f.ID] = style{format: f.Code, isDate: isDateFormat(f.Code)}
	}
	for _, xf := range source.Styles {
		s := cmp.Or(own[xf.Format], builtIn(xf.Format))
		if xf.Font < uint(len(source.Fonts)) {
			s.font = source.Fonts[xf.Font]
		}
		r.styles = append(r.styles, s)
	}
	return nil
}

// FormatLiteral is the pattern of a piece of a number format that does not stand for
// the value: quoted or escaped text, padding, or a colour, condition or currency in brackets.
const FormatLiteral = `"[^"]*"|[\\_*].|\[[^\]]*\]`

var formatLiteral = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(FormatLiteral) })

func isDateFormat(format string) bool {
	codes := formatLiteral().ReplaceAllStringFunc(strings.ToLower(format), func(literal string) string {
		if strings.Trim(literal, "hms[]") == "" {
			return literal // [h] is elapsed time
		}
		return ""
	})
	return strings.ContainsAny(codes, "ymdhs")
}

// builtIn knows those formats of clause 18.8.30 that change what a number means. The later dates are East Asian and Thai.
func builtIn(id int) style {
	switch {
	case id == 9 || id == 10:
		return style{format: "0%"}
	case id >= 14 && id <= 22, id >= 27 && id <= 36, id >= 45 && id <= 47, id >= 50 && id <= 58, id >= 71 && id <= 81:
		return style{isDate: true}
	}
	return style{}
}

// dateOf is the day of a serial number. Excel counts a 29 February 1900, so earlier days are one out.
func (r *reader) dateOf(serial float64) string {
	epoch := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	if r.date1904 {
		epoch = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return epoch.AddDate(0, 0, int(math.Floor(serial))).Format(time.DateOnly)
}
