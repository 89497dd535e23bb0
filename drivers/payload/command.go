package payload

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Command is how a point is written: by one template, or by one for each value.
// Fill in the exported fields and then call Declare.
type Command struct {
	Selector *Selector // gives the point's type and scaling
	Allow    Pattern   // the texts that may be written, in place of plain words
	Marks    [][]byte  // what a value written as text must never contain
	Seal     Seal

	template Template
	choices  map[string]Template
	whole    *regexp.Regexp // Allow, anchored
}

// Declare gives c the `command` or `commands` of the point at n, and records problems there.
// With neither, the value alone is sent.
func Declare[Text ~string | ~[]byte](c *Command, n conf.Node, command Text, commands map[string]Text) {
	switch {
	case len(commands) == 0 && len(command) == 0:
		command = Text("{value}")
	case len(commands) > 0 && len(command) > 0:
		n.Errorf("give `command` or `commands`, not both")
	case len(commands) > 0:
		c.choices = map[string]Template{}
		for value, text := range commands {
			c.choices[value] = NewTemplate(n.Get("commands").Get(value), []byte(text), c.Seal)
		}
	}
	c.template = NewTemplate(n.Get("command"), []byte(command), c.Seal, "value")
	c.check(n)
}

func (c *Command) check(n conf.Node) {
	if c.Allow.re != nil {
		c.whole, _ = regexp.Compile(`^(?:` + c.Allow.re.String() + `)$`)
	}
	for _, p := range c.template {
		binary := p.layout.verb == "binary"
		switch {
		case p.name != "value":
		case binary && !c.Selector.binary:
			n.Errorf("{value:binary} needs the point to have a binary `type`, such as uint16")
		case !binary && c.Selector.binary:
			n.Errorf("a point with a binary `type` is written with {value:binary}")
		case binary && c.Selector.codec.Partial():
			n.Errorf("a part of a field cannot be written, since the rest is not known")
		}
	}
}

// Render returns the bytes that set the point to v. It rounds only with `round`, and
// refuses text that could be taken for a part of the command.
func (c *Command) Render(v message.Value) (b []byte, err error) {
	switch {
	case c.choices != nil:
		b, err = c.choose(v)
	case c.template.hasValue():
		b, err = c.template.render(c.Seal, func(l layout) ([]byte, error) { return c.format(v, l) })
	case v.Equal(message.BoolValue(true)) || v.Equal(message.IntValue(1)):
		b = c.template.Fixed(c.Seal)
	default:
		err = errors.New("the point's command has no {value}; write true to send it")
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", drivers.ErrInvalidValue, err)
	}
	return b, err
}

// ReadsAs is a drivers.ReadsAs.
func (c *Command) ReadsAs(v message.Value) (read, held message.Value, _ error) {
	if _, err := c.Render(v); err != nil {
		return v, v, err
	}
	var l layout
	for _, p := range c.template {
		if p.name == "value" {
			l = p.layout
		}
	}
	s := c.Selector
	switch {
	case l.verb == "binary":
		return s.codec.ReadsAs(v)
	case s.As == "text":
		return message.TextValue(v.String()), v, nil
	case s.As == "number" || s.As == "base16":
		if _, written, err := c.raw(v, l); err == nil && written.IsNumber() {
			held, err := s.meaning.Holds(written, v)
			return s.meaning.Decode(written), held, err
		}
	}
	return v, v, nil
}

func (c *Command) choose(v message.Value) ([]byte, error) {
	t, ok := c.choices[v.String()]
	if on, err := register.Bool(v); !ok && err == nil {
		t, ok = c.choices[message.BoolValue(on).String()]
	}
	if !ok {
		return nil, fmt.Errorf("the point takes one of: %s", strings.Join(slices.Sorted(maps.Keys(c.choices)), ", "))
	}
	return t.Fixed(c.Seal), nil
}

func (c *Command) format(v message.Value, l layout) ([]byte, error) {
	if s := c.Selector; s.binary {
		b := make([]byte, s.codec.Size())
		return b, s.codec.Encode(b, v)
	}
	text, err := c.text(v, l)
	for _, mark := range c.Marks {
		if err == nil && len(mark) > 0 && bytes.Contains([]byte(text), mark) {
			err = fmt.Errorf("%.40q contains %q, which marks a frame", text, mark)
		}
	}
	return []byte(text), err
}

