//go:build !slim

package script

import (
	"encoding/json"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"

	"tidegate/internal/message"
)

// maxSafe is the largest integer that a JavaScript number holds along with all below it.
const maxSafe = 1<<53 - 1

func define(o *goja.Object, name string, v goja.Value) {
	_ = o.DefineDataProperty(name, v, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE)
}

// body returns msg: as a row if it can be one, unless the script is known to use the whole of it.
func (r *interpreter) body(m Message, whole bool) goja.Value {
	fields := m.Fields
	if m.Row.Schema != nil {
		if _, bare := m.Row.Schema.Slot(WholeBody); !bare && !whole {
			r.row = r.newRow(m.Row)
			return r.row.proxy
		}
		fields = m.Row.Fields()
	}
	if len(fields) == 1 && fields[0].Name == WholeBody {
		return r.script(fields[0].Value)
	}
	msg := r.vm.NewObject()
	r.populate(msg, fields)
	return msg
}

// throwBad is what reading a bad value does. As undefined it would compare false with anything, and so could clear an alarm.
func (r *interpreter) throwBad(name string, v message.Value) { r.throw("`%s` is %v", name, v) }

func (r *interpreter) populate(msg *goja.Object, fields []message.Field) {
	for _, f := range fields {
		if f.Value.Good() {
			define(msg, f.Name, r.script(f.Value))
		} else if f.Value.Kind() == message.Bad {
			get := r.vm.ToValue(func(goja.FunctionCall) goja.Value {
				r.throwBad(f.Name, f.Value)
				return nil
			})
			set := r.vm.ToValue(func(call goja.FunctionCall) goja.Value {
				define(msg, f.Name, call.Argument(0))
				return nil
			})
			_ = msg.DefineAccessorProperty(f.Name, get, set, goja.FLAG_TRUE, goja.FLAG_FALSE)
		}
	}
}

func (r *interpreter) metadata(metadata map[string]string) goja.Value {
	o := r.vm.NewObject()
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		define(o, key, r.vm.ToValue(metadata[key]))
	}
	return o
}

func (r *interpreter) object(v message.Value) goja.Value {
	if v.Kind() != message.JSON {
		return r.vm.NewObject()
	}
	return r.script(v)
}

// script returns v as a script sees it.
func (r *interpreter) script(v message.Value) goja.Value {
	switch v.Kind() {
	case message.Absent, message.Bad:
		return goja.Null()
	case message.Bool:
		return r.vm.ToValue(v.Bool())
	case message.Text:
		return r.vm.ToValue(v.Text())
	case message.JSON:
		decoder := json.NewDecoder(strings.NewReader(v.Text()))
		decoder.UseNumber()
		return r.decode(decoder)
	case message.Int, message.Uint:
		if math.Abs(v.Float()) > maxSafe {
			return r.vm.ToValue(v.Rat().Num())
		}
	}
	return r.vm.ToValue(v.Float())
}

// decode is JSON.parse, except that it keeps large integers exact.
func (r *interpreter) decode(decoder *json.Decoder) goja.Value {
	token, err := decoder.Token()
	if err != nil {
		r.throw("%v", err)
	}
	switch token {
	case json.Delim('['):
		var items []any
		for decoder.More() {
			items = append(items, r.decode(decoder))
		}
		_, _ = decoder.Token()
		return r.vm.NewArray(items...)
	case json.Delim('{'):
		o := r.vm.NewObject()
		for decoder.More() {
			define(o, r.decode(decoder).String(), r.decode(decoder))
		}
		_, _ = decoder.Token()
		return o
	}
	if number, ok := token.(json.Number); ok {
		v, _ := message.ParseNumber(string(number))
		return r.script(v)
	}
	return r.vm.ToValue(token)
}

func nothing(v goja.Value) bool { return v == nil || goja.IsUndefined(v) || goja.IsNull(v) }

// value is the reverse of script.
func (r *interpreter) value(v goja.Value) (result message.Value) {
	switch {
	case nothing(v):
		return result
	case goja.IsNumber(v):
		if f := v.ToFloat(); f != math.Trunc(f) || math.Abs(f) > maxSafe {
			return message.Float64Value(f)
		}
		return message.IntValue(v.ToInteger())
	case goja.IsBigInt(v):
		result, _ = message.ParseNumber(v.Export().(*big.Int).String())
		return result
	case goja.IsString(v) && v.ToString().(goja.String).Length() <= maxResult/6: // it fits however it is escaped
		if text := v.String(); utf8.ValidString(text) {
			return message.TextValue(text)
		}
	case r.vm.ToValue(v.ToBoolean()).SameAs(v):
		return message.BoolValue(v.ToBoolean())
	}
	encoded := r.stringify(goja.FunctionCall{This: goja.Undefined(), Arguments: []goja.Value{v}})
	if nothing(encoded) {
		return result
	}
	text := encoded.String()
	if len(text) > maxResult {
		r.throw("%v", errResult)
	}
	if err := result.UnmarshalJSON([]byte(text)); err != nil {
		r.throw("%v", err)
	}
	return result
}

func plainObject(v goja.Value) (*goja.Object, bool) {
	o, ok := v.(*goja.Object)
	return o, ok && o.ClassName() == "Object"
}

func (r *interpreter) message(v goja.Value) (m Message) {
	o, ok := plainObject(v)
	if !ok {
		r.throw("a script must return {msg, metadata, msgType}, or a list of them")
	}
	if msg := o.Get("msg"); r.row != nil && msg == r.row.proxy && !r.row.filled {
		m.Row = r.row.Row
		m.Fields = r.row.changes()
	} else if !nothing(msg) {
		m.Fields = r.fields(msg)
	}
	if metadata := o.Get("metadata"); !nothing(metadata) {
		m.Metadata = map[string]string{}
		for _, f := range r.fields(metadata) {
			if f.Value.Good() {
				m.Metadata[f.Name] = f.Value.String()
			}
		}
	}
	if msgType := o.Get("msgType"); !nothing(msgType) {
		m.Type = msgType.String()
	}
	return m
}

func (r *interpreter) fields(v goja.Value) []message.Field {
	o, ok := plainObject(v)
	if !ok {
		return []message.Field{{Name: WholeBody, Value: r.value(v)}}
	}
	keys := o.Keys()
	return r.collect(len(keys), func(i int) (string, goja.Value) { return keys[i], o.Get(keys[i]) })
}

func (r *interpreter) collect(n int, property func(i int) (string, goja.Value)) []message.Field {
	fields := make([]message.Field, n)
	size := 0
	for i := range fields {
		name, v := property(i)
		fields[i] = message.Field{Name: name, Value: r.value(v)}
		size += len(name) + 8 + len(fields[i].Value.Text())
		if size > maxResult {
			r.throw("%v", errResult)
		}
	}
	return fields
}
