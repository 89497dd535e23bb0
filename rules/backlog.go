package rules

import (
	"context"
	"fmt"
	"time"

	"tidegate/internal/message"
)

const (
	// maxLag is how far a device may fall behind before its slow nodes fail instead of
	// running. It is under FreshFor, so that the device's other nodes still act.
	maxLag = 5 * time.Second
	// maxBacklog bounds the bytes of the messages in all lines. Above half of it, a message from a longer line
	// fails at each node that would pause it. Above all of it, that line's paused message fails too.
	maxBacklog = 16 << 20
)

var (
	errBehind  = fmt.Errorf("not run: the node is too slow for the device, which has fallen %v behind", maxLag)
	errBacklog = fmt.Errorf("not run: over %d MiB of messages are waiting for scripts and costly expressions", maxBacklog>>21)
)

// line keeps one lane of a device in order. While a message of it is paused, later ones wait here.
type line struct {
	device  *DeviceState
	lane    message.Lane
	paused  int // messages
	waiting []arrival
	bytes   int
	ready   bool // it is in backlog.ready

	// ctx is for the work that its messages are paused for. It is nil while none is.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

type arrival struct {
	message *message.Message
	at      int64
	bytes   int
}

// backlog sums up the lines that have messages waiting.
type backlog struct {
	lines int
	bytes int
	ready [len(message.Lanes)][]*line // those that can go on
}

// over reports whether the backlog is past a limit, and l has at least its share of it.
func (b *backlog) over(limit int, l *line) bool { return b.bytes > limit && l.bytes >= b.bytes/b.lines }

func (b *backlog) anyReady() bool { return len(b.ready[message.High])+len(b.ready[message.Normal]) > 0 }

// markIfReady puts l in the rotation if it can go on.
func (b *backlog) markIfReady(l *line) {
	if l.paused == 0 && len(l.waiting) > 0 && !l.ready {
		l.ready = true
		b.ready[l.lane] = append(b.ready[l.lane], l)
	}
}

// admit takes a message in. Other devices' rules see its values at once, even if it has to wait.
func (w *worker) admit(m *message.Message) {
	d := w.device(m.Device)
	w.noteIncoming(d, m)
	l := &d.lines[m.Lane]
	l.device = d
	l.lane = m.Lane
	if l.paused == 0 && len(l.waiting) == 0 {
		w.start(m, l, nil)
		return
	}
	if len(l.waiting) == 0 {
		w.backlog.lines++
	}
	a := arrival{message: m, at: w.now.Mono, bytes: m.Size()}
	l.waiting = append(l.waiting, a)
	l.bytes += a.bytes
	w.backlog.bytes += a.bytes
	if l.cancel != nil && w.backlog.over(maxBacklog, l) {
		l.cancel(errBacklog)
	}
}

// serveBacklog starts one waiting message, if any can go.
func (w *worker) serveBacklog() bool {
	b := &w.backlog
	for _, lane := range message.Lanes {
		if len(b.ready[lane]) == 0 {
			continue
		}
		l := takeFirst(&b.ready[lane])
		l.ready = false
		// A message that had been set aside, as by a delay, may have paused since.
		if l.paused == 0 {
			w.startFirst(l)
		}
		return true
	}
	return false
}

func (w *worker) startFirst(l *line) {
	var skipSlow error
	switch lag := l.waiting[len(l.waiting)-1].at - l.waiting[0].at; {
	case w.backlog.over(maxBacklog/2, l):
		skipSlow = errBacklog
	case lag > maxLag.Milliseconds():
		skipSlow = errBehind
	}
	a := takeFirst(&l.waiting)
	l.bytes -= a.bytes
	w.backlog.bytes -= a.bytes
	if len(l.waiting) == 0 {
		l.waiting = nil
		w.backlog.lines--
	}
	w.start(a.message, l, skipSlow)
	w.backlog.markIfReady(l)
}

// start sends a device's message into its chain.
func (w *worker) start(m *message.Message, l *line, skipSlow error) {
	d := l.device
	if d.gone {
		d = w.device(m.Device)
	}
	if m.Schema.Type == message.Offline {
		d.outages++
	}
	msg := &Message{Message: m, device: d, line: l, skipSlow: skipSlow, ReadAt: w.readAt(m), ReceivedAt: w.receivedAt(m)}
	msg.FreshFrom = msg.ReceivedAt
	msg.Side = m.Schema.Type == SharedAttributes
	w.beginTrace(msg)
	r := w.running.Load()
	root := r.nodeFor(r.roots[d.place])
	if root != nil && w.outOfTime.Load() {
		w.unprocessed++
		root = nil
	}
	w.walk(msg, root)
	w.finishWork()
}

// holdLine keeps later messages out of msg's line until releaseLine.
// It returns the context for the work that msg is to wait for.
func (w *worker) holdLine(msg *Message) context.Context {
	l := msg.line
	if l == nil {
		return w.pauseCtx
	}
	if l.paused == 0 {
		l.ctx, l.cancel = context.WithCancelCause(w.pauseCtx)
	}
	l.paused++
	return l.ctx
}

func (w *worker) releaseLine(l *line) {
	if l == nil {
		return
	}
	l.paused--
	if l.paused == 0 {
		l.cancel(nil)
		l.ctx = nil
		l.cancel = nil
		w.backlog.markIfReady(l)
	}
}
