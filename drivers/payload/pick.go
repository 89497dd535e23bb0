package payload

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"tidegate/internal/message"
)

// Picker reads many points from a JSON object in one pass, without building the document.
// It gives what their Readers would. It is immutable.
type Picker struct {
	selectors []*Selector
	root      pickStep
}

// pickStep is a place in a document that some path leads to, or through.
type pickStep struct {
	slots []int // of the points that are here
	below []int // of those that are here or further down
	keys  map[string]*pickStep
}

// NewPicker returns nil unless every reader follows a JSON path.
func NewPicker(readers []Reader) *Picker {
	p := &Picker{}
	for slot, r := range readers {
		s := r.Selector
		if r.byName != nil && s.As != "json" {
			s = r.byName
		}
		if s.JSON == nil || s.Bad.re != nil {
			return nil
		}
		p.selectors = append(p.selectors, s)
		step := &p.root
		for _, key := range s.JSON {
			if index, err := strconv.Atoi(key); err == nil && strconv.Itoa(index) != key {
				return nil // [01] is a key of an object and an index of a list, spelled differently
			}
			step = step.child(key)
			step.below = append(step.below, slot)
		}
		step.slots = append(step.slots, slot)
	}
	return p
}

func (s *pickStep) child(key string) *pickStep {
	if s.keys == nil {
		s.keys = map[string]*pickStep{}
	}
	if s.keys[key] == nil {
		s.keys[key] = &pickStep{}
	}
	return s.keys[key]
}

// Pick returns a value for each reader, which is Bad if it cannot be understood. It returns nil
// if p is nil or the body is not a strictly valid JSON object; the Readers then have the last word.
func (p *Picker) Pick(body []byte) []message.Value {
	body = bytes.TrimLeft(body, " \t\r\n")
	if p == nil || !bytes.HasPrefix(body, []byte("{")) || !utf8.Valid(body) || !json.Valid(body) {
		return nil
	}
	w := walk{text: body, values: make([]message.Value, len(p.selectors))}
	w.value(&p.root)
	for slot, s := range p.selectors {
		w.values[slot], _ = s.interpret(w.values[slot], nil)
	}
	return w.values
}

// walk goes through a text that is known to be valid JSON.
type walk struct {
	text   []byte
	at     int
	values []message.Value
}

// value passes over the next value, and keeps what step wants of it. step may be nil.
func (w *walk) value(step *pickStep) {
	w.skipSeparators()
	start := w.at
	switch w.text[start] {
	case '{', '[':
		w.container(step)
	case '"':
		w.skipString()
	default:
		for c := w.text[w.at]; c > ' ' && c != ',' && c != '}' && c != ']'; c = w.text[w.at] {
			w.at++
		}
	}
	if step != nil {
		for _, slot := range step.slots {
			w.values[slot] = valueOf(w.text[start:w.at])
		}
	}
}

func (w *walk) container(step *pickStep) {
	isObject := w.text[w.at] == '{'
	w.at++
	var digits [20]byte
	for index := int64(0); ; index++ {
		w.skipSeparators()
		if c := w.text[w.at]; c == '}' || c == ']' {
			w.at++
			return
		}
		var key []byte
		if isObject {
			key = w.key()
		} else {
			key = strconv.AppendInt(digits[:0], index, 10)
		}
		var next *pickStep
		if step != nil {
			next = step.keys[string(key)]
		}
		if next != nil {
			// A repeated key replaces all that it held before.
			for _, slot := range next.below {
				w.values[slot] = message.Value{}
			}
		}
		w.value(next)
	}
}

func (w *walk) key() []byte {
	start := w.at
	if escaped := w.skipString(); escaped {
		return []byte(valueOf(w.text[start:w.at]).Text())
	}
	return w.text[start+1 : w.at-1]
}

func (w *walk) skipString() (escaped bool) {
	for w.at++; w.text[w.at] != '"'; w.at++ {
		if w.text[w.at] == '\\' {
			escaped = true
			w.at++
		}
	}
	w.at++
	return escaped
}

func (w *walk) skipSeparators() {
	for c := w.text[w.at]; c <= ' ' || c == ',' || c == ':'; c = w.text[w.at] {
		w.at++
	}
}

// valueOf reads one valid JSON value.
func valueOf(text []byte) message.Value {
	var document any
	switch first := text[0]; {
	case first == '-' || first >= '0' && first <= '9':
		return numberValue(string(text))
	case first == 't' || first == 'f':
		return message.BoolValue(first == 't')
	case first == '"' && !bytes.ContainsRune(text, '\\'):
		return message.TextValue(string(text[1 : len(text)-1]))
	default:
		document, _ = parseStrictJSON(text)
	}
	return Path{}.Value(document)
}
