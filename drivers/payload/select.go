package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Field says where a point's value is and how it is read. Embed it in a point's settings.
type Field struct {
	register.Format
	From   string      `yaml:"from" doc:"Takes the value of this name from the device's format or match."`
	JSON   Path        `yaml:"json" doc:"Takes the value at this JSON path, such as meter.phases[0].volts."`
	Join   Composition `yaml:"join" doc:"Makes a text of the values at the JSON paths in braces, as in {maker}:{model}; with none it is a constant."`
	Column int         `yaml:"field" range:"-1000,1000" doc:"Takes this field of the split text; 1 is the first and -1 the last."`
	At     *int        `yaml:"at" range:"0,65535" doc:"Takes the bytes at this offset: a binary field, or text if as is given."`
	To     *int        `yaml:"to" range:"-65535,65535" doc:"Ends text that begins with at before this offset, or with the frame; 0 or less counts back from the end of the text."`
	Match  Pattern     `yaml:"match" doc:"Regular expression whose first group is the value."`
	As     string      `yaml:"as" enum:"number,text,bool,base16,hex,json" doc:"How text is read; base16 is a number in hex digits, and hex shows the bytes themselves."`
	Equals string      `yaml:"equals" doc:"Makes the point a bool that is true if the text is this."`
	Bad    Pattern     `yaml:"bad" doc:"Regular expression for the frames in which the device flags this value as not valid."`
}

// Pattern is a regular expression in RE2 syntax, so matching takes linear time. Its zero value is unset.
type Pattern struct{ re *regexp.Regexp }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	p.re, err = regexp.Compile(string(text))
	return err
}

// Regexp is nil if p is unset.
func (p Pattern) Regexp() *regexp.Regexp { return p.re }

// Matches is false if p is unset.
func (p Pattern) Matches(b []byte) bool { return p.re != nil && p.re.Match(b) }

// Given reports whether f says where its value is.
func (f *Field) Given() bool {
	return f.From != "" || f.JSON != nil || f.Join.given() || f.Column != 0 || f.At != nil || f.Match.re != nil
}

// Dialect is how a device writes text. Embed it in the device's settings.
type Dialect struct {
	Split        string `yaml:"split" doc:"What separates fields; by default a comma, and a space stands for any run of blanks."`
	DecimalComma bool   `yaml:"decimal_comma" doc:"Numbers are written as 21,5."`
}

// Selector is a checked Field. It is immutable.
type Selector struct {
	Field
	dialect Dialect
	unit    string
	binary  bool
	codec   register.Codec
	meaning register.Number
}

// Selector checks f, and records problems at n. Without `as`, text is read as
// usual says; if that is empty too, a value keeps the type that it came with.
func (f Field) Selector(n conf.Node, dialect Dialect, unit, usual string) *Selector {
	s := &Selector{Field: f, dialect: dialect, unit: unit}
	s.binary = f.As == "" && f.Equals == "" && f.Match.re == nil && (f.At != nil || f.Type != "" && !f.Given())
	places := 0
	for _, given := range []bool{f.From != "", f.JSON != nil, f.Join.given(), f.Column != 0, f.At != nil} {
		if given {
			places++
		}
	}
	if places > 1 {
		n.Errorf("a point takes only one of `from`, `json`, `join`, `field` and `at`")
	}
	if f.To != nil && (f.At == nil || s.binary || f.Length != 0 || *f.To > 0 && *f.To <= *f.At) {
		n.Errorf("`to` goes with a smaller `at` and an `as`, in place of `length`")
	}
	if s.binary {
		s.codec = f.Codec(n)
		return s
	}
	switch {
	case f.Equals != "":
		usual = "bool"
	case f.Numeric():
		usual = "number"
	case f.Join.given():
		usual = "text"
	}
	s.As = cmp.Or(f.As, usual)
	s.meaning = f.Number(n)
	switch {
	case f.Type != "" || f.Order != "" || f.Bit != nil || f.Bits != 0 || f.BitList != nil:
		n.Errorf("`type`, `order`, `bit`, `bits` and `bit_list` are for a binary field, which has only `at`; " +
			"for text use `as`: number, text, bool, base16, hex or json")
	case f.Length != 0 && f.At == nil:
		n.Errorf("`length` goes with `at`")
	case f.Numeric() && s.As != "number" && s.As != "base16":
		n.Errorf("`scale`, `divide`, `offset`, `round`, `enum` and `valid` are for numbers, not for `as: %s`", s.As)
	case f.Equals != "" && s.As != "bool":
		n.Errorf("`equals` gives a bool, not `as: %s`", s.As)
	case f.Column != 0 && dialect.DecimalComma && cmp.Or(dialect.Split, ",") == ",":
		n.Errorf("with `decimal_comma`, `split` must be something other than a comma")
	}
	return s
}

// End is the length of the shortest frame that holds a binary field, or 0 for other points.
func (s *Selector) End() int {
	if !s.binary || s.At == nil {
		return 0
	}
	return *s.At + s.codec.Size()
}

