package uplink

import (
	"fmt"
	"time"

	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// Status is an uplink's health.
type Status struct {
	URL       string // the one in use, without its query
	Connected bool
	Since     time.Time // of the last change of Connected
	LastError string
	Err       error // the one behind LastError, for its hint
	Refusing  bool  // it is connected, and a lane is held up by a refusal, which LastError gives
	// Unanswered is since when messages have been sent with no answer, on this connection or those before it.
	// It is zero if none wait.
	Unanswered time.Time
	// Slow says that a large message or a rate limit accounts for Unanswered.
	Slow bool
	// Flapping says that the connections before this one each ended within seconds, and that this one has yet to last.
	Flapping bool
	Linger   time.Duration // for which normal messages are held back on purpose
	LastAck  time.Time
	Connects int64
	Messages int64 // acknowledged

	BytesSent     int64 // since the uplink started
	BytesReceived int64
	SentToday     int64 // bytes since midnight UTC, across restarts
	ReceivedToday int64
	TodayPartial  bool // a power cut has taken some of that count
}

// Taking reports whether the server is connected, and is not refusing messages.
func (s Status) Taking() bool { return s.Connected && !s.Refusing }

// Status returns the uplink's health.
func (d *Delivery) Status() Status {
	d.mu.Lock()
	s := d.status
	s.Flapping = s.Flapping && time.Since(s.Since) < stable
	if d.progress != nil && !d.interrupted {
		large, _ := d.progress.Carrying()
		s.Slow = large > 0 || d.sending.Load()
	}
	d.mu.Unlock()
	s.BytesSent = d.env.Meter.Sent.Load()
	s.BytesReceived = d.env.Meter.Received.Load()
	today := d.traffic.update(d.now())
	s.SentToday = today.Sent
	s.ReceivedToday = today.Received
	s.TodayPartial = today.partial
	return s
}

// CatchingUp reports whether the uplink is connected, and is sending normal messages that had to wait.
func (d *Delivery) CatchingUp() bool { return d.catchingUp.Load() }

// mayLog allows a few lines in each period, so that a flapping link does not fill the log.
func (d *Delivery) mayLog() bool {
	if time.Since(d.loggedAt) > logPeriod {
		d.logged = 0
		d.loggedAt = time.Now()
	}
	d.logged++
	return d.logged <= 12
}

func (d *Delivery) up(url link.URL, conn Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = conn.Progress()
	d.status.Flapping = d.brief >= streak
	d.status.Linger = conn.Limits().Linger
	d.status.URL = url.Redacted()
	d.status.Connected = true
	d.status.Refusing = false
	d.status.Since = time.Now()
	d.status.Connects++
	if d.mayLog() {
		d.env.Log.Info("uplink is connected", "url", d.status.URL, "connects", d.status.Connects)
	}
}

func (d *Delivery) down(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = nil
	d.interrupted = !d.status.Unanswered.IsZero()
	if d.status.Refusing {
		// Some servers hang up after a refusal, which is then the better clue.
		err = hint.With(fmt.Errorf("%w, after a refusal: %s", err, d.status.LastError), "check the server's access rules and quotas")
	}
	if d.status.Connected || d.status.LastError == "" {
		if d.mayLog() {
			d.env.Log.Warn("uplink is down; messages wait in the buffer", "reason", err)
		}
		d.status.Connected = false
		d.status.Refusing = false
		d.status.Since = time.Now()
	}
	d.status.LastError = err.Error()
	d.status.Err = err
}

// refused records a refusal that leaves the connection up.
func (d *Delivery) refused(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.status.LastError != err.Error() && d.mayLog() {
		d.env.Log.Warn("the server refuses messages; they wait in the buffer", "reason", err)
	}
	d.status.LastError = err.Error()
	d.status.Err = err
	d.status.Refusing = d.status.Connected
}

// refusalsEnded records that no lane is refused any longer.
func (d *Delivery) refusalsEnded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status.Refusing = false
}

// awaitAnswer records that a message is about to be sent.
func (d *Delivery) awaitAnswer() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.status.Unanswered.IsZero() {
		d.status.Unanswered = time.Now()
	}
}

// gotAnswer records an answer of any kind, and whether more are awaited.
func (d *Delivery) gotAnswer(at time.Time, more bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.interrupted = false
	d.status.Unanswered = time.Time{}
	if more {
		d.status.Unanswered = at
	}
}

func (d *Delivery) acknowledged(messages int, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status.Messages += int64(messages)
	d.status.LastAck = at
}

// UrgentWaits reports whether an alarm or another urgent message has yet to be acknowledged.
func (d *Delivery) UrgentWaits() bool {
	for _, lane := range []message.Lane{message.Alarm, message.High} {
		if acked, newest := d.cursor.Place(lane); acked < newest {
			return true
		}
	}
	return false
}
