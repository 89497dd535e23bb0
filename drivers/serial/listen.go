package serial

import (
	"context"
	"errors"
	"sync"
	"time"

	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
)

const (
	// longestPause is the most time between reads of a busy line.
	longestPause = 80 * time.Millisecond
	// busyWait is the longest wait for bytes on a line that still counts as busy.
	busyWait = 20 * time.Millisecond
)

// listen drains an open port until it fails, or has been silent for too long.
func (d *stream) listen(ctx context.Context, opened *serialport.Port) error {
	drain, err := opened.Drain()
	if err != nil {
		return err
	}
	closeDrain := sync.OnceFunc(func() { _ = drain.Close() })
	defer closeDrain()
	stopWatching := context.AfterFunc(ctx, closeDrain)
	defer stopWatching()
	w := wire{port: drain, trace: d.trace, charTime: d.CharTime()}
	return d.follow(ctx, w, d.startQuiet())
}

// follow reads frames from w. It first waits for quiet to see whether a frame is under way, which no command may then interrupt.
func (d *stream) follow(ctx context.Context, w wire, quiet time.Duration) (err error) {
	buffer := make([]byte, d.remote.bufferSize())
	var data []byte
	if quiet > 0 {
		data, err = w.receive(buffer, time.Now().Add(quiet))
	}
	if err == nil && len(d.setup) > 0 {
		_, err = d.send(ctx, w, d.setup)
	}
	if err != nil {
		return err
	}
	d.markOpen(w)
	defer d.locked(func() { d.wire.port = nil })

	d.rejectsToIgnore = 0
	if len(data) > 0 {
		d.rejectsToIgnore = 2 // the rest of a line, and of a block of lines
	} else if doubt := d.doubtTime(); doubt > 0 && d.framing.Recovery != frame.Anywhere {
		data, err = d.awaitFirstBytes(w, buffer, time.Now().Add(doubt))
		if err != nil {
			return err
		}
	}
	d.startInDoubt = len(data) > 0 && d.rejectsToIgnore == 0
	return d.scan(w, buffer, data)
}

// awaitFirstBytes returns none if the line stays quiet until the given time.
func (d *stream) awaitFirstBytes(w wire, buffer []byte, until time.Time) ([]byte, error) {
	data, err := w.receive(buffer, d.deadline(until))
	if err == nil && len(data) == 0 {
		err = d.checkSilence()
	}
	return data, err
}

// scan goes on from the first data, which may be the rest of a frame. It is empty if the next byte begins one.
func (d *stream) scan(w wire, buffer, data []byte) error {
	scanner := frame.NewScanner(d.framing, len(data) > 0, d.scanned)
	var idleAt time.Time
	pace := pacer{longest: min(longestPause, 1024*w.charTime)} // the kernel holds 4 KiB
	for {
		now := time.Now()
		if len(data) > 0 {
			idleAt = now.Add(d.gap)
			d.locked(func() {
				d.received += len(data)
				scanner.Feed(d.echo.strip(data))
				if d.datagramsAreFrames() {
					scanner.Idle()
				}
			})
			if d.remote.network == "" && !d.framing.SilenceEnds && len(data) < len(buffer)/2 {
				pace.pause(now)
			}
		} else if !idleAt.IsZero() && !now.Before(idleAt) {
			idleAt = time.Time{}
			d.locked(scanner.Idle)
		}
		err := d.checkSilence()
		if err != nil {
			return err
		}
		data, err = w.receive(buffer, d.deadline(idleAt))
		if errors.Is(err, errHungUp) && !idleAt.IsZero() {
			d.hungUp(scanner)
		}
		if err != nil {
			return err
		}
	}
}

// hungUp deals with the bytes that came just before the other end closed the connection.
func (d *stream) hungUp(scanner *frame.Scanner) {
	if d.hangUpEndsFrame() {
		d.locked(scanner.Idle)
	} else if scanner.Pending() {
		d.feed.Reject(d.cutOff(errCutByHangUp))
	}
}

// pacer spaces out the reads of a busy line. A UART would otherwise wake us every
// few bytes, which costs far more than parsing them. The pauses grow with the time
// that the line has been busy, so a short frame on a quiet line is not held up.
type pacer struct {
	longest          time.Duration
	busySince, woken time.Time
}

func (p *pacer) pause(readAt time.Time) {
	if readAt.Sub(p.woken) > busyWait {
		p.busySince = readAt
	}
	time.Sleep(min(p.longest, readAt.Sub(p.busySince)/2))
	p.woken = time.Now()
}

var errQuiet = errors.New("the port is back, but the device has sent nothing since")

func (d *stream) markOpen(w wire) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil && !d.closedForSilence && d.offlineAfter > 0 && d.running {
		d.feed.Failed(errQuiet)
	}
	d.closedForSilence = false
	d.wire = w
	d.failure = nil
	d.validAt = time.Now()
	d.received = 0
	d.lastReject = nil
	if d.offlineAfter == 0 && d.running {
		d.feed.Heard()
	}
	d.signalChange()
}

// scanned takes the scanner's results, under the lock.
func (d *stream) scanned(f frame.Frame, err error) {
	isFirst := d.startInDoubt
	d.startInDoubt = false
	if isFirst && errors.Is(err, frame.ErrNoStart) {
		d.firstFrame(f)
		return
	}
	if err == nil {
		d.rejectsToIgnore = 0
		err = d.handle(f)
	}
	d.lastReject = err
	switch {
	case err == nil:
		d.validAt = time.Now()
		d.received = 0
	case d.rejectsToIgnore > 0:
		d.rejectsToIgnore--
	default:
		d.feed.Reject(err)
	}
}

// deadline is the sooner of idleAt and the time to go offline; the zero time is never.
func (d *stream) deadline(idleAt time.Time) time.Time {
	if offline := d.validAt.Add(d.offlineAfter); d.offlineAfter > 0 && (idleAt.IsZero() || offline.Before(idleAt)) {
		return offline
	}
	return idleAt
}

// checkSilence takes the device offline when it is due. It returns the error, which
// has the port reopened, only if no byte came: otherwise the port works.
func (d *stream) checkSilence() error {
	if d.offlineAfter == 0 || time.Since(d.validAt) < d.offlineAfter {
		return nil
	}
	err := d.silenceError(d.offlineAfter, d.received, d.lastReject)
	if d.received == 0 {
		d.closedForSilence = true
		return err
	}
	d.fail(err)
	d.locked(func() {
		d.validAt = time.Now()
		d.received = 0
	})
	return nil
}
