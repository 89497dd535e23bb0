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
	// convictions is how often in a row a server must hang up on one message,
	// right after taking probes, for the message to be at fault.
	convictions = 5
	// prompt is how soon a hang-up must follow a message to be an answer to it.
	prompt = 10 * time.Second
)

// trouble is what has been learnt of a server that refuses batches, or hangs
// up on them. It narrows a failure down to a batch size or to one message.
type trouble struct {
	proven  int // bytes of the largest Send that was acknowledged
	strikes int // hang-ups in a row that the content may have caused

	// While a lane is short of its place in through, one Send is in flight at a time.
	through  [len(message.BufferLanes)]uint64
	messages int // if set, the most in such a Send

	ceiling, formerCeiling int // bytes in a Send; 0 for none
	ceilingAt              time.Time

	suspect  *flight // a single message that was hung up on
	evidence int
	tooLarge int // bytes of the smallest message above proven that was convicted
}

func (t *trouble) careful() bool { return t.through != [len(t.through)]uint64{} }

// limit applies the ceiling to a batch size.
func (t *trouble) limit(bytes int) int {
	if t.ceiling > 0 && !t.careful() && time.Since(t.ceilingAt) > regrowPeriod {
		t.ceiling = 2 * t.ceiling
		t.ceilingAt = time.Now()
		if t.ceiling > maxWindow {
			t.ceiling = 0
		}
	}
	if t.ceiling == 0 {
		return bytes
	}
	return min(bytes, t.ceiling)
}

// watch sends one batch at a time until f has been passed.
func (t *trouble) watch(f *flight) {
	if !t.careful() {
		t.formerCeiling = t.ceiling
		t.messages = 0
	}
	t.through[f.lane] = max(t.through[f.lane], f.reach)
}

// halve makes the next batches half the size of f.
func (t *trouble) halve(f *flight) {
	t.watch(f)
	if f.Messages > 1 {
		t.messages = f.Messages / 2
		t.ceiling = max(1, f.Bytes/2)
		t.ceilingAt = time.Now()
	}
}

// passed records that the lane has been delivered up to seq.
func (t *trouble) passed(lane message.Lane, seq uint64) {
	if seq >= t.through[lane] {
		t.through[lane] = 0
	}
	if t.suspect != nil && t.suspect.lane == lane && seq >= t.suspect.reach {
		t.suspect = nil
		t.evidence = 0
	}
}

// blame records that one message was at fault, and so the batch size was not.
func (t *trouble) blame(f *flight) {
	if t.careful() {
		t.ceiling = t.formerCeiling
	}
	t.through[f.lane], t.strikes = 0, 0
	t.passed(f.lane, f.last)
}

// hungUp weighs the end of a connection that had flights unanswered. It reports
// whether they may be the cause, and which message to set aside, if any.
func (t *trouble) hungUp(flights []*flight, progress bool) (suspicious bool, guilty *flight) {
	largest := flights[0]
	for _, f := range flights {
		if f.Bytes > largest.Bytes {
			largest = f
		}
	}
	if t.careful() && len(flights) == 1 {
		return true, t.accuse(largest)
	}
	if progress && largest.Bytes <= t.proven {
		t.strikes = 0
		return false, nil
	}
	t.strikes++
	if t.strikes >= 2 {
		t.strikes = 0
		for _, f := range flights {
			t.watch(f)
		}
		t.halve(largest)
	}
	return true, nil
}

func (t *trouble) accuse(f *flight) (guilty *flight) {
	if f.Messages > 1 {
		t.halve(f)
		return nil
	}
	if !t.suspects(f.lane, f.reach) {
		t.suspect = f
		t.evidence = 0
		t.watch(f)
		return nil
	}
	t.evidence++
	if !f.probed || time.Since(f.at) > prompt {
		t.evidence = 0
		return nil
	}
	large := f.Bytes > t.proven
	if t.evidence < convictions && (!large || t.tooLarge <= t.proven || f.Bytes < t.tooLarge) {
		return nil
	}
	if large && (t.tooLarge <= t.proven || f.Bytes < t.tooLarge) {
		t.tooLarge = f.Bytes
	}
	return f
}

func (t *trouble) suspects(lane message.Lane, seq uint64) bool {
	return t.suspect != nil && t.suspect.lane == lane && t.suspect.reach == seq
}

// probe is the control for a suspect of that size: many round trips on its
// topic, with more bytes than it has. A link that drops at random nearly always
// drops here instead, and so does a server that refuses everything.
func probe(ctx context.Context, p Prober, m *message.Message, suspectBytes, provenBytes int) error {
	size := min(suspectBytes, max(provenBytes, 256))
	for range 8 + rand.N(16) + min(2*suspectBytes/max(size, 1), 200) {
		ctx, cancel := context.WithTimeout(ctx, ackTimeout+link.SlowestCrossing(size))
		err := p.Probe(ctx, m, size)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}
