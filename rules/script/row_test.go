//go:build !slim

package script

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dop251/goja"

	"tidegate/internal/message"
)

func mustCompile(t testing.TB, body string) *goja.Program {
	t.Helper()
	f, err := compile(body, "msg, metadata, msgType")
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return f
}

var sample = Row{
	message.NewSchema(message.Telemetry, "a", "bad", "gap", "list", "7", "big", "toString"),
	[]message.Value{
		message.IntValue(1), message.BadValue("fault"), {}, message.Marshal([]int{1}),
		message.TextValue("seven"), message.UintValue(1 << 63), message.BoolValue(true),
	},
}

// uses are the things that a script can do with a name K of msg. Each is an expression.
var uses = []string{
	"msg[K]",
	"msg[K]",
	"msg[K] = 5",
	"msg[K] = {n: 1}",
	"msg[K] = undefined",
	"msg[K].push(2)",
	"delete msg[K]",
	"K in msg",
	"typeof msg[K]",
	"msg[K] === msg[K]",
	"Object.hasOwn(msg, K)", "Object.getOwnPropertyDescriptor(msg, K)", "({}).propertyIsEnumerable.call(msg, K)",
	"Object.create(msg)[K]",
	"Object.create(msg)[K] = 6",
	"(() => { with (msg) return a; })()",
	"(() => { 'use strict'; msg[K] = 8; })()",
	"Object.keys(msg)",
	"Object.getOwnPropertyNames(msg)",
	"JSON.stringify(msg)",
	"({...msg})",
	"(() => { var k, all = []; for (k in msg) all.push(k); return all; })()",
	"Object.defineProperty(msg, K, {get() { return 9; }, enumerable: true}) && 1",
	"Object.freeze(msg) && 1",
	"msg instanceof Object",
	"msg[Symbol.for(K)] = 1",
	"({}).toString.call(msg)",
	"Object.prototype.has = Object.prototype.set = function() { return []; }",
	"(() => { for (var i = 0; i < 40; i++) msg['n' + i] = i; })()",
}

// outcome is what a script saw, and the good values that it left.
func outcome(t *testing.T, f *goja.Program, in Message) (seen string, values map[string]string, changesOnly bool) {
	t.Helper()
	result, err := newInterpreter().call(f, Call{Message: in, Transforms: true})
	if err != nil {
		t.Fatal(err)
	}
	m := result.Messages[0]
	values = map[string]string{}
	for _, field := range append(m.Row.Fields(), m.Fields...) {
		delete(values, field.Name)
		if field.Value.Good() {
			values[field.Name] = field.Value.String()
		}
	}
	return m.Metadata["seen"], values, m.Row.Schema != nil
}

func TestAScriptCannotTellARowFromAnObject(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := append([]string{"new", "3", "__proto__", "valueOf"}, sample.Schema.Names...)
	stayedRows := 0
	scripts := 1500
	if testing.Short() {
		scripts = 200
	}
	for i := range scripts {
		var body strings.Builder
		pair := [...]string{names[random.IntN(len(names))], names[random.IntN(len(names))]}
		for step := range 5 {
			// Every other script keeps to the uses of one name, and the rest begin with them.
			use := uses[random.IntN(min(len(uses), 13+i%2*6*step))]
			fmt.Fprintf(&body,
				"try { seen.push(JSON.stringify(%s)); } catch (e) { seen.push(e.name + /is bad/.test(e.message)); }\n",
				strings.ReplaceAll(use, "K", "'"+pair[random.IntN(2)]+"'"))
		}
		f := mustCompile(t, "var seen = [];\n"+body.String()+"return {msg: msg, metadata: {seen: seen.join('\\n')}};")
		seen, values, stayed := outcome(t, f, Message{Row: sample})
		if wantSeen, want, _ := outcome(t, f, Message{Fields: sample.Fields()}); seen != wantSeen || !maps.Equal(values, want) {
			t.Fatalf("%s\nsaw\n%s\nand left %v; with an object\n%s\nand %v", &body, seen, values, wantSeen, want)
		}
		if stayed {
			stayedRows++
		}
	}
	if stayedRows < scripts/10 || stayedRows > scripts*9/10 {
		t.Errorf("%d of %d stayed rows, so one way is hardly tested", stayedRows, scripts)
	}
}

func TestOnlyWhatAScriptChangesComesBack(t *testing.T) {
	f := mustCompile(t, "if (msg.hasOwnProperty('a') && !msg.gap) { msg.b = msg.a + 1; delete msg.big; } return {msg: msg};")
	result, err := newInterpreter().call(f, Call{Message: Message{Row: sample}, Transforms: true})
	if got := fmt.Sprint(result.Messages[0].Fields); err != nil || got != "[{b 2} {big null}]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSimpleResultsAreAsJSONHasThem(t *testing.T) {
	r := newInterpreter()
	for expression, want := range map[string]string{
		"true":               "true",
		"false":              "false",
		"new Boolean(false)": "false",
		"''":                 `""`,
		"'true'":             `"true"`,
		`'°\u{1F600}'`:       `"°😀"`,
		`'a\ud800'`:          "\"a\uFFFD\"",
		"new String('a')":    `"a"`,
	} {
		result, err := r.call(mustCompile(t, "return "+expression), Call{})
		if got := string(result.Value.AppendJSON(nil)); err != nil || got != want {
			t.Errorf("%s gave %s, %v", expression, got, err)
		}
	}
}
