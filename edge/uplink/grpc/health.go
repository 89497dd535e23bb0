package grpc

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tidegate/internal/health"
	"tidegate/internal/message"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	// checkPeriod is the usual time between checks of the gateway's health.
	checkPeriod = 10 * time.Second
	// quickCheck takes its place during a trial, and for a checkPeriod after connecting or a command.
	quickCheck = time.Second
	// leastRepeat is the shortest time between reports that differ only in their figures.
	leastRepeat = time.Minute
	// Changes get allowanceBurst messages of their own, and then one in each allowancePeriod.
	allowanceBurst  = 10
	allowancePeriod = 5 * time.Minute
	// healthBytes is the most that a report adds to a message.
	healthBytes = 2 << 10
)

// reporter decides when the hub is told of the gateway's health. It is safe for concurrent use.
type reporter struct {
	period    time.Duration // after which the hub wants a report again; 0 if it wants none
	keepalive time.Duration
	allowance *rate.Limiter
	commanded chan struct{} // receives when a command has been answered

	mu      sync.Mutex
	latest  health.Report
	checked time.Time
	told    health.Report
	toldAt  time.Time
}

func newReporter(keepalive time.Duration) *reporter {
	return &reporter{
		keepalive: keepalive,
		commanded: make(chan struct{}, 1),
		allowance: rate.NewLimiter(rate.Every(allowancePeriod), allowanceBurst),
	}
}

// note takes the result of a check, and reports whether it is worth a message of its own. A worse verdict always
// is. So the hub hears of a failure at once, and may hear of a recovery late.
func (r *reporter) note(report health.Report, withinBudget bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = report
	r.checked = time.Now()
	if report.Verdict.Worse(r.told.Verdict) || report.Reconfigured(r.told) {
		return true
	}
	overdue := time.Since(r.toldAt) > r.period+r.keepalive
	return (overdue || report.Changed(r.told)) && withinBudget && r.allowance.Allow()
}

// take returns what the next message should carry, which is usually nothing.
// If the checks have stalled it gives nothing, so that the hub's copy runs out.
func (r *reporter) take() *pb.Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.period == 0 || time.Since(r.checked) > 2*checkPeriod || r.toldAt.After(r.checked) {
		return nil
	}
	quiet := time.Since(r.toldAt)
	figuresDue := quiet >= r.period || quiet >= leastRepeat && r.latest.BacklogMoved(r.told)
	if !figuresDue && !r.latest.Changed(r.told) {
		return nil
	}
	r.told = r.latest
	r.toldAt = time.Now()
	return wire.EncodeHealth(r.latest, r.checked)
}

func (r *reporter) noteCommand() {
	select {
	case r.commanded <- struct{}{}:
	default:
	}
}

// checkHealth runs until the stream ends. It first waits, so that the uplink does not report itself as down.
func (c *conn) checkHealth() {
	quickUntil := time.Now().Add(checkPeriod)
	timer := time.NewTimer(quickCheck)
	defer timer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.health.commanded:
			if time.Now().After(quickUntil) {
				timer.Reset(quickCheck)
			}
			quickUntil = time.Now().Add(checkPeriod)
			continue
		case <-timer.C:
		}
		report, ok := c.env.Health()
		if ok {
			urgent := c.health.note(report, c.env.SpareBytes(message.High) > 0)
			if urgent && !c.awaitsKeepalive() {
				c.sendKeepalive() // which carries the report
			}
		}
		if !ok || report.Unsettled() || time.Now().Before(quickUntil) {
			timer.Reset(quickCheck)
		} else {
			timer.Reset(checkPeriod)
		}
	}
}

// awaitsKeepalive is true while a stalled link has yet to answer one.
func (c *conn) awaitsKeepalive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.keepalives) > 0
}
