//go:build !slim

package script

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
)

var errResult = fmt.Errorf("a part of the script's result, or its `state`, is over the limit of %d MiB", maxResult>>20)

func compile(body, params string) (*goja.Program, error) {
	// The inner function lets a script declare a `state` of its own. A source map would be read from a file.
	source := "(function(" + params + ", state) { return (function() {" + body + "\n})(); })"
	tree, err := goja.Parse("script", source, parser.WithDisableSourceMaps)
	if err != nil {
		return nil, err
	}
	return goja.CompileAST(tree, false)
}

type native = func(goja.FunctionCall) goja.Value

// interpreter runs scripts, one at a time and with no limit on time or memory. Only the child process has one.
type interpreter struct {
	vm        *goja.Runtime
	functions map[*goja.Program]*loaded
	enter     goja.Callable // calls work from inside the vm, which catches what that throws
	work      func()
	row       *row // the msg of the call under way, if it is one

	// These are the built-in functions, whatever scripts do to their names.
	stringify native
	inObject  native
	newProxy  goja.Constructor
	traps     map[string]goja.Value
}

// loaded is a program in an interpreter.
type loaded struct {
	call  goja.Callable
	whole bool // it has used msg as a whole, so a row would only slow it
}

func newInterpreter() *interpreter {
	r := &interpreter{vm: goja.New(), functions: map[*goja.Program]*loaded{}}
	r.vm.SetParserOptions(parser.WithDisableSourceMaps)
	r.vm.SetMaxCallStackSize(maxDepth)
	must(r.vm.RunString(`BigInt.prototype.toJSON = function() { return JSON.rawJSON(this.toString()); }`))
	r.installTraps()
	r.stringify = r.global("JSON", "stringify").Export().(native)
	r.enter, _ = goja.AssertFunction(r.vm.ToValue(func(goja.FunctionCall) goja.Value {
		r.work()
		return nil
	}))
	return r
}

func (r *interpreter) global(path ...string) *goja.Object {
	o := r.vm.GlobalObject()
	for _, name := range path {
		o = o.Get(name).(*goja.Object)
	}
	return o
}

// call runs p and reads its result, which may run JavaScript too.
func (r *interpreter) call(p *goja.Program, c Call) (Result, error) {
	var result Result
	r.work = func() { result = r.run(p, c) }
	_, err := r.enter(goja.Undefined())
	r.work = nil
	r.row = nil
	if _, deep := errors.AsType[*goja.StackOverflowError](err); deep {
		return Result{}, errors.New("the script's calls nest too deep")
	}
	return result, err
}

func (r *interpreter) run(p *goja.Program, c Call) (result Result) {
	function := r.function(p)
	metadata := goja.Undefined()
	if c.Message.Metadata != nil {
		metadata = r.metadata(c.Message.Metadata)
	}
	state := goja.Undefined()
	if c.Stateful {
		state = r.object(c.State)
	}
	msg := r.body(c.Message, function.whole)
	returned := must(function.call(goja.Undefined(), msg, metadata, r.vm.ToValue(c.Message.Type), state))
	if c.Transforms {
		result.Messages = r.messages(returned)
	} else {
		result.Value = r.value(returned)
	}
	if r.row != nil && r.row.filled {
		function.whole = true
	}
	result.State = r.value(state)
	return result
}

// must passes a script's error up to call, as goja has native functions do.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *interpreter) throw(format string, args ...any) {
	panic(r.vm.NewTypeError("%s", fmt.Sprintf(format, args...)))
}

func (r *interpreter) function(p *goja.Program) *loaded {
	if r.functions[p] == nil {
		call, ok := goja.AssertFunction(must(r.vm.RunProgram(p)))
		if !ok {
			r.throw("the script is not the body of a function")
		}
		r.functions[p] = &loaded{call: call}
	}
	return r.functions[p]
}

// messages reads {msg, metadata, msgType}, or a list of them.
func (r *interpreter) messages(v goja.Value) []Message {
	list, ok := v.(*goja.Object)
	if !ok || list.ClassName() != "Array" {
		return []Message{r.message(v)}
	}
	count := list.Get("length").ToInteger()
	if count < 1 || count > maxItems {
		r.throw("a script must return 1 to %d messages", maxItems)
	}
	messages := make([]Message, count)
	size := 0
	for i := range messages {
		messages[i] = r.message(list.Get(strconv.Itoa(i)))
		size += messages[i].Size()
		if size > maxReply {
			r.throw("the script's messages are over the limit of %d MiB together", maxReply>>20)
		}
	}
	return messages
}
