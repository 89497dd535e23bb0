// Package rules compiles the chains of a config and runs messages through them.
//
// Every message that enters is in the end emitted or settled. A device's
// messages run in order, and a node that waits holds up no other message.
package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/formula"
	"tidegate/rules/script"
)

// maxNodes bounds a program.
const maxNodes = 20_000

// Site is what the rest of the config declares, against which rules are checked.
type Site struct {
	Devices []Device
	Uplinks []string
}

// Device is what rules need to know of a device.
type Device struct {
	Name, Profile string
	Chain         string    // its root chain, if not main
	ChainAt       conf.Node // where that is named
	Points        []string
	Writable      []string
	Enums         map[string][]string // the names that a point reads as, if it has an enum
	More          bool                // its messages may hold values that are not in Points
	Poll          time.Duration       // the time between its readings, if known
	Digest        conf.Digest         // of its settings
	// Writes describes each of Writable. It may be left out.
	Writes []Write
	// Meaning, if set, sums up the settings that say where a point is read and how it is scaled.
	// For a name that is no point, it sums up the device's own. Only Compile calls it.
	Meaning  func(point string) string
	meanings map[string]string // of the points that counters are made from
}

// Write describes what becomes of a value that is written to a point.
type Write struct {
	ScaledBy string // the point whose value scales this one, if any
	// ReadsAs gives what the point then reads, or why the write would be refused.
	// scale is the value of ScaledBy, or Absent if that is not known.
	ReadsAs func(v, scale message.Value) (message.Value, error)
}

// write describes a point. Of one that is not described, it is taken that it reads as it is written.
func (d Device) write(point string) Write {
	if i := slices.Index(d.Writable, point); i >= 0 && i < len(d.Writes) {
		return d.Writes[i]
	}
	return Write{ReadsAs: func(v, _ message.Value) (message.Value, error) { return v, nil }}
}

// Program is a compiled `rules` section. It is immutable.
type Program struct {
	site  Site
	nodes []*node // in file order
	// places gives each device's index in site.Devices. All other devices share the index after the last.
	places map[string]int
	roots  []*node // by place

	answerers []*node         // the rpc nodes
	wanted    map[string]bool // the values that a lookup or a write may ask for
}

// node is a compiled node. It is immutable once Compile has returned.
type node struct {
	id, chain, kind, summary string
	identity                 string // equal across configs if the node may keep its state
	index                    int    // in Program.nodes
	rank                     int    // above that of every node that leads here

	step      step
	selection []string // its `for`
	selected  set      // the places that selection names
	applied   set      // the places whose messages it may see
	certain   set      // the places whose every reading it sees
	types     []string
	alarm     *string // the type of alarm that it raises; empty if a template gives that
	guards    bool    // it decides whether a message goes on
	writes    bool
	role      role
	scripted  bool
	formulas  []*formula.Formula // all that it evaluates
	// leadsToAction is set if a later node is one that restrained messages skip.
	leadsToAction bool

	following *node
	next      map[string][]*node // by relation, in lower case; a nil node is the end of a chain
}

// Targets that need no declaring.
var (
	dropTarget   = &node{id: "drop"}
	bufferTarget = &node{id: "buffer"}
)

// Relations that several kinds have.
const (
	success = "success"
	failure = "failure"
	other   = "other"
	// inner leads to the targets that a call or fork has in its settings. No config can spell it.
	inner = "Inner"
)

// NodeSettings are the keys that stand beside a node's kind.
type NodeSettings struct {
	Name  string    `yaml:"name" doc:"Lets relations lead to this node, and names it in status and audits."`
	For   conf.Node `yaml:"for" doc:"Devices or profiles that the node applies to."`
	Types []string  `yaml:"types" doc:"Message types that the node applies to, or any; telemetry if left out."`
	Next  conf.Node `yaml:"next" doc:"The nodes or chains that each relation leads to."`
}

