package shape

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"tidegate/internal/inert"
	"tidegate/internal/message"
)

// batchMark stands where the array goes in a wrapper. JSON never holds this byte.
const batchMark = 0

// appendJSON appends n. If the message has nothing for it, it returns b as it was and false.
func (e *evaluator) appendJSON(b []byte, n *node) (_ []byte, present bool, _ error) {
	switch n.kind {
	case constantNode:
		return append(b, n.constant...), true, nil
	case loneNode:
		return e.appendLone(b, n.template.expressions[0])
	case textNode:
		v, err := e.join(&n.template)
		return appendValue(b, v, err)
	}
	if n.hasNothingFor(e.m) && !n.holdsBatch() {
		return b, false, nil
	}
	b, err := e.appendMembers(b, n)
	return b, true, err
}

func (n *node) holdsBatch() bool {
	lone, _ := n.countBatches()
	return lone > 0
}

// appendWhole appends a whole body, which is never left out.
func (e *evaluator) appendWhole(b []byte, n *node) ([]byte, error) {
	if n.kind == objectNode || n.kind == listNode {
		return e.appendMembers(b, n)
	}
	b, present, err := e.appendJSON(b, n)
	if !present {
		b = append(b, "null"...)
	}
	return b, err
}

func (e *evaluator) appendMembers(b []byte, n *node) ([]byte, error) {
	if n.kind == objectNode {
		return e.appendObject(b, n)
	}
	return e.appendList(b, n)
}

func (e *evaluator) appendLone(b []byte, x expression) (_ []byte, present bool, _ error) {
	switch x.variable {
	case "$values":
		b, _ = e.m.AppendValues(b)
		return b, true, nil
	case "$record":
		return e.m.AppendJSON(b), true, nil
	case batchVariable:
		return append(b, batchMark), true, nil
	}
	v, err := e.value(x)
	return appendValue(b, v, err)
}

func appendValue(b []byte, v message.Value, err error) (_ []byte, present bool, _ error) {
	if v.Kind() == message.Absent {
		return b, false, err
	}
	return v.AppendJSON(b), true, nil
}

// join fills a template in. The result is Absent or Bad if one of its values is.
func (e *evaluator) join(t *template) (message.Value, error) {
	var text strings.Builder
	for i, x := range t.expressions {
		v, err := e.value(x)
		if !v.Good() {
			return v, err
		}
		text.WriteString(t.texts[i])
		text.WriteString(v.String())
	}
	text.WriteString(t.texts[len(t.expressions)])
	return message.TextValue(text.String()), nil
}

func (e *evaluator) appendList(b []byte, n *node) ([]byte, error) {
	b = append(b, '[')
	for _, item := range n.members {
		var present bool
		var err error
		b, present, err = e.appendJSON(b, item.value)
		switch {
		case err != nil:
			return b, err
		case present:
			b = append(b, ',')
		case item.value.kind != objectNode:
			b = append(b, "null,"...) // so that the values after it keep their places
		}
	}
	return closeWith(b, ']'), nil
}

func closeWith(b []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(b, []byte{','}), bracket)
}

func (e *evaluator) appendObject(b []byte, n *node) ([]byte, error) {
	b = append(b, '{')
	var madeKeys []string
	for i := range n.members {
		m := &n.members[i]
		before := len(b)
		if m.keyBy == nil {
			b = append(b, m.key...)
		} else if m.value.hasNothingFor(e.m) {
			continue
		} else {
			key, err := e.makeKey(n, m.keyBy, madeKeys)
			if err != nil {
				return b, err
			}
			madeKeys = append(madeKeys, key)
			b = append(message.AppendString(b, key), ':')
		}
		var present bool
		var err error
		b, present, err = e.appendJSON(b, m.value)
		if err != nil {
			return b, err
		}
		b = append(b, ',')
		if !present {
			b = b[:before]
		}
	}
	if n.spread {
		return e.appendSpread(b, n)
	}
	return closeWith(b, '}'), nil
}

// makeKey refuses a key that the object already has, since a device could otherwise overwrite another value by it.
func (e *evaluator) makeKey(object *node, t *template, madeKeys []string) (string, error) {
	v, err := e.join(t)
	if err != nil {
		return "", err
	}
	source := strings.TrimSpace(t.expressions[0].Source)
	if !v.Good() {
		return "", fmt.Errorf("the key that is made from `%.60s` has no value", source)
	}
	key := v.Text()
	isFixed := slices.ContainsFunc(object.members, func(m member) bool { return m.keyBy == nil && m.name == key })
	if isFixed || slices.Contains(madeKeys, key) || object.spread && e.m.Get(key).Good() {
		return "", fmt.Errorf("the key that is made from `%.60s` is one that the body already has", source)
	}
	return key, nil
}

// appendSpread ends an object with all the good values of the message.
func (e *evaluator) appendSpread(b []byte, object *node) ([]byte, error) {
	for _, m := range object.members {
		if m.keyBy == nil && e.m.Get(m.name).Good() {
			return b, fmt.Errorf("the message has a value named `%.60s`, and the body has that key beside `...`", m.name)
		}
	}
	brace := len(b)
	b, _ = e.m.AppendValues(b)
	b = slices.Delete(b, brace, brace+1)
	return closeWith(b[:len(b)-1], '}'), nil
}

// appendText appends a body of text. A value that is missing or bad leaves its place empty.
func (e *evaluator) appendText(b []byte, f *form) ([]byte, error) {
	t := &f.body.template
	alone := f.body.kind == loneNode && !f.batched
	for i, x := range t.expressions {
		v, err := e.value(x)
		if err != nil {
			return b, err
		}
		b = append(b, t.texts[i]...)
		switch {
		case !v.Good():
		case v.IsNumber() || alone || x.variable == "$time" || x.variable == "$local_time":
			b = append(b, v.String()...)
		default:
			b = append(b, inert.Percent(v.String(), t.separators)...)
		}
	}
	return append(b, t.texts[len(t.expressions)]...), nil
}

func (e *evaluator) appendAddress(b []byte, t *template, p *Protocol) ([]byte, error) {
	for i, x := range t.expressions {
		v, err := e.value(x)
		if err != nil {
			return b, err
		}
		if !v.Good() || v.Kind() == message.Text && v.Text() == "" {
			return b, fmt.Errorf("the %s needs `%.60s`, which has no value", p.AddressKey, strings.TrimSpace(x.Source))
		}
		level, err := p.Escape(v.String())
		if err != nil {
			return b, fmt.Errorf("the %s cannot take `%.60s`: %w", p.AddressKey, strings.TrimSpace(x.Source), err)
		}
		b = append(b, t.texts[i]...)
		b = append(b, level...)
	}
	return append(b, t.texts[len(t.expressions)]...), nil
}
