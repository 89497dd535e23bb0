package history

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/block"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

const (
	journalPrefix = "journal-"
	// These links join a history and its folder on tmpfs, so that another process finds the newest readings.
	linkToJournals = "recent"
	linkToHistory  = "history"
	// deviceBytes is the memory that a device takes in a pending batch, besides its messages.
	deviceBytes = 256
	// chunkBytes is about the most memory that a device's messages are decoded into at a time.
	chunkBytes = 1 << 20
)

// pending is a batch that is not yet on the card. It holds each device's messages as series of one row,
// which take a fraction of the memory. Its journal has the same series, each with its length and a checksum.
type pending struct {
	id       uint64
	began    time.Time
	devices  map[string]*block.Encoder
	bytes    int
	messages int64
}

func newPending(id uint64) *pending {
	return &pending{id: id, began: time.Now(), devices: map[string]*block.Encoder{}}
}

func (p *pending) device(name string) *block.Encoder {
	e := p.devices[name]
	if e == nil {
		e = new(block.Encoder)
		p.devices[name] = e
		p.bytes += deviceBytes
	}
	return e
}

// add appends the journal's record for m to records.
func (p *pending) add(m *message.Message, records []byte) []byte {
	// Only what a query returns is kept. The monotonic time is needed only to correct a time that was not trusted.
	kept := message.Message{Schema: m.Schema, Device: m.Device, Values: m.Values, Stamp: m.Stamp, Uplinks: m.Uplinks}
	if !m.Stamp.Unsynced {
		kept.Stamp = trusted(m.Stamp.Unix)
	}
	e := p.device(m.Device)
	start := len(e.Data)
	e.Series([]*message.Message{&kept})
	series := e.Data[start:]
	p.bytes += len(series)
	p.messages++
	records = binary.BigEndian.AppendUint32(records, uint32(len(series)))
	records = binary.BigEndian.AppendUint32(records, crc32.Checksum(series, block.CRCTable()))
	return append(records, series...)
}

// trusted is the stamp that takes least room for a time that needs no correcting.
func trusted(unix int64) clock.Stamp { return clock.Stamp{Unix: unix, Mono: unix} }

// eachChunk decodes a device's messages a few at a time, until visit returns false. It returns false at damage.
func eachChunk(data []byte, visit func([]*message.Message) bool) (intact bool) {
	d := block.Decoder{Data: data}
	for len(d.Data) > 0 {
		chunk, err := d.Some(chunkBytes)
		if err != nil {
			return false
		}
		if !visit(chunk) {
			break
		}
	}
	return true
}

func journalPath(dir string, id uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%s%016x", journalPrefix, id))
}

// readJournals returns the batches of the journals in dir, oldest first.
func readJournals(dir string) (list []*pending) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		id, err := strconv.ParseUint(strings.TrimPrefix(e.Name(), journalPrefix), 16, 64)
		if err != nil {
			continue
		}
		if data, err := os.ReadFile(journalPath(dir, id)); err == nil {
			list = append(list, parseJournal(id, data))
		}
	}
	return list
}

// parseJournal stops at the first record that is not whole.
func parseJournal(id uint64, data []byte) *pending {
	const head = 8
	p := newPending(id)
	for len(data) > head && int64(binary.BigEndian.Uint32(data)) <= int64(len(data)-head) {
		series := data[head:][:binary.BigEndian.Uint32(data)]
		if len(series) == 0 || crc32.Checksum(series, block.CRCTable()) != binary.BigEndian.Uint32(data[4:]) {
			break
		}
		d := block.Decoder{Data: series}
		e := p.device(d.Device())
		e.Data = append(e.Data, series...)
		p.bytes += len(series)
		p.messages++
		data = data[head+len(series):]
	}
	return p
}

// setLink makes a symbolic link, unless it is there already.
func setLink(path, target string) {
	target, _ = filepath.Abs(target)
	if present, _ := os.Readlink(path); present != target {
		_ = os.Remove(path)
		_ = os.Symlink(target, path)
	}
}

// linkedJournals returns the journals of the history in dir. The link on a card from another board
// leads to this board's journals, which is why they must link back.
func linkedJournals(dir string) []*pending {
	journals := filepath.Join(dir, linkToJournals)
	ours, _ := os.Stat(dir)
	theirs, _ := os.Stat(filepath.Join(journals, linkToHistory))
	if !os.SameFile(ours, theirs) {
		return nil
	}
	return readJournals(journals)
}
