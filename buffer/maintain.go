package buffer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"tidegate/internal/block"
	"tidegate/internal/message"
)

// retryPeriod is the time between attempts on a disk that has failed.
const retryPeriod = 2 * time.Second

// occasion says how much a round of upkeep writes.
type occasion int

const (
	failing  occasion = iota // nothing: the disk failed a moment ago
	routine                  // what is due
	flushing                 // everything
	retrying                 // everything, and the ledger even if it is unchanged
	closing                  // everything, for the last time
)

// Run commits what falls due, and frees what is spent, until ctx ends.
func (b *Buffer) Run(ctx context.Context) {
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() { b.records.Run(ctx, b.release) })
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-b.wake:
		}
		_ = b.maintain(b.occasion())
		if wait, ok := b.nextDue(); ok {
			timer.Reset(wait)
		}
	}
}

// Flush puts everything that is unacknowledged on disk.
func (b *Buffer) Flush() error {
	write, err := b.records.Flush()
	b.release(write)
	return cmp.Or(b.maintain(flushing), err)
}

// Close is Flush for the last time. Run must have returned. If it fails, the
// mirror keeps the messages until the machine restarts.
func (b *Buffer) Close() error {
	write, _ := b.records.Flush() // closing them tries again
	b.release(write)
	err := cmp.Or(b.maintain(closing), b.records.Close())
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.lanes {
		l.mirror.close()
		if s := l.active(); s != nil {
			s.writable = false
			s.seal(s.summary)
		}
	}
	if lost := b.unsaved().count(); err != nil && lost > 0 {
		return fmt.Errorf("cannot write the buffer or its mirror on tmpfs, so %d messages are lost: %w", lost, err)
	}
	if err != nil {
		return fmt.Errorf("cannot write the buffer; "+
			"what is not on disk waits in memory for the next start, and a reboot loses it: %w", err)
	}
	if checkPrivate(b.mirrorDir) == nil {
		_ = os.RemoveAll(b.mirrorDir)
	}
	return nil
}

func (b *Buffer) occasion() occasion {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.disk.err == nil:
		return routine
	case time.Since(b.disk.triedAt) < retryPeriod:
		return failing
	default:
		return retrying
	}
}

func (b *Buffer) nextDue() (wait time.Duration, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// While messages flow the timer stays set, which spares Append a wake-up each.
	b.idle = !b.used
	b.used = false
	wait = time.Duration(1<<63 - 1)
	due := func(applies bool, period time.Duration, since time.Time) {
		if applies {
			wait = min(wait, max(period-time.Since(since), time.Millisecond))
			ok = true
		}
	}
	if b.disk.err != nil {
		due(true, retryPeriod, b.disk.triedAt)
		return wait, true
	}
	for _, l := range b.lanes {
		since, waiting := l.waitingSince()
		due(waiting, b.settings.Sync, since)
	}
	due(!b.idle, min(b.settings.Sync, reportPeriod), time.Now())
	due(b.alarms.owing, reviewPeriod, time.Now())
	due(b.ledgerLags, ledgerPeriod, b.savedAt)
	due(len(b.pending) > 0, reportPeriod, b.reportedAt)
	return wait, ok
}

// maintain is one round of upkeep.
func (b *Buffer) maintain(when occasion) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	b.learnClock()
	b.sendReports(when == flushing || when == closing)
	b.reviewAlarms(when)
	floors := b.floors()
	b.mu.Unlock()
	if when == failing {
		return b.saveLedger(when)
	}
	// A message that was set aside is on disk again before its first copy goes.
	// Space is freed before the rest is written, in case the disk is full.
	err := cmp.Or(b.commit(b.lanes[aside], when), b.removeSpent(floors, when == closing), b.shrink(),
		b.commitLanes(when))
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		if b.yieldToFullDisk() {
			err = b.commitLanes(flushing)
		}
	}
	if when == flushing || when == closing {
		b.mu.Lock()
		b.sendReports(true)
		b.mu.Unlock()
		err = cmp.Or(err, b.commit(b.lanes[message.High], when))
	}
	err = cmp.Or(err, b.releaseAheadFile(when), b.saveLedger(when))
	if when != closing {
		b.noteDisk(err)
	}
	b.markUnsaved(err)
	return err
}

// commitLanes commits each lane that is due, the most urgent first, and returns the first error.
func (b *Buffer) commitLanes(when occasion) (err error) {
	for _, id := range message.BufferLanes {
		err = cmp.Or(err, b.commit(b.lanes[id], when))
	}
	return err
}

