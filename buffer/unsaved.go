package buffer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tidegate/internal/message"
)

// While neither the disk nor tmpfs can be written, messages are held only by the
// process. An empty file needs no space, so the name of one says how many those
// are. The next start finds it, and reports them as lost.
const unsavedName = "unsaved_%d_%d_%d_%d" // the lane, the count, and the range of their times

// unsavedLosses is what the end of the process would lose, in the normal and the high lane.
type unsavedLosses [len(message.Lanes)]message.Loss

func (u unsavedLosses) count() int64 { return u[message.Normal].Count + u[message.High].Count }

func (b *Buffer) unsaved() (losses unsavedLosses) {
	for _, l := range b.lanes {
		for _, e := range l.tail[l.after(max(l.mirror.through, l.ahead.last)):] {
			m := e.message
			lane := m.Lane.String()
			loss := message.Loss{Count: 1, From: m.Stamp.Unix, To: m.Stamp.Unix}
			if m.Schema.Type == message.Dropped { // the loss that it tells of would go unreported
				lane = m.Get("lane").Text()
				loss = message.Loss{Count: m.Get("count").Int(), From: m.Get("from").Int(), To: m.Get("to").Int()}
			}
			id := message.High
			if lane == message.Normal.String() {
				id = message.Normal
			}
			losses[id] = merge(losses[id], loss)
		}
	}
	return losses
}

// markUnsaved brings the files up to date after a round of upkeep that ended with diskErr.
// The caller holds b.writing.
func (b *Buffer) markUnsaved(diskErr error) {
	var losses unsavedLosses
	if diskErr != nil {
		b.mu.Lock()
		for _, l := range b.lanes {
			if !l.mirror.failed.IsZero() {
				l.mirror.failed = time.Now().Add(-mirrorRetry)
				b.secure(l)
			}
		}
		losses = b.unsaved()
		b.mu.Unlock()
	}
	var marks []string
	for lane, loss := range losses {
		if loss.Count == 0 {
			continue
		}
		name := fmt.Sprintf(unsavedName, lane, loss.Count, loss.From, loss.To)
		if path, err := b.createMark(name); err == nil {
			marks = append(marks, path)
		}
	}
	for _, old := range b.unsavedMarks {
		if !slices.Contains(marks, old) {
			_ = os.Remove(old)
		}
	}
	b.unsavedMarks = marks
}

// reportUnsaved reports what the last process took with it. The next round of upkeep deletes its files.
func (b *Buffer) reportUnsaved() {
	dirs := []string{b.dir}
	if checkPrivate(b.mirrorDir) == nil {
		dirs = append(dirs, b.mirrorDir)
	}
	for _, dir := range dirs {
		files, _ := os.ReadDir(dir)
		for _, f := range files {
			var lane message.Lane
			var loss message.Loss
			if _, err := fmt.Sscanf(f.Name(), unsavedName, &lane, &loss.Count, &loss.From, &loss.To); err != nil {
				continue
			}
			b.unsavedMarks = append(b.unsavedMarks, filepath.Join(dir, f.Name()))
			b.dropped[reasonDisk] += loss.Count
			b.note(cause{Reason: reasonDisk, Lane: min(lane, message.High)}, loss)
		}
	}
	b.sendReports(true)
}

// createMark makes an empty file on the disk, or failing that in the mirror.
func (b *Buffer) createMark(name string) (path string, err error) {
	path = filepath.Join(b.dir, name)
	if err := os.WriteFile(path, nil, 0o600); err == nil {
		return path, nil
	}
	if err := makePrivate(b.mirrorDir); err != nil {
		return "", err
	}
	path = filepath.Join(b.mirrorDir, name)
	return path, os.WriteFile(path, nil, 0o600)
}
