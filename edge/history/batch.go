package history

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"tidegate/internal/block"
	"tidegate/internal/column"
	"tidegate/internal/message"
)

const (
	// marker begins a batch. Its last byte is the format.
	marker = "\xf7TH\x01"
	// partColumns is the most points of a reading that share a block, so that a query decodes few that it does not want.
	partColumns = 16
	// blockCells is the size at which a block takes no further series. A row's time counts as rowCells.
	blockCells = 1024
	rowCells   = 8
	// groupBytes is the memory of messages at which a group takes no further chunk. The parts of a reading are in one group.
	groupBytes = 128 << 10
)

// The flags of a block in the index.
const (
	flagStartsGroup = 1 << iota
	flagEvents
)

// header begins a batch, which is one write to the card. Its checksum, the index with its own, and the blocks follow.
type header struct {
	Marker     [len(marker)]byte
	IndexBytes uint32
	BlockBytes uint32
	ID         uint64 // that of its journal
	RunTime    int64  // the milliseconds that the history had been running, over all starts
	From, To   int64  // the least and the greatest timestamp
	Boot       uint64 // of the messages that wait for a date, or 0
}

const (
	headerBytes = len(marker) + 2*4 + 5*8 + crc32.Size
	entryBytes  = 1 + 4 + 2 // flags, the block's size and the number of keys, which follow
)

// key stands in the index for a device, or for one of its points or types of event. Different names may share one.
func key(device, name string) uint16 {
	sum := crc32.Checksum([]byte(device+"\x00"+name), block.CRCTable())
	return uint16(sum ^ sum>>16)
}

func isEvent(m *message.Message) bool { return m.Schema.Type != message.Telemetry }

// batchWriter builds a batch.
type batchWriter struct {
	header        header
	index, blocks []byte

	// The block that is being filled.
	flags    byte
	messages []*message.Message
	keys     []uint16
	cells    int
}

// encodeBatch returns the batch for p, and how many devices' messages could not all be decoded.
func encodeBatch(p *pending, runTime int64, dates origins) (_ header, _ []byte, damaged int) {
	w := batchWriter{header: header{ID: p.id, RunTime: runTime, From: math.MaxInt64, To: math.MinInt64}}
	var group []*message.Message
	size := 0
	for _, device := range slices.Sorted(maps.Keys(p.devices)) {
		intact := eachChunk(p.devices[device].Data, func(chunk []*message.Message) bool {
			for _, m := range chunk {
				dates.apply(m)
				size += m.Size()
			}
			group = append(group, chunk...)
			if size >= groupBytes {
				w.addGroup(group)
				group = nil
				size = 0
			}
			return true
		})
		if !intact {
			damaged++
		}
	}
	w.addGroup(group)
	data := w.finish()
	return w.header, data, damaged
}

func (w *batchWriter) addGroup(group []*message.Message) {
	var readings, events []*message.Message
	for i, m := range group {
		m.Seq = uint64(i)
		w.noteTime(m)
		if isEvent(m) {
			events = append(events, m)
		} else {
			readings = append(readings, m)
		}
	}
	w.flags = flagStartsGroup
	for _, rows := range column.Group(readings) {
		w.addReadings(rows)
	}
	w.endBlock()
	for _, rows := range column.Group(events) {
		w.flags |= flagEvents
		w.addSeries(rows, key("", rows[0].Schema.Type))
	}
	w.endBlock()
}

func (w *batchWriter) noteTime(m *message.Message) {
	h := &w.header
	h.From = min(h.From, m.Stamp.Unix)
	h.To = max(h.To, m.Stamp.Unix)
	if h.Boot == 0 {
		h.Boot = m.Stamp.Boot
	}
	// A reading that was held over from an earlier boot keeps its time, since the header can name only one.
	if m.Stamp.Boot != h.Boot {
		m.Stamp.Boot = 0
	}
}

// addReadings cuts a series into parts of about equal width. Their Epoch is their place in the reading.
func (w *batchWriter) addReadings(rows []*message.Message) {
	names := rows[0].Schema.Names
	count := (len(names) + partColumns - 1) / partColumns
	for i := range count {
		from := i * len(names) / count
		to := (i + 1) * len(names) / count
		schema := message.NewSchema(message.Telemetry, names[from:to]...)
		parts := make([]*message.Message, len(rows))
		for row, m := range rows {
			part := *m
			part.Epoch = message.Epoch(i)
			part.Schema = schema
			part.Values = m.Values[from:to]
			parts[row] = &part
		}
		var keys []uint16
		for _, name := range schema.Names {
			keys = append(keys, key(rows[0].Device, name))
		}
		w.addSeries(parts, keys...)
	}
}

func (w *batchWriter) addSeries(rows []*message.Message, keys ...uint16) {
	w.messages = append(w.messages, rows...)
	w.keys = append(w.keys, key(rows[0].Device, ""))
	w.keys = append(w.keys, keys...)
	w.cells += len(rows) * (rowCells + len(rows[0].Values))
	if w.cells >= blockCells {
		w.endBlock()
	}
}

func (w *batchWriter) endBlock() {
	if len(w.messages) == 0 {
		return
	}
	data := block.Encode(w.messages)
	w.blocks = append(w.blocks, data...)
	slices.Sort(w.keys)
	w.keys = slices.Compact(w.keys)
	w.index = append(w.index, w.flags)
	w.index = binary.BigEndian.AppendUint32(w.index, uint32(len(data)))
	w.index = binary.BigEndian.AppendUint16(w.index, uint16(len(w.keys)))
	for _, k := range w.keys {
		w.index = binary.BigEndian.AppendUint16(w.index, k)
	}
	w.flags = 0
	w.messages = nil
	w.keys = w.keys[:0]
	w.cells = 0
}

func (w *batchWriter) finish() []byte {
	copy(w.header.Marker[:], marker)
	w.header.IndexBytes = uint32(len(w.index))
	w.header.BlockBytes = uint32(len(w.blocks))
	data, _ := binary.Append(nil, binary.BigEndian, w.header)
	return slices.Concat(block.AppendChecksum(data), block.AppendChecksum(w.index), w.blocks)
}

// batch is a batch as it was found in a file.
type batch struct {
	header
	index    []byte
	blocksAt int64
}

func (b *batch) end() int64 { return b.blocksAt + int64(b.BlockBytes) }

// entry describes a block.
type entry struct {
	flags    byte
	at, size int64
	keys     []byte
}

// entries yields the index, as far as that is well formed.
func (b *batch) entries(yield func(entry) bool) {
	at := b.blocksAt
	for index := b.index; len(index) >= entryBytes; {
		size := int64(binary.BigEndian.Uint32(index[1:]))
		end := entryBytes + 2*int(binary.BigEndian.Uint16(index[5:]))
		if end > len(index) || !yield(entry{flags: index[0], at: at, size: size, keys: index[entryBytes:end]}) {
			return
		}
		at += size
		index = index[end:]
	}
}

func (e entry) hasAny(keys []uint16) bool {
	for i := 0; i < len(e.keys); i += 2 {
		if slices.Contains(keys, binary.BigEndian.Uint16(e.keys[i:])) {
			return true
		}
	}
	return false
}
