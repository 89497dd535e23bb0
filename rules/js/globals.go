//go:build !slim

package js

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"github.com/dop251/goja"
)

// Trim clears what scripts have kept outside `state`, in global variables or on
// built-in objects, if that has passed maxGlobals. The error says that it has.
// It weighs them only when the program's heap has grown, so it may be called after every script.
func (r *Runtime) Trim() error {
	live := r.gauge.read(heapLive)
	// A heap that merely swings is not weighed again at each swing.
	if r.weighAt = min(r.weighAt, 2*live+maxGlobals/2); r.vm == nil || live < r.weighAt {
		return nil
	}
	if r.weighAt = live + maxGlobals/2; !outweighs(r.vm, maxGlobals) {
		return nil
	}
	names := strings.Join(r.vm.GlobalObject().Keys(), ", ")
	r.release()
	return fmt.Errorf("scripts kept over %d MiB outside `state`, so their global variables were cleared: %.200s", maxGlobals>>20, names)
}

// release drops a vm that has grown, and collects it at once, or the next would be measured from its size.
func (r *Runtime) release() {
	*r = Runtime{}
	runtime.GC()
}

// outweighs reports whether an idle vm holds more than limit bytes. goja keeps
// no count, and closures, maps and prototypes hide data from its API, so this
// follows its pointers.
func outweighs(vm *goja.Runtime, limit int) bool {
	s := scales{seen: map[uintptr]struct{}{}, room: limit}
	for s.add(reflect.ValueOf(vm)); len(s.pending) > 0 && s.room >= 0; {
		next := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		s.add(next)
	}
	return s.room < 0
}

type scales struct {
	seen    map[uintptr]struct{}
	pending []reflect.Value // what pointers lead to; a list may be too long to recurse along
	room    int
}

var (
	programType = reflect.TypeFor[*goja.Program]()
	mutexType   = reflect.TypeFor[sync.Mutex]()
)

// first counts the bytes that v points to, unless they have been counted.
func (s *scales) first(v reflect.Value, bytes int) bool {
	at := uintptr(v.UnsafePointer())
	if _, seen := s.seen[at]; seen || at == 0 {
		return false
	}
	s.seen[at], s.room = struct{}{}, s.room-bytes
	return true
}

// add counts what v refers to, but not v itself.
func (s *scales) add(v reflect.Value) {
	switch t := v.Type(); v.Kind() {
	case reflect.String:
		s.first(v, v.Len())
	case reflect.Pointer:
		if t != programType && s.first(v, int(t.Elem().Size())) {
			s.pending = append(s.pending, v.Elem())
		}
	case reflect.Interface:
		if v = v.Elem(); v.IsValid() {
			if s.add(v); v.Kind() != reflect.Pointer {
				s.room -= int(v.Type().Size())
			}
		}
	case reflect.Slice:
		if s.first(v, v.Cap()*int(t.Elem().Size())) && t.Elem().Kind() > reflect.Complex128 {
			for i := 0; i < v.Len() && s.room >= 0; i++ {
				s.add(v.Index(i))
			}
		}
	case reflect.Map:
		// A Go map has at least eight slots.
		if s.first(v, max(v.Len(), 8)*int(t.Key().Size()+t.Elem().Size())) {
			for entry := v.MapRange(); s.room >= 0 && entry.Next(); {
				s.add(entry.Key())
				s.add(entry.Value())
			}
		}
	case reflect.Struct:
		s.addFields(v)
	default:
	}
}

// addFields stays out of other packages' structs, which other goroutines may be
// changing. Those of goja's that are shared have a mutex.
func (s *scales) addFields(v reflect.Value) {
	if from := v.Type().PkgPath(); from != programType.Elem().PkgPath() && !strings.HasPrefix(from, "tidegate/") {
		return
	}
	for i := range v.NumField() {
		if field := v.Field(i); field.Type() == mutexType && field.CanAddr() {
			mu := (*sync.Mutex)(field.Addr().UnsafePointer())
			mu.Lock()
			defer mu.Unlock()
		}
	}
	for i := range v.NumField() {
		s.add(v.Field(i))
	}
}
