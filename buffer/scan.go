package buffer

import (
	"cmp"
	"encoding/binary"
	"io"
	"slices"

	"tidegate/internal/order"
)

// A sealed segment is read by finding the pieces in its leaf pages, without
// bbolt. Its tree has no checksums, so one bad branch page would hide intact
// blocks or send a walk round in circles, and its memory map would count as
// the daemon's memory.

// The parts of bbolt's page layout that a scan needs.
const (
	pageHeader    = 16 // id, flags, count of elements, count of overflow pages
	leafElement   = 16 // flags, offset of the key, its size, the value's size
	bucketHeader  = 16 // comes before the page of a bucket that is held inline
	leafFlag      = 0x02
	metaFlag      = 0x04
	metaHighWater = pageHeader + 40
	maxOverflow   = 8
)

// piece is where a checked piece of a block lies in its file.
type piece struct {
	key
	offset int64
	size   uint16
}

// contents is what a scan found in a file.
type contents struct {
	blocks    [][]piece // the whole ones, in order
	newest    key       // of any piece
	truncated bool      // pages that bbolt had committed are missing
}

// scan never fails: a page that cannot be read holds nothing. It leaves out
// blocks that end before first, which a write-ahead file has from its earlier rounds.
func scan(file io.ReaderAt, size int64, first uint64) (c contents) {
	var pieces []piece
	var metas int
	le := binary.LittleEndian
	buf := make([]byte, (1+maxOverflow)*pageBytes)
	for at := int64(0); at < size; at += pageBytes {
		n, _ := file.ReadAt(buf[:pageBytes], at)
		if n < metaHighWater+8 {
			continue
		}
		flags := le.Uint16(buf[8:])
		overflow := le.Uint32(buf[12:])
		switch {
		case flags == metaFlag && at < 2*pageBytes:
			metas++
			c.truncated = c.truncated || le.Uint64(buf[metaHighWater:]) > uint64(size/pageBytes)
		case flags == leafFlag:
			if overflow > 0 && n == pageBytes {
				more, _ := file.ReadAt(buf[pageBytes:][:min(overflow, maxOverflow)*pageBytes], at+pageBytes)
				n += more
			}
			pieces = appendLeaf(pieces, buf[:n], at, true)
		}
	}
	c.truncated = c.truncated || size > 4*pageBytes && metas == 0
	pieces = slices.DeleteFunc(pieces, func(p piece) bool { return p.last < first })
	// Pages that bbolt has freed hold copies.
	order.Sort(pieces, func(a, b piece) int { return cmp.Or(cmp.Compare(a.last, b.last), cmp.Compare(a.index, b.index)) })
	pieces = slices.CompactFunc(pieces, func(a, b piece) bool { return a.key == b.key })
	for i, p := range pieces {
		if end := i + int(p.pieces); p.index == 0 && end > i && end <= len(pieces) && pieces[end-1].last == p.last {
			c.blocks = append(c.blocks, pieces[i:end])
		}
		c.newest = p.key
	}
	return c
}

func appendLeaf(pieces []piece, page []byte, offset int64, top bool) []piece {
	le := binary.LittleEndian
	for i := range min(int(le.Uint16(page[10:])), (len(page)-pageHeader)/leafElement) {
		at := pageHeader + i*leafElement
		element := page[at:]
		keyAt := int64(at) + int64(le.Uint32(element[4:]))
		valueAt := keyAt + int64(le.Uint32(element[8:]))
		end := valueAt + int64(le.Uint32(element[12:]))
		if end > int64(len(page)) {
			continue
		}
		if k, data, ok := parsePiece(page[keyAt:valueAt], page[valueAt:end]); ok {
			pieces = append(pieces, piece{k, offset + valueAt, uint16(len(data))})
		} else if inline := valueAt + bucketHeader; top && le.Uint32(element) == 1 && end-inline > pageHeader {
			pieces = appendLeaf(pieces, page[inline:end], offset+inline, false)
		}
	}
	return pieces
}

// appendPieces joins a block. What cannot be read fails its checksum.
func appendPieces(data []byte, file io.ReaderAt, pieces []piece) []byte {
	for _, p := range pieces {
		data = slices.Grow(data, int(p.size))
		n, _ := file.ReadAt(data[len(data):][:p.size], p.offset)
		data = data[:len(data)+n]
	}
	return data
}
