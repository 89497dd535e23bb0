package history

import (
	"cmp"
	"slices"

	"tidegate/internal/message"
)

// joiner puts the parts of readings together again, and leaves out the points that were not asked for.
type joiner struct {
	points []string // empty for all

	// The plan for the last reading, which usually serves for the next.
	parts  []*message.Schema
	cells  []cell
	schema *message.Schema
}

// cell is where a value is found among the parts.
type cell struct{ part, slot int }

// each visits the messages in the order that they were stored. The parts of one have the same Seq.
func (j *joiner) each(parts []*message.Message, visit func(*message.Message) error) error {
	slices.SortFunc(parts, func(a, b *message.Message) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Epoch, b.Epoch))
	})
	for len(parts) > 0 {
		n := 1
		for n < len(parts) && parts[n].Seq == parts[0].Seq {
			n++
		}
		if m := j.join(parts[:n]); m != nil {
			if err := visit(m); err != nil {
				return err
			}
		}
		parts = parts[n:]
	}
	return nil
}

// join returns a message that shares no memory with its block, or nil for a reading with none of the points.
func (j *joiner) join(parts []*message.Message) *message.Message {
	if !slices.EqualFunc(parts, j.parts, func(m *message.Message, s *message.Schema) bool { return m.Schema == s }) {
		j.plan(parts)
	}
	first := parts[0]
	values := make([]message.Value, len(j.cells))
	present := isEvent(first)
	for i, c := range j.cells {
		values[i] = parts[c.part].Values[c.slot]
		present = present || values[i].Kind() != message.Absent
	}
	if !present {
		return nil
	}
	return &message.Message{Schema: j.schema, Device: first.Device, Values: values, Stamp: first.Stamp}
}

func (j *joiner) plan(parts []*message.Message) {
	j.parts = j.parts[:0]
	j.cells = j.cells[:0]
	var names []string
	for i, part := range parts {
		j.parts = append(j.parts, part.Schema)
		for slot, name := range part.Schema.Names {
			if len(j.points) == 0 || slices.Contains(j.points, name) {
				j.cells = append(j.cells, cell{part: i, slot: slot})
				names = append(names, name)
			}
		}
	}
	j.schema = message.NewSchema(parts[0].Schema.Type, names...)
}