// commit writes the lane's tail if it is due. Readers go on using the tail
// meanwhile, and what is added to it waits for its own turn.
func (b *Buffer) commit(l *lane, when occasion) error {
	b.mu.Lock()
	due := b.commitIsDue(l, when)
	through := l.newest
	b.mu.Unlock()
	if !due {
		return nil
	}
	if when == closing {
		through = math.MaxUint64 // making room adds reports, and there is no later turn
	}
	if when == routine && l.id == message.Normal {
		written, fold := b.writeAhead(l)
		if written && !fold {
			return nil
		}
		if written {
			through = l.ahead.last
		}
	}
	l.ahead.offset = 0
	return b.commitToSegments(l, through, when)
}

func (b *Buffer) commitIsDue(l *lane, when occasion) bool {
	if len(l.tail) == 0 {
		return false
	}
	if when >= flushing || l.id != message.Normal || l.bytes > tailBytes || l.ahead.size > b.aheadLimit() {
		return true
	}
	since, waiting := l.waitingSince()
	return waiting && time.Since(since) >= b.settings.Sync
}

func (b *Buffer) commitToSegments(l *lane, through uint64, when occasion) error {
	for {
		blocks, bytes := b.encodeTail(l, through)
		if len(blocks) == 0 {
			return nil
		}
		// bbolt adds keys, and writes changed pages to new places.
		evicted, err := b.makeRoom(bytes*9/8 + 12*pageBytes)
		switch {
		case err != nil:
		case !evicted:
			err = b.write(l, blocks)
		case l.id != message.High: // the report of the loss goes first
			err = b.commit(b.lanes[message.High], when)
		}
		if err != nil {
			return err
		}
	}
}

// encodeTail encodes the start of the tail, up to what the active segment has room for.
//
// Each block of a fold is committed by itself. A power cut can keep a later block of
// a commit and lose an earlier one, and the write-ahead file would then seem to be spent.
func (b *Buffer) encodeTail(l *lane, through uint64) (blocks []encodedBlock, bytes int64) {
	b.mu.Lock()
	var total summary
	room := b.segmentBytes()
	maxBytes := int64(b.settings.MaxSize)
	if s := l.active(); s != nil {
		total = s.summary
		room -= s.size
	}
	b.mu.Unlock()
	for after := uint64(0); after < through && (bytes == 0 || bytes < room); {
		b.mu.Lock()
		batch, size := l.take(nil, after, int(min(block.Bytes, maxBytes/4)))
		b.mu.Unlock()
		if len(batch) == 0 || batch[0].Seq > through {
			break
		}
		folding := batch[0].Seq <= l.ahead.last
		if folding {
			batch = slices.DeleteFunc(batch, func(m *message.Message) bool { return m.Seq > l.ahead.last })
		}
		after = batch[len(batch)-1].Seq
		data := block.Encode(batch)
		if size > block.MessageBytes || int64(len(data)) > maxBytes/2 {
			if len(blocks) > 0 {
				break
			}
			b.mu.Lock()
			for _, m := range batch {
				b.lose(l, m, reasonTooLarge)
			}
			l.trim(after)
			b.mu.Unlock()
			continue
		}
		for _, m := range batch {
			total.add(m)
		}
		blocks = append(blocks, encodedBlock{data, total})
		bytes += int64(len(data))
		if folding {
			break
		}
	}
	return blocks, bytes
}

// write appends blocks to the active segment, or to a new one.
func (b *Buffer) write(l *lane, blocks []encodedBlock) (err error) {
	b.mu.Lock()
	s := l.active()
	b.mu.Unlock()
	fresh := s == nil
	if ahead := l.ahead.file; fresh && ahead != nil && ahead.first == blocks[0].total.first {
		b.keepAheadFile(l) // it has the name that the segment would get
		return nil
	}
	if fresh {
		s, err = createSegment(l.dir, blocks[0].total.first)
		if err != nil {
			return err
		}
	}
	if err = s.append(blocks); err != nil && fresh {
		_ = s.remove("")
		return err
	}
	size := s.fileSize()
	free := b.free(l.dir)

	b.mu.Lock()
	if fresh && len(l.segments) == 0 {
		b.growth.leaveOut(size) // a lane's first file is mostly fixed pages
	}
	if fresh {
		l.segments = append(l.segments, s)
	}
	if err == nil {
		s.summary = blocks[len(blocks)-1].total
		l.trim(s.last)
	}
	b.owed -= size - s.size
	// After a failed sync nothing says which of a file's pages are on disk, so it takes no more.
	s.size = size
	s.writable = err == nil && size < b.segmentBytes()
	b.growth.wrote(b.diskBytes()-b.aheadBytes(), free)
	total := s.summary
	writable := s.writable
	b.mu.Unlock()
	if !writable {
		s.seal(total)
	}
	return err
}
