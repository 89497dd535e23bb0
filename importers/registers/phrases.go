package registers

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// wording is a way in which free text states a scale. Its pattern has the number as the group n, and may have a unit.
type wording struct {
	pattern *regexp.Regexp
	style   style
	inverse bool // the factor is one over the number
	anySize bool // the number need not be a power of ten
}

type phrasePatterns struct {
	scales                     []wording
	decimals, tenths           *regexp.Regexp
	example, reversed          *regexp.Regexp
	order, signed, offset      *regexp.Regexp
	number, telling, typeWords *regexp.Regexp
	spelledOut, noteWords      *regexp.Regexp
}

var phrases = sync.OnceValue(func() phrasePatterns {
	expand := strings.NewReplacer(
		"NUMBER", `(?P<n>-?[0-9]+(?:[.,][0-9]+)?)`,
		"FRACTION", `(?P<n>0[.,][0-9]+)`,
		"UNIT", `(?P<unit>[\pL°%℃][\pL°%³²/]*)`,
		"END", `(?:$|[ )\];]|[.,](?:$| ))`,
		"RAW", `(?P<raw>-?[0-9]+)`,
		"VALUE", `(?P<value>-?[0-9]+[.,][0-9]+)`,
	)
	compile := func(pattern string) *regexp.Regexp { return regexp.MustCompile(expand.Replace(pattern)) }
	const factorWord = `(?i:\b(?:scal(?:e|ing)(?: factor)?|factor|faktor|gain|multiplier|weight|ratio))`
	return phrasePatterns{
		scales: []wording{
			// The weight says what the register holds: at Volt*10, ten times the voltage.
			{pattern: compile(`(?i:weight|gewichtung)[ :=]+UNIT ?[*x×] ?NUMBER`), inverse: true, anySize: true},
			{pattern: compile(`(?i:weight|gewichtung)[ :=]+UNIT ?/ ?NUMBER`), anySize: true},
			{pattern: compile(`(?i:\bdivide(?: \pL+){0,3} by) NUMBER`), inverse: true, anySize: true},
			{pattern: compile(`(?i:\bmultiply(?: \pL+){0,3} (?:by|with)) NUMBER`), anySize: true},
			{pattern: compile(`(?i:\bdivided by) NUMBER`), style: withTimes, inverse: true, anySize: true},
			{pattern: compile(`(?i:\bmultiplied (?:by|with)) NUMBER`), style: withTimes, anySize: true},
			{
				pattern: compile(`(?i:\b(?:resolution|auflösung|lsb|units of)(?: of| is)?)[ :=]+NUMBER ?(?:UNIT)?END`),
				anySize: true,
			},
			{pattern: compile(`NUMBER ?(?P<unit>[\pL°%℃]*) ?(?i:/|per )(?i:bit|lsb|digit|count)\b`), anySize: true},
			{pattern: compile(`(?i:\b(?:units?|einheit)) ?[:=] ?NUMBER ?(?:UNIT)?END`), style: inUnit},
			{pattern: compile(`(?:^|[(\[]|\b(?i:in|units?) )FRACTION ?(?:UNIT)?(?:$|[)\];,]|\.$| \(| (?i:steps|units|` +
				`increments))`)},
			{pattern: compile(`(?:^|[ (\[])1/NUMBER ?(?:UNIT)?END`), inverse: true},
			{pattern: compile(factorWord + `(?: of| by)?[ :=]+NUMBEREND`), style: withTimes},
			{pattern: compile(`(?:(?:^|[ (\[_])x|[*×]) ?NUMBEREND`), style: withTimes},
			{pattern: compile(`(?:^|[ (\[])(?:[\pL°%℃]{1,4} ?)?/ ?NUMBER(?:$|[)\]])`), style: withTimes, inverse: true},
		},
		decimals: compile(`(?i)\b([1-6]|one|two|three) (?:implied )?(?:decimals\b|decimal(?: places?| digits?|$)|` +
			`nachkommastellen?)`),
		tenths:   compile(`(?i)\b(?:(tenth|hundredth|thousandth)s(?: of(?: an?)?)?|(zehntel|hundertstel|tausendstel))\b`),
		example:  compile(`(?:^|[ (:])RAW ?(?i:=+>?|->|→|is|means|equals|represents|corresponds to|entspricht) ?VALUE`),
		reversed: compile(`(?:^|[ (:])VALUE ?[^ 0-9]{0,4} ?(?i:=|(?:is )?(?:indicated|sent|stored|shown|read) as) ?RAWEND`),
		order: compile(`(?i)\b(?:(?:low|high|(?:least|most) significant)[ -](?:word|byte)|[lm]s[wb])[ -]first|` +
			`\bword[ -]?swap(?:ped)?|` +
			`\b(?:little|big)[ -]?endian|\b(?:CDAB|BADC|DCBA)\b`),
		signed: compile(`(?i)\bsigned\b|(?:two|2).?s.complement|\bis negative|\bnegative(?: ?[:=]| (?:values?|when|` +
			`means|for|if|while)\b)|` +
			`vorzeichenbehaftet`),
		offset:    compile(`(?i)\b(?:offset(?: of| is| plus| minus)?|subtract|minus)[ :=+-]+[0-9]*[1-9]`),
		number:    compile(`(?:^|[^\pL0-9_])[xX]?[0-9]`),
		typeWords: compile(`(?i)\b(?:bcd|ieee|float|(?:high|low|upper|lower)[ _-]?(?:byte|word)s?|[lm]s[bw]|sign bit)\b`),
		// What speaks of a scale, a sign or a part of a value without a digit, in any cell.
		spelledOut: compile(`(?i)\b(?:tenth|hundredth|thousandth|tens|hundreds|thousands|` +
			`(?:ten|hundred|thousand)[ -]?(?:fold|times)|` +
			`times (?:ten|a hundred|a thousand)|inverted|negated|fixed[ -]point|mantissa|exponent|` +
			`(?:integer|whole|decimal|fraction(?:al)?)[ _-](?:part|portion)|(?:zehn|hundert|tausend)fach\pL*|` +
			`(?:vor|nach)komma\pL*)\b|(?:^|[ (\[])[x#n]+[.,][x#n]+(?:$|[ )\]])|[¼½¾⅒⅛]|[(\[][1-4]/[2-4][)\]]|\bpart ?[1-4]\b`),
		// The same for words that are ordinary in a name, such as "reverse energy" and "scale factor".
		noteWords: compile(`(?i)\b(?:half|halves|quarters?|doubled?|twice|ten|hundred|thousand|multipl\pL+|divi[ds]\pL+|` +
			`scal(?:e|ed|ing)|invert|inverse|invertiert|reversed|opposite|sign|vorzeichen|offset|biased|decimals?|` +
			`q[0-9]+|units? (?:is|are|of)|(?:milli|centi|deci)-?\pL{4,}|kelvin|fahrenheit|halbe\pL?|geteilt)\b|\bunits? ?[:=]`),
		// What sets a number in a name apart from the 2 of "Boiler 2".
		telling: compile(`(?i)[0-9][.,][0-9]|[*×÷=^] ?-?[0-9]|[0-9] ?[*×=:]|(?:^|[ (_])x ?10+\b|[0-9]x\b|` +
			`[(\[][0-9]+ ?[\pL%°]|/ ?10+\b|` +
			`\b(?:by|offset|plus|minus|factor|times|of|in|per|word|bits?) ?[-+]?[0-9]|\b10+\b.*\b(?:unit|step)|\+ ?[0-9]`),
	}
})

