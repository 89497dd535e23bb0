// Package tbchain turns exported ThingsBoard rule chains into a `rules` section
// with the same routing and results.
//
// In ThingsBoard a message that no link takes on is finished, and only a save
// node keeps it. So every relation is written out, those without a link lead to
// `drop`, and saving becomes `send`.
package tbchain

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"tidegate/importers/convert"
)

const (
	// maxNodes bounds a chain.
	maxNodes   = 10_000
	ownClasses = "org.thingsboard.rule.engine."
)

// Options supply what an export leaves out.
type Options struct {
	Root    string            // the root chain's name or file
	Chains  map[string]string // the name or file of each chain's id
	Devices map[string]string // the name of each device's id
	Network bool              // lets nodes call other hosts
}

type chain struct {
	file, title, id string
	root            bool
	first           *node
	nodes           []*node
	callers         []*node
	order           []*node // each after those that lead to it
}

// node is a ThingsBoard node, and what it becomes.
type node struct {
	chain        *chain
	title, class string
	name         string // in the config
	queue        string
	config       convert.Object
	relations    []string            // those that have a link, as they are first spelt
	links        map[string][]string // the names that each leads to, by the relation in lower case
	inputs       []input
	targetID     string
	target       *chain

	visiting bool
	visited  bool
	reached  bool
	only     string   // the one relation that it leaves by, if that is fixed
	never    []string // the relations that no message takes on a gateway
	in       facts
	out      func(relation string) facts
	parts    []part
	status   convert.Status
	remarks  []string
}

// part is a Tidegate chain. Each node has its own, so that no message falls through from one to another.
type part struct {
	name  string
	steps []convert.Map
}

type input struct {
	relation string // in lower case
	from     *node
}

type importer struct {
	convert.Result
	Options
	chains []*chain
	root   *chain
	names  convert.Names
	cycle  error

	// What the nodes need of the entry chain.
	sendsReadings bool
	events        bool
	commands      bool
	shared        []string
}

// Import reads exported chains.
func Import(paths []string, o Options) (*convert.Result, error) {
	files, err := convert.ReadAll(paths)
	if err != nil {
		return nil, err
	}
	return importChains(files, o)
}

func importChains(files []convert.Object, o Options) (*convert.Result, error) {
	im := &importer{Options: o, names: convert.Names{"main": 1, "drop": 1, "buffer": 1}}
	for _, file := range files {
		if !file.Has("metadata") && !file.Has("nodes") {
			return nil, fmt.Errorf("%s is no exported rule chain: it has neither `metadata` nor `nodes`", file.File())
		}
		im.load(file)
		if file.Err() != nil {
			return nil, file.Err()
		}
	}
	if err := im.linkChains(); err != nil {
		return nil, err
	}
	root, err := im.findRoot()
	if err != nil {
		return nil, err
	}
	im.root = root
	for _, c := range im.chains {
		for _, n := range c.nodes {
			im.visit(n)
		}
	}
	errs := []error{im.cycle}
	for _, file := range files {
		errs = append(errs, file.Err())
	}
	im.assemble()
	return &im.Result, errors.Join(errs...)
}

func (im *importer) load(file convert.Object) {
	head := file.Object("ruleChain")
	body := file
	if file.Has("metadata") {
		body = file.Object("metadata")
	}
	c := &chain{
		file: file.File(),
		root: head.Bool("root", false),
		id:   cmp.Or(head.Object("id").Text("id", ""), body.Object("ruleChainId").Text("id", "")),
	}
	c.title = head.Text("name", strings.TrimSuffix(filepath.Base(c.file), filepath.Ext(c.file)))
	im.chains = append(im.chains, c)
	items := body.Objects("nodes")
	if len(items) > maxNodes {
		body.Errorf("nodes", "over the limit of %d", maxNodes)
		return
	}
	for _, o := range items {
		o.Require("type")
		class := o.Text("type", "")
		config := o.Object("configuration")
		n := im.addNode(c, o.Text("name", ""), class, config)
		n.queue = o.Text("queueName", config.Text("queueName", ""))
		n.targetID = config.Text("ruleChainId", "")
	}
	pick := func(o convert.Object, key string) *node {
		o.Require(key)
		if len(items) == 0 {
			o.Errorf(key, "the chain has no nodes")
			return &node{}
		}
		return c.nodes[o.Int(key, 0, 0, len(items)-1)]
	}
	if body.Has("firstNodeIndex") {
		c.first = pick(body, "firstNodeIndex")
	}
	for _, o := range body.Objects("connections") {
		from := pick(o, "fromIndex")
		from.connect(o.Text("type", ""), pick(o, "toIndex"))
	}
	for _, o := range body.Objects("ruleChainConnections") {
		n := im.addNode(c, "link", ownClasses+"flow.TbRuleChainInputNode", o.Object("configuration"))
		n.targetID = o.Object("targetRuleChainId").Text("id", "")
		pick(o, "fromIndex").connect(o.Text("type", ""), n)
	}
}

