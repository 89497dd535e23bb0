package buffer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"tidegate/internal/column"
	"tidegate/internal/message"
)

const (
	// format is the version of everything on disk, which docs/buffer.md describes.
	format = 1
	// blockBytes bounds the memory that the messages of a block take, unless there is only one.
	blockBytes = 512 << 10
	// messageBytes bounds the memory of a message that can be stored.
	messageBytes = 24 << 20
)

var (
	errDamaged = errors.New("damaged block")
	crcTable   = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithLowerEncoderMem(true),
			zstd.WithWindowSize(1<<17), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*messageBytes))
		return d
	})
)

// appendChecksum appends the CRC-32C of data to it.
func appendChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, crcTable()))
}

// checked undoes appendChecksum.
func checked(data []byte) (_ []byte, ok bool) {
	end := len(data) - crc32.Size
	if end < 1 || crc32.Checksum(data[:end], crcTable()) != binary.BigEndian.Uint32(data[end:]) {
		return nil, false
	}
	return data[:end], true
}

// encodeBlock returns the format, a zstd frame of the messages in series, and a checksum.
func encodeBlock(batch []*message.Message) []byte {
	var e encoder
	for _, rows := range column.Group(batch) {
		e.series(rows)
	}
	return appendChecksum(compressor().EncodeAll(e.data, []byte{format}))
}

// scratch is the memory that reading a block needs only for a moment. Made
// afresh for each, it would be most of a drain's garbage, and so set its peak.
type scratch struct {
	packed, plain []byte
	cells         column.Cells
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// decodeBlock returns at least one message, in order of Seq.
func decodeBlock(block []byte) ([]*message.Message, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	return s.decode(block)
}

// decodePieces is decodeBlock for one that lies in a file.
func decodePieces(file io.ReaderAt, pieces []piece) ([]*message.Message, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.packed = appendPieces(s.packed[:0], file, pieces)
	return s.decode(s.packed)
}

func (s *scratch) decode(block []byte) (_ []*message.Message, err error) {
	block, ok := checked(block)
	if !ok || block[0] != format {
		return nil, errDamaged
	}
	s.plain, err = decompressor().DecodeAll(block[1:], s.plain[:0])
	if err != nil {
		return nil, errDamaged
	}
	d := decoder{data: s.plain, cells: s.cells}
	messages, err := d.messages()
	s.cells = d.cells
	slices.SortFunc(messages, func(a, b *message.Message) int { return cmp.Compare(a.Seq, b.Seq) })
	return messages, err
}
