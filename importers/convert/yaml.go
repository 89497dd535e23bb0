package convert

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v4"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Map is YAML keys and values, in turn and in order. Values are of the types in
// this package, string, bool, int, time.Duration, message.Value, or slices of them.
type Map []any

// Flow is a Map that is written on one line.
type Flow []any

// Code is text in which the config reader leaves `${...}` alone.
type Code string

// Set adds a key unless its value is empty.
func (m *Map) Set(key string, value any) {
	if !empty(value) {
		*m = append(*m, key, value)
	}
}

func empty(value any) bool {
	if v, ok := value.(message.Value); ok {
		return !v.Good()
	}
	v := reflect.ValueOf(value)
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.String) && v.Len() == 0
}

// Set adds a key unless its value is empty.
func (f *Flow) Set(key string, value any) { (*Map)(f).Set(key, value) }

// Text is the flow as YAML, for a report.
func (f Flow) Text() string {
	text, _ := dump(f)
	return strings.TrimSpace(string(text))
}

func dump(value any) ([]byte, error) {
	return yaml.Dump(node(value), yaml.WithIndent(2), yaml.WithLineWidth(-1))
}

func node(value any) *yaml.Node {
	switch v := value.(type) {
	case Map:
		y := &yaml.Node{Kind: yaml.MappingNode}
		for pair := range slices.Chunk(v, 2) {
			y.Content = append(y.Content, text(pair[0].(string)), node(pair[1]))
		}
		return y
	case Flow:
		y := node(Map(v))
		y.Style = yaml.FlowStyle
		return y
	case []Map:
		return list(v, 0)
	case []Flow:
		return list(v, 0)
	case []string:
		return list(v, yaml.FlowStyle)
	case []int:
		return list(v, yaml.FlowStyle)
	case Code:
		y := text(string(v))
		if strings.Contains(y.Value, "\n") {
			y.Style = yaml.LiteralStyle
		}
		return y
	case string:
		return text(conf.Literal(v))
	case time.Duration:
		return text(v.String())
	case message.Value:
		if !v.Good() {
			return text("")
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

func text(s string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	if s == "<<" || strings.ContainsFunc(s, unicode.IsControl) {
		y.Style = yaml.DoubleQuotedStyle
	}
	return y
}

func list[T any](items []T, style yaml.Style) *yaml.Node {
	y := &yaml.Node{Kind: yaml.SequenceNode, Style: style}
	for _, item := range items {
		y.Content = append(y.Content, node(item))
	}
	return y
}
