package link

import (
	"context"
	"time"
)

// Pacer spaces out the transmissions of one goroutine.
type Pacer struct{ next time.Time }

// Wait returns when the next may go, at that many in a second; a rate of 0 is no limit. While it waits it calls
// waiting every second, if that is set. It returns false if ctx ends first.
func (p *Pacer) Wait(ctx context.Context, rate float64, waiting func()) bool {
	if rate == 0 {
		return true
	}
	for time.Now().Before(p.next) {
		if !Sleep(ctx, min(time.Until(p.next), time.Second)) {
			return false
		}
		if waiting != nil {
			waiting()
		}
	}
	p.next = time.Now().Add(time.Duration(float64(time.Second) / rate))
	return true
}
