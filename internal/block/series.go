package block

import (
	"encoding/binary"
	"math"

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

// Encoder writes series, which are messages of one device and schema. It
// spells a schema out only the first time.
type Encoder struct {
	Data    []byte
	schemas map[*message.Schema]int
	cells   column.Cells
}

// Int writes a number.
func (e *Encoder) Int(n int64) { e.Data = binary.AppendVarint(e.Data, n) }

func (e *Encoder) text(s string) {
	e.Int(int64(len(s)))
	e.Data = append(e.Data, s...)
}

func (e *Encoder) texts(list []string) {
	e.Int(int64(len(list)))
	for _, s := range list {
		e.text(s)
	}
}

func (e *Encoder) schema(s *message.Schema) {
	if index, ok := e.schemas[s]; ok {
		e.Int(int64(index))
		return
	}
	if e.schemas == nil {
		e.schemas = map[*message.Schema]int{}
	}
	index := len(e.schemas)
	e.schemas[s] = index
	e.Int(int64(index))
	e.text(s.Type)
	e.texts(s.Names)
}

// ForgetSchemas makes what follows readable by a new Decoder.
func (e *Encoder) ForgetSchemas() { e.schemas = nil }

// Series writes messages that share a device and a schema.
func (e *Encoder) Series(rows []*message.Message) {
	e.text(rows[0].Device)
	e.schema(rows[0].Schema)
	e.Int(int64(len(rows)))
	above := &message.Message{}
	for _, m := range rows {
		e.row(m, above)
		above = m
	}
	e.cells.Encode(rows)
	e.Int(int64(len(e.cells.Forms)))
	for _, form := range e.cells.Forms {
		e.Int(int64(form))
	}
	e.Int(int64(len(e.cells.Deltas)))
	data := e.Data
	for _, delta := range e.cells.Deltas {
		data = binary.AppendVarint(data, delta)
	}
	e.Data = data
	e.texts(e.cells.Texts)
}

func (e *Encoder) row(m, above *message.Message) {
	e.Int(int64(m.Seq - above.Seq))
	e.Int(int64(m.Epoch) - int64(above.Epoch))
	e.Int(m.Stamp.Unix - above.Stamp.Unix)
	e.Int(m.Stamp.Origin() - above.Stamp.Origin())
	e.Int(int64(m.Stamp.Boot - above.Stamp.Boot))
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
		e.Int(flags)
		return
	}
	e.Int(flags | flagRouted)
	e.texts(m.Uplinks)
}

// Decoder reads what an Encoder wrote. It yields zeros once it has failed.
type Decoder struct {
	Data    []byte
	schemas []*message.Schema
	cells   column.Cells
	failed  bool
}

func (d *Decoder) fail() {
	d.Data = nil
	d.failed = true
}

// Int reads a number.
func (d *Decoder) Int() int64 {
	n, size := binary.Varint(d.Data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.Data = d.Data[size:]
	return n
}

// count reads the length of something that takes at least a byte for each item.
func (d *Decoder) count() int {
	n := d.Int()
	if n < 0 || n > int64(len(d.Data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *Decoder) text() string {
	n := d.count()
	s := string(d.Data[:n])
	d.Data = d.Data[n:]
	return s
}

func (d *Decoder) texts() []string {
	list := []string{}
	for n := d.count(); n > 0 && !d.failed; n-- {
		list = append(list, d.text())
	}
	return list
}

func (d *Decoder) schema() *message.Schema {
	index := d.Int()
	if index == int64(len(d.schemas)) {
		d.schemas = append(d.schemas, message.NewSchema(d.text(), d.texts()...))
	}
	if index < 0 || index >= int64(len(d.schemas)) {
		d.fail()
		return &message.Schema{}
	}
	return d.schemas[index]
}

// Device returns the device of the next series, and leaves that unread.
func (d *Decoder) Device() string {
	ahead := Decoder{Data: d.Data}
	return ahead.text()
}

// Messages reads series to the end of the data, of which there must be one.
func (d *Decoder) Messages() ([]*message.Message, error) { return d.Some(math.MaxInt64) }

// Some reads at least one series, and stops at the end of the data or once the messages take about so much memory.
func (d *Decoder) Some(bytes int64) (messages []*message.Message, _ error) {
	var used int64
	for len(d.Data) > 0 && used < bytes || messages == nil {
		above := &message.Message{Device: d.text(), Schema: d.schema()}
		height := d.count()
		width := len(above.Schema.Names)
		used += int64(height) * (144 + 16*int64(width))
		if height == 0 || used > MessageBytes+Bytes {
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

func (d *Decoder) row(above *message.Message) message.Message {
	m := message.Message{Device: above.Device, Schema: above.Schema}
	m.Seq = above.Seq + uint64(d.Int())
	m.Epoch = above.Epoch + message.Epoch(d.Int())
	m.Stamp.Unix = above.Stamp.Unix + d.Int()
	m.Stamp.Mono = m.Stamp.Unix - (above.Stamp.Origin() + d.Int())
	m.Stamp.Boot = above.Stamp.Boot + uint64(d.Int())
	flags := d.Int()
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

func (d *Decoder) table(height, width int) ([]message.Value, error) {
	c := &d.cells
	c.Forms = c.Forms[:0]
	c.Deltas = c.Deltas[:0]
	for n := d.count(); n > 0 && len(c.Forms) < 2*height*width; n-- {
		c.Forms = append(c.Forms, uint32(d.Int()))
	}
	for n := d.count(); n > 0 && len(c.Deltas) < height*width; n-- {
		c.Deltas = append(c.Deltas, d.Int())
	}
	c.Texts = d.texts()
	return c.Decode(height, width)
}
