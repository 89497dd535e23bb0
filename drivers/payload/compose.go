package payload

import (
	"errors"
	"strings"

	"tidegate/internal/message"
)

// Composition is a text with JSON paths in braces, such as {maker}:{info.model}. Its zero value is unset.
type Composition struct {
	literals []string // before each path, and after the last
	paths    []Path
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Composition) UnmarshalText(text []byte) error {
	*c = Composition{}
	for rest := string(text); ; {
		literal, after, hasPath := strings.Cut(rest, "{")
		c.literals = append(c.literals, literal)
		if !hasPath {
			return nil
		}
		name, after, closed := strings.Cut(after, "}")
		if !closed || name == "" || strings.Contains(name, "{") {
			return errors.New("expected a text with JSON paths in braces, such as {maker}:{model}")
		}
		var path Path
		if err := path.UnmarshalText([]byte(name)); err != nil {
			return err
		}
		c.paths = append(c.paths, path)
		rest = after
	}
}

func (c *Composition) given() bool { return c.literals != nil }

// value is Absent or Bad if one of its parts is.
func (c *Composition) value(document any) message.Value {
	var text strings.Builder
	for i, path := range c.paths {
		part := path.Value(document)
		if !part.Good() {
			return part
		}
		text.WriteString(c.literals[i])
		text.WriteString(part.String())
	}
	text.WriteString(c.literals[len(c.paths)])
	return message.TextValue(text.String())
}
