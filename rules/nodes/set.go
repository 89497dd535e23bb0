package nodes

import (
	"errors"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
)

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

func buildSet(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "a `type`, `device` or `metadata`")
	var s setSettings
	at.Decode(&s)
	n := &setNode{templates: []formula.Template{b.Template(at.Get("type"), s.Type), {Texts: []string{""}}}}
	if s.Device != nil {
		n.templates[1] = b.Template(at.Get("device"), *s.Device)
		n.moves = true
		b.ChangesDevice = true
	}
	for _, e := range at.Get("metadata").Entries() {
		n.templates = append(n.templates, b.Template(e.Value, s.Metadata[e.Name]))
		n.keys = append(n.keys, e.Name)
	}
	return n
}

func (n *setNode) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	texts := make([]string, len(n.templates))
	for i, t := range n.templates {
		var err error
		// A message that has not become another device's must not be acted on as if it had.
		texts[i], err = msg.Expand(t, nil)
		if err != nil && n.moves {
			return rules.Restricted(err)
		}
		if err != nil {
			return rules.Failed(err)
		}
	}
	if err := errors.Join(checkName("type", texts[0]), checkName("device", texts[1])); err != nil {
		return rules.Restricted(err)
	}
	for i, key := range n.keys {
		msg.SetMetadata(key, texts[2+i])
	}
	if texts[0] != "" && texts[0] != msg.Schema.Type {
		msg.Schema = message.NewSchema(texts[0], msg.Schema.Names...)
		msg.Directed = true
	}
	if n.moves && texts[1] != msg.Device {
		return msg.MoveTo(texts[1])
	}
	return rules.Passed
}
