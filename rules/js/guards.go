//go:build !slim

package js

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"
)

// The watch cannot interrupt one step of goja's, and a step may make a string or
// an array of any length. The guards here hold such steps to maxSize beforehand.

// fits is the global that checks a joined string. No script can spell it.
const fits = " fits"

var expressionType = reflect.TypeFor[ast.Expression]()

// guardJoins wraps each +, += and template under v in a call to fits. goja joins
// strings lazily, so forty doublings cost nothing until they ask for a terabyte.
func guardJoins(v reflect.Value, seen map[any]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		// A declaration is listed both where it stands and with its function.
		if !v.IsNil() && !seen[v.Interface()] {
			seen[v.Interface()] = true
			guardJoins(v.Elem(), seen)
		}
	case reflect.Interface:
		guardJoins(v.Elem(), seen)
		if e, _ := v.Interface().(ast.Expression); v.Type() == expressionType && joins(e) {
			callee := &ast.Identifier{Name: fits, Idx: e.Idx0()}
			v.Set(reflect.ValueOf(&ast.CallExpression{Callee: callee, ArgumentList: []ast.Expression{e}, LeftParenthesis: e.Idx0(), RightParenthesis: e.Idx1() - 1}))
		}
	case reflect.Slice:
		for i := range v.Len() {
			guardJoins(v.Index(i), seen)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				guardJoins(value, seen)
			}
		}
	default:
	}
}

func joins(e ast.Expression) bool {
	number := func(e ast.Expression) bool { _, ok := e.(*ast.NumberLiteral); return ok }
	switch e := e.(type) {
	case *ast.BinaryExpression:
		return e.Operator == token.PLUS && !number(e.Left) && !number(e.Right)
	case *ast.AssignExpression:
		return e.Operator == token.PLUS && !number(e.Right)
	case *ast.TemplateLiteral:
		return e.Tag == nil
	}
	return false
}

// admit ends the script if size is past maxSize.
func (r *Runtime) admit(size float64) {
	if size > maxSize {
		r.abort(errSize)
	}
}

// abort ends the script in a way that it cannot catch.
func (r *Runtime) abort(cause error) {
	r.watch.stop(cause)
	r.throw("%v", cause)
}

type native = func(goja.FunctionCall) goja.Value

// length is that of a string, an array or its like, and otherwise 0.
func length(v goja.Value) float64 {
	switch v := v.(type) {
	case goja.String:
		return float64(v.Length())
	case *goja.Object:
		return count(v.Get("length"))
	}
	return 0
}

// count is v as a number of items. It asks no object for its value, which would run a script's code twice.
func count(v goja.Value) float64 {
	if goja.IsNumber(v) || goja.IsString(v) {
		return float64(max(v.ToInteger(), 0))
	}
	return 0
}

func isArray(v goja.Value) bool {
	o, ok := v.(*goja.Object)
	return ok && o.ClassName() == "Array"
}

// eachItem admits an array and visits its items.
func (r *Runtime) eachItem(v goja.Value, visit func(goja.Value)) {
	n := length(v)
	if r.admit(n); isArray(v) {
		for i := range int(n) {
			visit(v.(*goja.Object).Get(strconv.Itoa(i)))
		}
	}
}

// flatLength is the number of items in v, down to a depth.
func (r *Runtime) flatLength(v goja.Value, depth float64, nested int) (n float64) {
	if nested > maxDepth {
		r.throw("the arrays nest too deep")
	}
	r.eachItem(v, func(item goja.Value) {
		if n++; depth > 0 && isArray(item) {
			n += r.flatLength(item, depth-1, nested+1)
		}
		r.admit(n)
	})
	return n
}

// sizes gives, for built-in functions, the size of what a call would make or go through.
func (r *Runtime) sizes() (array, text map[string]func(goja.FunctionCall) float64) {
	first := func(c goja.FunctionCall) float64 { return count(c.Argument(0)) }
	sum := func(measured func(goja.Value) bool) func(goja.FunctionCall) float64 {
		return func(c goja.FunctionCall) float64 {
			n := length(c.This)
			for _, v := range c.Arguments {
				if measured(v) {
					n += length(v)
				}
			}
			return n
		}
	}
	array = map[string]func(goja.FunctionCall) float64{
		"concat": sum(isArray),
		"flat":   func(c goja.FunctionCall) float64 { return r.flatLength(c.This, max(first(c), 1), 0) },
		"join": func(c goja.FunctionCall) float64 {
			n := length(c.This) * max(length(c.Argument(0)), 1)
			r.eachItem(c.This, func(item goja.Value) {
				if goja.IsString(item) {
					n += length(item)
				}
			})
			return n
		},
	}
	return array, map[string]func(goja.FunctionCall) float64{
		"concat": sum(goja.IsString), "padStart": first, "padEnd": first,
		"repeat": func(c goja.FunctionCall) float64 { return length(c.This) * first(c) },
	}
}

