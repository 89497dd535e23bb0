package uplink

import (
	"context"
	"math/rand/v2"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	// regrowPeriod is how long a ceiling on batches stands before it is doubled.
	regrowPeriod = 5 * time.Minute
	// hangUpsToIsolate is how many connections in a row must end on batches that
	// may be the cause, before batches are sent one at a time.
	hangUpsToIsolate = 2
	// hangUpsToSetAside is how often in a row a server must hang up on one message,
	// right after taking probes, for the message to be the cause.
	hangUpsToSetAside = 5
	// hangUpDelay is how soon a hang-up must follow a message to count as an answer to it.
	hangUpDelay = 10 * time.Second
)

// diagnosis finds out why a server refuses batches, or hangs up on them. It sends
// them one at a time and halves each that fails. That ends either at a size that
// the server takes, or at a single message, which is then set aside.
type diagnosis struct {
	largestAccepted int // bytes of the largest Send that was acknowledged
	hangUps         int // in a row, that what was sent may have caused

	// Until each lane has been delivered up to its Seq in isolateThrough, one Send goes at a time.
	isolateThrough [len(message.BufferLanes)]uint64
	maxMessages    int // in such a Send; 0 for any number

	ceiling       int // bytes in a Send; 0 for none
	ceilingAt     time.Time
	formerCeiling int // from before the isolation began

	suspect        *pendingSend // a single message that the server hung up on
	suspectHangUps int          // in a row, each right after probes got through

	smallestTooLarge int // bytes of the smallest message above largestAccepted that was set aside
}

// isolating reports whether Sends go one at a time.
func (d *diagnosis) isolating() bool {
	for _, seq := range d.isolateThrough {
		if seq != 0 {
			return true
		}
	}
	return false
}

// limit applies the ceiling to a batch size.
func (d *diagnosis) limit(bytes int) int {
	if d.ceiling > 0 && !d.isolating() && time.Since(d.ceilingAt) > regrowPeriod {
		d.ceiling *= 2
		d.ceilingAt = time.Now()
		if d.ceiling > maxWindow {
			d.ceiling = 0
		}
	}
	if d.ceiling == 0 {
		return bytes
	}
	return min(bytes, d.ceiling)
}

// isolate has one batch sent at a time until the messages of p have been delivered.
func (d *diagnosis) isolate(p *pendingSend) {
	if !d.isolating() {
		d.formerCeiling = d.ceiling
		d.maxMessages = 0
	}
	d.isolateThrough[p.lane] = max(d.isolateThrough[p.lane], p.lastSeq)
}

// halve makes the next batches half the size of p.
func (d *diagnosis) halve(p *pendingSend) {
	d.isolate(p)
	if p.Messages > 1 {
		d.maxMessages = p.Messages / 2
		d.ceiling = max(1, p.Bytes/2)
		d.ceilingAt = time.Now()
	}
}

// delivered records that the lane has been delivered up to seq.
func (d *diagnosis) delivered(lane message.Lane, seq uint64) {
	if seq >= d.isolateThrough[lane] {
		d.isolateThrough[lane] = 0
	}
	if d.suspect != nil && d.suspect.lane == lane && seq >= d.suspect.lastSeq {
		d.suspect = nil
		d.suspectHangUps = 0
	}
}

// foundBadMessage records that the one message of p was the cause, and so the batch size was not.
func (d *diagnosis) foundBadMessage(p *pendingSend) {
	if d.isolating() {
		d.ceiling = d.formerCeiling
	}
	d.isolateThrough[p.lane] = 0
	d.hangUps = 0
	d.delivered(p.lane, p.ackThrough)
}

// hungUp takes the Sends that were unanswered when a connection ended, and whether any other was
// acknowledged on it. It reports whether they may be the cause, and which to set aside, if any.
func (d *diagnosis) hungUp(unanswered []*pendingSend, anyAccepted bool) (mayBeCause bool, bad *pendingSend) {
	largest := unanswered[0]
	for _, p := range unanswered {
		if p.Bytes > largest.Bytes {
			largest = p
		}
	}
	if d.isolating() && len(unanswered) == 1 {
		if d.hungUpOnIsolated(largest) {
			return true, largest
		}
		return true, nil
	}
	if anyAccepted && largest.Bytes <= d.largestAccepted {
		d.hangUps = 0
		return false, nil
	}
	d.hangUps++
	if d.hangUps >= hangUpsToIsolate {
		d.hangUps = 0
		for _, p := range unanswered {
			d.isolate(p)
		}
		d.halve(largest)
	}
	return true, nil
}

// hungUpOnIsolated takes a hang-up on a Send that went alone. It reports whether to set its message aside.
func (d *diagnosis) hungUpOnIsolated(p *pendingSend) (setAside bool) {
	if p.Messages > 1 {
		d.halve(p)
		return false
	}
	if !d.isSuspect(p) {
		d.suspect = p
		d.suspectHangUps = 0
		d.isolate(p)
		return false
	}
	if !p.probed || time.Since(p.sentAt) > hangUpDelay {
		d.suspectHangUps = 0
		return false
	}
	d.suspectHangUps++

	// One hang-up is enough for a message as large as another that has been set aside for its size.
	knownTooLarge := d.smallestTooLarge > d.largestAccepted && p.Bytes >= d.smallestTooLarge
	if knownTooLarge {
		return true
	}
	if d.suspectHangUps < hangUpsToSetAside {
		return false
	}
	if p.Bytes > d.largestAccepted {
		d.smallestTooLarge = p.Bytes
	}
	return true
}

func (d *diagnosis) isSuspect(p *pendingSend) bool {
	return d.suspect != nil && d.suspect.lane == p.lane && d.suspect.lastSeq == p.lastSeq
}

// probe checks that the link and the server work, just before a suspect of that size is
// sent again. It makes many round trips on the suspect's topic, with more bytes than it has.
// A link that drops at random nearly always drops here instead, and so does a server that refuses everything.
func probe(ctx context.Context, p Prober, m *message.Message, suspectBytes, largestAccepted int) error {
	size := min(suspectBytes, max(largestAccepted, 256))
	trips := 8 + rand.N(16) + min(2*suspectBytes/max(size, 1), 200)
	for range trips {
		ctx, cancel := context.WithTimeout(ctx, ackTimeout+link.SlowestCrossing(size))
		err := p.Probe(ctx, m, size)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}
