package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// notANumber is how C, Python, JavaScript and Arduino print what JSON has no number for.
const notANumber = `(?i:[-+]?(?:\bnan\(\w*\)|\b(?:nan|inf|infinity|ovf|undefined|1\.#(?:inf|ind|qnan)0*)\b))`

// otherNull is how Python, C and Lua print null, and a key whose value was printed as nothing.
const otherNull = `\b(?:None|NULL|nil)\b|:\s*[,}]`

var (
	onlyNotANumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + notANumber + `$`) })
	textOrNoValue  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|` + notANumber + `|` + otherNull)
	})
)

// IsNotANumber reports whether text is NaN, an infinity or the like.
func IsNotANumber(text string) bool { return onlyNotANumber().MatchString(text) }

// ParseJSON reads one document, keeping its numbers exact. Within an object or a list, a bare NaN
// or the like, which firmware prints for a failed measurement, is read as null.
func ParseJSON(data []byte) (any, error) {
	document, err := parseStrictJSON(data)
	if start := bytes.TrimSpace(data); err == nil || len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return document, err
	}
	return parseStrictJSON(textOrNoValue().ReplaceAllFunc(data, func(found []byte) []byte {
		switch found[0] {
		case '"':
			return found
		case ':':
			return append([]byte(":null"), found[len(found)-1])
		}
		return []byte("null")
	}))
}

func parseStrictJSON(data []byte) (document any, _ error) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	err := d.Decode(&document)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("not valid JSON: it ends too soon")
	}
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("not valid JSON: there is more after the first value")
	}
	return document, nil
}

// Path leads into a JSON document. It is written as a.b[0].c, with ["a.b"] for a key that holds a dot.
type Path []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) error {
	rest := string(text)
	if rest == "$" || strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = strings.TrimPrefix(rest[1:], ".")
	}
	*p = Path{}
	for rest != "" {
		var step string
		var ok bool
		switch {
		case strings.HasPrefix(rest, `["`), strings.HasPrefix(rest, `['`):
			step, rest, ok = strings.Cut(rest[2:], rest[1:2]+"]")
		case rest[0] == '[':
			step, rest, ok = strings.Cut(rest[1:], "]")
			_, err := strconv.ParseUint(step, 10, 31)
			ok = ok && err == nil
		default:
			end := strings.IndexAny(rest+".", ".[")
			step = rest[:end]
			rest = rest[end:]
			ok = end > 0
		}
		if !ok {
			return errors.New(`expected a path such as meter.phases[0].volts, with ["a.b"] for a key that holds a dot`)
		}
		*p = append(*p, step)
		rest = strings.TrimPrefix(rest, ".")
	}
	return nil
}

// In returns the part of a document that p leads to.
func (p Path) In(document any) (_ any, found bool) {
	for _, step := range p {
		switch container := document.(type) {
		case map[string]any:
			document, found = container[step]
			if !found {
				return nil, false
			}
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(container) {
				return nil, false
			}
			document = container[i]
		default:
			return nil, false
		}
	}
	return document, true
}

// Value returns the value that p leads to, which is Absent if there is none, and Bad for null.
func (p Path) Value(document any) message.Value {
	part, found := p.In(document)
	if !found {
		return message.Value{}
	}
	switch x := part.(type) {
	case nil:
		return register.NoValue
	case bool:
		return message.BoolValue(x)
	case string:
		return message.TextValue(x)
	case json.Number:
		return numberValue(string(x))
	}
	var v message.Value
	data, _ := json.Marshal(part)
	_ = v.UnmarshalJSON(data)
	return v
}

// numberValue gives a whole number that would lose digits as text, since one so long is an id, such as a SIM's.
func numberValue(digits string) message.Value {
	v, err := message.ParseNumber(digits)
	if err != nil {
		return message.BadValue(err.Error())
	}
	if v.Kind() == message.Float64 && !strings.ContainsAny(digits, ".eE") && v.String() != digits {
		return message.TextValue(strings.Clone(digits))
	}
	return v
}
