package state

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"tidegate/internal/message"
)

// The card's file and the journal are rows of frames. A frame is the marker,
// the length of its body (4), the body, and a CRC-32C of those (4).
const (
	format      = 1
	marker      = "\xf7TG"
	headerBytes = len(marker) + 4
)

// The first byte of a frame's body.
const (
	kindOpening = 'O' // begins a file
	kindRecords = 'R'
	kindClosed  = 'C' // ends a file that has missed no change
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// opening is the first frame of a file.
type opening struct {
	format int
	run    uint64 // drawn by the process that wrote the file
	former uint64 // in a journal, the run of the card's file until that is rewritten
	whole  int    // how many bytes after this frame were written with it, and so cannot be torn
}

func (o *opening) Fields(c *Codec) {
	c.Int(&o.format)
	c.Uint64(&o.run)
	c.Uint64(&o.former)
	c.Int(&o.whole)
}

// storedRecord is one item of a frame of records.
type storedRecord struct {
	key     Key
	serial  uint64
	deleted bool
	behind  bool
	data    []byte
	// In a journal, the place of the change's message. A seq of 0 stands for none.
	lane int
	seq  uint64
}

func store(key Key, e *entry) storedRecord {
	return storedRecord{key: key, serial: e.serial, deleted: e.data == nil, behind: e.behind, data: e.data}
}

func (r *storedRecord) Fields(c *Codec) {
	c.Text(&r.key.Owner)
	c.Text(&r.key.Device)
	c.Text(&r.key.Name)
	c.Uint64(&r.serial)
	c.Bool(&r.deleted)
	c.Bool(&r.behind)
	c.bytes(&r.data)
	c.Int(&r.lane)
	c.Uint64(&r.seq)
}

// frames builds a row of frames.
type frames struct {
	Codec
	start int // of the frame that is being built
	open  bool
}

func (f *frames) begin(kind byte) {
	f.start = len(f.data)
	f.data = append(f.data, marker...)
	f.data = append(f.data, 0, 0, 0, 0, kind)
	f.open = true
}

// end finishes the frame that is being built, if there is one.
func (f *frames) end() {
	if !f.open {
		return
	}
	frame := f.data[f.start:]
	binary.BigEndian.PutUint32(frame[len(marker):], uint32(len(frame)-headerBytes))
	f.data = binary.BigEndian.AppendUint32(f.data, crc32.Checksum(frame, castagnoli))
	f.open = false
}

func (f *frames) add(r *storedRecord) {
	if !f.open {
		f.begin(kindRecords)
	}
	r.Fields(&f.Codec)
}

// byDevice gives each device's records a frame, so that they are kept or lost together.
// The records must be in the order of their keys.
func byDevice(records []storedRecord) []byte {
	var f frames
	for i := range records {
		if i > 0 && records[i].key.Device != records[i-1].key.Device {
			f.end()
		}
		f.add(&records[i])
	}
	f.end()
	return f.data
}

func emptyFrame(kind byte) []byte {
	var f frames
	f.begin(kind)
	f.end()
	return f.data
}

// wholeFile puts an opening before body.
func wholeFile(run, former uint64, body []byte) []byte {
	var f frames
	f.begin(kindOpening)
	(&opening{format: format, run: run, former: former, whole: len(body)}).Fields(&f.Codec)
	f.end()
	return append(f.data, body...)
}

// contents is what could be read of a file.
type contents struct {
	opening
	batches [][]storedRecord // one for each frame of records
	closed  bool
	damaged bool // more is missing than the end of the last write
}

// parse reads each intact frame, wherever it lies.
func parse(file []byte) (c contents) {
	safe := 1 // bytes that were written in one piece
	at := 0   // the end of the last intact frame
	for next := 0; next < len(file); {
		body, size := frameAt(file[next:])
		if size == 0 {
			skip := bytes.Index(file[next+1:], []byte(marker))
			if skip < 0 {
				break
			}
			next += 1 + skip
			continue
		}
		c.damaged = c.damaged || next > at
		next += size
		at = next
		c.closed = body[0] == kindClosed
		switch body[0] {
		case kindOpening:
			decode(body[1:], false, &c.opening)
			safe = at + c.whole
		case kindRecords:
			c.batches = append(c.batches, parseRecords(body[1:]))
		}
	}
	c.damaged = c.damaged || at < safe
	c.closed = c.closed && at == len(file) && !c.damaged
	return c
}

// frameAt returns the body and size of the frame that data begins with. The size is 0 if there is none.
func frameAt(data []byte) (body []byte, size int) {
	if len(data) < headerBytes+crc32.Size || !bytes.HasPrefix(data, []byte(marker)) {
		return nil, 0
	}
	length := binary.BigEndian.Uint32(data[len(marker):])
	if length == 0 || int64(length) > int64(len(data)-headerBytes-crc32.Size) {
		return nil, 0
	}
	end := headerBytes + int(length)
	if crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return nil, 0
	}
	return data[headerBytes:end], end + crc32.Size
}

func parseRecords(body []byte) (records []storedRecord) {
	c := Codec{data: body, reading: true}
	for len(c.data) > 0 {
		var r storedRecord
		r.Fields(&c)
		if !c.damaged {
			records = append(records, r)
		}
	}
	return records
}

// reached reports whether the record's message, if it has one, is in the buffer.
func (r *storedRecord) reached(newest func(message.Lane) uint64) bool {
	return r.seq == 0 || r.seq <= newest(message.Lane(r.lane))
}
