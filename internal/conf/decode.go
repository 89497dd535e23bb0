package conf

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tidegate/internal/message"
)

// Unmarshaler is a type that decodes itself.
type Unmarshaler interface{ UnmarshalConf(Node) }

// Field describes one key of a settings struct, from its tags:
//
//	yaml:"name" or yaml:"name,required"
//	yaml:"name,number"  a message.Value that is a number even in quotes
//	doc:"one sentence for editors and reference pages"
//	enum:"a,b,c"   the choices of a string, matched in any case
//	range:"1,247"  the bounds of a number, duration or size; either may be empty
//
// The fields of an embedded struct count as its holder's.
type Field struct {
	Name, Doc string
	Required  bool
	Number    bool
	Enum      []string
	Min, Max  string
	Type      reflect.Type
	Index     []int
}

var fieldCache sync.Map // reflect.Type → []Field

// Fields lists the keys of a settings struct.
func Fields(t reflect.Type) []Field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]Field)
	}
	var fields []Field
	for _, sf := range reflect.VisibleFields(t) {
		name, option, _ := strings.Cut(sf.Tag.Get("yaml"), ",")
		if name == "" {
			continue
		}
		f := Field{Name: name, Doc: sf.Tag.Get("doc"), Required: option == "required", Type: sf.Type, Index: sf.Index}
		f.Number = option == "number"
		if enum := sf.Tag.Get("enum"); enum != "" {
			f.Enum = strings.Split(enum, ",")
		}
		f.Min, f.Max, _ = strings.Cut(sf.Tag.Get("range"), ",")
		fields = append(fields, f)
	}
	fieldCache.Store(t, fields)
	return fields
}

// Decode fills *into from n, and reports whether it found no mistake. What n
// leaves out keeps its value, so set defaults first. It handles strings, bools,
// numbers, durations, the types of this package, message.Value (any literal),
// Node (kept for later), pointers, slices, maps, Unmarshalers,
// encoding.TextUnmarshalers, and structs tagged as Field describes.
func (n Node) Decode(into any) bool {
	before := n.doc.errorCount
	n.decode(reflect.ValueOf(into).Elem(), Field{})
	return n.doc.errorCount == before
}

// DecodeKind is Decode for a struct that shares its mapping with exactly one
// key out of kinds, such as a device's driver. It returns that key's entry.
func (n Node) DecodeKind(into any, what string, kinds []string) (kind Entry, ok bool) {
	before := n.doc.errorCount
	found := n.decodeStruct(reflect.ValueOf(into).Elem(), kinds)
	switch {
	case !n.mayDecode():
	case len(found) > 1:
		found[1].Key.Errorf("a %s cannot be both `%s` and `%s`", what, found[0].Name, found[1].Name)
	case len(found) == 1:
		return found[0], true
	case n.doc.errorCount == before:
		n.Errorf("this %s needs one of: %s", what, strings.Join(kinds, ", "))
	}
	return Entry{}, false
}

func (n Node) decode(v reflect.Value, f Field) {
	if node, ok := v.Addr().Interface().(*Node); ok {
		*node = n
		return
	}
	if !n.Present() && (v.Kind() != reflect.Struct || len(Fields(v.Type())) == 0) {
		return
	}
	if n.decodeKnown(v.Addr().Interface(), f) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		n.decode(v.Elem(), f)
	case reflect.Struct:
		n.decodeStruct(v, nil)
	case reflect.Slice:
		items := n.Items()
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			item.decode(v.Index(i), f)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range n.Entries() {
			key := reflect.New(v.Type().Key()).Elem()
			value := reflect.New(v.Type().Elem()).Elem()
			before := n.doc.errorCount
			e.Key.decode(key, Field{})
			if n.doc.errorCount == before && v.MapIndex(key).IsValid() {
				e.Key.Errorf("`%s` is another way to write a key that is already set", e.Name)
			}
			e.Value.decode(value, f)
			v.SetMapIndex(key, value)
		}
	case reflect.String:
		n.decodeString(v, f.Enum)
	case reflect.Bool:
		b, _ := parse(n, "true or false", ReadBool)
		v.SetBool(b)
	default:
		n.decodeNumber(v, f)
	}
}

// decodeKnown handles the types that have a notation of their own.
func (n Node) decodeKnown(into any, f Field) bool {
	switch p := into.(type) {
	case Unmarshaler:
		p.UnmarshalConf(n)
	case *message.Value:
		if f.Number {
			*p, _ = parse(n, "a number, written with a decimal point", readNumber)
		} else {
			*p, _ = n.literal()
		}
	case *time.Duration:
		*p, _ = within(n, f, "a duration such as 500ms, 10s or 2h", ReadDuration)
	case *Size:
		*p, _ = within(n, f, "a size such as 512KiB or 1GiB", readSize)
	case *Code:
		*p = n.code()
		if n.IsMapping() || n.IsList() {
			n.expected("text; put it in quotes")
		}
	case *Secret:
		*p = n.secret()
	case *Path:
		path, _ := n.path()
		*p = Path(path)
	case *File:
		*p, _ = n.file()
	case encoding.TextUnmarshaler:
		n.decodeText(p)
	default:
		return false
	}
	return true
}

