package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"

	"tidegate/internal/block"
	"tidegate/internal/order"
)

const (
	openName   = "%d.hist"
	sealedName = "%d_%d_%d_%d_%d.hist"
	// maxPieceBytes is more than any index or block takes. It keeps a damaged length from costing memory.
	maxPieceBytes = 8 << 20
)

// file is a row of batches. A sealed one never changes, and its name sums it up.
type file struct {
	number   int64
	sealed   bool
	from, to int64 // the least and the greatest timestamp
	runTime  int64 // of the last batch
	undated  int   // batches with messages that wait for a date
	size     int64
}

func newFile(number int64) file { return file{number: number, from: math.MaxInt64, to: math.MinInt64} }

func (f file) name() string {
	if f.sealed {
		return fmt.Sprintf(sealedName, f.number, f.from, f.to, f.runTime, f.undated)
	}
	return fmt.Sprintf(openName, f.number)
}

func (f *file) add(h header) {
	f.from = min(f.from, h.From)
	f.to = max(f.to, h.To)
	f.runTime = max(f.runTime, h.RunTime)
	if h.Boot != 0 {
		f.undated++
	}
}

func parseName(name string) (_ file, ok bool) {
	f := newFile(0)
	if _, err := fmt.Sscanf(name, openName, &f.number); err != nil {
		_, _ = fmt.Sscanf(name, sealedName, &f.number, &f.from, &f.to, &f.runTime, &f.undated)
		f.sealed = true
	}
	return f, f.name() == name
}

// listFiles returns the files of dir, oldest first.
func listFiles(dir string) (files []file, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		f, ok := parseName(e.Name())
		if !ok || e.IsDir() {
			continue
		}
		if info, err := e.Info(); err == nil {
			f.size = info.Size()
		}
		files = append(files, f)
	}
	order.Sort(files, func(a, b file) int { return cmp.Compare(a.number, b.number) })
	return files, nil
}

// contents is what could be found in a file.
type contents struct {
	batches []batch
	damaged int   // stretches that hold no batch
	end     int64 // where an unfinished write begins, or else the size
}

var (
	errUnfinished = errors.New("the file ends within a batch")
	errNoBatch    = errors.New("no intact batch begins here")
)

// scan finds each batch whose header and index are intact, wherever it lies. The last one may lack blocks.
func scan(r io.ReaderAt, size int64) contents {
	c := contents{end: size}
	inDamage := false
	for at := int64(0); at < size; {
		b, err := batchAt(r, at, size)
		if err == nil {
			c.batches = append(c.batches, b)
			if b.end() > size {
				c.end = at
			}
			inDamage = false
			at = b.end()
			continue
		}
		next := nextMarker(r, at+1, size)
		if errors.Is(err, errUnfinished) && next == size {
			c.end = at
		} else if !inDamage {
			c.damaged++
		}
		inDamage = true
		at = next
	}
	return c
}

func batchAt(r io.ReaderAt, at, size int64) (b batch, _ error) {
	head := make([]byte, headerBytes)
	if size-at < int64(headerBytes) {
		return b, errUnfinished
	}
	if _, err := r.ReadAt(head, at); err != nil {
		return b, err
	}
	_, _ = binary.Decode(head, binary.BigEndian, &b.header)
	if _, ok := block.Checked(head); !ok || string(b.Marker[:]) != marker || b.IndexBytes > maxPieceBytes {
		return b, errNoBatch
	}
	b.blocksAt = at + int64(headerBytes) + int64(b.IndexBytes) + crc32.Size
	if b.blocksAt > size {
		return b, errUnfinished
	}
	data := make([]byte, b.IndexBytes+crc32.Size)
	if _, err := r.ReadAt(data, at+int64(headerBytes)); err != nil {
		return b, err
	}
	index, ok := block.Checked(data)
	if !ok {
		return b, errNoBatch
	}
	b.index = index
	return b, nil
}

// nextMarker returns size if there is none. It passes over what the card cannot read.
func nextMarker(r io.ReaderAt, from, size int64) int64 {
	const step = 4096
	page := make([]byte, step+len(marker)-1)
	for at := from; at < size; at += step {
		n, _ := r.ReadAt(page, at)
		if i := bytes.Index(page[:n], []byte(marker)); i >= 0 {
			return min(at+int64(i), size)
		}
	}
	return size
}