func (c *Command) text(v message.Value, l layout) (string, error) {
	s := c.Selector
	switch {
	case s.As == "bool":
		on, err := register.Bool(v)
		if l.verb == "json" {
			return message.BoolValue(on).String(), err
		}
		if err != nil {
			return "", err
		}
		return l.number(big.NewRat(message.BoolValue(on).Int(), 1))
	case s.As == "number" || s.As == "base16" || !l.free():
		return c.number(v, l)
	case s.As == "text" && v.Kind() != message.JSON:
		v = message.TextValue(v.String())
	}
	text := v.String()
	switch {
	case c.Allow.re != nil && (c.whole == nil || !c.whole.MatchString(text) || strings.ContainsFunc(text, unicode.IsControl)):
		return "", fmt.Errorf("%.40q does not match the point's `allow`, or has control characters", text)
	case v.Kind() == message.JSON && s.As != "json":
		return "", errors.New("the point takes a single value")
	case l.verb == "json":
		return string(v.AppendJSON(nil)), nil
	case c.Allow.re == nil && (text == "" || strings.ContainsFunc(text, notPlain)):
		return "", fmt.Errorf("%.40q is not made of letters, digits and . _ + - alone; the point's `allow` can permit more", text)
	}
	return text, nil
}

func notPlain(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._+-", r)
}

// raw returns the number that stands for v, and that number as the layout writes it, if a value can hold it.
func (c *Command) raw(v message.Value, l layout) (raw *big.Rat, written message.Value, err error) {
	s := c.Selector
	raw, err = s.meaning.Encode(v)
	if err != nil {
		return nil, written, err
	}
	if s.Round != nil {
		raw.SetString(raw.FloatString(l.decimals()))
	}
	if number, parseErr := message.ParseNumber(raw.FloatString(l.decimals())); parseErr == nil {
		written = number
		_, err = s.meaning.Holds(number, v)
	}
	return raw, written, err
}

func (c *Command) number(v message.Value, l layout) (string, error) {
	s := c.Selector
	raw, _, err := c.raw(v, l)
	if err != nil {
		return "", err
	}
	if s.As == "base16" && l.verb == "" {
		l.verb = "X"
	}
	text, err := l.number(raw)
	if s.dialect.DecimalComma && l.verb != "json" {
		text = strings.Replace(text, ".", ",", 1)
	}
	return text, err
}

// maxPlaces is the most decimals that a number without a layout is written with.
const maxPlaces = 12

func (l layout) free() bool { return l.verb == "" || l.verb == "json" }

func (l layout) decimals() int {
	if l.free() {
		return maxPlaces
	}
	return l.places
}

// number overlooks the noise of binary arithmetic, as in 0.1 × 3, but rounds nothing else.
func (l layout) number(r *big.Rat) (string, error) {
	l.places = l.decimals()
	digits := new(big.Rat).Abs(r).FloatString(l.places)
	written, _ := new(big.Rat).SetString(digits)
	miss, _ := new(big.Rat).Sub(written, new(big.Rat).Abs(r)).Float64()
	// Noise lies beside a short number. A third does not.
	size, _ := written.Float64()
	if places, _ := written.FloatPrec(); max(miss, -miss) > min(1e-15*size, 1e-9) || miss != 0 && places > 9 {
		return "", fmt.Errorf("%s cannot be written exactly with %d decimals",
			strings.TrimRight(r.FloatString(maxPlaces+3), "0"), l.places)
	}
	switch {
	case l.free():
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	case l.verb == "x" || l.verb == "X":
		if r.Sign() < 0 {
			return "", errors.New("a negative number cannot be written in hex digits")
		}
		digits = fmt.Sprintf("%"+l.verb, written.Num())
	}
	sign := ""
	if r.Sign() < 0 {
		sign = "-"
	} else if l.sign {
		sign = "+"
	}
	spare := l.width - len(sign) - len(digits)
	switch {
	case spare < 0 && l.width > 0:
		return "", fmt.Errorf("%.40s does not fit in %d characters", sign+digits, l.width)
	case l.zeros:
		return sign + strings.Repeat("0", max(spare, 0)) + digits, nil
	default:
		return strings.Repeat(" ", max(spare, 0)) + sign + digits, nil
	}
}
