package conf

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/message"
)

// Schema is the part of JSON Schema, draft 7, that describes what Decode takes. The zero Schema takes anything.
type Schema struct {
	Dialect     string `json:"$schema,omitempty"`
	Ref         string `json:"$ref,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Type    []string `json:"type,omitempty"`
	Enum    []string `json:"enum,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
	Minimum *float64 `json:"minimum,omitempty"`
	Maximum *float64 `json:"maximum,omitempty"`

	Items      *Schema            `json:"items,omitempty"`
	Properties map[string]*Schema `json:"properties,omitempty"`
	Required   []string           `json:"required,omitempty"`
	// Others describes the keys that are not among the Properties.
	Others *Schema `json:"additionalProperties,omitempty"`

	AnyOf       []*Schema          `json:"anyOf,omitempty"`
	AllOf       []*Schema          `json:"allOf,omitempty"`
	If          *Schema            `json:"if,omitempty"`
	Then        *Schema            `json:"then,omitempty"`
	Definitions map[string]*Schema `json:"definitions,omitempty"`

	never bool
}

// MarshalJSON writes a schema that takes nothing as false, which editors report as an unknown key.
func (s *Schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type plain Schema
	return json.Marshal((*plain)(s))
}

// SchemaOf describes what Decode takes for a value of the example's type.
func SchemaOf(example any) *Schema { return schemaOf(reflect.TypeOf(example), Field{}) }

// Ref stands for one of the root's Definitions.
func Ref(name string) *Schema { return &Schema{Ref: "#/definitions/" + name} }

// MapOf takes keys of any name.
func MapOf(value *Schema) *Schema { return &Schema{Type: []string{"object", "null"}, Others: value} }

// ListOf takes a list or, as Items does, a single item.
func ListOf(item *Schema) *Schema {
	return &Schema{AnyOf: []*Schema{{Type: []string{"array"}, Items: item}, item}}
}

// Refine replaces the schema of a key, and keeps its description.
func (s *Schema) Refine(key string, with *Schema) {
	with.Description = s.Properties[key].Description
	s.Properties[key] = with
}

// Partial makes every key of s optional, to any depth.
func (s *Schema) Partial() *Schema {
	s.Required = nil
	for _, property := range s.Properties {
		property.Partial()
	}
	return s
}

func scalarSchema() *Schema { return &Schema{Type: []string{"string", "number", "boolean", "null"}} }

// notation takes the given types, and text that matches pattern or holds a variable.
func notation(pattern string, types ...string) *Schema {
	return &Schema{Type: append(types, "string", "null"), Pattern: `^\s*(` + pattern + `)\s*$|\$\{`}
}

func schemaOf(t reflect.Type, f Field) *Schema {
	if t == nil {
		return &Schema{}
	}
	switch reflect.New(t).Interface().(type) {
	case *Node, Unmarshaler:
		return &Schema{}
	case *time.Duration:
		return notation(`\+?([0-9.]+ *(ns|us|µs|μs|ms|s|m|h) *)+|[0-9.]+ *d|0`, "integer").within("0", "0")
	case *Size:
		return notation(`[0-9.]+ *[A-Za-z]{0,3}`, "number").within("0", "")
	case *message.Value, *File, encoding.TextUnmarshaler:
		return scalarSchema()
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), f)
	case reflect.Struct:
		return structSchema(t)
	case reflect.Slice:
		return ListOf(schemaOf(t.Elem(), f))
	case reflect.Map:
		return MapOf(schemaOf(t.Elem(), f))
	case reflect.String:
		if f.Enum == nil {
			return scalarSchema()
		}
		// Editors complete from the first; the second takes any case.
		return &Schema{AnyOf: []*Schema{{Enum: f.Enum}, notation(anyCase(f.Enum...), literalTypes(f.Enum)...)}}
	case reflect.Bool:
		return notation(anyCase("true", "false", "yes", "no", "on", "off"), "boolean")
	case reflect.Float32, reflect.Float64:
		return notation(`[-+.0-9][-+.0-9A-Fa-fXx_]*`, "number").within(f.Min, f.Max)
	default:
		if reflect.Zero(t).CanUint() && f.Min+f.Max == "" {
			f.Min = "0"
			f.Max = fmt.Sprint(^uint64(0) >> (64 - t.Bits()))
		}
		return notation(`[-+0-9][0-9A-Fa-fXx_]*`, "integer").within(f.Min, f.Max)
	}
}

func structSchema(t reflect.Type) *Schema {
	s := MapOf(&Schema{never: true})
	s.Properties = map[string]*Schema{"<<": {Description: "Takes the keys of another mapping."}}
	for _, f := range Fields(t) {
		property := schemaOf(f.Type, f)
		property.Description = f.Doc
		s.Properties[f.Name] = property
		if f.isSecret() {
			file := scalarSchema()
			file.Description = "A file that holds `" + f.Name + "`."
			s.Properties[f.Name+"_file"] = file
		} else if f.Required {
			s.Required = append(s.Required, f.Name)
		}
	}
	return s
}

func (s *Schema) within(low, high string) *Schema {
	if x, err := strconv.ParseFloat(low, 64); err == nil {
		s.Minimum = &x
	}
	if x, err := strconv.ParseFloat(high, 64); err == nil {
		s.Maximum = &x
	}
	return s
}

// literalTypes lists what YAML makes of the choices that it does not take as text.
func literalTypes(choices []string) []string {
	var number, boolean []string
	for _, choice := range choices {
		if _, ok := readNumber(choice); ok {
			number = []string{"number"}
		} else if _, ok := ReadBool(choice); ok {
			boolean = []string{"boolean"}
		}
	}
	return append(number, boolean...)
}

// anyCase is a pattern for any of the words. JSON Schema's patterns take no flags.
func anyCase(words ...string) string {
	var b strings.Builder
	for i, word := range words {
		if i > 0 {
			b.WriteByte('|')
		}
		for _, letter := range strings.Split(word, "") {
			fmt.Fprintf(&b, "[%s%s]", strings.ToLower(letter), strings.ToUpper(letter))
		}
	}
	return strings.ReplaceAll(b.String(), "[--]", "-")
}
