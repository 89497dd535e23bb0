package mqtt

import (
	"strings"

	"tidegate/internal/message"
)

// maxShapeBytes bounds each half of a shapes.
const maxShapeBytes = 1 << 20

// shapes remembers the names in the last reading on each topic, so that an empty
// message there can end their values. It drops its older half when it is full.
type shapes struct {
	newer, older map[string]*message.Schema
	bytes        int // of newer
}

func (s *shapes) put(topic string, schema *message.Schema) {
	if s.newer[topic] == schema {
		return
	}
	if s.newer == nil || s.bytes > maxShapeBytes {
		s.older = s.newer
		s.newer = map[string]*message.Schema{}
		s.bytes = 0
	}
	s.newer[strings.Clone(topic)] = schema
	s.bytes += 64 + len(topic)
	for _, name := range schema.Names {
		s.bytes += 64 + 2*len(name) // the schema may be this topic's alone
	}
}

// get returns nil for a topic that is not remembered.
func (s *shapes) get(topic string) *message.Schema {
	if schema := s.newer[topic]; schema != nil {
		return schema
	}
	return s.older[topic]
}
