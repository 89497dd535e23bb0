package drivers

import (
	"time"

	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// Rejected is the type of the event that sums up what a device sent and its driver could not use.
const Rejected = "rejected"

// summaryDelays are the times for which rejects gather before they are summed up. Each summary moves on to the
// next delay, so a line that is noisy for weeks costs the link and the log four summaries an hour.
var summaryDelays = [...]time.Duration{time.Second, 10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute}

// calmAfter is the time without a reject after which the next is summed up with the shortest delay.
const calmAfter = time.Hour

// rejectSummary is the rejects that have been counted and not yet reported. The feed's lock guards it.
type rejectSummary struct {
	count int64
	from  time.Time   // of the first of them
	timer *time.Timer // runs while count is above 0
	delay int         // an index of summaryDelays
}

// Reject counts input that the driver took in and could not use: a frame, a message or a value.
// The feed logs rejects and reports them upstream in summary, so a driver does neither.
func (f *Feed) Reject(reason error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	s := &f.rejects
	if s.count == 0 {
		if now.Sub(f.status.LastReject) > calmAfter {
			s.delay = 0
		}
		s.from = now
		s.timer = time.AfterFunc(summaryDelays[s.delay], f.Flush)
	}
	s.count++
	f.status.Rejects++
	f.status.LastReject = now
	f.status.RejectReason = secret.Hide(reason.Error())
	f.status.LastError = f.status.RejectReason
	f.status.Err = reason
}

// Flush reports the rejects that are waiting for their summary. Call it once the device has stopped.
func (f *Feed) Flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.rejects
	if s.count == 0 {
		return
	}
	s.timer.Stop()
	f.Log().Warn("input was rejected", "count", s.count, "last_reason", f.status.RejectReason)
	f.push(message.NewEvent(Rejected, f.device, f.lane,
		message.IntField("count", s.count),
		message.TextField("reason", f.status.RejectReason),
		message.IntField("from", s.from.UnixMilli()),
		message.IntField("to", f.status.LastReject.UnixMilli()),
	))
	s.count = 0
	s.delay = min(s.delay+1, len(summaryDelays)-1)
}