// draft is a node being compiled, with what its kind has told the checks about it.
type draft struct {
	*node
	c        *compiler
	at       conf.Node
	settings NodeSettings

	relations []string // besides failure
	onward    []string // those by which a message goes on to the following node if they are not linked
	anyNames  bool     // its relations are not known in advance
	inner     conf.Node

	uses    []use
	thins   bool // it may drop readings or values to send less
	patient bool // it needs every reading
	source  bool // it makes messages and takes none
	opaque  bool // it may add any value
	moves   bool // it may give the message another device
	// claim is something of which a device can have only one, such as an alarm type.
	claim string
	write *writeTarget
}

// use is a value that a node reads, or makes.
type use struct {
	name  string
	at    conf.Node
	makes bool
	text  *string // what the value is compared with, if that is fixed text
}

type compiler struct {
	*Program
	drafts   []*draft
	targets  map[string]*node
	chains   map[string]conf.Node
	groups   map[string]set // the places of each device and profile
	formulas map[string]*formula.Formula
	lookups  []lookedUp
	seen     map[string]int // how often each identity has occurred

	scripts       *script.Runner
	scriptOverran bool // as it was being compiled
}

// Compile checks the `rules` section and records its problems there.
func Compile(section conf.Node, site Site) *Program {
	c := &compiler{
		Program: &Program{site: site, places: make(map[string]int, len(site.Devices))},
		targets: map[string]*node{}, chains: map[string]conf.Node{}, formulas: map[string]*formula.Formula{}, seen: map[string]int{},
	}
	c.scripts = script.NewRunner()
	defer c.scripts.Close()
	c.wanted = map[string]bool{}
	for i, d := range site.Devices {
		c.places[d.Name] = i
		for _, point := range d.Writable {
			c.wanted[point] = true
		}
	}
	chains := section.Entries()
	for _, chain := range chains {
		chain.CheckName("chain")
		c.chains[chain.Name], c.targets[chain.Name] = chain.Key, nil
	}
	for _, chain := range chains {
		c.compileChain(chain)
	}
	for _, d := range c.drafts {
		d.link()
	}
	for _, d := range site.Devices {
		c.roots = append(c.roots, c.root(cmp.Or(d.Chain, "main"), d.ChainAt, d.Chain != ""))
	}
	c.roots = append(c.roots, c.root("main", c.chains["main"], false))
	c.check()
	c.traceOrigins()
	return c.Program
}

func (c *compiler) root(chain string, at conf.Node, named bool) *node {
	root, ok := c.targets[chain]
	if !ok && named {
		at.Unknown("chain", chain, slices.Sorted(maps.Keys(c.chains)))
	}
	if root != nil && c.drafts[root.index].source {
		c.drafts[root.index].at.Errorf("devices start in `%s`, so put this %s in a chain of its own", chain, root.kind)
		return nil
	}
	return root
}

func (c *compiler) compileChain(chain conf.Entry) {
	var last, guard, thinner *draft
	for i, item := range chain.Value.Items() {
		if len(c.nodes) == maxNodes {
			item.Errorf("the rules have more than the limit of %d nodes", maxNodes)
			return
		}
		d := c.compileNode(item, chain.Name, i)
		switch {
		case d == nil:
			continue
		case last == nil:
			c.targets[chain.Name] = d.node
		case d.source:
			item.Errorf("a %s must be the first node of its chain", d.kind)
		default:
			last.following = d.node
		}
		if d.write != nil && guard != nil {
			d.checkTypes(guard)
		}
		if d.patient && thinner != nil && (d.selection == nil || thinner.selection == nil || !d.selected.and(thinner.selected).empty()) {
			item.Warnf("this %s needs every reading, and the %s before it holds some back; put it first", d.kind, thinner.kind)
		}
		if d.thins {
			thinner = d
		}
		last = d
		if d.guards {
			guard = d
		}
	}
}

