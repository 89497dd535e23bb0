package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// output is an expression with a name.
type output struct {
	name string
	*formula.Formula
}

type compute []output

func parseCompute(d *draft, at conf.Node) step {
	d.required(at, "names and their expressions")
	var c compute
	var names []string
	for _, e := range at.Entries() {
		c = append(c, output{e.Name, d.expression(e.Value)})
		names = append(names, e.Name)
		d.makes(e.Key, e.Name)
	}
	d.describe("%s", strings.Join(names, ", "))
	return c
}

func (c compute) run(w *worker, f *flight) outcome {
	var first error
	for _, out := range c {
		v, err := w.machine.Eval(out.Formula, w.scope(f))
		if err != nil && !missing(err) {
			v = message.BadValue(err.Error())
			if first == nil {
				first = fmt.Errorf("%s: %w", out.name, err)
			}
		}
		if !isAbsent(v) || !isAbsent(f.Get(out.name)) {
			w.set(f, out.name, v)
		}
	}
	return failed(first)
}

// reshape renames and removes values. It returns a value's new name, or "" to remove it.
type reshape func(name string) string

func parseRename(d *draft, at conf.Node) step {
	d.required(at, "old names and their new ones")
	names := map[string]string{}
	taken := map[string]bool{}
	for _, e := range at.Entries() {
		var name string
		e.Value.Decode(&name)
		if taken[name] {
			e.Value.Errorf("two values cannot both be named `%s`", name)
		}
		d.needs(e.Key, e.Name)
		d.makes(e.Value, name)
		names[e.Name], taken[name] = name, true
	}
	return reshape(func(name string) string {
		if renamed, ok := names[name]; ok {
			return renamed
		}
		return name
	})
}

func parseRemove(d *draft, at conf.Node) step { return parseSelection(d, at, false) }
func parseKeep(d *draft, at conf.Node) step   { return parseSelection(d, at, true) }

func parseSelection(d *draft, at conf.Node, keep bool) step {
	d.required(at, "a list of values")
	names := d.points(at)
	listed := map[string]bool{}
	for _, name := range names {
		listed[name] = true
	}
	d.describe("%s", strings.Join(names, ", "))
	return reshape(func(name string) string {
		if listed[name] != keep {
			return ""
		}
		return name
	})
}

type reshaping struct {
	schema *message.Schema
	slots  []int // where each of its values comes from; nil if all stay in place
	err    error
}

func (r reshape) plan(from *message.Schema) (p reshaping) {
	var names []string
	p.slots = []int{}
	taken := map[string]bool{}
	for slot, old := range from.Names {
		if name := r(old); name != "" && taken[name] {
			return reshaping{err: fmt.Errorf("the message already has a `%s`", name)}
		} else if name != "" {
			names = append(names, name)
			p.slots = append(p.slots, slot)
			taken[name] = true
		}
	}
	p.schema = message.NewSchema(from.Type, names...)
	if len(names) == len(from.Names) {
		p.slots = nil
	}
	return p
}

func (r reshape) run(w *worker, f *flight) outcome {
	p := plan(w, f, func() reshaping { return r.plan(f.Schema) })
	if p.err != nil {
		return f.unconverted(p.err)
	}
	f.Schema = p.schema
	if p.slots == nil {
		return passed
	}
	values := make([]message.Value, len(p.slots))
	for i, slot := range p.slots {
		values[i] = f.Values[slot]
	}
	f.Values = values
	f.owned = true
	if f.empty() {
		return outcome{otherwise: drop}
	}
	return passed
}

type setSettings struct {
	Type     string            `yaml:"type" doc:"The message's new type; a template."`
	Device   *string           `yaml:"device" doc:"The message's new device; a template."`
	Metadata map[string]string `yaml:"metadata" doc:"Metadata to set; templates."`
}

// setNode has a template for the type, one for the device, and one for each key of the metadata.
type setNode struct {
	templates []formula.Template
	keys      []string
	moves     bool
}

func parseSet(d *draft, at conf.Node) step {
	d.required(at, "a `type`, `device` or `metadata`")
	var s setSettings
	at.Decode(&s)
	n := &setNode{templates: []formula.Template{d.template(at.Get("type"), s.Type), {Texts: []string{""}}}}
	if s.Device != nil {
		n.templates[1], n.moves, d.moves = d.template(at.Get("device"), *s.Device), true, true
	}
	for _, e := range at.Get("metadata").Entries() {
		n.templates = append(n.templates, d.template(e.Value, s.Metadata[e.Name]))
		n.keys = append(n.keys, e.Name)
	}
	return n
}

func (n *setNode) run(w *worker, f *flight) outcome {
	texts := make([]string, len(n.templates))
	for i, t := range n.templates {
		var err error
		// A message that has not become another device's must not be acted on as if it had.
		texts[i], err = w.machine.Expand(t, w.scope(f), nil)
		if err != nil && n.moves {
			return halted(err)
		} else if err != nil {
			return failed(err)
		}
	}
	if err := errors.Join(checkName("type", texts[0]), checkName("device", texts[1])); err != nil {
		return halted(err)
	}
	for i, key := range n.keys {
		f.setMeta(key, texts[2+i])
	}
	if texts[0] != "" && texts[0] != f.Schema.Type {
		f.Schema = message.NewSchema(texts[0], f.Schema.Names...)
		f.directed = true
	}
	if n.moves && texts[1] != f.Device {
		return w.moveTo(f, texts[1])
	}
	return passed
}

// checkName holds a name that a template or script has made to the rule for names in a config.
func checkName(what, name string) error {
	if len(name) > conf.MaxName || slices.ContainsFunc([]rune(name), func(r rune) bool { return r < ' ' || r == 0x7f || r == '\uFFFD' }) {
		return fmt.Errorf("a %s must be at most %d bytes long, with no control characters", what, conf.MaxName)
	}
	return nil
}
