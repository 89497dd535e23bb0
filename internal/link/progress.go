package link

import (
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// LargeBytes is the size above which a message may need longer than a time-out to cross a link.
	LargeBytes = 16 << 10
	// slowestRate is the speed, in bytes a second, that a link is credited with while its progress cannot be seen.
	slowestRate = 1000
	// slowdown is how many times slower than its last large message a link may be with the next.
	slowdown = 8
	// stepBytes is the least that counts as movement. Keepalives and acknowledgements come to less.
	stepBytes = 4 << 10
	// lostAfter is how many times in a row the kernel must send a packet again for the link to count as dead.
	lostAfter = 3
)

// SlowestCrossing is how long that many bytes take on the slowest link that is allowed for.
func SlowestCrossing(bytes int) time.Duration {
	return time.Duration(bytes) * time.Second / slowestRate
}

// traffic is what the kernel knows of a TCP connection.
type traffic struct {
	acknowledged uint64 // bytes
	received     uint64
	queued       int   // bytes that have been written and not acknowledged
	resent       int   // times in a row, for the oldest of those
	packets      int64 // both ways
	resentBytes  int64
}

// Progress tells a slow connection from a dead one. It is safe for concurrent use.
//
// The kernel shows whether data is moving. That misses what a modem or a proxy has
// taken and still holds, so a large message is also given time in proportion to its size.
type Progress struct {
	read func() traffic

	mu       sync.Mutex
	counted  traffic // at the last movement
	moved    time.Time
	large    []transfer // unanswered, oldest first
	rate     float64    // bytes a second to allow for
	answered time.Time  // when the last message to be answered was sent
	answerAt time.Time
}

type transfer struct {
	sent  time.Time
	bytes int
}

// NewProgress follows conn, which may be nil or have no TCP beneath it.
func NewProgress(conn net.Conn) *Progress {
	socket := Socket(conn)
	return &Progress{read: func() traffic { return readTraffic(socket) }, rate: slowestRate}
}

// Sending records a message that is handed to the connection at the given time.
func (p *Progress) Sending(bytes int, at time.Time) {
	if bytes <= LargeBytes {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.large = append(p.large, transfer{at, bytes})
}

// Answered records that the peer has read everything that was sent up to the given time.
func (p *Progress) Answered(sent time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answered = sent
	p.answerAt = time.Now()
	for len(p.large) > 0 && !p.large[0].sent.After(sent) {
		took := max(p.answerAt.Sub(p.large[0].sent), time.Millisecond)
		p.rate = max(slowestRate, float64(p.large[0].bytes)/took.Seconds()/slowdown)
		p.large = slices.Delete(p.large, 0, 1)
	}
}

// Moved is when data was last seen to move in bulk, in either direction. It sees only as often as it is called.
func (p *Progress) Moved() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.look()
	return p.moved
}

func (p *Progress) look() traffic {
	now := p.read()
	// With nothing queued, the peer's kernel acknowledging says nothing of the program behind it.
	sending := now.queued >= stepBytes && now.acknowledged >= p.counted.acknowledged+stepBytes
	if sending || now.received >= p.counted.received+stepBytes {
		p.moved = time.Now()
		p.counted = now
	}
	if now.queued < stepBytes {
		p.counted.acknowledged = now.acknowledged
	}
	return now
}

// Carrying returns the bytes of the large messages that are on their way, and for how long the oldest has been.
func (p *Progress) Carrying() (bytes int, age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.large {
		bytes += t.bytes
		age = max(age, time.Since(t.sent))
	}
	return bytes, age
}

// Overdue reports whether to give up on an answer that has been awaited since the given time:
// nothing has moved for patience, and no large message accounts for that. Call it several times within patience.
func (p *Progress) Overdue(since time.Time, patience time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.look()
	// An answer to something that was ahead in the queue is progress too.
	if !p.answered.After(since) && p.answerAt.After(since) {
		since = p.answerAt
	}
	if min(time.Since(since), time.Since(p.moved)) < patience {
		return false
	}
	if now.resent >= lostAfter {
		return true
	}
	var crossing time.Duration
	for _, t := range p.large {
		crossing += time.Duration(float64(t.bytes) / p.rate * float64(time.Second))
	}
	return time.Since(since) >= patience+crossing
}
