package payload

import (
	"regexp"
	"slices"
	"strconv"
	"sync"

	"tidegate/internal/conf"
)

// Template is bytes to send, with places for a value and a checksum.
type Template []part

// part is some bytes and the placeholder, if any, that follows them.
type part struct {
	literal []byte
	name    string
	layout  layout
}

// layout is what follows the colon in {value:+07.2f}.
type layout struct {
	verb          string // "", json, binary, d, f, x or X
	sign, zeros   bool
	width, places int
}

var (
	placeholder   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{([a-z]+)(?::([\w.+%-]*))?\}`) })
	layoutPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\+?)(0?)(\d{0,2})(?:([dxX])|\.(\d{1,2})f)$`)
	})
)

// NewTemplate finds the placeholders in text, and records any but the allowed ones at n.
// A seal allows {checksum}. Other braces are left alone, so JSON needs no escaping.
func NewTemplate(n conf.Node, text []byte, seal Seal, allowed ...string) (t Template) {
	if seal != nil {
		allowed = append(allowed, "checksum")
	}
	for {
		at := placeholder().FindSubmatchIndex(text)
		if at == nil {
			return append(t, part{literal: text})
		}
		p := part{literal: text[:at[0]], name: string(text[at[2]:at[3]])}
		switch {
		case p.name == "checksum" && !slices.Contains(allowed, p.name):
			n.Errorf("{checksum} needs a `checksum` in the `frame` of a serial device")
		case !slices.Contains(allowed, p.name):
			n.Errorf("{%s} has no meaning here%s", p.name, conf.Suggest(p.name, allowed))
		case at[4] >= 0:
			p.layout = parseLayout(n, string(text[at[4]:at[5]]))
		}
		t = append(t, p)
		text = text[at[1]:]
	}
}

// HasPlaceholder reports whether a template would not send text as it is.
func HasPlaceholder(text string) bool { return placeholder().MatchString(text) }

func parseLayout(n conf.Node, text string) layout {
	if text == "json" || text == "binary" {
		return layout{verb: text}
	}
	m := layoutPattern().FindStringSubmatch(text)
	if m == nil {
		n.Errorf("`%s` is not a layout; use one such as {value:.1f}, {value:04d}, {value:02X}, {value:json} or {value:binary}",
			text)
		return layout{}
	}
	l := layout{verb: m[4], sign: m[1] != "", zeros: m[2] != ""}
	l.width, _ = strconv.Atoi(m[3])
	if l.verb == "" {
		l.verb = "f"
		l.places, _ = strconv.Atoi(m[5])
	}
	return l
}

func (t Template) hasValue() bool {
	return slices.ContainsFunc(t, func(p part) bool { return p.name == "value" })
}

// Seal appends the checksum of the bytes so far.
type Seal func([]byte) []byte

// Fixed returns the bytes of a template that has no place for a value.
func (t Template) Fixed(seal Seal) []byte {
	b, _ := t.render(seal, func(layout) ([]byte, error) { return nil, nil })
	return b
}

func (t Template) render(seal Seal, value func(layout) ([]byte, error)) (b []byte, _ error) {
	for _, p := range t {
		b = append(b, p.literal...)
		switch {
		case p.name == "checksum" && seal != nil:
			b = seal(b)
		case p.name == "value":
			text, err := value(p.layout)
			if err != nil {
				return nil, err
			}
			b = append(b, text...)
		}
	}
	return b, nil
}
