//go:build !slim

package script

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Requests go to the child's standard input, and replies come from its standard output. Each is a
// record behind its length, and each request gets one reply, in order. Both ends are the same
// program, so the format has no version.

const pipeBuffer = 64 << 10

// sender writes records, which leave when it is flushed.
type sender struct {
	*bufio.Writer
	codec state.Codec
}

func newSender(pipe io.Writer) *sender { return &sender{Writer: bufio.NewWriterSize(pipe, pipeBuffer)} }

// send leaves any error for Flush to return.
func (s *sender) send(r state.Record) {
	data := s.codec.Encode(r)
	_, _ = s.Write(binary.AppendUvarint(s.AvailableBuffer(), uint64(len(data))))
	_, _ = s.Write(data)
}

// receiver reads records.
type receiver struct {
	*bufio.Reader
	data []byte
}

func newReceiver(pipe io.Reader) *receiver {
	return &receiver{Reader: bufio.NewReaderSize(pipe, pipeBuffer)}
}

var errGarbled = errors.New("a record is garbled")

func (r *receiver) receive(record state.Record) error {
	size, err := binary.ReadUvarint(r.Reader)
	if err != nil {
		return err
	}
	if size > maxMemory {
		return errGarbled
	}
	r.data = slices.Grow(r.data[:0], int(size))[:size]
	if _, err := io.ReadFull(r.Reader, r.data); err != nil {
		return err
	}
	if !state.Decode(r.data, record) {
		return errGarbled
	}
	return nil
}

// What a request asks for.
const (
	greet = iota // a reply once the child is ready
	load         // compiling a function, which gets the next number
	check        // the error of that compiling
	run
)

type request struct {
	operation int
	function  int
	// call has its Function only for load. Its row has no schema until the child has found that.
	call *Call

	// These stand for the flags of call, which its maker may be reading while the Codec writes them back.
	transforms bool
	stateful   bool

	hasRow    bool
	schema    int  // the place in which the child keeps the row's schema
	newSchema bool // names are to be put in that place first
	names     []string
}

func (r *request) Fields(c *state.Codec) {
	c.Int(&r.operation)
	c.Int(&r.function)
	if c.Reading() {
		r.call = &Call{}
	}
	switch r.operation {
	case load:
		if c.Reading() {
			r.call.Function = &Function{}
		}
		c.Text(&r.call.Function.Body)
		c.Text(&r.call.Function.Params)
	case run:
		c.Bool(&r.hasRow)
		c.Int(&r.schema)
		c.Bool(&r.newSchema)
		state.List(c, &r.names, c.Text)
		state.List(c, &r.call.Message.Row.Values, c.Value)
		messageFields(c, &r.call.Message)
		c.Bool(&r.transforms)
		c.Bool(&r.stateful)
		c.Value(&r.call.State)
	}
}

type reply struct {
	failure string
	cleared string
	took    int64 // nanoseconds
	// result has a Message with sameRow in place of each row, since that can only be the request's.
	result Result
}

var sameRow = Row{Schema: &message.Schema{}}

func (r *reply) Fields(c *state.Codec) {
	c.Text(&r.failure)
	c.Text(&r.cleared)
	c.Int64(&r.took)
	c.Value(&r.result.Value)
	c.Value(&r.result.State)
	state.List(c, &r.result.Messages, func(m *Message) {
		hasRow := m.Row.Schema != nil
		c.Bool(&hasRow)
		if hasRow {
			m.Row = sameRow
		}
		messageFields(c, m)
	})
}

// messageFields sends or receives all of m but its row. An empty list or map is not the same as none.
func messageFields(c *state.Codec, m *Message) {
	c.Text(&m.Type)
	hasFields := m.Fields != nil
	c.Bool(&hasFields)
	state.List(c, &m.Fields, func(f *message.Field) {
		c.Text(&f.Name)
		c.Value(&f.Value)
	})
	if hasFields && m.Fields == nil {
		m.Fields = []message.Field{}
	}

	hasMetadata := m.Metadata != nil
	c.Bool(&hasMetadata)
	pairs := make([]string, 0, 2*len(m.Metadata))
	for key, text := range m.Metadata {
		pairs = append(pairs, key, text)
	}
	state.List(c, &pairs, c.Text)
	if c.Reading() && hasMetadata {
		m.Metadata = make(map[string]string, len(pairs)/2)
		for i := 0; i+1 < len(pairs); i += 2 {
			m.Metadata[pairs[i]] = pairs[i+1]
		}
	}
}

// The two ends remember at most maxSchemas schemas, with about maxSentNames names in all.
const (
	maxSchemas   = 256
	maxSentNames = 20_000
)

// sentSchemas is the schemas that a child has been given, and their places.
type sentSchemas struct {
	places map[*message.Schema]int
	names  int
}

// describeRow tells the child the schema of r's row, with its names unless the child has them.
func (s *sentSchemas) describeRow(r *request) {
	if r.operation != run || r.call.Message.Row.Schema == nil {
		return
	}
	schema := r.call.Message.Row.Schema
	place, known := s.places[schema]
	if !known {
		if s.places == nil || len(s.places) == maxSchemas || s.names > maxSentNames {
			*s = sentSchemas{places: map[*message.Schema]int{}}
		}
		place = len(s.places)
		s.places[schema] = place
		s.names += len(schema.Names)
		r.newSchema = true
		r.names = schema.Names
	}
	r.hasRow = true
	r.schema = place
}