func (n Node) decodeStruct(v reflect.Value, kinds []string) (found []Entry) {
	fields := Fields(v.Type())
	given := make([]bool, len(fields))
	entries := n.entriesIn(new(few)[:])
	for at, e := range entries {
		if slices.Contains(kinds, e.Name) {
			found = append(found, e)
			continue
		}
		i := fieldFor(fields, e.Name)
		switch {
		case i < 0:
			known := slices.Clone(kinds)
			for _, f := range fields {
				known = append(known, f.Name)
			}
			e.Key.Unknown("key", e.Name, known)
			continue
		case fields[i].isSecret() && misreadSecret(e, entries[at+1:]):
			return found
		case given[i]:
			e.Key.Errorf("give `%s` or `%[1]s_file`, not both", fields[i].Name)
		case e.Value.Blank() && !fields[i].Required && !fields[i].mayBeBlank():
			e.Key.Errorf("`%s` has no value; give it one, or leave the key out", e.Name)
		case fields[i].Name == e.Name:
			e.Value.decode(v.FieldByIndex(fields[i].Index), fields[i])
		case e.Value.Present():
			data, _ := e.Value.file()
			text := strings.TrimRight(string(data), "\r\n")
			hide(text)
			// A secret is sent to a server, which a private key must never be.
			if strings.Contains(text, "PRIVATE KEY-----") {
				e.Value.Errorf("`%s` names a private key, which belongs under `tls`", e.Name)
			}
			v.FieldByIndex(fields[i].Index).SetString(text)
		}
		given[i] = e.Value.Present()
	}
	for i := range fields {
		f := &fields[i]
		if given[i] {
			continue
		}
		if f.Required && (n.IsMapping() || !n.Present()) {
			n.Errorf("`%s` is missing", f.Name)
		}
		if f.Type == reflect.TypeFor[Node]() {
			v.FieldByIndex(f.Index).Set(reflect.ValueOf(Node{doc: n.doc, at: n.at, key: f.Name}))
		}
	}
	return found
}

// fieldFor returns the index of the field that a key sets, or -1.
func fieldFor(fields []Field, key string) int {
	secret, inFile := strings.CutSuffix(key, "_file")
	for i := range fields {
		if f := &fields[i]; f.Name == key || inFile && f.Name == secret && f.isSecret() {
			return i
		}
	}
	return -1
}

func (f Field) isSecret() bool { return f.Type == reflect.TypeFor[Secret]() }

// mayBeBlank is true of sections and free text. For any other key, a value that
// was forgotten would silently become the default: another unit, or no scale.
func (f Field) mayBeBlank() bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t.Kind() {
	case reflect.Struct:
		return t == reflect.TypeFor[Node]() || len(Fields(t)) > 0
	case reflect.String:
		return f.Enum == nil
	default:
		return t.Kind() == reflect.Map
	}
}

func (n Node) decodeString(v reflect.Value, enum []string) {
	text, ok := n.text("text")
	if ok && enum != nil {
		i := slices.IndexFunc(enum, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			n.Unknown(n.key, n.y.Value, enum)
			return
		}
		text = enum[i]
	}
	v.SetString(text)
}

func (n Node) decodeNumber(v reflect.Value, f Field) {
	if v.CanFloat() {
		x, _ := within(n, f, "a number", func(s string) (float64, bool) {
			number, ok := readNumber(s)
			return number.Float(), ok
		})
		v.SetFloat(x)
		return
	}
	if v.CanUint() && f.Min+f.Max == "" && v.Type().Bits() < 64 {
		f.Min = "0"
		f.Max = strconv.FormatUint(1<<v.Type().Bits()-1, 10)
	}
	x, ok := within(n, f, "a whole number", func(s string) (int64, bool) {
		number, ok := readNumber(s)
		switch x := number.Int(); {
		case v.CanUint():
			return x, ok &&
				(number.Kind() == message.Uint || number.Kind() == message.Int && x >= 0) &&
				!v.OverflowUint(uint64(x))
		default:
			return x, ok && number.Kind() == message.Int && !v.OverflowInt(x)
		}
	})
	if ok && v.CanUint() {
		v.SetUint(uint64(x))
	} else if ok {
		v.SetInt(x)
	}
}

// within parses a scalar that must lie in the field's range.
func within[T ~int64 | ~float64](n Node, f Field, what string, read func(string) (T, bool)) (T, bool) {
	switch {
	case f.Min != "" && f.Max != "":
		what += ", from " + f.Min + " to " + f.Max
	case f.Min != "":
		what += ", at least " + f.Min
	case f.Max != "":
		what += ", at most " + f.Max
	}
	return parse(n, what, func(s string) (T, bool) {
		x, ok := read(s)
		if f.Min != "" {
			low, _ := read(f.Min)
			ok = ok && x >= low
		}
		if f.Max != "" {
			high, _ := read(f.Max)
			ok = ok && x <= high
		}
		return x, ok
	})
}
