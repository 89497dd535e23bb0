package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/rules/formula"
	"tidegate/rules/script"
)

// maxNodes bounds a program.
const maxNodes = 20_000

// NodeSettings are the keys that stand beside a node's kind.
type NodeSettings struct {
	Name  string    `yaml:"name" doc:"Lets relations lead to this node, and names it in status and audits."`
	For   conf.Node `yaml:"for" doc:"Devices or profiles that the node applies to."`
	Types []string  `yaml:"types" doc:"Message types that the node applies to, or any; telemetry if left out."`
	Next  conf.Node `yaml:"next" doc:"The nodes or chains that each relation leads to."`
}

type compiler struct {
	*Program
	builders    []*Builder
	targets     map[string]*compiledNode
	chains      map[string]conf.Node
	groups      map[string]set // the places of each device and profile
	formulas    map[string]*formula.Formula
	lookups     []lookedUp
	namedAlarms []namedAlarm
	seen        map[string]int // how often each identity has occurred

	scripts       *script.Runner
	scriptOverran bool // as it was being compiled
}

// Compile checks the `rules` section and records its problems there. kinds are the nodes that it may use.
func Compile(section conf.Node, site Site, kinds []Kind) *Program {
	c := &compiler{
		Program:  &Program{site: site, kinds: kinds, places: make(map[string]int, len(site.Devices))},
		targets:  map[string]*compiledNode{},
		chains:   map[string]conf.Node{},
		formulas: map[string]*formula.Formula{},
		seen:     map[string]int{},
	}
	for _, kind := range kinds {
		c.kindNames = append(c.kindNames, kind.Name)
	}
	c.scripts = script.NewRunner()
	defer c.scripts.Close()
	c.site.Zone = cmp.Or(site.Zone, time.Local)
	c.held = site.heldDevices()
	c.commands = site.commands()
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
		c.chains[chain.Name] = chain.Key
		c.targets[chain.Name] = nil
	}
	for _, chain := range chains {
		c.compileChain(chain)
	}
	// Checking takes memory too, and a config that has run out of it is refused.
	if section.Present() && !section.Reserve(0) {
		return c.Program
	}
	for _, b := range c.builders {
		b.link()
	}
	for _, d := range site.Devices {
		c.roots = append(c.roots, c.root(cmp.Or(d.Chain, "main"), d.ChainAt, d.Chain != ""))
	}
	c.roots = append(c.roots, c.root("main", c.chains["main"], false))
	c.check()
	c.traceOrigins()
	c.noteOutputs()
	return c.Program
}

func (c *compiler) root(chain string, at conf.Node, named bool) *compiledNode {
	root, ok := c.targets[chain]
	if !ok && named {
		at.Unknown("chain", chain, slices.Sorted(maps.Keys(c.chains)))
	}
	if root != nil && c.builders[root.index].Source {
		c.builders[root.index].at.Errorf("devices start in `%s`, so put this %s in a chain of its own", chain, root.kind)
		return nil
	}
	return root
}

func (c *compiler) compileChain(chain conf.Entry) {
	var last, guard, thinner *Builder
	for i, item := range chain.Value.Items() {
		if len(c.nodes) == maxNodes {
			item.Errorf("the rules have more than the limit of %d nodes", maxNodes)
			return
		}
		b := c.compileNode(item, chain.Name, i)
		switch {
		case b == nil:
			continue
		case last == nil:
			c.targets[chain.Name] = b.compiledNode
		case b.Source:
			item.Errorf("a %s must be the first node of its chain", b.kind)
		default:
			last.following = b.compiledNode
		}
		if b.write != nil && guard != nil {
			b.checkTypes(guard)
		}
		if b.NeedsEveryReading && thinner != nil && b.sharesDevicesWith(thinner.compiledNode) {
			item.Warnf("this %s needs every reading, and the %s before it holds some back; put it first", b.kind, thinner.kind)
		}
		if b.Thins {
			thinner = b
		}
		last = b
		if b.guards {
			guard = b
		}
	}
}

func (c *compiler) compileNode(item conf.Node, chain string, place int) *Builder {
	b := &Builder{c: c, at: item}
	b.Relations = []string{Success}
	b.Onward = []string{Success}
	e, ok := item.DecodeKind(&b.settings, "node", c.kindNames)
	if !ok {
		return nil
	}
	s := b.settings
	id := cmp.Or(s.Name, fmt.Sprintf("%s.%d", chain, place+1))
	b.compiledNode = &compiledNode{id: id, chain: chain, kind: e.Name, index: len(c.nodes), types: s.Types}
	if _, taken := c.targets[b.id]; taken && (b.id != chain || place > 0) {
		item.Errorf("another node or chain is named `%s`", b.id)
	} else if s.Name != "" && (conf.Entry{Name: s.Name, Key: item}).CheckName("node") {
		c.targets[s.Name] = b.compiledNode
	}
	b.selectDevices(item.Get("for"))
	kind := c.kind(e.Name)
	b.Role = kind.Role
	b.step = kind.Build(b, e.Value)
	b.keepTraits()
	if b.Methods != nil {
		c.answerers = append(c.answerers, b.compiledNode)
	}
	if b.selection != nil && b.SourceDevice != nil && *b.SourceDevice != "" {
		e.Value.Errorf("give `device` or `for`, not both")
	}

	identity := fmt.Sprintf("%s %.12x %s", e.Name, e.Value.Digest(), cmp.Or(s.Name, chain))
	b.identity = fmt.Sprint(identity, " ", c.seen[identity])
	c.seen[identity]++
	c.nodes = append(c.nodes, b.compiledNode)
	c.builders = append(c.builders, b)
	return b
}

// selectDevices resolves a `for` list.
func (b *Builder) selectDevices(list conf.Node) {
	c := b.c
	if list.Blank() {
		list.Errorf("`for` has no value; name devices or profiles, or leave it out for all")
	}
	if !list.Present() {
		return
	}
	if c.groups == nil {
		c.groups = map[string]set{}
		for i, device := range c.site.Devices {
			c.groups[device.Name] = c.groups[device.Name].with(i)
			c.groups[device.Profile] = c.groups[device.Profile].with(i)
		}
		delete(c.groups, "")
	}
	b.selection = []string{}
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
		b.selection = append(b.selection, name)
		b.selected = b.selected.or(group)
	}
}

func (b *Builder) link() {
	b.next = map[string][]*compiledNode{}
	if b.Targets != (conf.Node{}) {
		b.next[Inner] = b.c.resolve(b.Targets)
	}
	known := append(slices.Clone(b.Relations), Failure)
	for _, e := range b.settings.Next.Entries() {
		relation := strings.ToLower(e.Name)
		if !b.AnyRelation && !slices.Contains(known, relation) {
			e.Key.Unknown("relation", e.Name, known)
		} else if b.next[relation] != nil {
			e.Key.Errorf("relation `%s` is given twice; case does not matter", e.Name)
		}
		b.next[relation] = b.c.resolve(e.Value)
	}
}

func (c *compiler) resolve(list conf.Node) (targets []*compiledNode) {
	if len(list.Items()) == 0 {
		list.Errorf("name a node or chain to go to, or `drop` or `buffer`")
	}
	for _, item := range list.Items() {
		var name string
		item.Decode(&name)
		target, ok := c.targets[name]
		switch {
		case target != nil && c.builders[target.index].Source:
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
