//go:build !slim

package script

import (
	"slices"

	"github.com/dop251/goja"

	"tidegate/internal/message"
)

// maxEdits is the most names that a row tracks before it is cheaper as an object.
const maxEdits = 32

// row is a msg that converts only the values that a script asks for, and keeps
// what the script changes apart from the rest.
//
// To the script it is a proxy for an empty object, and row is the proxy's
// handler. It has traps for the plain uses of one name. When goja looks for any
// other, or a trap meets anything unusual, row fills the object and from then on
// has no traps, so that the script cannot tell it from an ordinary object.
type row struct {
	Row
	r      *interpreter
	proxy  *goja.Object
	target *goja.Object
	edits  []edit
	filled bool
}

// edit is a name that the script has set or deleted, or whose object it may have changed.
type edit struct {
	name  string
	value goja.Value // nil if deleted
}

func (r *interpreter) newRow(values Row) *row {
	m := &row{Row: values, r: r, target: r.vm.NewObject()}
	handler := r.vm.NewDynamicObject(m)
	_ = handler.SetPrototype(nil) // or a script's Object.prototype.has would be a trap
	m.proxy = must(r.newProxy(nil, m.target, handler))
	return m
}

// Get, Set, Has, Delete and Keys make row a goja.DynamicObject, whose properties are its traps.
func (m *row) Get(name string) goja.Value {
	trap := m.r.traps[name]
	if trap == nil || m.filled {
		m.fill()
		return nil
	}
	return trap
}

func (*row) Set(string, goja.Value) bool { return false }
func (*row) Has(string) bool             { return false }
func (*row) Delete(string) bool          { return false }
func (*row) Keys() []string              { return nil }

func (m *row) fill() {
	if m.filled {
		return
	}
	m.filled = true
	m.r.populate(m.target, m.Fields())
	for _, e := range m.edits {
		if e.value == nil {
			_ = m.target.Delete(e.name)
		} else {
			define(m.target, e.name, e.value)
		}
	}
	m.edits = nil
}

func (r *interpreter) installTraps() {
	r.newProxy, _ = goja.AssertConstructor(r.global("Proxy"))
	r.inObject = r.global("Reflect", "has").Export().(native)
	r.traps = map[string]goja.Value{}
	// Each returns nil to leave the call to the object: the empty one if the row does not have the name.
	for name, trap := range map[string]func(*row, string, goja.FunctionCall) goja.Value{
		"get":                      (*row).get,
		"set":                      (*row).set,
		"has":                      (*row).has,
		"deleteProperty":           (*row).remove,
		"getOwnPropertyDescriptor": (*row).describe,
	} {
		ordinary := r.global("Reflect", name).Export().(native)
		r.traps[name] = r.vm.ToValue(func(c goja.FunctionCall) goja.Value {
			m := c.This.Export().(*row)
			if len(m.edits) == maxEdits || !goja.IsString(c.Argument(1)) {
				m.fill()
			} else if result := trap(m, c.Argument(1).String(), c); result != nil {
				return result
			}
			return ordinary(c)
		})
	}
}

// find returns the name's edit, if it has one, and its value in the message.
func (m *row) find(name string) (e *edit, v message.Value) {
	if i := slices.IndexFunc(m.edits, func(e edit) bool { return e.name == name }); i >= 0 {
		e = &m.edits[i]
	}
	if slot, ok := m.Schema.Slot(name); ok {
		v = m.Values[slot]
	}
	return e, v
}

func (m *row) get(name string, _ goja.FunctionCall) goja.Value {
	e, v := m.find(name)
	switch {
	case e != nil:
		return e.value
	case v.Kind() == message.Bad:
		m.r.throwBad(name, v)
	case v.Kind() == message.JSON:
		m.edits = append(m.edits, edit{name, m.r.script(v)})
		return m.edits[len(m.edits)-1].value
	case v.Good():
		return m.r.script(v)
	}
	return nil
}

func (m *row) set(name string, c goja.FunctionCall) goja.Value {
	e, v := m.find(name)
	isNew := e == nil && v.Kind() == message.Absent
	switch {
	// A name that comes back goes last, and one that objects inherit may have a setter.
	case c.Argument(3) != m.proxy, e != nil && e.value == nil, isNew && (name == WholeBody || m.inherits(name)):
		m.fill()
		return nil
	case e != nil:
		e.value = c.Argument(2)
	default:
		m.edits = append(m.edits, edit{name, c.Argument(2)})
	}
	return m.r.vm.ToValue(true)
}

func (m *row) inherits(name string) bool {
	return m.r.inObject(goja.FunctionCall{Arguments: []goja.Value{m.target, m.r.vm.ToValue(name)}}).ToBoolean()
}

func (m *row) has(name string, _ goja.FunctionCall) goja.Value {
	if e, v := m.find(name); e != nil && e.value != nil || e == nil && v.Kind() != message.Absent {
		return m.r.vm.ToValue(true)
	}
	return nil
}

func (m *row) remove(name string, _ goja.FunctionCall) goja.Value {
	switch e, v := m.find(name); {
	case v.Kind() == message.Bad:
		m.fill()
	case e != nil:
		e.value = nil
	case v.Good():
		m.edits = append(m.edits, edit{name: name})
	}
	return nil
}

func (m *row) describe(name string, c goja.FunctionCall) goja.Value {
	if _, v := m.find(name); v.Kind() == message.Bad {
		m.fill()
		return nil
	}
	value := m.get(name, c)
	if value == nil {
		return nil
	}
	descriptor := m.r.vm.CreateObject(nil)
	define(descriptor, "value", value)
	for _, flag := range [...]string{"writable", "enumerable", "configurable"} {
		define(descriptor, flag, m.r.vm.ToValue(true))
	}
	return descriptor
}

// changes returns the edits, with a name that was deleted as Absent.
func (m *row) changes() []message.Field {
	edits := m.edits
	return m.r.collect(len(edits), func(i int) (string, goja.Value) { return edits[i].name, edits[i].value })
}
