//go:build !slim

package script

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tidegate/internal/message"
)

func function(body string, timeout time.Duration) *Function {
	return &Function{Body: body, Params: "msg, metadata, msgType", Timeout: timeout}
}

func newRunner(t *testing.T) *Runner {
	r := NewRunner()
	t.Cleanup(r.Close)
	return r
}

// value runs a script that must work.
func value(t *testing.T, r *Runner, f *Function) string {
	t.Helper()
	result, err := r.Run(t.Context(), Call{Function: f})
	if err != nil {
		t.Errorf("%s: %v", f.Body, err)
	}
	return result.Value.String()
}

// pid is that of the slot's process, or 0 if none has started.
func (s *slot) pid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return 0
	}
	s.process.mu.Lock()
	defer s.process.mu.Unlock()
	if s.process.child == nil {
		return 0
	}
	return s.process.child.Pid
}

func TestAScriptThatPassesALimitFailsAlone(t *testing.T) {
	t.Parallel()
	r := newRunner(t)
	for _, c := range []struct {
		body    string
		timeout time.Duration
		want    error // nil for any overrun
	}{
		{"for (;;) try { for (;;) {} } catch (e) {}", 20 * time.Millisecond, ErrTimeout},
		{"var n = 0xFFFFFFFF; return 10n ** BigInt(n);", 20 * time.Millisecond, ErrTimeout},
		{"return /^(a+)+(?=b)/.test('a'.repeat(99));", 20 * time.Millisecond, ErrTimeout},
		{"return {toJSON() { for (;;) {} }};", 20 * time.Millisecond, ErrTimeout},
		{"var a = []; for (;;) a.push('x'.repeat(1e3).repeat(1e3));", time.Minute, ErrMemory},
		{"var s = 'x'.repeat(1e5); return s.replace(/x/g, s).length;", time.Minute, ErrMemory},
		{"return new Uint8Array(2 ** 45).fill(1).length;", time.Minute, nil},
	} {
		_, err := r.Run(t.Context(), Call{Function: function(c.body, c.timeout)})
		if c.want != nil && !errors.Is(err, c.want) || err == nil {
			t.Errorf("%s: got %v, want %v", c.body, err, c.want)
		}
		if got := value(t, r, function("return 1 + 1;", time.Minute)); got != "2" {
			t.Errorf("after %s, another script gave %s", c.body, got)
		}
	}
}

func TestGarbageIsNotHeldAgainstAScript(t *testing.T) {
	f := function("var a = []; for (var i = 0; i < 2e3; i++) a[i % 4] = 'x'.repeat(1e3).repeat(100); return i;", time.Minute)
	if got := value(t, newRunner(t), f); got != "2000" {
		t.Errorf("got %s", got)
	}
}

func TestCompilingIsUnderTheLimitsToo(t *testing.T) {
	t.Parallel()
	r := newRunner(t)
	// goja works out constants as it compiles.
	if err := r.Check(function("return 10n ** 4294967295n;", time.Second)); !Overran(err) {
		t.Errorf("a huge constant: %v", err)
	}
	if err := r.Check(function("return 1 +;", time.Second)); err == nil || !strings.Contains(err.Error(), "SyntaxError") {
		t.Errorf("a mistake: %v", err)
	}
	if err := r.Check(function("for (;;) {}", time.Second)); err != nil {
		t.Errorf("a sound script: %v", err)
	}
}

func TestQuickScriptsRunWhileAnEndlessOneDoes(t *testing.T) {
	r := newRunner(t)
	ctx, cancel := context.WithCancel(t.Context())
	var endless, quick sync.WaitGroup
	endless.Go(func() {
		if _, err := r.Run(ctx, Call{Function: function("for (;;) {}", time.Hour)}); !errors.Is(err, context.Canceled) {
			t.Errorf("the endless script ended with %v", err)
		}
	})
	// These share the quick process with it until that is killed, and lose nothing by it.
	for i := range 8 {
		quick.Go(func() {
			f := function(fmt.Sprintf("return %d;", i), time.Minute)
			for after := 0; after < 10; {
				if r.slow.pid() != 0 {
					after++
				}
				if got := value(t, r, f); got != fmt.Sprint(i) {
					t.Errorf("script %d gave %s", i, got)
					return
				}
			}
		})
	}
	quick.Wait()
	cancel()
	endless.Wait()
}

