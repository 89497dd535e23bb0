// Package formula runs expr expressions on messages. expr parses, checks and
// runs them. Its operators go through int and float64, so they are replaced
// by exact ones, and names by reads of the message's row.
package formula

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// MaxLength is the longest expression, in bytes.
const MaxLength = 10_000

// Formula is a compiled expression. It is immutable.
type Formula struct {
	Source string
	Names  []string // the values of the message that it reads
	Points []Point  // the points of named devices that it reads
	// Given lists the variables that it reads from Scope.Given.
	Given []string
	// Matches lists the fixed texts that it compares those values with.
	Matches []Match
	// Numeric is set if its result is known to be a number.
	Numeric bool

	program *vm.Program
	// eager is set if it reads all of Names every time.
	eager bool
	// unbounded is set if its cost does not follow from the size of the values in Names.
	unbounded bool
}

// Match is a test of a value for a fixed text, as in mode == "auto".
// Device is empty for a value of the message.
type Match struct{ Device, Name, Text string }

// configVariable matches what a config expands in its other settings.
var configVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{\w+\}`) })

// Compile checks an expression. given names further variables, which start with $ and come from Scope.Given.
func Compile(source string, given ...string) (*Formula, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty")
	}
	if len(source) > MaxLength {
		return nil, fmt.Errorf("the expression is longer than the limit of %d bytes", MaxLength)
	}
	if name := configVariable().FindString(source); name != "" {
		return nil, fmt.Errorf("`%s` is not expanded in an expression; write the value itself, or `lookup` an attribute", name)
	}
	config := conf.CreateNew()
	config.Functions = functions()
	config.Strict = false
	config.Optimize = false
	r := newRewriter()
	r.offered = given
	tree, err := parser.ParseWithConfig(r.liftNumbers(source), config)
	if err != nil {
		return nil, brief(err)
	}
	f := &Formula{Source: source}
	tree.Node, f.Numeric = r.rewrite(tree.Node)
	if r.err != nil {
		return nil, r.err
	}
	_, err = checker.Check(tree, config)
	if err == nil {
		f.program, err = compiler.Compile(tree, config)
	}
	if err != nil {
		return nil, brief(err)
	}
	f.Names = r.names
	f.Points = r.points
	f.Given = r.given
	f.Matches = r.matches
	f.eager = !r.lazy
	f.unbounded = r.unbounded
	return f, nil
}

// brief leaves out the excerpt of the source that expr adds to its errors.
func brief(err error) error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return errors.New(e.Message)
	}
	return err
}

// Scope is what an expression sees.
type Scope struct {
	Message  *message.Message
	Profile  string
	Metadata func() map[string]string
	Given    func(variable string) message.Value
	// Points has the values of the formula's Points, in order. One that may not be used is Bad.
	Points []message.Value
	// Zone is that of local time. nil is the system's.
	Zone *time.Location
	// Now is the gateway's own time, for schedules. nil is the message's.
	Now *clock.Stamp
}

// Machine evaluates formulas for one goroutine at a time.
type Machine struct {
	// Elsewhere, if set, evaluates the formulas that are costly.
	Elsewhere func(*Formula, Scope) (message.Value, error)
	// Latest, if set, fills in Scope.Points for each formula.
	Latest func(Point) message.Value

	vm     vm.VM
	scope  Scope
	err    error        // why a value could not be read, or the evaluation was stopped
	onStep func() error // called in each round of a loop
}

// MissingError says that an expression needs a value that the message does not hold.
type MissingError string

func (e MissingError) Error() string { return "the message has no `" + string(e) + "`" }

// Eval returns the result of f, which is Good, or Absent for nil.
func (m *Machine) Eval(f *Formula, scope Scope) (message.Value, error) {
	// Partial messages are common, and an error inside expr costs a panic.
	for i := 0; f.eager && i < len(f.Names); i++ {
		if v := scope.Message.Get(f.Names[i]); !v.Good() {
			return message.Value{}, unusable(f.Names[i], v)
		}
	}
	if m.Latest != nil && len(f.Points) > 0 {
		scope.Points = make([]message.Value, len(f.Points))
		for i, point := range f.Points {
			scope.Points[i] = m.Latest(point)
		}
	}
	if m.Elsewhere != nil && f.Costly(scope.Message) {
		return m.Elsewhere(f, scope)
	}
	m.scope = scope
	m.err = nil
	result, err := m.vm.Run(f.program, m)
	switch {
	case m.err != nil:
		return message.Value{}, m.err
	case err != nil:
		return message.Value{}, brief(err)
	}
	v := toValue(result)
	if v.Kind() == message.Bad {
		return message.Value{}, errors.New(v.Text())
	}
	return v, nil
}

// Test returns the result of a condition.
func (m *Machine) Test(f *Formula, scope Scope) (bool, error) {
	v, err := m.Eval(f, scope)
	if err == nil && v.Kind() != message.Bool {
		err = fmt.Errorf("the condition gave %.40s, not true or false", v.AppendJSON(nil))
	}
	return err == nil && v.Bool(), err
}

// Template is text in which {{ expression }} stands for its result.
type Template struct {
	Texts    []string // one more than Formulas
	Formulas []*Formula
}

// CompileTemplate checks a template. given is as for Compile.
func CompileTemplate(source string, given ...string) (Template, error) {
	var t Template
	for {
		text, rest, found := strings.Cut(source, "{{")
		t.Texts = append(t.Texts, text)
		if !found {
			return t, nil
		}
		expression, after, closed := strings.Cut(rest, "}}")
		if !closed {
			return t, errors.New("a `{{` has no `}}`")
		}
		f, err := Compile(expression, given...)
		if err != nil {
			return t, err
		}
		t.Formulas = append(t.Formulas, f)
		source = after
	}
}

// Fixed returns the text of a template that has no expression.
func (t Template) Fixed() (text string, ok bool) {
	if len(t.Texts) != 1 {
		return "", false
	}
	return t.Texts[0], true
}

// Expand fills in a template. escape, if set, is applied to each result.
func (m *Machine) Expand(t Template, scope Scope, escape func(string) string) (string, error) {
	if text, ok := t.Fixed(); ok {
		return text, nil
	}
	var b strings.Builder
	for i, f := range t.Formulas {
		v, err := m.Eval(f, scope)
		if err != nil {
			return "", err
		}
		if !v.Good() {
			return "", fmt.Errorf("`%s` has no value", strings.TrimSpace(f.Source))
		}
		text := v.String()
		if escape != nil {
			text = escape(text)
		}
		b.WriteString(t.Texts[i])
		b.WriteString(text)
	}
	return b.String() + t.Texts[len(t.Formulas)], nil
}
