// Package block is the stored form of messages, which the buffer and the history share.
// docs/buffer.md describes it.
package block

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"tidegate/internal/column"
	"tidegate/internal/message"
)

const (
	// format is the first byte of a block.
	format = 1
	// Bytes bounds the memory that the messages of a block take, unless there is only one.
	Bytes = 512 << 10
	// MessageBytes bounds the memory of a message that can be stored.
	MessageBytes = 24 << 20
)

var (
	errDamaged = errors.New("damaged block")
	// CRCTable is that of CRC-32C.
	CRCTable   = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithLowerEncoderMem(true),
			zstd.WithWindowSize(1<<17), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*MessageBytes))
		return d
	})
)

// AppendChecksum appends the CRC-32C of data to it.
func AppendChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, CRCTable()))
}

// Checked undoes AppendChecksum.
func Checked(data []byte) (_ []byte, ok bool) {
	end := len(data) - crc32.Size
	if end < 1 || crc32.Checksum(data[:end], CRCTable()) != binary.BigEndian.Uint32(data[end:]) {
		return nil, false
	}
	return data[:end], true
}

// Encode returns the format, a zstd frame of the messages in series, and a checksum.
func Encode(batch []*message.Message) []byte {
	var e Encoder
	for _, rows := range column.Group(batch) {
		e.Series(rows)
	}
	return AppendChecksum(compressor().EncodeAll(e.Data, []byte{format}))
}

// scratch is the memory that reading a block needs only for a moment. Made
// afresh for each, it would be most of a drain's garbage, and so set its peak.
type scratch struct {
	packed, plain []byte
	cells         column.Cells
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Decode returns at least one message, in order of Seq.
func Decode(block []byte) ([]*message.Message, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	return s.decode(block)
}

// DecodeRead is Decode for a block that read appends to the spare memory that it is given.
func DecodeRead(read func(spare []byte) []byte) ([]*message.Message, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.packed = read(s.packed[:0])
	return s.decode(s.packed)
}

func (s *scratch) decode(block []byte) (_ []*message.Message, err error) {
	block, ok := Checked(block)
	if !ok || block[0] != format {
		return nil, errDamaged
	}
	s.plain, err = decompressor().DecodeAll(block[1:], s.plain[:0])
	if err != nil {
		return nil, errDamaged
	}
	d := Decoder{Data: s.plain, cells: s.cells}
	messages, err := d.Messages()
	s.cells = d.cells
	slices.SortFunc(messages, func(a, b *message.Message) int { return cmp.Compare(a.Seq, b.Seq) })
	return messages, err
}
