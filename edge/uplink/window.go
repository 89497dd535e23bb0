package uplink

import "time"

const (
	minWindow   = 4 << 10
	firstWindow = 16 << 10
	maxWindow   = 4 << 20
	// queueDelay is how long the bytes in flight may make an alarm wait.
	queueDelay = 450 * time.Millisecond
	// growth bounds each round's rise, since a link may pass a short burst faster than it can go on.
	growth = 4
	// longestTrip bounds what passes for the round trip of an empty link. Anything longer was a large message.
	longestTrip = 2 * time.Second
)

// window is how many bytes may be in flight: what the link carries in its
// shortest round trip plus queueDelay.
type window struct {
	bytes     int
	shortest  time.Duration
	delivered int64
}

// acknowledge adapts to the answer to a Send. before is what delivered was when it left.
func (w *window) acknowledge(bytes int, before int64, trip time.Duration) {
	w.delivered += int64(bytes)
	trip = max(trip, time.Microsecond)
	if w.shortest == 0 || trip < w.shortest {
		w.shortest = min(trip, longestTrip)
	}
	ratio := min(float64(w.shortest+queueDelay)/float64(trip), growth)
	fit := int(min(max(float64(w.delivered-before)*ratio, minWindow), maxWindow))
	// A quick answer to a small load does not show that the link could carry no more.
	if ratio < 1 || fit > w.bytes {
		w.bytes = fit
	}
}