// replace swaps a built-in function for one that is made from it.
func (r *Runtime) replace(holder *goja.Object, name string, wrap func(native) native) {
	original := holder.Get(name).(*goja.Object)
	wrapped := r.vm.ToValue(wrap(original.Export().(native))).(*goja.Object)
	impersonate(wrapped, original)
	_ = holder.Set(name, wrapped)
}

func impersonate(function, original *goja.Object) {
	for _, key := range []string{"name", "length"} {
		_ = function.DefineDataProperty(key, original.Get(key), goja.FLAG_FALSE, goja.FLAG_TRUE, goja.FLAG_FALSE)
	}
}

func (r *Runtime) guard(holder *goja.Object, name string, size func(goja.FunctionCall) float64) {
	r.replace(holder, name, func(original native) native {
		return func(c goja.FunctionCall) goja.Value {
			r.admit(size(c))
			return original(c)
		}
	})
}

func (r *Runtime) global(path ...string) *goja.Object {
	o := r.vm.GlobalObject()
	for _, name := range path {
		o = o.Get(name).(*goja.Object)
	}
	return o
}

func (r *Runtime) installGuards() {
	_ = r.global().DefineDataProperty(fits, r.vm.ToValue(func(c goja.FunctionCall) goja.Value {
		if s, ok := c.Argument(0).(goja.String); ok {
			r.admit(float64(s.Length()))
		}
		return c.Argument(0)
	}), goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_FALSE)

	arraySizes, textSizes := r.sizes()
	for name, size := range textSizes {
		r.guard(r.global("String", "prototype"), name, size)
	}
	// An array can be given any length for nothing, as by a[timestamp] = 1, so its uses are guarded.
	arrays := r.global("Array", "prototype")
	for _, name := range arrays.GetOwnPropertyNames() {
		if size := arraySizes[name]; size != nil {
			r.guard(arrays, name, size)
		} else if !slices.Contains([]string{"length", "constructor", "at", "push", "pop", "toString"}, name) {
			r.guard(arrays, name, func(c goja.FunctionCall) float64 { return length(c.This) })
		}
	}
	_ = arrays.SetSymbol(goja.SymIterator, arrays.Get("values"))
	r.guard(r.global("Array"), "from", func(c goja.FunctionCall) float64 { return length(c.Argument(0)) })
	r.guard(r.global("Function", "prototype"), "apply", func(c goja.FunctionCall) float64 { return length(c.Argument(1)) })
	for _, name := range []string{"transfer", "transferToFixedLength"} {
		r.guard(r.global("ArrayBuffer", "prototype"), name, func(c goja.FunctionCall) float64 { return count(c.Argument(0)) })
	}
	r.replace(r.global("JSON"), "stringify", r.guardStringify)
	for _, name := range []string{
		"ArrayBuffer", "Int8Array", "Uint8Array", "Uint8ClampedArray", "Int16Array", "Uint16Array", "Int32Array", "Uint32Array",
		"Float16Array", "Float32Array", "Float64Array", "BigInt64Array", "BigUint64Array",
	} {
		r.guardConstructor(name)
	}
}

// guardConstructor puts in a constructor's place one that inherits from it, and has the same prototype.
func (r *Runtime) guardConstructor(name string) {
	original, prototype := r.global(name), r.global(name, "prototype")
	construct, _ := goja.AssertConstructor(original)
	guarded := r.vm.ToValue(func(c goja.ConstructorCall) *goja.Object {
		r.admit(max(count(c.Argument(0)), length(c.Argument(0))))
		return must(construct(cmp.Or(c.NewTarget, original), c.Arguments...))
	}).(*goja.Object)
	impersonate(guarded, original)
	_ = guarded.SetPrototype(original)
	_ = guarded.Set("prototype", prototype)
	_ = prototype.Set("constructor", guarded)
	_ = r.global().Set(name, guarded)
}

// guardStringify counts the text as it is made, by way of a replacer.
func (r *Runtime) guardStringify(stringify native) native {
	return func(c goja.FunctionCall) goja.Value {
		replace, replaces := goja.AssertFunction(c.Argument(1))
		size := 0.0
		counter := r.vm.ToValue(func(item goja.FunctionCall) goja.Value {
			v := item.Argument(1)
			if replaces {
				v = must(replace(item.This, item.Arguments...))
			}
			// The least that it can take: a comma and a digit.
			if size += 2; goja.IsString(v) {
				size += length(v)
			}
			if !isArray(item.This) {
				size += length(item.Argument(0))
			}
			r.admit(size)
			return v
		})
		text := stringify(goja.FunctionCall{This: c.This, Arguments: []goja.Value{c.Argument(0), counter, c.Argument(2)}})
		if isArray(c.Argument(1)) {
			return stringify(c) // a list of keys cannot be given along with a replacer
		}
		return text
	}
}
