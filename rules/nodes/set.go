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

type setNode struct {
	messageType formula.Template  // gives "" to leave the type alone
	device      *formula.Template // nil to leave the device alone
	metadata    []metadataTemplate
}

type metadataTemplate struct {
	key   string
	value formula.Template
}

func buildSet(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "a `type`, `device` or `metadata`")
	var s setSettings
	at.Decode(&s)
	n := &setNode{messageType: b.Template(at.Get("type"), s.Type)}
	if s.Device != nil {
		n.device = new(b.Template(at.Get("device"), *s.Device))
		b.ChangesDevice = true
	}
	for _, e := range at.Get("metadata").Entries() {
		n.metadata = append(n.metadata, metadataTemplate{key: e.Name, value: b.Template(e.Value, s.Metadata[e.Name])})
	}
	return n
}

func (n *setNode) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	messageType, device, metadata, err := n.expand(msg)
	// A message that has not become another device's must not be acted on as if it had.
	if err != nil && n.device != nil {
		return rules.Restricted(err)
	}
	if err != nil {
		return rules.Failed(err)
	}
	if err := errors.Join(checkName("type", messageType), checkName("device", device)); err != nil {
		return rules.Restricted(err)
	}
	if len(metadata) > 0 {
		msg.SetMetadata(metadata...)
	}
	if messageType != "" && messageType != msg.Schema.Type {
		msg.Schema = message.NewSchema(messageType, msg.Schema.Names...)
		msg.Directed = true
	}
	if n.device != nil && device != msg.Device {
		return msg.MoveTo(device)
	}
	return rules.Passed
}

// expand fills in every template before the message is changed. metadata has keys and values in turn.
func (n *setNode) expand(msg *rules.Message) (messageType, device string, metadata []string, err error) {
	messageType, err = msg.Expand(n.messageType, nil)
	if err == nil && n.device != nil {
		device, err = msg.Expand(*n.device, nil)
	}
	if err != nil {
		return "", "", nil, err
	}
	for _, m := range n.metadata {
		value, err := msg.Expand(m.value, nil)
		if err != nil {
			return "", "", nil, err
		}
		metadata = append(metadata, m.key, value)
	}
	return messageType, device, metadata, nil
}
