package payload

import (
	"slices"
	"strconv"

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

// Pick returns a value for each reader, which is Bad if it cannot be understood. It returns nil if p
// is nil, src is not a strictly valid JSON object, or no value is good; the Readers then have the last word.
func (p *Picker) Pick(src *Source) []message.Value {
	if p == nil {
		return nil
	}
	w, ok := src.walk()
	if !ok {
		return nil
	}
	picked := picking{walk: w, selectors: p.selectors, values: make([]message.Value, len(p.selectors))}
	picked.value(&p.root)
	for slot, s := range p.selectors {
		picked.values[slot], _ = s.interpret(picked.values[slot], nil)
	}
	if !slices.ContainsFunc(picked.values, message.Value.Good) {
		return nil
	}
	return picked.values
}

// picking is one pass of a Picker.
type picking struct {
	walk
	selectors []*Selector
	values    []message.Value
}

// value passes over the next value, and keeps what step wants of it. step may be nil.
func (w *picking) value(step *pickStep) {
	w.skipSeparators()
	start := w.at
	if c := w.text[start]; step != nil && (c == '{' || c == '[') {
		w.container(step)
	} else {
		w.skipValue()
	}
	if step == nil {
		return
	}
	text := w.text[start:w.at]
	for _, slot := range step.slots {
		if isNumber(text) {
			w.values[slot] = w.selectors[slot].numberIn(string(text))
		} else {
			w.values[slot] = valueOf(text)
		}
	}
}

func (w *picking) container(step *pickStep) {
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
		next := step.keys[string(key)]
		if next != nil {
			// A repeated key replaces all that it held before.
			for _, slot := range next.below {
				w.values[slot] = message.Value{}
			}
		}
		w.value(next)
	}
}
