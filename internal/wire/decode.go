package wire

import (
	"errors"
	"fmt"
	"slices"

	"tidegate/internal/clock"
	"tidegate/internal/column"
	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

// Decoder reads the blocks of one stream, in order. The zero value is ready.
// It is of no further use after an error.
type Decoder struct {
	schemas []*message.Schema
	series  []receivedSeries
	state   int
}

type receivedSeries struct {
	device string
	schema *message.Schema
	carry  column.Carry

	// Within one block:
	rows   int
	values []message.Value // of the rows that have yet to be handed out
}

var errState = fmt.Errorf("the stream's schemas and series are over the limit of %d MiB", maxState>>20)

// Decode returns the messages of a block, which it uses up.
func (d *Decoder) Decode(b *pb.Block) ([]message.Message, error) {
	count := len(b.Series)
	lane := slices.Index(lanes[:], b.Lane)
	switch {
	case lane < 0:
		return nil, fmt.Errorf("unknown lane %d", b.Lane)
	case count == 0 || count > MaxRecords:
		return nil, fmt.Errorf("a block holds 1 to %d records, not %d", MaxRecords, count)
	case len(b.SeqDeltas) != count || len(b.TsDeltas) != count || len(b.TsUnsynced) != count && len(b.TsUnsynced) != 0:
		return nil, errors.New("the lists of series, sequence numbers and times differ in length")
	}
	if err := d.define(b); err != nil {
		return nil, err
	}
	if err := d.readTables(b); err != nil {
		return nil, err
	}
	messages := make([]message.Message, count)
	var seq uint64
	var ts int64
	for i, index := range b.Series {
		if step := b.SeqDeltas[i]; step == 0 || step > maxSeq-seq {
			return nil, errors.New("sequence numbers must rise, and stay below 2^53")
		}
		seq += b.SeqDeltas[i]
		ts += b.TsDeltas[i]
		s := &d.series[index]
		columns := len(s.carry)
		messages[i] = message.Message{
			Schema: s.schema,
			Device: s.device,
			Values: s.values[:columns:columns],
			Stamp:  clock.Stamp{Unix: ts, Unsynced: len(b.TsUnsynced) > 0 && b.TsUnsynced[i]},
			Lane:   message.Lane(lane),
			Epoch:  message.Epoch(b.Epoch),
			Seq:    seq,
		}
		s.rows--
		s.values = s.values[columns:]
		if s.rows == 0 {
			s.values = nil
		}
	}
	return messages, nil
}

func (d *Decoder) define(b *pb.Block) error {
	if b.Forget {
		*d = Decoder{}
	}
	for _, s := range b.NewSchemas {
		d.state += schemaCost(s)
		if d.state > maxState {
			return errState
		}
		schema := message.NewSchema(s.Type, s.Names...)
		for i, name := range s.Names {
			if slot, _ := schema.Slot(name); slot != i {
				return fmt.Errorf("a schema has the name %.60q twice", name)
			}
		}
		d.schemas = append(d.schemas, schema)
	}
	for _, s := range b.NewSeries {
		if s.Schema >= uint32(len(d.schemas)) {
			return fmt.Errorf("schema %d has not been defined", s.Schema)
		}
		schema := d.schemas[s.Schema]
		d.state += seriesCost(s, len(schema.Names))
		if d.state > maxState {
			return errState
		}
		d.series = append(d.series, receivedSeries{
			device: s.Device,
			schema: schema,
			carry:  make(column.Carry, len(schema.Names)),
		})
	}
	return nil
}

func (d *Decoder) readTables(b *pb.Block) error {
	var tables []*receivedSeries
	cells := 0
	for _, index := range b.Series {
		if index >= uint32(len(d.series)) {
			return fmt.Errorf("series %d has not been defined", index)
		}
		s := &d.series[index]
		cells += len(s.carry)
		if cells > MaxCells {
			return fmt.Errorf("the block is over the limit of %d cells", MaxCells)
		}
		s.rows++
		if s.rows == 1 {
			tables = append(tables, s)
		}
	}
	if len(tables) != len(b.Tables) {
		return fmt.Errorf("the block has %d tables for %d series", len(b.Tables), len(tables))
	}
	for i, s := range tables {
		cells := column.Cells{Forms: b.Tables[i].Forms, Deltas: b.Tables[i].Deltas, Texts: b.Tables[i].Texts}
		s.carry.Add(cells, s.rows)
		var err error
		s.values, err = cells.Decode(s.rows, len(s.carry))
		if err != nil {
			return fmt.Errorf("the table of %.60q: %w", s.device, err)
		}
	}
	return nil
}
