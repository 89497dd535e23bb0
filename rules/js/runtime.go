//go:build !slim

package js

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"tidegate/internal/message"
)

var (
	errSize   = fmt.Errorf("%w: a string or array would be over %d long", ErrMemory, maxSize)
	errResult = fmt.Errorf("%w: its result or `state` is over %d MiB", ErrMemory, maxResult>>20)
	errGrowth = fmt.Errorf("%w: it took over %d MiB for one message", ErrMemory, maxGrowth>>20)
)

// Function is a compiled script. It is immutable.
type Function struct {
	program  *goja.Program
	timeout  time.Duration
	metadata bool // it may use its second parameter
}

// boundMatching limits regular expressions that backtrack, which an interrupt does not reach.
// The limit is above any script's own, so the script then fails and does not see a miss.
var boundMatching = sync.OnceFunc(func() { regexp2.DefaultMatchTimeout = 1200 * time.Millisecond })

var mayUseMetadata = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[Mm]etadata|eval|\\u`) })

// Compile checks the body of a function whose first three parameters are named by params.
func Compile(body, params string, timeout time.Duration) (*Function, error) {
	if strings.TrimSpace(body) == "" || len(body) > MaxLength {
		return nil, fmt.Errorf("a script must be 1 to %d bytes long", MaxLength)
	}
	boundMatching()
	// The inner function lets a script declare a `state` of its own. A source map would be read from a file.
	tree, err := goja.Parse("script", "(function("+params+", state) { return (function() {"+body+"\n})(); })", parser.WithDisableSourceMaps)
	if err != nil {
		return nil, err
	}
	guardJoins(reflect.ValueOf(tree.Body), map[any]bool{})
	program, err := goja.CompileAST(tree, false)
	return &Function{program, timeout, mayUseMetadata().MatchString(body)}, err
}

// Runtime runs scripts for one goroutine at a time. The zero Runtime is ready for use.
type Runtime struct {
	vm        *goja.Runtime
	functions map[*Function]*loaded
	enter     goja.Callable // calls work from inside the vm, which catches what that throws
	work      func()
	row       *row // the msg of the call under way, if it is one

	// These are the built-in functions, whatever scripts do to their names.
	stringify, inObject native
	newProxy            goja.Constructor
	traps               map[string]goja.Value

	watch   *watch
	gauge   gauge
	weighAt uint64 // the size of the heap at which Trim next weighs
}

// loaded is a Function in a Runtime.
type loaded struct {
	call  goja.Callable
	whole bool // it has used msg as a whole, so a row would only slow it
}

func (r *Runtime) start() error {
	vm := goja.New()
	vm.SetParserOptions(parser.WithDisableSourceMaps)
	vm.SetMaxCallStackSize(maxDepth)
	if _, err := vm.RunString(`BigInt.prototype.toJSON = function() { return JSON.rawJSON(this.toString()); }`); err != nil {
		return err
	}
	r.vm, r.functions, r.watch = vm, map[*Function]*loaded{}, &watch{}
	r.installGuards()
	r.installTraps()
	r.stringify = r.global("JSON", "stringify").Export().(native)
	r.enter, _ = goja.AssertFunction(vm.ToValue(func(goja.FunctionCall) goja.Value {
		r.work()
		return nil
	}))
	return nil
}

// call runs f, and then read on its result. Both may run JavaScript, so both are under the limits.
func (r *Runtime) call(f *Function, in Input, read func(goja.Value)) (err error) {
	if r.vm == nil {
		if err := r.start(); err != nil {
			return err
		}
	}
	settled := false
	r.watch.begin(r.vm, f.timeout)
	defer func() {
		stopped := r.watch.end()
		if r.work, r.row = nil, nil; stopped != nil && err != nil {
			err = stopped
		}
		// An interrupt may be pending, or a panic may have left anything behind.
		if errors.Is(stopped, errGrowth) {
			r.release()
		} else if stopped != nil || !settled {
			*r = Runtime{}
		}
	}()
	var kept message.Value
	r.work = func() { kept = r.run(f, in, read) }
	_, err = r.enter(goja.Undefined())
	settled = true
	if _, deep := errors.AsType[*goja.StackOverflowError](err); deep {
		return errors.New("the script's calls nest too deep")
	} else if err != nil {
		return errors.New(err.Error())
	}
	if in.State != nil {
		*in.State = kept
	}
	return nil
}

// run returns the new state.
func (r *Runtime) run(f *Function, in Input, read func(goja.Value)) message.Value {
	script, metadata, state := r.function(f), goja.Undefined(), goja.Undefined()
	if f.metadata {
		metadata = r.metadata(in.Metadata)
	}
	if in.State != nil {
		state = r.object(*in.State)
	}
	read(must(script.call(goja.Undefined(), r.body(in.Message, script.whole), metadata, r.vm.ToValue(in.Type), state)))
	script.whole = script.whole || r.row != nil && r.row.filled
	return r.value(state)
}

// must passes a script's error up to call, as goja has native functions do.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *Runtime) throw(format string, args ...any) {
	panic(r.vm.NewTypeError("%s", fmt.Sprintf(format, args...)))
}

func (r *Runtime) function(f *Function) *loaded {
	if r.functions[f] == nil {
		call, ok := goja.AssertFunction(must(r.vm.RunProgram(f.program)))
		if !ok {
			r.throw("the script is not the body of a function")
		}
		r.functions[f] = &loaded{call: call}
	}
	return r.functions[f]
}

// Value runs a script and returns its result, which is Absent for null and undefined.
func (r *Runtime) Value(f *Function, in Input) (v message.Value, err error) {
	err = r.call(f, in, func(result goja.Value) { v = r.value(result) })
	return v, err
}

// Messages runs a script that returns {msg, metadata, msgType}, or a list of them.
func (r *Runtime) Messages(f *Function, in Input) (messages []Message, err error) {
	err = r.call(f, in, func(result goja.Value) {
		if !isArray(result) {
			messages = []Message{r.message(result)}
			return
		}
		if n := length(result); n < 1 || n > maxItems {
			r.throw("a script must return 1 to %d messages", maxItems)
		}
		r.eachItem(result, func(item goja.Value) { messages = append(messages, r.message(item)) })
	})
	return messages, err
}
