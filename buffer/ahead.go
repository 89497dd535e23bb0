package buffer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/internal/block"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// A crash leaves the file in the backlog, so it begins small, and grows each time that it is filled.
	minAheadBytes = 64 << 10
	maxAheadBytes = 1 << 20
	// Beyond these, what bbolt adds to a commit is a small part of it.
	aheadBatchBytes = 128 << 10 // of memory
	aheadBlockBytes = 4 * pageBytes
	// aheadTailBytes is the memory that may wait for a fold.
	aheadTailBytes = 2*block.Bytes - aheadBatchBytes
	// aheadDraftName is the file's name until it is whole.
	aheadDraftName = "ahead.new"
)

// aheadFile is the write-ahead file, which takes the normal lane's small commits. A bbolt commit writes
// several pages and the filesystem's journal. Overwriting a page of a file that exists writes only that page.
//
// The file is filled from its start in rounds. Its messages stay in the tail, and when a round ends they are
// folded: committed to bbolt together. So the process never reads the file. It has the name and the pages of a segment
// that was not sealed, and after a crash or a power cut every version reads it as one.
//
// A start drops a segment that ends no later than one whose name sorts before it. A round must therefore
// end before any other segment of the lane is written.
type aheadFile struct {
	// Buffer.mu guards these, and they change only under Buffer.writing too.
	last uint64 // the newest message that any round has taken
	size int64

	// Buffer.writing guards these.
	file     *segment // nil if there is none; its summary is that of the latest round
	offset   int64    // of the next block, or 0 between rounds
	filled   bool     // the latest round reached the end of the file
	failedAt time.Time
}

func (a *aheadFile) failedLately() bool { return time.Since(a.failedAt) < quietPeriod }

// unfolded is how many entries at the start of the tail are in the write-ahead file.
func (l *lane) unfolded() int { return l.after(l.ahead.last) }

// aheadLimit is the size that the cap allows the file.
func (b *Buffer) aheadLimit() int64 {
	return min(max(int64(b.settings.MaxSize)/16/pageBytes*pageBytes, minAheadBytes), maxAheadBytes)
}

// aheadBytes is what the file counts towards the cap. One that is too large for a lowered cap is about to go.
func (b *Buffer) aheadBytes() int64 { return min(b.lanes[message.Normal].ahead.size, b.aheadLimit()) }

// writeAhead puts the rest of the tail in the write-ahead file, if that is the place for it.
// If it does, fold says whether the round must end.
func (b *Buffer) writeAhead(l *lane) (written, fold bool) {
	a := &l.ahead
	b.mu.Lock()
	batch, bytes := l.take(nil, a.last, block.Bytes)
	// The fold needs a segment that began before the round, since the two cannot have one name.
	mayBegin := l.unfolded() == 0 && l.active() != nil
	oversize := a.size > b.aheadLimit()
	b.mu.Unlock()
	if len(batch) == 0 || bytes > aheadBatchBytes || a.offset == 0 && !mayBegin || oversize || a.failedLately() {
		return false, false
	}
	data := block.Encode(batch)
	if (len(data)+2*pieceBytes-1)/(2*pieceBytes)*pageBytes > aheadBlockBytes {
		return false, false
	}
	var err error
	if a.offset == 0 {
		err = b.beginRound(l, batch[0].Seq)
	}
	if err == nil {
		err = a.append(batch, data)
	}
	if errors.Is(err, errNoRoomAhead) {
		return false, false
	}
	if err != nil {
		b.log.Warn("cannot use the buffer's write-ahead file, so the card is written more for a while", "error", err)
		a.failedAt = time.Now()
		if a.file != nil && a.file.Count == 0 {
			_ = a.file.remove("")
			b.setAheadFile(l, nil)
		}
		return false, false
	}
	a.filled = a.offset+aheadBlockBytes > a.size
	b.mu.Lock()
	defer b.mu.Unlock()
	a.last = a.file.last
	b.growth.wroteAhead()
	return true, a.filled || l.bytes > aheadTailBytes
}

var errNoRoomAhead = errors.New("no room for a write-ahead file")

