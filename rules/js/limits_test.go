//go:build !slim

package js

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/dop251/goja"

	"tidegate/internal/message"
)

func TestNoStepMakesAHugeStringOrArray(t *testing.T) {
	if testing.Short() {
		t.Skip("takes too long under emulation")
	}
	const sparse, long = "var a = []; a[1700000000] = 1; ", "var s = 'x'.repeat(1e3).repeat(1e3); "
	var r Runtime
	for _, body := range []string{
		"var s = 'x'; for (var i = 0; i < 40; i++) s += s; return s[0];",
		"var s = 'x'; for (var i = 0; i < 40; i++) { let t = s + s; s = t; } return s == 'y';",
		"var s = 'x'; for (;;) s = `${s}${s}`;",
		"var s = 'x'; for (;;) s = s.concat(s);",
		"var s = 'x'; for (;;) try { s += s; } catch (e) {}",
		"class A { f = (s => { for (;;) s += s; })('x'); } new A();",
		"var a = [1]; for (;;) a = a.concat(a);",
		"'x'.repeat(1e12);", "'x'.repeat('1e12');", "'x'.padStart(1e12);", "'x'.padEnd(1e12);",
		"new Array(1e9).fill(0);", "Array(1e9).join('x');", "[...Array(1e9)];", "Array.from({length: 1e9});", "Math.max.apply(null, Array(1e9));",
		"new ArrayBuffer(1e11);", "new ArrayBuffer(1).transfer(1e11);", "new Float64Array(1e10);", "new Uint8Array({length: 1e10});", "new (new Int16Array(1).constructor)(1e10);",
		sparse + "return a;", sparse + "state.a = a;", sparse + "JSON.stringify({a});", sparse + "JSON.stringify({a}, ['a']);", sparse + "JSON.stringify(a, (k, v) => v);",
		sparse + "a.map(x => x);", sparse + "return '' + a;", sparse + "[].concat(a);", sparse + "[a].flat();", sparse + "a.sort();",
		long + "Array(1e5).fill(s).join();", long + "Array(1e5).join(s);", long + "return Array(1e5).fill(s);",
		"var o = 1; for (var i = 0; i < 60; i++) o = [o, o]; return o;", "var o = [1]; for (var i = 0; i < 60; i++) o = [o, o]; o.flat(Infinity);",
	} {
		state := message.Marshal(map[string]int{"n": 1})
		if _, err := r.Value(compile(t, body), Input{State: &state}); !errors.Is(err, ErrMemory) || state.Text() != `{"n":1}` {
			t.Errorf("%s: %v, with the state %.40s", body, err, state)
		}
	}
	if v, err := r.Value(compile(t, "return 'x'.repeat(1 << 19).concat('y'.repeat(1 << 19)).length;"), Input{}); err != nil || v.Int() != maxSize {
		t.Errorf("at the limit: %v, %v", v, err)
	}
}

func TestACallThatKeepsGrowingIsStoppedButGarbageIsFree(t *testing.T) {
	var r Runtime
	for body, want := range map[string]error{
		// Each ends by itself at about ten times the limit.
		"var a = []; for (var i = 0; i < 1e6; i++) a.push({i});":                                      errGrowth,
		"var m = new Map(); for (var i = 0; i < 3e3; i++) m.set(i, 'x'.repeat(1e3).repeat(100));":     errGrowth,
		"var a = []; for (var i = 0; i < 1e3; i++) a[i % 4] = 'x'.repeat(1e3).repeat(100) + i + 'y';": nil,
	} {
		runtime.GC()
		if _, err := r.Value(compile(t, body), Input{}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", body, err, want)
		}
	}
}

func TestWhatScriptsKeepOutsideStateIsCleared(t *testing.T) {
	for name, body := range map[string]string{
		"array":     "(globalThis.kept ??= []).push(item);",
		"map":       "(globalThis.kept ??= new Map()).set({}, item);",
		"weak map":  "globalThis.kept ??= []; var key = {}; kept.push(key); (globalThis.weak ??= new WeakMap()).set(key, item);",
		"closure":   "var last = globalThis.kept; kept = () => [last, item];",
		"prototype": "(Array.prototype.kept ??= []).push(item);",
		"buffer":    "(globalThis.kept ??= []).push(new Uint8Array(1e5));",
	} {
		var r Runtime
		f := compile(t, "var item = 'x'.repeat(1e3).repeat(100); "+body+"return globalThis.n = (globalThis.n || 0) + 1;")
		calls := 0
		var cleared error
		for runtime.GC(); cleared == nil && calls < 1000; calls++ {
			if v, err := r.Value(f, Input{}); err != nil || v.Int() != int64(calls+1) {
				t.Fatalf("%s: call %d gave %v, %v", name, calls+1, v, err)
			}
			if calls%10 == 0 {
				runtime.GC()
			}
			cleared = r.Trim()
		}
		if kept := calls * 1e5; cleared == nil || kept < maxGlobals*9/10 || kept > 2*maxGlobals {
			t.Fatalf("%s: after %d bytes: %v", name, kept, cleared)
		}
		if v, _ := r.Value(f, Input{}); v.Int() != 1 || name == "array" && !strings.HasSuffix(cleared.Error(), ": kept, n") {
			t.Errorf("%s: the count is %v after: %v", name, v, cleared)
		}
	}
}