// statement is what a cell of free text says of the scale.
type statement struct {
	factors []*factor
	unit    string
	rest    string // the text less what was understood
}

func (m *mapping) readStatement(text string) statement {
	s := statement{rest: text}
	if match := phrases().tenths.FindStringSubmatch(text); match != nil {
		places := decimalPlaces(match[1] + match[2])
		s.add(&factor{n: tenToThe(-places), cell: text}, match[0])
	}
	if match := phrases().decimals.FindStringSubmatch(text); match != nil {
		places := decimalPlaces(match[1])
		s.add(&factor{n: tenToThe(-places), cell: text}, match[0])
	}
	if !strings.ContainsAny(s.rest, "0123456789") {
		return s
	}
	for _, w := range phrases().scales {
		match := w.pattern.FindStringSubmatch(s.rest)
		if match == nil {
			continue
		}
		n, err := readNumber(match[w.pattern.SubexpIndex("n")], m.decimal)
		if err != nil || n.Sign() == 0 || !w.anySize && (!isPowerOfTen(n) || isOne(n)) {
			continue
		}
		f := &factor{n: n, style: w.style, cell: text}
		if w.inverse && w.style == stated {
			f.divides = true
		} else if w.inverse {
			f.n = new(big.Rat).Inv(n)
		}
		s.add(f, match[0])
		if i := w.pattern.SubexpIndex("unit"); i >= 0 && !oneOf(squash(match[i]), "signed", "unsigned", "steps", "units") {
			s.unit = cmp.Or(s.unit, match[i])
		}
	}
	return s
}

