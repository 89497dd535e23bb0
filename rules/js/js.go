// Package js runs JavaScript function bodies on messages, by ThingsBoard's
// convention. A script can reach nothing outside its arguments. The slim build
// has only the types.
package js

import (
	"errors"

	"tidegate/internal/message"
)

// Limits on a script.
const (
	MaxLength = 100_000 // of its text, in bytes
	maxResult = 1 << 20 // of each part of its result, in bytes
	maxItems  = 1000    // messages in its result
	maxDepth  = 256     // of its calls

	maxSize    = 1 << 20  // characters in a string, or items in an array
	maxGrowth  = 32 << 20 // of the heap during one call, in bytes
	maxGlobals = 8 << 20  // what a Runtime keeps between calls, in bytes
)

// WholeBody names the one value of a message whose msg is no object.
const WholeBody = "_"

// What the errors of a script that has passed a limit match.
var (
	ErrTimeout = errors.New("the script ran past its time limit")
	ErrMemory  = errors.New("the script passed its memory limit")
)

// Row is the values of a message. A script may keep it, so they must never change.
type Row struct {
	Schema *message.Schema
	Values []message.Value
}

// Fields returns the values with their names.
func (r Row) Fields() []message.Field {
	fields := make([]message.Field, len(r.Values))
	for i, v := range r.Values {
		fields[i] = message.Field{Name: r.Schema.Names[i], Value: v}
	}
	return fields
}

// Message is msg, metadata and msgType. In a result, a part that the script left out is nil or empty.
type Message struct {
	// Row, if it has a schema, is msg. In a result it is the input's, and
	// Fields are then the script's changes to it, with Absent for a deletion.
	Row      Row
	Fields   []message.Field
	Metadata map[string]string
	Type     string
}

// Size estimates the bytes in m's fields and metadata.
func (m Message) Size() (bytes int) {
	for _, f := range m.Fields {
		bytes += 32 + len(f.Name) + len(f.Value.Text())
	}
	for key, text := range m.Metadata {
		bytes += 32 + len(key) + len(text)
	}
	return bytes
}

// Input is the arguments of a script.
type Input struct {
	Message
	// State, if set, is a JSON object that the script may change. A call that fails leaves it as it was.
	State *message.Value
}
