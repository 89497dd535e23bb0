package serial

import (
	"context"
	"sync"
	"time"

	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
)

const (
	// longestRest is the most time between reads of a busy line.
	longestRest = 80 * time.Millisecond
	// busyWait is the longest wait for bytes on a line that still counts as busy.
	busyWait = 20 * time.Millisecond
	// adapterLag allows for USB adapters, which hold bytes back for 16 ms.
	adapterLag = 50 * time.Millisecond
)

// listen drains an open port until it fails, or has been silent for too long.
func (d *stream) listen(ctx context.Context, opened *serialport.Port) error {
	drain, err := opened.Drain()
	if err != nil {
		return err
	}
	closeDrain := sync.OnceFunc(func() { _ = drain.Close() })
	defer closeDrain()
	defer context.AfterFunc(ctx, closeDrain)()
	w := wire{drain, d.trace, d.CharTime()}
	buffer := make([]byte, 4096)
	// If the line starts quiet, the first byte begins a frame.
	quiet := adapterLag + 4*w.charTime
	if d.framing.SilenceEnds {
		quiet = max(quiet, min(d.gap, time.Second))
	}
	data, err := w.receive(buffer, time.Now().Add(quiet))
	if err == nil && len(d.setup) > 0 {
		_, err = d.send(ctx, w, d.setup)
	}
	if err != nil {
		return err
	}
	d.opened(w)
	defer d.locked(func() { d.wire.port = nil })
	return d.scan(w, buffer, data)
}

// scan goes on from the first data, which is empty if the line began quiet.
func (d *stream) scan(w wire, buffer, data []byte) (err error) {
	scanner := frame.NewScanner(d.framing, len(data) > 0, d.scanned)
	d.excused = 0
	if len(data) > 0 {
		d.excused = 2 // the rest of a line, and of a block of lines
	}
	var idleAt time.Time
	pace := pacer{longest: min(longestRest, 1024*w.charTime)} // the kernel holds 4 KiB
	for ; err == nil; data, err = w.receive(buffer, d.deadline(idleAt)) {
		now := time.Now()
		if len(data) > 0 {
			idleAt = now.Add(d.gap)
			d.locked(func() {
				d.received += len(data)
				scanner.Feed(d.echo.strip(data))
			})
			if !d.framing.SilenceEnds && len(data) < len(buffer)/2 {
				pace.rest(now)
			}
		} else if !idleAt.IsZero() && !now.Before(idleAt) {
			idleAt = time.Time{}
			d.locked(scanner.Idle)
		}
		if err := d.checkSilence(); err != nil {
			return err
		}
	}
	return err
}

// pacer spaces out the reads of a busy line. A UART would otherwise wake us every
// few bytes, which costs far more than parsing them. The rests grow with the time
// that the line has been busy, so a short frame on a quiet line is not held up.
type pacer struct {
	longest          time.Duration
	busySince, woken time.Time
}

func (p *pacer) rest(readAt time.Time) {
	if readAt.Sub(p.woken) > busyWait {
		p.busySince = readAt
	}
	time.Sleep(min(p.longest, readAt.Sub(p.busySince)/2))
	p.woken = time.Now()
}

func (d *stream) opened(w wire) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wire = w
	d.failure = nil
	d.validAt = time.Now()
	d.received = 0
	d.lastReject = nil
	if d.offlineAfter == 0 && d.running {
		d.feed.Heard()
	}
	d.announce()
}

// scanned takes the scanner's results, under the lock.
func (d *stream) scanned(f frame.Frame, err error) {
	if err == nil {
		d.excused = 0
		err = d.handle(f)
	}
	d.lastReject = err
	switch {
	case err == nil:
		d.validAt = time.Now()
		d.received = 0
	case d.excused > 0:
		d.excused--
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
	err := d.silence(d.offlineAfter, d.received, d.lastReject)
	if d.received == 0 {
		return err
	}
	d.fail(err)
	d.locked(func() {
		d.validAt = time.Now()
		d.received = 0
	})
	return nil
}