// decimalPlaces reads a count of decimals, or the name of the last one.
func decimalPlaces(word string) int {
	switch strings.ToLower(word) {
	case "one", "tenth", "zehntel":
		return 1
	case "two", "hundredth", "hundertstel":
		return 2
	case "three", "thousandth", "tausendstel":
		return 3
	}
	places, _ := strconv.Atoi(word)
	return places
}

func (s *statement) add(f *factor, phrase string) {
	f.inProse = true
	s.factors = append(s.factors, f)
	s.rest = strings.Replace(s.rest, phrase, " ", 1)
}

// example is a raw number and the value that a note gives for it, as in "490 = 49.0 °C".
type example struct {
	raw, value *big.Rat
	phrase     string
}

// readExamples passes over a list such as "1 = 0.5 s, 2 = 1.5 s", whose numbers are states.
func (m *mapping) readExamples(text string) (examples []example) {
	if !strings.ContainsAny(text, "0123456789") {
		return nil
	}
	for _, pattern := range []*regexp.Regexp{phrases().example, phrases().reversed} {
		for _, match := range pattern.FindAllStringSubmatch(text, 10) {
			raw, rawErr := readNumber(match[pattern.SubexpIndex("raw")], m.decimal)
			value, valueErr := readNumber(match[pattern.SubexpIndex("value")], m.decimal)
			if rawErr != nil || valueErr != nil || raw.Sign() == 0 {
				continue
			}
			if abs(raw).Cmp(big.NewRat(10, 1)) >= 0 || strings.Count(text, "=") == 1 {
				examples = append(examples, example{raw: raw, value: value, phrase: strings.Trim(match[0], " (:")})
			}
		}
	}
	return examples
}

// readText applies what a cell of free text says of the value, and marks the cell if it may say more.
func (m *mapping) readText(d *draft, column int) error {
	text := d.row.cell(column)
	isName := slices.Contains(m.names, column) || slices.Contains(m.descriptions, column)
	if blank(text) {
		return nil
	}
	if !isName && d.offset == "" && phrases().offset.MatchString(text) {
		return fmt.Errorf("`%.80s` speaks of an offset; give that a column, or add the point with its `offset`", text)
	}
	if !isName && spanWords().unread.MatchString(text) && d.isInteger() && len(d.factors) == 0 {
		return fmt.Errorf("`%.80s` gives two ranges, from which no scale can be told; give the scale a column", text)
	}
	rest := text
	// The decimals or resolution of a float are its precision, so they are only reported.
	s := m.readStatement(text)
	if d.isInteger() {
		d.factors = append(d.factors, s.factors...)
		d.unit = cmp.Or(d.unit, s.unit)
		rest = s.rest
		for _, e := range m.readExamples(rest) {
			d.examples = append(d.examples, e)
			rest = strings.Replace(rest, e.phrase, " ", 1)
		}
	} else if len(s.factors) > 0 {
		d.unread = append(d.unread, column)
		return nil
	}
	order := phrases().order.FindString(rest)
	rest = phrases().order.ReplaceAllString(rest, "")
	signed := column != m.nameColumn(d.row) && phrases().signed.MatchString(text) && d.bit == nil
	if signed && d.untyped {
		d.kind = strings.TrimPrefix(d.kind, "u")
	}
	signUnused := signed && strings.HasPrefix(d.kind, "uint")
	if signUnused || d.leavesOrderUnused(order) || d.maySayMore(rest, isName) {
		d.unread = append(d.unread, column)
	}
	return nil
}

// leavesOrderUnused reports whether a phrase may swap the bytes of a point that takes no order from its text.
func (d *draft) leavesOrderUnused(phrase string) bool {
	if phrase == "" || oneOf(orderOf(phrase), "ABCD", "CDAB") {
		return false
	}
	return d.registers() == 1 || d.length > 0 || d.row.wordOrder != ""
}

// maySayMore reports whether what is left of a name or a note could still change the value.
func (d *draft) maySayMore(rest string, isName bool) bool {
	words := phrases()
	switch {
	case d.isInteger() && d.half == "" && words.typeWords.MatchString(rest):
		return true
	case d.bit == nil && words.spelledOut.MatchString(rest):
		return true
	case isName:
		return words.telling.MatchString(rest)
	case d.bit == nil && len(d.factors) == 0 && words.noteWords.MatchString(rest):
		return true
	}
	return words.number.MatchString(rest)
}