func TestSmallGlobalsOutlastGrowthElsewhere(t *testing.T) {
	var r Runtime
	f := compile(t, "last = msg; table = globalThis.table || Array.from({length: 5000}, (_, i) => ({i})); return globalThis.n = (globalThis.n || 0) + 1;")
	var elsewhere [][]byte
	for n := range int64(4) {
		elsewhere = append(elsewhere, make([]byte, maxGlobals))
		runtime.GC()
		if v, err := r.Value(f, Input{Message: Message{Row: sample}}); err != nil || v.Int() != n+1 || r.Trim() != nil {
			t.Fatalf("call %d gave %v, %v", n+1, v, err)
		}
	}
	runtime.KeepAlive(elsewhere)
}

func TestGuardsChangeNoResult(t *testing.T) {
	var r Runtime
	for _, expression := range []string{
		"(() => { var a = 'x', n = 1n, o = {v: 1}; a += a + 1; n += n; o.v += o.v++ + o.v; return [a, String(n), o, `${a}-${[1, 2]}`, String.raw`\\n${a}`]; })()",
		"(function f(a, b = a + a, {c = b + b} = {}) { return [c, f.toString()]; })('x')",
		"[...(function*(a) { a += yield a + a; yield a; })('x')]",
		"[[3, 1, 2].sort(), [1, [2, [3]]].flat(), [1, [2, [3]]].flat(Infinity), [1, , 3].join('-'), [1].concat(2, [3]), Array.from('ab'), Math.max.apply(null, [1, 2])]",
		"[[].map.name, [].map.length, Object.keys(Array.prototype), Object.keys(globalThis), [].values === [][Symbol.iterator], [].slice.call('ab')]",
		"(() => { var a = [1]; a.push(a); return a.join(); })()",
		"['ab'.repeat(2), '5'.padStart(3, '0'), 'a'.concat(1, null)]",
		"[JSON.stringify({a: 1, b: [new Date(0), undefined]}, null, 1), JSON.stringify({a: 1, b: 2}, ['b']), JSON.stringify({a: 1}, function(k, v) { return k ? this[k] + 1 : v; })]",
		"(() => { var b = new ArrayBuffer(4), u = new Uint8Array(b); u.set([0x41, 0xAC]); return [new DataView(b).getFloat32(0), u instanceof Uint8Array, u.constructor === Uint8Array, u.slice(1), Uint8Array.of(1), Uint8Array.name]; })()",
		"(() => { class B extends Uint8Array {} return new B(2) instanceof B; })()",
		"[() => 'x'.repeat(-1), () => [].map(1), () => [].join.call(null), () => new Uint8Array(-1)].map(f => { try { f(); } catch (e) { return e.name; } })",
	} {
		want, err := goja.New().RunString("JSON.stringify(" + expression + ")")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := r.Value(compile(t, "return "+expression+";"), Input{}); err != nil || string(got.AppendJSON(nil)) != want.String() {
			t.Errorf("%s\n got %v, %v\nwant %v", expression, got, err, want)
		}
	}
}

// Run with -race, this shows that weighing reads nothing that other runtimes change.
func TestRuntimesThatShareAScriptAreWeighedAtOnce(t *testing.T) {
	f := compile(t, `text = '0123456789012345678901234567890123456789' + 'x'; pattern = /(?<=9)x/g; last = msg;
		(globalThis.weak ??= new WeakMap()).set({}, 1); return pattern.test(text) && /x$/.test(text) && text.localeCompare('a') < 0;`)
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			var r Runtime
			for range 20 {
				if v, err := r.Value(f, Input{Message: Message{Row: sample}}); err != nil || !v.Bool() || outweighs(r.vm, 1<<20) || !outweighs(r.vm, 1<<10) {
					t.Errorf("got %v, %v, or a weight outside 1 KiB to 1 MiB", v, err)
					return
				}
			}
		})
	}
	running.Wait()
}
