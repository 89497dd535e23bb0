package tbchain

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"tidegate/importers/convert"
)

// builder translates one node.
type builder struct {
	*importer
	*node
}

// visit translates a node, after those that lead to it.
func (im *importer) visit(n *node) {
	if n.visiting {
		im.cycle = fmt.Errorf("%s: the links form a cycle through %q, which Tidegate does not run", n.chain.file, n.title)
	}
	if n.visiting || n.visited {
		return
	}
	n.visiting = true
	n.out = func(string) facts { return n.in.guard() }
	arriving := im.arrivals(n)
	n.reached = arriving != nil || n.class == "TbMsgGeneratorNode"
	if arriving != nil {
		n.in = arriving[0]
	}
	for _, f := range arriving {
		n.in = n.in.and(f)
	}
	b := builder{importer: im, node: n}
	n.parts = []part{{name: n.name}}
	if err := b.translate(); err != nil {
		n.status = convert.NotImported
		n.remarks = []string{err.Error()}
		n.parts = []part{{name: n.name}}
		b.stub()
	} else if !n.reached {
		n.status = convert.NotImported
		n.remarks = nil
	}
	if !n.reached {
		b.note("no message reaches it on the gateway, so it never runs")
	}
	n.visiting = false
	n.visited = true
	n.chain.order = append(n.chain.order, n)
}

// arrivals translates the nodes that lead to n, and returns the facts of each way by which a message can come.
func (im *importer) arrivals(n *node) (arriving []facts) {
	if n == n.chain.first {
		if n.chain == im.root || n.chain.callers == nil {
			arriving = append(arriving, facts{reading: n.chain == im.root})
		}
		for _, caller := range n.chain.callers {
			im.visit(caller)
			if caller.reached {
				arriving = append(arriving, caller.in)
			}
		}
	}
	for _, input := range n.inputs {
		im.visit(input.from)
		if input.from.leavesBy(input.relation) {
			arriving = append(arriving, input.from.out(input.relation))
		}
	}
	return arriving
}

func (n *node) leavesBy(relation string) bool {
	if !n.visited || !n.reached || n.status == convert.NotImported {
		return false
	}
	return (n.only == "" || n.only == relation) && !slices.Contains(n.never, relation)
}

// stub takes the place of a node that is not imported. No later node acts on a decision that was not
// made, and a message that has not gone upstream yet does, where the server's own chain can have it.
func (b builder) stub() {
	mayBeData := b.in.kind == "" || b.in.kind == "telemetry" || b.in.kind == "attributes"
	switch {
	case b.inputs == nil && b.node != b.chain.first:
		b.parts = nil
	case !b.reached || b.in.sent || !mayBeData:
		b.step("drop", convert.Flow{})
	default:
		b.sendsUpstream()
		b.note("a reading that gets here goes upstream as it is")
		b.step("filter", convert.Code(`$type in ["telemetry", "attributes"]`), "false", "drop")
		b.step("send", convert.Flow{}, "success", "drop")
	}
}

// sendsUpstream records that the node sends on the readings that reach it, if any do.
func (b builder) sendsUpstream() {
	if b.reached && b.in.reading {
		b.sendsReadings = true
	}
}

func (b builder) note(format string, args ...any) {
	b.remarks = append(b.remarks, fmt.Sprintf(format, args...))
}

func (b builder) differs(format string, args ...any) {
	b.note(format, args...)
	b.status = convert.Differs
}

// to is where a relation of the ThingsBoard node leads.
func (b builder) to(relation string) any {
	names := b.links[strings.ToLower(relation)]
	switch len(names) {
	case 0:
		return "drop"
	case 1:
		return names[0]
	}
	return names
}

// step adds a Tidegate node, with its relations and their targets in turn.
// Where it has no relation for a result, the next step follows.
func (b builder) step(kind string, settings any, next ...any) {
	m := convert.Map{kind, settings}
	m.Set("next", convert.Flow(next))
	b.add(m)
}

func (b builder) add(step convert.Map) {
	last := &b.parts[len(b.parts)-1]
	last.steps = append(last.steps, step)
}

// startSideChain starts another chain, which only a relation leads to.
func (b builder) startSideChain(name, kind string, settings any, next ...any) {
	b.parts = append(b.parts, part{name: name})
	b.step(kind, settings, next...)
}

// before adds a node that the next step follows unless it fails.
func (b builder) before(kind string, settings any) {
	b.step(kind, settings, "failure", b.to("failure"))
}

// end adds the node whose relations are those of the ThingsBoard node.
func (b builder) end(kind string, settings any, relations ...string) {
	var next []any
	for _, relation := range append(relations, "failure") {
		next = append(next, relation, b.to(relation))
	}
	b.step(kind, settings, next...)
}

// route adds a node that leaves by any relation that it names.
func (b builder) route(kind string, settings any) {
	next := []any{}
	for _, relation := range b.relations {
		relation = strings.ToLower(relation)
		switch {
		case relation == "other":
			b.differs("a result that has no link follows Other")
		case relation != "failure":
			next = append(next, relation, b.to(relation))
		}
	}
	b.step(kind, settings, append(next, "other", b.to("other"), "failure", b.to("failure"))...)
}

func keys(pairs []any) (keys []string) {
	for pair := range slices.Chunk(pairs, 2) {
		keys = append(keys, pair[0].(string))
	}
	return keys
}

// pass adds a node that leaves by one relation, whatever the message.
func (b builder) pass(relation string) {
	b.only = relation
	b.out = func(string) facts { return b.in }
	b.step("pass", convert.Flow{}, "success", b.to(relation))
}

// changes notes that a message leaves the node with other content, of the given type.
func (b builder) changes(kind string, reshaped bool) {
	b.out = func(relation string) facts {
		if relation == "failure" {
			return b.in.guard()
		}
		return b.in.as(kind, reshaped || b.in.reshaped)
	}
}

func script(role, format string, args ...any) convert.Map {
	return convert.Map{role, convert.Code(fmt.Sprintf(format, args...))}
}

// literal is v in JavaScript, and a string or list of them in expr too.
func literal(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

var (
	patternPart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}]*\}|\$\[[^\]]*\]|\{\{`) })
	errPattern  = errors.New("its keys or times come from the message, which Tidegate's node cannot do")
)

func hasPattern(texts ...string) bool { return slices.ContainsFunc(texts, patternPart().MatchString) }

// template turns ${metadata} and $[data] into Tidegate's notation.
func template(pattern string) (string, error) {
	if strings.Contains(pattern, "${*}") || strings.Contains(pattern, "$[*]") {
		return "", errors.New("a template cannot hold all of the message or its metadata")
	}
	return patternPart().ReplaceAllStringFunc(pattern, func(part string) string {
		if part == "{{" {
			return `{{ "{{" }}`
		}
		root := "$meta"
		path := []string{part[2 : len(part)-1]}
		if part[1] == '[' {
			root = "$env"
			path = strings.Split(path[0], ".")
		}
		for _, key := range path {
			root += "[" + literal(key) + "]"
		}
		return "{{ " + root + " }}"
	}), nil
}