// addNode takes a class from ThingsBoard's own packages by its last name, and leaves any other whole, and so unknown.
func (im *importer) addNode(c *chain, title, class string, config convert.Object) *node {
	if strings.HasPrefix(class, ownClasses) {
		class = class[strings.LastIndexByte(class, '.')+1:]
	}
	n := &node{
		chain:  c,
		title:  title,
		class:  class,
		name:   im.unique(cmp.Or(title, class)),
		config: config,
		status: convert.Imported,
	}
	c.nodes = append(c.nodes, n)
	return n
}

func (n *node) connect(relation string, to *node) {
	key := strings.ToLower(relation)
	if n.links == nil {
		n.links = map[string][]string{}
	}
	if n.links[key] == nil {
		n.relations = append(n.relations, relation)
	}
	if !slices.Contains(n.links[key], to.name) {
		n.links[key] = append(n.links[key], to.name)
		to.inputs = append(to.inputs, input{relation: key, from: n})
	}
}

// unique makes a name for the config, in which `${` would start a variable.
func (im *importer) unique(title string) string {
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	name := strings.TrimSuffix(fmt.Sprintf("%.45s", cmp.Or(strings.Join(words, "-"), "node")), "-")
	return im.names.Unique(name, "_")
}

func (im *importer) assemble() {
	rules := convert.Map{}
	if im.root != nil {
		rules = im.entry()
	} else {
		im.Say(convert.Note, "rules", "none of the chains is a root with a first node, so readings go upstream as they are")
	}
	for _, c := range im.chains {
		for i, n := range c.nodes {
			subject := fmt.Sprintf("%s, node %d %q (%s)", c.title, i, n.title, n.class)
			im.Say(n.status, subject, "%s", strings.Join(n.remarks, "; "))
		}
		for _, n := range c.order {
			for _, p := range n.parts {
				rules.Set(p.name, p.steps)
			}
		}
		if c != im.root && c.first != nil && c.callers == nil {
			im.Say(convert.Differs, c.title, "nothing leads to it, so it never runs; "+
				"give a device or profile `chain: %s`, or name it with --root or --chain", c.first.name)
		}
	}
	im.Config = convert.Map{"rules", rules}
	slices.Sort(im.shared)
	if im.shared != nil {
		im.Say(convert.Note, "uplink", "add `shared_attributes: [%s]` to the thingsboard uplink, so that it fetches them",
			strings.Join(slices.Compact(im.shared), ", "))
	}
}

// entry is the chains that lead into the root. The gateway's own events go upstream whatever that does.
func (im *importer) entry() (rules convert.Map) {
	im.Say(convert.Note, im.root.title, "it is the root chain; --root names another")
	if !im.sendsReadings {
		im.Say(convert.Differs, im.root.title, "no reading reaches a node that saves time series, so no reading goes upstream; "+
			"if another chain leads to this one on the server, import that too")
	}
	enter := func(more ...any) convert.Map {
		return append(im.root.enter(func(string) any { return "drop" }), more...)
	}
	main := []convert.Map{enter("types", []string{"telemetry", "attributes", "shared_attributes"})}
	if im.events {
		events := im.unique("events")
		main = append(main, convert.Map{"fork", []string{events}, "types", []string{"online", "offline"}})
		rules = convert.Map{events, []convert.Map{enter()}}
	}
	if im.commands {
		rules = append(rules, im.unique("commands"), []convert.Map{{"rpc", "*"}, enter()})
	}
	return append(convert.Map{"main", main}, rules...)
}

// outputs lists the relations by which a chain returns.
func (c *chain) outputs() (names []string) {
	for _, n := range c.nodes {
		if name := strings.ToLower(n.title); n.class == "TbRuleChainOutputNode" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// enter is a node that hands a message to c. next says where each of its outputs leads.
func (c *chain) enter(next func(relation string) any) convert.Map {
	outputs := c.outputs()
	if len(outputs) == 0 {
		return convert.Map{"pass", convert.Flow{}, "next", convert.Flow{"success", c.first.name}}
	}
	var relations convert.Flow
	for _, name := range outputs {
		relations = append(relations, name, next(name))
	}
	return convert.Map{"call", c.first.name, "next", relations}
}