// beginRound names the file for the round's first message. What earlier rounds left in it is older than that, and so is not read.
func (b *Buffer) beginRound(l *lane, first uint64) error {
	a := &l.ahead
	if size := b.nextAheadSize(l); size > a.size {
		if err := b.removeAheadFile(l); err != nil {
			return err
		}
		draft := &segment{path: filepath.Join(l.dir, aheadDraftName), size: size}
		b.setAheadFile(l, draft)
		if err := overwrite(draft.path, os.O_CREATE|os.O_TRUNC, emptyAheadFile(size), 0); err != nil {
			return err
		}
	}
	if a.file == nil {
		return errNoRoomAhead
	}
	a.file.summary = summary{}
	path := filepath.Join(l.dir, fmt.Sprintf(openName, first))
	if err := os.Rename(a.file.path, path); err != nil {
		return err
	}
	a.file.path = path
	a.offset = pageBytes
	return state.SyncDir(l.dir)
}

// nextAheadSize is the file's size for a new round. No message is dropped to make room for it.
func (b *Buffer) nextAheadSize(l *lane) int64 {
	a := &l.ahead
	if a.file != nil && !a.filled {
		return a.size
	}
	free := b.free(l.dir)
	b.mu.Lock()
	defer b.mu.Unlock()
	size := min(max(4*a.size, minAheadBytes), b.aheadLimit())
	if size > free/8 || b.diskBytes()-a.size+size > int64(b.settings.MaxSize)-overheadBytes {
		return a.size
	}
	return size
}

// append stores data, the block of batch, which is on disk when it returns nil.
// Each block has pages of its own, so a write that is torn spoils no earlier one.
func (a *aheadFile) append(batch []*message.Message, data []byte) error {
	total := a.file.summary
	for _, m := range batch {
		total.add(m)
	}
	var pages []byte
	for pair := range slices.Chunk(encodedBlock{data, total}.items(), 2) {
		pages = append(pages, leafPage(pair)...)
	}
	if err := overwrite(a.file.path, 0, pages, a.offset); err != nil {
		return err
	}
	a.file.summary = total
	a.offset += int64(len(pages))
	return nil
}

// overwrite syncs only the data, since the file's times would cost a write of the filesystem's journal.
func overwrite(path string, flags int, data []byte, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	if err == nil && noSync == "" {
		err = unix.Fdatasync(int(file.Fd()))
	}
	return errors.Join(err, file.Close())
}

// emptyAheadFile begins with as much of a meta page as scan needs to tell that the file is whole.
func emptyAheadFile(size int64) []byte {
	data := make([]byte, size)
	binary.LittleEndian.PutUint16(data[8:], metaFlag)
	binary.LittleEndian.PutUint64(data[metaHighWater:], uint64(size/pageBytes))
	return data
}

// leafPage is what appendLeaf reads. Two items fit.
func leafPage(items []item) []byte {
	le := binary.LittleEndian
	page := make([]byte, pageBytes)
	le.PutUint16(page[8:], leafFlag)
	le.PutUint16(page[10:], uint16(len(items)))
	end := pageHeader + len(items)*leafElement
	for i, it := range items {
		at := pageHeader + i*leafElement
		le.PutUint32(page[at+4:], uint32(end-at))
		le.PutUint32(page[at+8:], uint32(len(it.key)))
		le.PutUint32(page[at+12:], uint32(len(it.value)))
		end += copy(page[end:], it.key)
		end += copy(page[end:], it.value)
	}
	return page
}

// keepAheadFile makes the file a sealed segment of the lane, in place of a fold.
func (b *Buffer) keepAheadFile(l *lane) {
	s := l.ahead.file
	s.seal(s.summary)
	b.setAheadFile(l, nil)
	b.mu.Lock()
	defer b.mu.Unlock()
	l.segments = append(l.segments, s)
	l.trim(s.last)
}

// releaseAheadFile deletes a file that is not to be used again, once it has been folded.
func (b *Buffer) releaseAheadFile(when occasion) error {
	l := b.lanes[message.Normal]
	b.mu.Lock()
	unwanted := when == closing || l.ahead.size > b.aheadLimit() || l.ahead.failedLately()
	folded := l.unfolded() == 0
	b.mu.Unlock()
	if unwanted && folded {
		return b.removeAheadFile(l)
	}
	return nil
}

func (b *Buffer) removeAheadFile(l *lane) error {
	if l.ahead.file == nil {
		return nil
	}
	if err := l.ahead.file.remove(""); err != nil {
		return err
	}
	b.setAheadFile(l, nil)
	return nil
}

// setAheadFile takes nil for no file.
func (b *Buffer) setAheadFile(l *lane, file *segment) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.ahead.file = file
	l.ahead.offset = 0
	l.ahead.size = 0
	if file != nil {
		l.ahead.size = file.size
	}
}
