//go:build !slim

package script

import (
	"math"
	"time"

	"tidegate/internal/message"
)

// Requests go to the child's standard input, and replies come from its standard output, both as gob.
// Each request gets one reply, in order. Both ends are the same program, so the format has no version.

type operation uint8

const (
	greet     operation = iota // answered once the child is ready
	load                       // compiles a function and gives it the next number
	check                      // gives the error of its compiling
	evaluate                   // runs one for a value
	transform                  // runs one for messages
)

type request struct {
	Operation    operation
	Body, Params string // for load

	Function int
	Message  wireMessage
	Stateful bool
	State    wireValues
}

type reply struct {
	Error    string
	Cleared  string
	Took     time.Duration
	Values   wireValues // the result, then the state
	Messages []wireMessage
}

// maxSchemas is the number of schemas that the two ends remember.
const maxSchemas = 256

type wireMessage struct {
	// HasRow says that msg is a row. In a reply it is the request's, so Schema and Row are left out.
	HasRow bool
	Schema int      // the place in which the child keeps the row's schema
	Names  []string // given with NewSchema
	// NewSchema says that Names are to be put in that place first.
	NewSchema bool
	Row       wireValues

	// gob does not tell an empty list or map from none.
	HasFields, HasMetadata bool

	FieldNames []string
	Fields     wireValues
	Metadata   map[string]string
	Type       string
}

// wireValues holds values in columns, which gob encodes without reflection.
type wireValues struct {
	Kinds []byte // a Kind, and after Decimal the number of its places
	Bits  []uint64
	Texts []string
}

func toWire(values ...message.Value) wireValues {
	w := wireValues{Kinds: make([]byte, 0, 2*len(values)), Bits: make([]uint64, len(values))}
	for i, v := range values {
		w.Kinds = append(w.Kinds, byte(v.Kind()))
		w.Bits[i] = v.Bits()
		switch v.Kind() {
		case message.Decimal:
			w.Kinds = append(w.Kinds, byte(v.Places()))
		case message.Bad, message.Text, message.JSON:
			w.Texts = append(w.Texts, v.Text())
		}
	}
	return w
}

func (w wireValues) values() []message.Value {
	values := make([]message.Value, len(w.Bits))
	for i, bits := range w.Bits {
		switch message.Kind(shift(&w.Kinds)) {
		case message.Bad:
			values[i] = message.BadValue(shift(&w.Texts))
		case message.Bool:
			values[i] = message.BoolValue(bits != 0)
		case message.Int:
			values[i] = message.IntValue(int64(bits))
		case message.Uint:
			values[i] = message.UintValue(bits)
		case message.Decimal:
			values[i] = message.DecimalValue(int64(bits), int(shift(&w.Kinds)))
		case message.Float32:
			values[i] = message.Float32Value(math.Float32frombits(uint32(bits)))
		case message.Float64:
			values[i] = message.Float64Value(math.Float64frombits(bits))
		case message.Text:
			values[i] = message.TextValue(shift(&w.Texts))
		case message.JSON:
			_ = values[i].UnmarshalJSON([]byte(shift(&w.Texts))) // it was a Value at the other end
		}
	}
	return values
}

// shift takes the first item off a list.
func shift[T any](list *[]T) T {
	first := (*list)[0]
	*list = (*list)[1:]
	return first
}

// messageToWire converts all of m but its row.
func messageToWire(m Message) wireMessage {
	w := wireMessage{
		HasRow:      m.Row.Schema != nil,
		HasFields:   m.Fields != nil,
		HasMetadata: m.Metadata != nil,
		Metadata:    m.Metadata,
		Type:        m.Type,
	}
	values := make([]message.Value, len(m.Fields))
	for i, f := range m.Fields {
		w.FieldNames = append(w.FieldNames, f.Name)
		values[i] = f.Value
	}
	w.Fields = toWire(values...)
	return w
}

// message is the reverse of messageToWire, given the row.
func (w wireMessage) message(row Row) Message {
	m := Message{Metadata: w.Metadata, Type: w.Type}
	if w.HasRow {
		m.Row = row
	}
	if w.HasMetadata && m.Metadata == nil {
		m.Metadata = map[string]string{}
	}
	if w.HasFields {
		m.Fields = make([]message.Field, len(w.FieldNames))
		for i, v := range w.Fields.values() {
			m.Fields[i] = message.Field{Name: w.FieldNames[i], Value: v}
		}
	}
	return m
}

// sentSchemas is the schemas that a child has been given, and their places.
type sentSchemas struct {
	places map[*message.Schema]int
	names  int
}

// maxSentNames bounds the names in them, which the child keeps in memory.
const maxSentNames = 20_000

// addRow puts a row in w, with its names unless the child has them.
func (s *sentSchemas) addRow(w *wireMessage, row Row) {
	place, known := s.places[row.Schema]
	if !known {
		if s.places == nil || len(s.places) == maxSchemas || s.names > maxSentNames {
			*s = sentSchemas{places: map[*message.Schema]int{}}
		}
		place = len(s.places)
		s.places[row.Schema] = place
		s.names += len(row.Schema.Names)
		w.NewSchema = true
		w.Names = row.Schema.Names
	}
	w.Schema = place
	w.Row = toWire(row.Values...)
}
