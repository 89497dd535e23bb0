package rules

import (
	"fmt"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/secret"
	"tidegate/rules/formula"
)

// Builder is given to Kind.Build for one node. Its methods record mistakes
// at the place given, and then return zero values.
type Builder struct {
	// Traits start as those of a node that passes every message on. Build changes what differs.
	Traits

	*compiledNode
	c        *compiler
	at       conf.Node
	settings NodeSettings

	inner       conf.Node // the targets of a call or fork
	calls       bool
	uses        []use
	write       *writeTarget
	derivations []Derivation // nil unless Derives was called
	traces      []originRequest
	enums       map[string][]string // by Makes
}

// Traits are what the checks of a config need to know about a node.
type Traits struct {
	// Role starts as that of the node's Kind.
	Role Role
	// Relations are those that the config may link, besides `failure`.
	Relations []string
	// Onward are the relations by which a message goes to the next node if they are not linked.
	Onward []string
	// AnyRelation says that its relations are not known in advance.
	AnyRelation bool
	// Cases are its relations that stand for conditions, if a message may match none.
	Cases []string

	// Decides says that it guards the nodes after it, as a filter does.
	Decides bool
	// Thins says that it may drop readings or values to send less.
	Thins bool
	// NeedsEveryReading says that no node that thins should come before it.
	NeedsEveryReading bool
	// MakesAnyValue says that it may add values whose names are not known.
	MakesAnyValue bool
	// ChangesDevice says that it may give the message another device.
	ChangesDevice bool
	// Claim names something of which a device can have only one, such as "total `energy`".
	Claim string

	// Source says that it makes messages and takes none.
	Source bool
	// SourceDevice is the device of a source's messages, if the node has no `for`. If it is nil, they may be any device's.
	SourceDevice *string
}

// use is a value that a node reads, or makes.
type use struct {
	name  string
	at    conf.Node
	makes bool
	text  *string // what the value is compared with, if that is fixed text
}

// Kind is the name of the node's kind.
func (b *Builder) Kind() string { return b.kind }

// Site is what the rest of the config declares.
func (b *Builder) Site() Site { return b.c.site }

// HasFor reports whether the node has a `for`.
func (b *Builder) HasFor() bool { return b.selection != nil }

// Links reports whether the node's `next` names a relation.
func (b *Builder) Links(relation string) bool { return b.settings.Next.Get(relation).Present() }

// MayMake is Makes for a name that the node chooses itself, such as a mark beside its result.
func (b *Builder) MayMake(name string) {
	b.uses = append(b.uses, use{name: name, makes: true})
	b.results = append(b.results, name)
}

// LooksUp declares that the node calls Node.Latest for a point: of the device named, or of the message's if that is nil.
func (b *Builder) LooksUp(at conf.Node, device *string, point string) {
	b.c.wanted[point] = true
	b.c.lookups = append(b.c.lookups, lookedUp{by: b, at: at, device: device, point: point})
}

// RaisesAlarm declares the type of alarm that the node creates, or "" if a template gives that.
// An alarm is cleared when no node of the config raises it.
func (b *Builder) RaisesAlarm(alarmType string) { b.alarm = &alarmType }

// Writes declares what the node is known to give to Message.Write. What is not fixed is left out:
// Device for the message's own, Point for a template, Value for an expression. at is where the point is named.
func (b *Builder) Writes(at conf.Node, known Order) {
	b.write = &writeTarget{at: at, device: known.Device, point: known.Point, value: known.Value}
	b.writes = true
	if shortest := b.c.shortestRenewal; known.Renew > 0 && (shortest == 0 || known.Renew < shortest) {
		b.c.shortestRenewal = known.Renew
	}
}

// Answers makes the node the source of the requests with these methods. "*" stands for any that no other node names.
func (b *Builder) Answers(methods []string) {
	b.Source = true
	b.methods = methods
	b.c.answerers = append(b.c.answerers, b.compiledNode)
}

// Calls names the chain that the outcome Called runs.
func (b *Builder) Calls(chain conf.Node) {
	b.inner = chain
	b.calls = true
	b.AnyRelation = true
}

// Forks names the nodes or chains to which Message.Fork sends copies.
func (b *Builder) Forks(targets conf.Node) { b.inner = targets }

// Needs declares values that the node reads, so that a misspelt one is found.
func (b *Builder) Needs(at conf.Node, names ...string) {
	for _, name := range names {
		b.uses = append(b.uses, use{name: name, at: at})
	}
}

// Makes declares a value that the node adds, and checks its name. If it is always one of some texts, a misspelt one is found too.
func (b *Builder) Makes(at conf.Node, name string, oneOf ...string) {
	conf.Entry{Name: name, Key: at}.CheckName("value")
	b.MayMake(name)
	if oneOf == nil {
		return
	}
	if b.enums == nil {
		b.enums = map[string][]string{}
	}
	b.enums[name] = oneOf
}

// Describe sums up the settings for the graph of the rules. Secrets are hidden.
func (b *Builder) Describe(format string, args ...any) {
	text := secret.Hide(fmt.Sprintf(format, args...))
	b.summary = fmt.Sprintf("%.300s", strings.Join(strings.Fields(text), " "))
}

// Expression reads an expression for Message.Eval, and declares what it needs.
func (b *Builder) Expression(at conf.Node) *formula.Formula {
	var source conf.Code
	if !at.Decode(&source) {
		return &formula.Formula{}
	}
	f := b.c.formulas[string(source)]
	if f == nil {
		var err error
		f, err = formula.Compile(string(source))
		if err != nil {
			at.Errorf("in `%.60s`: %v", source, err)
			return &formula.Formula{}
		}
		b.c.formulas[string(source)] = f
	}
	b.declareFormula(at, f)
	return f
}

// Template is Expression for Message.Expand. text is what was decoded from at.
func (b *Builder) Template(at conf.Node, text string) formula.Template {
	t, err := formula.CompileTemplate(text)
	if err != nil {
		at.Errorf("in this template: %v", err)
	}
	for _, f := range t.Formulas {
		b.declareFormula(at, f)
	}
	return t
}

// KnownDevice reports whether the config declares a device, and says so if it should have.
func (b *Builder) KnownDevice(at conf.Node, name string) bool {
	_, ok := b.c.Device(name)
	if !ok && len(b.c.site.Devices) > 0 {
		at.Unknown("device", name, b.c.deviceNames())
	}
	return ok
}

func (c *compiler) deviceNames() (names []string) {
	for _, device := range c.site.Devices {
		names = append(names, device.Name)
	}
	return names
}