func TestASlowScriptIsRunAgainWithItsWholeTime(t *testing.T) {
	r := newRunner(t)
	c := Call{Function: function("for (var i = 0; i < 2e6; i++) {} state.n = (state.n || 0) + 1;", time.Minute), Stateful: true}
	for range 2 {
		result, err := r.Run(t.Context(), c)
		if err != nil || result.Pace.slowFor == 0 {
			t.Fatalf("%+v, %v", result, err)
		}
		c.State = result.State
		c.Pace = result.Pace
	}
	if got := c.State.Text(); got != `{"n":2}` {
		t.Errorf("the state is %s", got)
	}
}

func TestAProcessThatSomethingElseKillsIsReplaced(t *testing.T) {
	r := newRunner(t)
	f := function("return 7;", time.Minute)
	value(t, r, f)
	if err := syscall.Kill(r.quick.pid(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if got := value(t, r, f); got != "7" {
		t.Errorf("got %s", got)
	}
}

func TestAChildHasNoSecretOrFileOfItsParentAndEndsWithItsRunner(t *testing.T) {
	t.Setenv("PASSWORD", "hush")
	path := t.TempDir() + "/port"
	fd, err := syscall.Open(path, syscall.O_CREAT|syscall.O_RDWR, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(fd)
	r := NewRunner()
	value(t, r, function("return 1;", time.Minute))
	dir := fmt.Sprint("/proc/", r.quick.pid())
	environment, _ := os.ReadFile(dir + "/environ")
	score, _ := os.ReadFile(dir + "/oom_score_adj")
	held, _ := os.Readlink(fmt.Sprint(dir, "/fd/", fd))
	if strings.Contains(string(environment), "hush") || string(score) != "1000\n" || held == path {
		t.Errorf("its environment is %q, its score %q, and it holds %q", environment, score, held)
	}
	r.Close()
	if _, err := os.Stat(dir); err == nil {
		t.Error("it is still there")
	}
}

func TestWhatScriptsKeepOutsideStateIsCleared(t *testing.T) {
	r := newRunner(t)
	c := Call{Function: function("(globalThis.kept ??= []).push('x'.repeat(1e3).repeat(100)); return kept.length;", time.Minute)}
	// On a slow processor the clearing outlasts quickLimit, and the quick process is killed instead.
	c.Pace.slowFor = slowCalls
	for range 1000 {
		result, err := r.Run(t.Context(), c)
		if err != nil {
			t.Fatal(err)
		}
		if result.Cleared != nil {
			if !strings.HasSuffix(result.Cleared.Error(), "cleared: kept") || result.Value.Int()*1e5 < maxGlobals/2 {
				t.Errorf("after %v calls: %v", result.Value, result.Cleared)
			}
			return
		}
	}
	t.Error("100 MB were kept")
}

func TestValuesCrossThePipeUnchanged(t *testing.T) {
	values := []message.Value{
		{},
		message.BadValue("fault"),
		message.BoolValue(true),
		message.IntValue(math.MinInt64),
		message.UintValue(math.MaxUint64),
		message.DecimalValue(-215, 1), message.Float32Value(0.1), message.Float64Value(-1e300), message.TextValue(""),
		message.Marshal(map[string]any{"big": uint64(math.MaxUint64), "text": "°"}),
	}
	row := Row{message.NewSchema(message.Telemetry, strings.Split("a b c d e f g h i j", " ")...), values}
	f := function("return [{msg: {...msg}, metadata: {}}, {msg: {}, metadata: metadata, msgType: msgType}, {}];", time.Minute)
	in := Message{Row: row, Metadata: map[string]string{"key": "text"}, Type: "T"}
	result, err := newRunner(t).Run(t.Context(), Call{Function: f, Message: in, Transforms: true})
	if err != nil {
		t.Fatal(err)
	}
	all := result.Messages[0]
	emptied := result.Messages[1]
	unchanged := result.Messages[2]
	got := fmt.Sprint(all.Fields)
	want := fmt.Sprint(row.Fields()[2:])
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if all.Metadata == nil || emptied.Fields == nil || emptied.Metadata["key"] != "text" || emptied.Type != "T" {
		t.Errorf("got %+v and %+v", all, emptied)
	}
	if unchanged.Fields != nil || unchanged.Metadata != nil {
		t.Errorf("got %+v", unchanged)
	}
}

func TestEverNewNamesReachTheScript(t *testing.T) {
	r := newRunner(t)
	f := function("return Object.keys(msg)[0];", time.Minute)
	for i := range 3 * maxSchemas {
		name := fmt.Sprint("n", i*i%(maxSchemas*5))
		row := Row{message.NewSchema(message.Telemetry, name), []message.Value{message.IntValue(1)}}
		result, err := r.Run(t.Context(), Call{Function: f, Message: Message{Row: row}, Urgent: true})
		if err != nil || result.Value.Text() != name {
			t.Fatalf("for %s it saw %v, %v", name, result.Value, err)
		}
	}
}