// Source is one frame or message, and what has been worked out from it so far.
type Source struct {
	Raw   []byte // what offsets count in
	Body  []byte // the text, without any framing
	Named Row

	fields   []string
	parsed   bool
	document any
	err      error
}

// bodyEnd is an offset in Raw. The body is a part of that, so their capacities give its place.
func (src *Source) bodyEnd() int { return min(len(src.Raw), cap(src.Raw)-cap(src.Body)+len(src.Body)) }

// JSON is the body as a document.
func (src *Source) JSON() (any, error) {
	if !src.parsed {
		src.parsed = true
		src.document, src.err = ParseJSON(src.Body)
	}
	return src.document, src.err
}

// SetJSON makes a part of a document stand for the body.
func (src *Source) SetJSON(document any) {
	src.parsed = true
	src.document = document
	src.err = nil
}

// Read returns the point's value, which is Absent if src does not mention it.
// With an error, what is there could not be understood, and the value is Bad.
func (s *Selector) Read(src *Source) (message.Value, error) {
	if s.Bad.Matches(src.Body) {
		return message.BadValue(fmt.Sprintf("flagged by the device: %.40q", bytes.TrimSpace(s.Bad.re.Find(src.Body)))), nil
	}
	return s.interpret(s.locate(src))
}

// UnreadableError says that a point's value was found, and is not of the point's kind.
type UnreadableError struct{ error }

func (e UnreadableError) Unwrap() error { return e.error }

// interpret makes the point's value of what was found at its place.
func (s *Selector) interpret(v message.Value, err error) (message.Value, error) {
	if err == nil && v.Good() && s.Match.re != nil {
		v = s.capture(v.String())
	}
	if err == nil && v.Good() && !s.binary {
		v, err = s.convert(v)
		if err != nil {
			err = UnreadableError{err}
		}
	}
	if err != nil {
		return message.BadValue(err.Error()), err
	}
	if v.Kind() == message.Text {
		// A part of a large payload would keep all of it in memory, while counting only for its own length.
		v = message.TextValue(strings.Clone(v.Text()))
	}
	return v, nil
}

func (s *Selector) locate(src *Source) (message.Value, error) {
	switch {
	case s.From != "":
		return src.Named.Get(s.From), nil
	case s.JSON != nil:
		document, err := src.JSON()
		part, found := s.JSON.In(document)
		if !found {
			return message.Value{}, err
		}
		if digits, ok := part.(json.Number); ok {
			return s.numberIn(string(digits)), err
		}
		return Path{}.Value(part), err
	case s.Join.given():
		document, err := src.JSON()
		return s.Join.value(document), err
	case s.Column != 0:
		return s.column(src)
	case s.At == nil:
		return message.TextValue(string(src.Body)), nil
	}
	end := max(s.End(), *s.At+max(s.Length, 1))
	switch {
	case end > len(src.Raw):
		return message.Value{}, fmt.Errorf("%d bytes are too few for a field that ends at %d", len(src.Raw), end)
	case s.binary:
		return s.codec.Decode(src.Raw[*s.At:]), nil
	case s.To != nil:
		end = min(*s.To, src.bodyEnd())
		if *s.To <= 0 {
			end = src.bodyEnd() + *s.To
		}
		if end <= *s.At {
			return message.Value{}, fmt.Errorf("%.40q has nothing from %d to %d", src.Body, *s.At, *s.To)
		}
	case s.Length == 0:
		end = max(end, src.bodyEnd())
	}
	return message.TextValue(string(src.Raw[*s.At:end])), nil
}

// numberIn reads a JSON number. A point that is text has it as it is written, since version 1.10 is not 1.1.
func (s *Selector) numberIn(digits string) message.Value {
	v := numberValue(digits)
	if s.As == "text" && !slices.ContainsFunc(s.NoValue, v.Equal) {
		return message.TextValue(strings.Clone(digits))
	}
	return v
}

func (s *Selector) column(src *Source) (message.Value, error) {
	if src.fields == nil && s.dialect.Split == " " {
		src.fields = strings.Fields(string(src.Body))
	} else if src.fields == nil {
		src.fields = strings.Split(string(src.Body), cmp.Or(s.dialect.Split, ","))
	}
	i := s.Column - 1
	if s.Column < 0 {
		i = len(src.fields) + s.Column
	}
	if i < 0 || i >= len(src.fields) {
		return message.Value{}, fmt.Errorf("there is no field %d among %d", s.Column, len(src.fields))
	}
	return message.TextValue(src.fields[i]), nil
}

func (s *Selector) capture(text string) message.Value {
	found := s.Match.re.FindStringSubmatchIndex(text)
	if len(found) > 2 {
		found = found[2:]
	}
	for pair := range slices.Chunk(found, 2) {
		if pair[0] >= 0 {
			return message.TextValue(text[pair[0]:pair[1]])
		}
	}
	return message.Value{}
}
