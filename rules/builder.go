package rules

import (
	"fmt"
	"strings"
	"time"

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

	uses   []use
	write  *writeTarget
	traces []originRequest
	enums  map[string][]string // by Makes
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
	// Targets names the nodes or chains that the relation Inner leads to.
	Targets conf.Node
	// Calls says that messages come back from there. See Called.
	Calls bool

	// Decides says that it guards the nodes after it, as a filter does.
	Decides bool
	// Thins says that it may drop readings or values to send less.
	Thins bool
	// NeedsEveryReading says that no node that thins should come before it.
	NeedsEveryReading bool
	// Patience, if set, is how long the values that it Needs may stay away before it takes that for a fault.
	Patience time.Duration
	// MakesAnyValue says that it may add values whose names are not known.
	MakesAnyValue bool
	// Marks are values that it adds beside a result that needs care, such as `partial`. See Site.Marks.
	Marks []string
	// Amounts are those of its results that a server adds up, such as a delta. See Site.Amounts.
	Amounts []string
	// Derivations say how it makes its values. If they are nil, all that it Makes is taken to come from all that it Needs.
	Derivations []Derivation
	// ChangesDevice says that it may give the message another device.
	ChangesDevice bool
	// Claim names something of which a device can have only one, such as "total `energy`".
	Claim string
	// Alarm is the type of alarm that it creates, or "" if a template gives that.
	// An alarm is cleared when no node of the config raises it.
	Alarm *string

	// Source says that it makes messages and takes none.
	Source bool
	// SourceDevice is the device of a source's messages, if the node has no `for`. If it is nil, they may be any device's.
	SourceDevice *string
	// Methods are those of the requests that start at a source. "*" stands for any that no other node names.
	Methods []string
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

// Links reports whether the node's `next` names a relation.
func (b *Builder) Links(relation string) bool { return b.settings.Next.Get(relation).Present() }

// Needs declares values that the node reads, so that a misspelt one is found.
func (b *Builder) Needs(at conf.Node, names ...string) {
	for _, name := range names {
		b.uses = append(b.uses, use{name: name, at: at})
	}
}

// Makes declares a value that the node adds, and checks its name. If it is always one of some texts, a misspelt one is found too.
func (b *Builder) Makes(at conf.Node, name string, oneOf ...string) {
	conf.Entry{Name: name, Key: at}.CheckName("value")
	b.addResult(name)
	if oneOf == nil {
		return
	}
	if b.enums == nil {
		b.enums = map[string][]string{}
	}
	b.enums[name] = oneOf
}

func (b *Builder) addResult(name string) {
	b.uses = append(b.uses, use{name: name, makes: true})
	b.results = append(b.results, name)
}

// keepTraits copies to the compiled node what is needed of the traits once the checks are over.
func (b *Builder) keepTraits() {
	b.role = b.Role
	b.guards = b.Decides
	b.isSource = b.Source
	b.alarm = b.Alarm
	b.methods = b.Methods
	for _, name := range b.Marks {
		b.addResult(name)
	}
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

// knownDevice reports whether the config declares a device, and says so if it should have.
func (b *Builder) knownDevice(at conf.Node, name string) bool {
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

// declareFormula declares all that an expression reads.
func (b *Builder) declareFormula(at conf.Node, f *formula.Formula) {
	b.formulas = append(b.formulas, f)
	b.Needs(at, f.Names...)
	for _, point := range f.Points {
		b.Lookup(at, &point.Device, point.Name)
	}
	for _, m := range f.Matches {
		u := use{name: m.Name, at: at, text: &m.Text}
		if m.Device == "" {
			b.uses = append(b.uses, u)
		} else if device, declared := b.c.Device(m.Device); declared {
			u.checkEnum(device.Enums[m.Name])
		}
	}
}
