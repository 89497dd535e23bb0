// Package convert has what importers share: a reader that knows which keys were never used,
// a report, a writer of ordered YAML, and the check of a Modbus profile.
package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Object is a JSON object of a source file. One that is absent is empty. A
// value of the wrong type counts as absent, and is recorded for Err.
type Object struct {
	Path string // where it is in its file

	file   *file
	values map[string]any
	used   map[string]bool
}

// maxMistakes is how many are listed for a file.
const maxMistakes = 20

type file struct {
	name   string
	errors []error
}

// Read reads a file that holds one object, as JSON or, if it is named so, YAML.
func Read(path string) (Object, error) {
	data, err := conf.ReadText(path)
	if err != nil {
		return Object{}, err
	}
	if extension := filepath.Ext(path); extension == ".yaml" || extension == ".yml" {
		data, err = yamlToJSON(data)
		if err != nil {
			return Object{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	return Parse(path, data)
}

func yamlToJSON(data []byte) ([]byte, error) {
	var tree any
	if err := yaml.Unmarshal(data, &tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

// ReadAll reads each of the files.
func ReadAll(paths []string) (files []Object, err error) {
	files = make([]Object, len(paths))
	for i, path := range paths {
		files[i], err = Read(path)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Parse reads JSON. name labels its errors.
func Parse(name string, data []byte) (Object, error) {
	line := func(offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return Object{}, fmt.Errorf("%s:%d: not valid JSON: %w", name, line(int(syntax.Offset)), syntax)
	}
	if _, valid, err := transform.Bytes(encoding.UTF8Validator, data); err != nil {
		return Object{}, fmt.Errorf("%s:%d: the file is not UTF-8; save it as that", name, line(valid))
	}
	o := Object{file: &file{name: name}, used: map[string]bool{}}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&o.values) != nil {
		return Object{}, fmt.Errorf("%s: expected a JSON object", name)
	}
	return o, nil
}

// File is the path of the file that o is from.
func (o Object) File() string { return o.file.name }

// Err lists the mistakes found in o's file.
func (o Object) Err() error { return errors.Join(o.file.errors...) }

// Errorf records a mistake at a key.
func (o Object) Errorf(key, format string, args ...any) {
	if len(o.file.errors) >= maxMistakes {
		return
	}
	place := o.file.name
	if path := o.at(key); path != "" {
		place += ": " + path
	}
	o.file.errors = append(o.file.errors, fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...)))
}

func (o Object) at(key string) string { return strings.Trim(o.Path+"."+key, ".") }

// Has reports whether the key is there and not null.
func (o Object) Has(key string) bool { return o.values[key] != nil }

// Require records a mistake for each of the keys that is missing.
func (o Object) Require(keys ...string) {
	for _, key := range keys {
		if !o.Has(key) {
			o.Errorf(key, "is missing")
		}
	}
}

// Keys lists the keys in alphabetical order.
func (o Object) Keys() []string { return slices.Sorted(maps.Keys(o.values)) }

// First returns the first of the keys that o has, or else the first of them all. The others stay unused.
func (o Object) First(keys ...string) string {
	if i := slices.IndexFunc(keys, o.Has); i >= 0 {
		return keys[i]
	}
	return keys[0]
}

// Ignore marks keys as used.
func (o Object) Ignore(keys ...string) {
	for _, key := range keys {
		o.used[key] = true
	}
}

// Unused lists the keys that have not been asked for, leaving out those that are null, false or empty.
func (o Object) Unused() []string {
	return slices.DeleteFunc(o.Keys(), func(key string) bool { return o.used[key] || unset(o.values[key]) })
}

func unset(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	default:
		return v == nil || v == false || v == ""
	}
}

// Raw returns a value as encoding/json gives it, with numbers as json.Number.
func (o Object) Raw(key string) any {
	o.used[key] = true
	return o.values[key]
}

// Peek is Raw without marking the key as used.
func (o Object) Peek(key string) any { return o.values[key] }

// Inherit gives o the keys of parent that it lacks.
func (o Object) Inherit(parent Object, keys ...string) {
	for _, key := range keys {
		v := parent.Raw(key) // which counts as used even if o has its own
		if v != nil && !o.Has(key) {
			o.values[key] = v
		}
	}
}

// Text returns a string, or a number or bool as text.
func (o Object) Text(key, otherwise string) string { return o.text(key, o.Raw(key), otherwise) }

func (o Object) text(key string, value any, otherwise string) string {
	switch v := value.(type) {
	case nil:
	case string:
		return v
	case json.Number, bool:
		return fmt.Sprint(v)
	default:
		o.Errorf(key, "expected a single value")
	}
	return otherwise
}

// Number returns a number, which may be in quotes. It is Absent if there is none.
func (o Object) Number(key string) message.Value {
	text := strings.TrimSpace(o.Text(key, ""))
	if text == "" {
		return message.Value{}
	}
	n, err := message.ParseNumber(text)
	if err != nil {
		o.Errorf(key, "%v", err)
	}
	return n
}

// Int returns a whole number from low to high.
func (o Object) Int(key string, otherwise, low, high int) int {
	n := o.Number(key)
	f := n.Float()
	if f >= float64(low) && f <= float64(high) && f == float64(int(f)) {
		return int(f)
	}
	if n.Good() {
		o.Errorf(key, "expected a whole number from %d to %d, not %v", low, high, n)
	}
	return otherwise
}

// Bool returns true or false.
func (o Object) Bool(key string, otherwise bool) bool {
	b, err := strconv.ParseBool(o.Text(key, strconv.FormatBool(otherwise)))
	if err != nil {
		o.Errorf(key, "expected true or false")
	}
	return b
}

// Object returns a nested object.
func (o Object) Object(key string) Object { return o.object(key, o.Raw(key)) }

func (o Object) object(key string, v any) Object {
	values, ok := v.(map[string]any)
	if !ok {
		values = map[string]any{}
		if v != nil {
			o.Errorf(key, "expected an object")
		}
	}
	return Object{Path: o.at(key), file: o.file, values: values, used: map[string]bool{}}
}

func (o Object) list(key string) []any {
	items, ok := o.Raw(key).([]any)
	if !ok && o.Has(key) {
		o.Errorf(key, "expected a list")
	}
	return items
}

// Objects returns a list of objects.
func (o Object) Objects(key string) (objects []Object) {
	for i, item := range o.list(key) {
		objects = append(objects, o.object(fmt.Sprintf("%s[%d]", key, i), item))
	}
	return objects
}

// Texts returns a list of strings.
func (o Object) Texts(key string) []string {
	texts := []string{}
	for _, item := range o.list(key) {
		if item != nil {
			texts = append(texts, o.text(key, item, ""))
		}
	}
	return texts
}
