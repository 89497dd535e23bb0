package buffer

import (
	"encoding/binary"

	"tidegate/internal/column"
	"tidegate/internal/message"
)

// The flags of a row.
const (
	flagUnsynced = 1 << iota
	flagHigh
	flagRouted
	flagAlarm
)

// encoder writes series, which are messages of one device and schema. It
// spells a schema out only the first time.
type encoder struct {
	data    []byte
	schemas map[*message.Schema]int
	cells   column.Cells
}

func (e *encoder) int(n int64) { e.data = binary.AppendVarint(e.data, n) }

func (e *encoder) text(s string) {
	e.int(int64(len(s)))
	e.data = append(e.data, s...)
}

func (e *encoder) texts(list []string) {
	e.int(int64(len(list)))
	for _, s := range list {
		e.text(s)
	}
}

func (e *encoder) schema(s *message.Schema) {
	if index, ok := e.schemas[s]; ok {
		e.int(int64(index))
		return
	}
	if e.schemas == nil {
		e.schemas = map[*message.Schema]int{}
	}
	index := len(e.schemas)
	e.schemas[s] = index
	e.int(int64(index))
	e.text(s.Type)
	e.texts(s.Names)
}

func (e *encoder) series(rows []*message.Message) {
	e.text(rows[0].Device)
	e.schema(rows[0].Schema)
	e.int(int64(len(rows)))
	above := &message.Message{}
	for _, m := range rows {
		e.row(m, above)
		above = m
	}
	e.cells.Encode(rows)
	e.int(int64(len(e.cells.Forms)))
	for _, form := range e.cells.Forms {
		e.int(int64(form))
	}
	e.int(int64(len(e.cells.Deltas)))
	data := e.data
	for _, delta := range e.cells.Deltas {
		data = binary.AppendVarint(data, delta)
	}
	e.data = data
	e.texts(e.cells.Texts)
}

func (e *encoder) row(m, above *message.Message) {
	e.int(int64(m.Seq - above.Seq))
	e.int(int64(m.Epoch) - int64(above.Epoch))
	e.int(m.Stamp.Unix - above.Stamp.Unix)
	e.int(m.Stamp.Origin() - above.Stamp.Origin())
	e.int(int64(m.Stamp.Boot - above.Stamp.Boot))
	var flags int64
	if m.Stamp.Unsynced {
		flags |= flagUnsynced
	}
	if m.Lane != message.Normal {
		flags |= flagHigh
	}
	if m.Lane == message.Alarm {
		flags |= flagAlarm
	}
	if m.Uplinks == nil {
		e.int(flags)
		return
	}
	e.int(flags | flagRouted)
	e.texts(m.Uplinks)
}

// decoder reads what an encoder wrote. It yields zeros once it has failed.
type decoder struct {
	data    []byte
	schemas []*message.Schema
	cells   column.Cells
	failed  bool
}

func (d *decoder) fail() {
	d.data = nil
	d.failed = true
}

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.data = d.data[size:]
	return n
}

// count reads the length of something that takes at least a byte for each item.
func (d *decoder) count() int {
	n := d.int()
	if n < 0 || n > int64(len(d.data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) text() string {
	n := d.count()
	s := string(d.data[:n])
	d.data = d.data[n:]
	return s
}

func (d *decoder) texts() []string {
	list := []string{}
	for n := d.count(); n > 0 && !d.failed; n-- {
		list = append(list, d.text())
	}
	return list
}

func (d *decoder) schema() *message.Schema {
	index := d.int()
	if index == int64(len(d.schemas)) {
		d.schemas = append(d.schemas, message.NewSchema(d.text(), d.texts()...))
	}
	if index < 0 || index >= int64(len(d.schemas)) {
		d.fail()
		return &message.Schema{}
	}
	return d.schemas[index]
}

// messages reads series to the end of the data, of which there must be one.
func (d *decoder) messages() (messages []*message.Message, _ error) {
	room := int64(messageBytes + blockBytes)
	for len(d.data) > 0 || messages == nil {
		above := &message.Message{Device: d.text(), Schema: d.schema()}
		height := d.count()
		width := len(above.Schema.Names)
		room -= int64(height) * (144 + 16*int64(width))
		if height == 0 || room < 0 {
			return nil, errDamaged
		}
		rows := make([]message.Message, height)
		for i := range rows {
			rows[i] = d.row(above)
			above = &rows[i]
			messages = append(messages, &rows[i])
		}
		table, err := d.table(height, width)
		if err != nil || d.failed {
			return nil, errDamaged
		}
		for i := range rows {
			rows[i].Values = table[i*width:][:width:width]
		}
	}
	return messages, nil
}

func (d *decoder) row(above *message.Message) message.Message {
	m := message.Message{Device: above.Device, Schema: above.Schema}
	m.Seq = above.Seq + uint64(d.int())
	m.Epoch = above.Epoch + message.Epoch(d.int())
	m.Stamp.Unix = above.Stamp.Unix + d.int()
	m.Stamp.Mono = m.Stamp.Unix - (above.Stamp.Origin() + d.int())
	m.Stamp.Boot = above.Stamp.Boot + uint64(d.int())
	flags := d.int()
	m.Stamp.Unsynced = flags&flagUnsynced != 0
	if flags&flagHigh != 0 {
		m.Lane = message.High
	}
	if flags&flagAlarm != 0 {
		m.Lane = message.Alarm
	}
	if flags&flagRouted != 0 {
		m.Uplinks = d.texts()
	}
	return m
}

func (d *decoder) table(height, width int) ([]message.Value, error) {
	c := &d.cells
	c.Forms = c.Forms[:0]
	c.Deltas = c.Deltas[:0]
	for n := d.count(); n > 0 && len(c.Forms) < 2*height*width; n-- {
		c.Forms = append(c.Forms, uint32(d.int()))
	}
	for n := d.count(); n > 0 && len(c.Deltas) < height*width; n-- {
		c.Deltas = append(c.Deltas, d.int())
	}
	c.Texts = d.texts()
	return c.Decode(height, width)
}
