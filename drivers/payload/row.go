package payload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Limits on what Flatten makes of a document.
const (
	MaxValues = 1000
	maxDepth  = 8 // deeper objects stay whole
)

// ErrTooManyValues says that values were left out of a row.
var ErrTooManyValues = fmt.Errorf("it holds over %d values, and the rest were left out", MaxValues)

var errEmptyKey = errors.New("an empty key cannot name a point")

// Row is values that have their names with them.
type Row struct {
	Names  []string
	Values []message.Value
}

// Add appends a value, unless it is Absent.
func (r *Row) Add(name string, v message.Value) {
	if v.Kind() != message.Absent {
		r.Names = append(r.Names, name)
		r.Values = append(r.Values, v)
	}
}

// Set replaces or adds a value, unless it is Absent.
func (r *Row) Set(name string, v message.Value) {
	if i := slices.Index(r.Names, name); i < 0 {
		r.Add(name, v)
	} else if v.Kind() != message.Absent {
		r.Values[i] = v
	}
}

// Get returns the named value, or Absent.
func (r *Row) Get(name string) message.Value {
	if i := slices.Index(r.Names, name); i >= 0 {
		return r.Values[i]
	}
	return message.Value{}
}

// Delete removes the named value, if there is one.
func (r *Row) Delete(name string) {
	if i := slices.Index(r.Names, name); i >= 0 {
		r.Names = slices.Delete(r.Names, i, i+1)
		r.Values = slices.Delete(r.Values, i, i+1)
	}
}

// Flatten adds a value for each key of an object, joining nested keys with dots after prefix. Anything but
// an object is added under prefix itself. The error is about values that were left out; the others are added.
func (r *Row) Flatten(prefix string, document any) error {
	f := flattener{row: r}
	f.add(prefix, document, 0)
	return f.err
}

type flattener struct {
	row    *Row
	dotted bool // a key has held a dot, so two values may have one name
	err    error
}

func (f *flattener) add(name string, document any, depth int) {
	object, ok := document.(map[string]any)
	if !ok || depth == maxDepth || len(name) > conf.MaxName {
		f.addValue(name, document)
		return
	}
	if name != "" {
		name += "."
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		f.dotted = f.dotted || strings.Contains(key, ".")
		if name+key == "" {
			f.err = cmp.Or(f.err, errEmptyKey)
			continue
		}
		f.add(name+key, object[key], depth+1)
	}
}

func (f *flattener) addValue(name string, document any) {
	switch {
	case len(f.row.Names) >= MaxValues:
		f.err = ErrTooManyValues
	case !conf.ValidName(name):
		f.err = cmp.Or(f.err, fmt.Errorf("%.40q cannot name a point", name))
	case f.dotted && slices.Contains(f.row.Names, name):
		twice := fmt.Errorf("two values would be named %.40q", name)
		f.row.Set(name, message.BadValue(twice.Error()))
		f.err = cmp.Or(f.err, twice)
	default:
		f.row.Add(name, Path{}.Value(document))
	}
}
