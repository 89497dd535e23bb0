package message

import (
	"encoding/binary"
	"sync"
)

// Types of message that several packages know. Events name their own.
const (
	Telemetry   = "telemetry"
	Attributes  = "attributes"
	Online      = "online"
	Offline     = "offline"
	Dropped     = "dropped"
	AlarmEvent  = "alarm"
	BudgetEvent = "budget"
)

// Schema gives a message's type and names its values. It is immutable and
// shared, so work that depends only on it can be cached by its address.
type Schema struct {
	Type  string
	Names []string
	keys  []string // `"name":`, ready for JSON
	slots map[string]int
}

// Slot returns the index of the named value.
func (s *Schema) Slot(name string) (int, bool) {
	slot, ok := s.slots[name]
	return slot, ok
}

// internLimit bounds the bytes of names that free-form sources can pin in memory.
const internLimit = 1 << 20

var interned struct {
	sync.Mutex
	schemas map[string]*Schema
	bytes   int
}

// NewSchema returns a schema for the names, which must be distinct. Equal
// arguments usually, but not always, give the same pointer.
func NewSchema(messageType string, names ...string) *Schema {
	key := appendSized(make([]byte, 0, 256), messageType)
	for _, name := range names {
		key = appendSized(key, name)
	}
	interned.Lock()
	defer interned.Unlock()
	if s := interned.schemas[string(key)]; s != nil {
		return s
	}
	s := &Schema{
		Type:  messageType,
		Names: make([]string, len(names)),
		keys:  make([]string, len(names)),
		slots: make(map[string]int, len(names)),
	}
	for i, name := range names {
		s.Names[i] = name
		s.keys[i] = string(append(AppendString(nil, name), ':'))
		s.slots[name] = i
	}
	if interned.schemas == nil || interned.bytes > internLimit {
		interned.schemas = map[string]*Schema{}
		interned.bytes = 0
	}
	interned.schemas[string(key)] = s
	interned.bytes += len(key) + 64*(len(names)+1)
	return s
}

// Key is the name in a slot as JSON, with a colon after it.
func (s *Schema) Key(slot int) string { return s.keys[slot] }

func appendSized(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}
