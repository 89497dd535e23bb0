package registers

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"tidegate/importers/workbook"
)

// formatPart is one piece of what a cell's format puts before or after its value: a literal, or a sign that needs no quotes.
const formatPart = workbook.FormatLiteral + `|[%° ]`

// formatPatterns find the text before a format's digits, the digits, and the text after them.
type formatPatterns struct {
	number, text *regexp.Regexp
	part         *regexp.Regexp
}

var formats = sync.OnceValue(func() formatPatterns {
	const parts = `((?:` + formatPart + `)*)`
	return formatPatterns{
		number: regexp.MustCompile(`^` + parts + `((?i:General)|@|[0#?.,]+)` + parts + `(?:;|$)`),
		text:   regexp.MustCompile(`(?:^|;)` + parts + `(@)` + parts + `$`),
		part:   regexp.MustCompile(formatPart),
	}
})

// showParts returns the text that they stand for, and whether they make the number a percentage.
func showParts(parts string) (text string, percent bool) {
	for _, part := range formats().part.FindAllString(parts, -1) {
		switch part[0] {
		case '"':
			text += strings.Trim(part, `"`)
		case '\\':
			text += part[1:]
		case '_', '*':
		case '[':
			if currency, ok := strings.CutPrefix(strings.TrimSuffix(part, "]"), "[$"); ok {
				symbol, _, _ := strings.Cut(currency, "-") // a locale may follow
				text += symbol
			}
		default:
			text += part
			percent = percent || part == "%"
		}
	}
	return text, percent
}

// showText keeps what a format adds to a text, such as 0x.
func showText(text, format string) string {
	match := formats().text.FindStringSubmatch(format)
	if match == nil || text == "" {
		return text
	}
	before, _ := showParts(match[1])
	after, _ := showParts(match[3])
	return before + text + after
}

// showNumber keeps what a format adds to a number: a unit, a percent sign, leading zeros or 0x.
// It scales as the format does, but never rounds.
func showNumber(n float64, format string) string {
	var before, digits, after string
	if match := formats().number.FindStringSubmatch(format); match != nil {
		var percent bool
		before, _ = showParts(match[1])
		digits = match[2]
		after, percent = showParts(match[3])
		if percent {
			n *= 100
		}
	}
	for rest := digits; strings.HasSuffix(rest, ","); rest = rest[:len(rest)-1] {
		n /= 1000 // as in 0,"kW"
	}
	// A spreadsheet keeps 15 digits, and any more are the noise of binary fractions.
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 15, 64), 64)
	text := strconv.FormatFloat(n, 'f', -1, 64)
	if numbers().grouped.MatchString(text) {
		text += "0" // 1.2340 cannot be taken for a thousand
	}
	if isDigits(text) && strings.Trim(digits, "0") == "" {
		text = strings.Repeat("0", max(0, len(digits)-len(text))) + text
	}
	return before + text + after
}
