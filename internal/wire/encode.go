package wire

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"tidegate/internal/column"
	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

// blockCells bounds the work that one acknowledgement waits for.
const blockCells = MaxCells / 4

// Encoder makes the blocks of one stream. Each must be sent, in order. The zero value is ready.
type Encoder struct {
	schemas map[*message.Schema]uint32
	series  map[seriesKey]*sentSeries
	state   int
	cells   column.Cells
}

type seriesKey struct {
	device string
	schema *message.Schema
}

type sentSeries struct {
	index uint32
	carry column.Carry
	rows  []*message.Message // in the block being made
}

// Encode makes a block of the first message of batch, and of as many more as
// come to about wantBytes and are sure to fit in maxBytes. They must share a
// lane. The block has one entry in Series for each message that it took.
func (e *Encoder) Encode(batch []*message.Message, wantBytes, maxBytes int) *pb.Block {
	b := &pb.Block{Lane: lanes[batch[0].Lane], Epoch: uint32(batch[0].Epoch)}
	// The half that is left is more than one block can add.
	b.Forget = e.state > maxState/2
	if b.Forget || e.series == nil {
		e.schemas = map[*message.Schema]uint32{}
		e.series = map[seriesKey]*sentSeries{}
		e.state = 0
	}
	var tables []*sentSeries
	above := &message.Message{}
	size := 32
	bound := 32
	cells := 0
	state := e.state
	for i, m := range batch[:min(len(batch), MaxRecords)] {
		s := e.series[seriesKey{m.Device, m.Schema}]
		likely, most := e.size(m, s)
		size += likely
		bound += most
		cells += len(m.Values)
		full := size > wantBytes || bound > maxBytes || cells > blockCells || e.state-state > maxState/8
		if i > 0 && (full || m.Epoch != above.Epoch) {
			break
		}
		if s == nil {
			s = e.define(b, m)
		}
		s.rows = append(s.rows, m)
		if len(s.rows) == 1 {
			tables = append(tables, s)
		}
		b.Series = append(b.Series, s.index)
		b.SeqDeltas = append(b.SeqDeltas, m.Seq-above.Seq)
		b.TsDeltas = append(b.TsDeltas, m.Stamp.Unix-above.Stamp.Unix)
		b.TsUnsynced = append(b.TsUnsynced, m.Stamp.Unsynced)
		above = m
	}
	if !slices.Contains(b.TsUnsynced, true) {
		b.TsUnsynced = nil
	}
	for _, s := range tables {
		e.cells.Encode(s.rows)
		s.carry.Subtract(e.cells, len(s.rows))
		b.Tables = append(b.Tables, &pb.Table{
			Forms:  slices.Clone(e.cells.Forms),
			Deltas: slices.Clone(e.cells.Deltas),
			Texts:  allValid(e.cells.Texts),
		})
		s.rows = nil
	}
	return b
}

// Forget makes the next block independent of all before it. Call it if a block has not been sent.
func (e *Encoder) Forget() { e.state = maxState }

// size is what m is likely to add to a block, and the most that it can. s is its series, if that has been defined.
func (e *Encoder) size(m *message.Message, s *sentSeries) (likely, most int) {
	var above []message.Value
	if s != nil && len(s.rows) > 0 {
		above = s.rows[len(s.rows)-1].Values
	}
	exact := 0
	before := message.Value{}
	for i, v := range m.Values {
		var register uint64
		if above != nil {
			before = above[i]
			register = above[i].Bits()
		} else if s != nil {
			register = uint64(s.carry[i])
		}
		if v.Kind() != before.Kind() || v.Places() != before.Places() {
			likely += 2
		}
		before = v
		switch v.Kind() {
		case message.Absent:
		case message.Bad, message.Text, message.JSON:
			exact += textSize(v.Text())
		default:
			likely += protowire.SizeVarint(protowire.EncodeZigZag(int64(v.Bits() - register)))
		}
	}
	if s == nil {
		exact += 16 + textSize(m.Device)
		if _, known := e.schemas[m.Schema]; !known {
			exact += 8 + textSize(m.Schema.Type)
			for _, name := range m.Schema.Names {
				exact += textSize(name)
			}
		}
	}
	// A cell is at most a run of its own and a ten-byte delta.
	return exact + 6 + likely, exact + 48 + 13*len(m.Values)
}

func (e *Encoder) define(b *pb.Block, m *message.Message) *sentSeries {
	index, known := e.schemas[m.Schema]
	if !known {
		schema := &pb.Schema{Type: Valid(m.Schema.Type), Names: allValid(m.Schema.Names)}
		index = uint32(len(e.schemas))
		e.schemas[m.Schema] = index
		e.state += schemaCost(schema)
		b.NewSchemas = append(b.NewSchemas, schema)
	}
	series := &pb.Series{Device: Valid(m.Device), Schema: index}
	s := &sentSeries{index: uint32(len(e.series)), carry: make(column.Carry, len(m.Values))}
	e.series[seriesKey{m.Device, m.Schema}] = s
	e.state += seriesCost(series, len(m.Values))
	b.NewSeries = append(b.NewSeries, series)
	return s
}

func textSize(s string) int { return 1 + protowire.SizeBytes(len(Valid(s))) }

// Valid returns s as a protobuf string must be. As in JSON, each byte that is not UTF-8 becomes U+FFFD.
func Valid(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

func allValid(texts []string) []string {
	valid := make([]string, len(texts))
	for i, s := range texts {
		valid[i] = Valid(s)
	}
	return valid
}
