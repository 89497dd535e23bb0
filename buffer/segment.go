package buffer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"tidegate/internal/block"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// pieceBytes keeps values small enough for leaves to split; larger ones
	// make each append rewrite its neighbours.
	pieceBytes = 2000
	pageBytes  = 4096
	keyBytes   = 16

	openName   = "%016x.db"
	sealedName = "%016x_%016x_%d_%d_%d.db"
)

var (
	bucketName    = []byte("blocks")
	errUnreadable = errors.New("the segment being written is damaged or unreadable")
)

// noSync is set only by the linker, for the control of the power-cut test.
var noSync string

// summary describes a run of messages.
type summary struct {
	first, last uint64
	message.Loss
}

func (s *summary) add(m *message.Message) {
	if s.Count == 0 {
		s.first = m.Seq
	}
	s.last = m.Seq
	s.Add(m)
}

// after estimates the part past seq, as if the messages were evenly spread.
func (s summary) after(seq uint64) message.Loss {
	switch {
	case seq >= s.last:
		return message.Loss{}
	case seq < s.first:
		return s.Loss
	}
	share := float64(s.last-seq) / float64(s.last-s.first+1)
	return message.Loss{
		Count: max(1, int64(share*float64(s.Count)+0.5)),
		From:  s.To - int64(share*float64(s.To-s.From)),
		To:    s.To,
	}
}

// key names one piece of a block.
type key struct {
	last          uint64 // the block's last sequence number
	count         uint32 // messages in the segment, to the end of the block
	index, pieces uint16
}

func (k key) bytes() []byte {
	b := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(make([]byte, 0, keyBytes), k.last), k.count)
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(b, k.index), k.pieces)
}

func pieceSum(rawKey, piece []byte) uint32 {
	return crc32.Update(crc32.Checksum(rawKey, block.CRCTable()), block.CRCTable(), piece)
}

// parsePiece checks an entry of the bucket.
func parsePiece(rawKey, value []byte) (k key, piece []byte, ok bool) {
	end := len(value) - crc32.Size
	if len(rawKey) != keyBytes ||
		end < 1 ||
		end > pieceBytes ||
		pieceSum(rawKey, value[:end]) != binary.BigEndian.Uint32(value[end:]) {
		return key{}, nil, false
	}
	be := binary.BigEndian
	return key{be.Uint64(rawKey), be.Uint32(rawKey[8:]), be.Uint16(rawKey[12:]), be.Uint16(rawKey[14:])}, value[:end], true
}

// segment is a bbolt file of blocks. Only the process that made it appends to
// it. Sealing puts its summary in its name, so that a start need not open it
// and its loss can be described whatever happens to its contents.
type segment struct {
	// Buffer.mu guards these.
	summary
	size     int64
	writable bool
	reported uint64 // damage has been reported up to here

	mu      sync.Mutex
	path    string
	db      *bbolt.DB // until it is sealed
	file    *os.File  // db's
	removed bool
	// found is a small unsealed file as it was listed. A daemon beside a View may rename and overwrite the file itself.
	found []byte
}

// parseSegment reads a file's name. The summary is empty if the segment was never sealed.
func parseSegment(path string) (s *segment, ok bool) {
	s = &segment{path: path}
	name := filepath.Base(path)
	if _, err := fmt.Sscanf(name, sealedName, &s.first, &s.last, &s.Count, &s.From, &s.To); err == nil && name == s.name() {
		return s, true
	}
	s.summary = summary{}
	_, err := fmt.Sscanf(name, openName, &s.first)
	return s, err == nil && name == fmt.Sprintf(openName, s.first)
}

func (s summary) name() string {
	return fmt.Sprintf(sealedName, s.first, s.last, s.Count, s.From, s.To)
}

func createSegment(dir string, first uint64) (*segment, error) {
	if err := state.MakeDir(dir); err != nil {
		return nil, err
	}
	s := &segment{path: filepath.Join(dir, fmt.Sprintf(openName, first)), writable: true}
	_ = os.Remove(s.path) // left by an attempt that stored nothing
	// Growing by writes alone keeps the file's length what the cap counts, and saves a sync.
	options := &bbolt.Options{
		PageSize:        pageBytes,
		Timeout:         time.Second,
		InitialMmapSize: maxSegmentBytes,
		NoGrowSync:      true,
		NoSync:          noSync != "",
	}
	options.OpenFile = func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
		s.file, err = os.OpenFile(path, flag, mode)
		return s.file, err
	}
	err := s.guard(func() (err error) {
		s.db, err = bbolt.Open(s.path, 0o600, options)
		return err
	})
	if err == nil {
		err = state.SyncDir(dir)
	}
	if err != nil {
		_ = s.remove("")
		return nil, err
	}
	return s, nil
}

// guard turns bbolt's panics, and faults in its memory map, into errors. They
// can leave its locks held, so the database is then never touched again.
func (s *segment) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			_ = s.file.Close()
			s.db = nil
			err = fmt.Errorf("%w: %v", errUnreadable, cause)
		}
	}()
	return use()
}

// encodedBlock is a block with the segment's summary once it has been added.
type encodedBlock struct {
	data  []byte
	total summary
}

// item is a key of the bucket and its value.
type item struct{ key, value []byte }

// items cuts the block into checksummed pieces.
func (b encodedBlock) items() (items []item) {
	k := key{
		last:   b.total.last,
		count:  uint32(b.total.Count),
		pieces: uint16((len(b.data) + pieceBytes - 1) / pieceBytes),
	}
	for piece := range slices.Chunk(b.data, pieceBytes) {
		raw := k.bytes()
		items = append(items, item{raw, binary.BigEndian.AppendUint32(piece, pieceSum(raw, piece))})
		k.index++
	}
	return items
}

// append stores blocks, which are on disk when it returns nil.
func (s *segment) append(blocks []encodedBlock) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return errUnreadable
	}
	return s.guard(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists(bucketName)
			if err != nil {
				return err
			}
			bucket.FillPercent = 1
			for _, b := range blocks {
				for _, it := range b.items() {
					if err := bucket.Put(it.key, it.value); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

func (s *segment) fileSize() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// openBlockAfter returns the first block that ends past seq, or nil if the segment is sealed or at fault.
func (s *segment) openBlockAfter(seq uint64) (data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return nil
	}
	_ = s.guard(func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			c := tx.Bucket(bucketName).Cursor()
			for k, piece, ok := parsePiece(c.Seek(key{last: seq + 1}.bytes())); ok; k, piece, ok = parsePiece(c.Next()) {
				data = append(data, piece...)
				if k.index+1 == k.pieces {
					break
				}
			}
			return nil
		})
	})
	return data
}

func (s *segment) closeLocked() {
	if s.db != nil {
		_ = s.guard(s.db.Close)
		s.db = nil
	}
}

// sync puts on the disk what a crashed process wrote and did not sync.
func (s *segment) sync() error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// seal ends appending. If the file cannot be renamed, the next start works the summary out again.
func (s *segment) seal(total summary) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked()
	s.found = nil
	if path := filepath.Join(filepath.Dir(s.path), total.name()); path != s.path && os.Rename(s.path, path) == nil {
		s.path = path
	}
}

// remove deletes the file, or moves it to the directory keep if that is given and has room.
func (s *segment) remove(keep string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked()
	if keep == "" || os.MkdirAll(keep, 0o700) != nil || os.Rename(s.path, filepath.Join(keep, filepath.Base(s.path))) != nil {
		if err := os.Remove(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	s.removed = true
	return nil
}
