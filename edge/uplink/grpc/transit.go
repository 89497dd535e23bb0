package grpc

import "time"

// drift is the ratio of elapsed time to how far two clocks may move apart in it: 500 ppm.
const drift = 2000

// transit tells how early the hub can have made a message, without either wall
// clock. An answer is made after its question, which ties the hub's clock to
// ours. A stall in either direction can only make a command look older.
type transit struct {
	hubMs uint64    // the hub's clock on the answer that gives the closest tie
	asked time.Time // and when its question left
}

// answered takes the hub's clock on an answer that has just come.
func (t *transit) answered(hubMs uint64, asked time.Time) {
	if hubMs == 0 {
		return
	}
	// A bound in the future shows that the hub's clock has run fast.
	if bound := t.earliest(hubMs); t.hubMs == 0 || asked.After(bound) || bound.After(time.Now()) {
		t.hubMs = hubMs
		t.asked = asked
	}
}

// earliest is the first moment, on our clock, at which the hub's can have read hubMs.
func (t *transit) earliest(hubMs uint64) time.Time {
	since := time.Duration(hubMs-t.hubMs) * time.Millisecond
	return t.asked.Add(since - since.Abs()/drift)
}