func (c *compiler) compileNode(item conf.Node, chain string, place int) *draft {
	d := &draft{c: c, at: item, relations: []string{success}, onward: []string{success}}
	e, ok := item.DecodeKind(&d.settings, "node", kindNames())
	if !ok {
		return nil
	}
	s := d.settings
	d.node = &node{id: cmp.Or(s.Name, fmt.Sprintf("%s.%d", chain, place+1)), chain: chain, kind: e.Name, index: len(c.nodes), types: s.Types}
	if _, taken := c.targets[d.id]; taken && (d.id != chain || place > 0) {
		item.Errorf("another node or chain is named `%s`", d.id)
	} else if s.Name != "" && (conf.Entry{Name: s.Name, Key: item}).CheckName("node") {
		c.targets[s.Name] = d.node
	}
	d.selectDevices(item.Get("for"))
	d.role = roleOf(e.Name)
	d.step = kindTable()[slices.Index(kindNames(), e.Name)].parse(d, e.Value)
	d.writes = d.write != nil

	identity := fmt.Sprintf("%s %.12x %s", e.Name, e.Value.Digest(), cmp.Or(s.Name, chain))
	d.identity = fmt.Sprint(identity, " ", c.seen[identity])
	c.seen[identity]++
	c.nodes = append(c.nodes, d.node)
	c.drafts = append(c.drafts, d)
	return d
}

// selectDevices resolves a `for` list.
func (d *draft) selectDevices(list conf.Node) {
	c := d.c
	if list.Blank() {
		list.Errorf("`for` has no value; name devices or profiles, or leave it out for all")
	}
	if !list.Present() {
		return
	}
	if c.groups == nil {
		c.groups = map[string]set{}
		for i, device := range c.site.Devices {
			c.groups[device.Name], c.groups[device.Profile] = c.groups[device.Name].with(i), c.groups[device.Profile].with(i)
		}
		delete(c.groups, "")
	}
	d.selection = []string{}
	if len(list.Items()) == 0 {
		list.Errorf("`for` lists no device; leave it out to mean all")
	}
	for _, item := range list.Items() {
		var name string
		item.Decode(&name)
		group, ok := c.groups[name]
		if !ok {
			item.Unknown("device or profile", name, slices.Sorted(maps.Keys(c.groups)))
		}
		d.selection, d.selected = append(d.selection, name), d.selected.or(group)
	}
}

func (d *draft) link() {
	d.next = map[string][]*node{}
	if d.inner != (conf.Node{}) {
		d.next[inner] = d.c.resolve(d.inner)
	}
	known := append(slices.Clone(d.relations), failure)
	for _, e := range d.settings.Next.Entries() {
		relation := strings.ToLower(e.Name)
		if !d.anyNames && !slices.Contains(known, relation) {
			e.Key.Unknown("relation", e.Name, known)
		} else if d.next[relation] != nil {
			e.Key.Errorf("relation `%s` is given twice; case does not matter", e.Name)
		}
		d.next[relation] = d.c.resolve(e.Value)
	}
}

func (c *compiler) resolve(list conf.Node) (targets []*node) {
	if len(list.Items()) == 0 {
		list.Errorf("name a node or chain to go to, or `drop` or `buffer`")
	}
	for _, item := range list.Items() {
		var name string
		item.Decode(&name)
		target, ok := c.targets[name]
		switch {
		case target != nil && c.drafts[target.index].source:
			item.Errorf("`%s` starts with a %s, which takes no messages", name, target.kind)
		case ok:
			targets = append(targets, target)
		case name == dropTarget.id:
			targets = append(targets, dropTarget)
		case name == bufferTarget.id:
			targets = append(targets, bufferTarget)
		default:
			item.Unknown("node or chain", name, slices.Sorted(maps.Keys(c.targets)))
		}
	}
	return targets
}

// real reports whether n is a node of the program, not the end of a chain or a built-in target.
func (n *node) real() bool { return n != nil && n != dropTarget && n != bufferTarget }

// takes reports whether n applies to a type of message that no relation has sent its way.
func (n *node) takes(messageType string) bool {
	if n.types == nil {
		return messageType == message.Telemetry
	}
	return slices.Contains(n.types, messageType) || slices.Contains(n.types, "any")
}

// place returns a device's index. One named PARENT/id counts as its parent.
func (p *Program) place(device string) int {
	for {
		if i, ok := p.places[device]; ok {
			return i
		}
		slash := strings.LastIndexByte(device, '/')
		if slash < 0 {
			return len(p.site.Devices)
		}
		device = device[:slash]
	}
}

// Device returns what the config declares of a device.
func (p *Program) Device(name string) (Device, bool) {
	if i := p.place(name); i < len(p.site.Devices) {
		return p.site.Devices[i], true
	}
	return Device{}, false
}
