package history

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tidegate/buffer"
	"tidegate/internal/hint"
	"tidegate/internal/state"
)

const (
	minFileBytes = 64 << 10
	maxFileBytes = 4 << 20
	// maxReserve is the most free space that is kept for the backlog to grow into.
	maxReserve = 64 << 20
	// overheadBytes is left under the cap for the folder and the list of boots.
	overheadBytes = 64 << 10
)

// card is the files of a history. One goroutine uses it at a time.
type card struct {
	dir      string
	settings Settings
	free     func(dir string) int64
	// limitsWait is set during a trial. Nothing is then deleted for its age or for the cap.
	limitsWait bool

	loaded    bool
	files     []file   // oldest first; only the last can be open
	openSince int64    // the run time of the open file's first batch
	stored    []uint64 // the batches that load found in the open file, whose journals a crash may have left

	opened       time.Time
	runTimeThen  int64
	backlogBytes int64
	freed        int64 // by deleting on a disk that is nearly full, and not yet written again
}

// runTime measures age. It never steps, and stands still while the gateway is off, so no clock can make data look old.
func (c *card) runTime() int64 { return c.runTimeThen + time.Since(c.opened).Milliseconds() }

func (c *card) path(f file) string { return filepath.Join(c.dir, f.name()) }

func (c *card) bytes() (total int64) {
	for _, f := range c.files {
		total += f.size
	}
	return total
}

// openFile returns the file that takes the next batch, or nil.
func (c *card) openFile() *file {
	if n := len(c.files); n > 0 && !c.files[n-1].sealed {
		return &c.files[n-1]
	}
	return nil
}

// load looks at the card afresh.
func (c *card) load() (damaged int, err error) {
	c.files, err = listFiles(c.dir)
	if err != nil {
		return 0, err
	}
	c.stored = nil
	for i := range c.files {
		f := &c.files[i]
		if !f.sealed {
			found, err := c.reopen(f, i == len(c.files)-1)
			if err != nil {
				return damaged, err
			}
			damaged += found
		}
		c.runTimeThen += max(0, f.runTime-c.runTime())
	}
	c.loaded = true
	return damaged, nil
}

// reopen sums up a file that was not sealed, and cuts off a write that did not finish. Nothing is added to a damaged one.
func (c *card) reopen(f *file, last bool) (damaged int, _ error) {
	handle, err := os.OpenFile(c.path(*f), os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer handle.Close()
	found := scan(handle, f.size)
	for i, b := range found.batches {
		if b.end() > found.end {
			break
		}
		if i == 0 {
			c.openSince = b.RunTime
		}
		f.add(b.header)
		c.stored = append(c.stored, b.ID)
	}
	if found.end < f.size {
		if err := handle.Truncate(found.end); err != nil {
			return 0, err
		}
		f.size = found.end
	}
	// A crash may have come between the last write and its sync.
	if err := handle.Sync(); err != nil {
		return 0, err
	}
	if found.damaged > 0 || !last {
		return found.damaged, c.seal(f)
	}
	return 0, nil
}

func (c *card) seal(f *file) error {
	sealed := *f
	sealed.sealed = true
	if err := os.Rename(c.path(*f), c.path(sealed)); err != nil {
		return err
	}
	*f = sealed
	return nil
}

// write appends a batch, which is on the card when it returns nil.
func (c *card) write(h header, data []byte) error {
	if err := state.MakeDir(c.dir); err != nil {
		return err
	}
	if err := c.makeRoom(int64(len(data))); err != nil {
		return err
	}
	f, err := c.fileFor(h)
	if err != nil {
		return err
	}
	if err := appendTo(c.path(*f), f.size, data); err != nil {
		return err
	}
	f.size += int64(len(data))
	f.add(h)
	return nil
}

// fileFor keeps each file to a small share of the cap and of the age limit, since files are deleted whole.
func (c *card) fileFor(h header) (*file, error) {
	if f := c.openFile(); f != nil {
		limit := min(max(int64(c.settings.MaxSize)/32, minFileBytes), maxFileBytes)
		if f.size < limit && h.RunTime-c.openSince < c.settings.MaxAge.Milliseconds()/16 {
			return f, nil
		}
		if err := c.seal(f); err != nil {
			return nil, err
		}
	}
	next := newFile(1)
	if n := len(c.files); n > 0 {
		next.number = c.files[n-1].number + 1
	}
	c.files = append(c.files, next)
	c.openSince = h.RunTime
	return c.openFile(), nil
}

// appendTo adds data to a file that should have the given size.
func appendTo(path string, size int64, data []byte) error {
	handle, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || info.Size() != size {
		return errors.Join(err, errors.New(path+" was changed by another program"))
	}
	_, err = handle.Write(data)
	if err == nil {
		err = handle.Sync()
	}
	if err == nil && size == 0 {
		err = state.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		_ = handle.Truncate(size)
	}
	return err
}

// deleteWhile deletes the oldest file for as long as more says so, and returns the bytes that this freed.
func (c *card) deleteWhile(more func(oldest file, freed int64) bool) (freed int64, _ error) {
	for len(c.files) > 0 && more(c.files[0], freed) {
		if err := os.Remove(c.path(c.files[0])); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return freed, err
		}
		freed += c.files[0].size
		c.files = slices.Delete(c.files, 0, 1)
	}
	return freed, nil
}

// keepLimits deletes what is too old, and enough for need more bytes to fit under the cap.
func (c *card) keepLimits(need int64) error {
	if c.limitsWait {
		return nil
	}
	_, err := c.deleteWhile(func(oldest file, _ int64) bool {
		tooOld := c.runTime()-oldest.runTime > c.settings.MaxAge.Milliseconds()
		return tooOld || c.bytes()+need > int64(c.settings.MaxSize)-overheadBytes
	})
	return err
}

// shortfall is how far the free space would be under the backlog's reserve, with need more bytes written.
func (c *card) shortfall(need int64) int64 {
	free := min(c.free(c.dir), 1<<60)
	reserve := min(maxReserve, (free+c.bytes()+c.backlogBytes)/4)
	return reserve + need - free
}

// makeRoom treats a disk that is nearly full as the cap. It deletes no more than it is about to write,
// so another program that fills the disk does not wipe out the history.
func (c *card) makeRoom(need int64) error {
	if err := c.keepLimits(need); err != nil {
		return err
	}
	if c.shortfall(need) <= 0 {
		return nil
	}
	freed, err := c.deleteWhile(func(_ file, freed int64) bool { return c.freed+freed < need })
	c.freed += freed
	if err != nil {
		return err
	}
	if c.freed < need {
		return hint.New("the disk is nearly full, and the rest is kept for the backlog", "free some space on it")
	}
	c.freed -= need
	return nil
}

// makeRoomForBacklog deletes old files until the reserve is free again, if the backlog is growing
// or cannot be written. It returns the bytes that it deleted.
func (c *card) makeRoomForBacklog(backlog buffer.Stats) (freed int64, _ error) {
	growing := backlog.Bytes > c.backlogBytes
	blocked := backlog.Error != "" && backlog.OldestAge > tick
	c.backlogBytes = backlog.Bytes
	if !growing && !blocked {
		return 0, nil
	}
	short := c.shortfall(0)
	if short > 0 {
		c.freed = 0
	}
	return c.deleteWhile(func(_ file, freed int64) bool { return freed < short })
}
