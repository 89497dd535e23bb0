package mqttconn

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	paholog "github.com/eclipse/paho.golang/paho/log"

	"tidegate/internal/link"
)

const (
	// answerTimeout is how long a ping or a write may wait while nothing moves.
	answerTimeout = 30 * time.Second
	// commandSilence is the longest silence on a connection that brings commands. A stall shows
	// only once something has been sent into it, so this bounds the age of a command that runs.
	commandSilence = time.Minute
	// maxKeepalive is about the most that MQTT can express.
	maxKeepalive = 18 * time.Hour
)

var errSilent = errors.New("the broker or the link has gone silent")

// keepAlive pings a connection that has been quiet for period, and ends one that is stuck.
// It stands in for the libraries' own, which give up on a ping that waits behind a large message.
func (c *Conn) keepAlive(period time.Duration) {
	var pinging sync.WaitGroup
	defer pinging.Wait()
	patience := min(period, answerTimeout)
	var pinged time.Time
	for {
		quietSince, awaitedSince := c.wire.lag.silence()
		if blocked := c.wire.blockedSince(); !blocked.IsZero() && (awaitedSince.IsZero() || blocked.Before(awaitedSince)) {
			awaitedSince = blocked
		}
		if !awaitedSince.IsZero() && c.Progress.Overdue(awaitedSince, patience) {
			c.abort(errSilent)
			return
		}
		quiet := min(time.Since(quietSince), time.Since(pinged))
		if quiet >= period {
			pinged = time.Now()
			quiet = 0
			pinging.Go(c.ping)
		}
		if !link.Sleep(c.ended, min(period-quiet, patience/4)) {
			return
		}
	}
}

func (c *Conn) ping() {
	_ = c.Post(nil, func() {}) // a failure ends the connection
}

// pingPeriod is the longest that the connection may be quiet. The broker's keepalive, if it gave one, overrules ours.
func (c *Conn) pingPeriod(o Options) time.Duration {
	period := cmp.Or(c.Limits.Keepalive, o.Keepalive, time.Minute)
	if o.Commands {
		return min(period, commandSilence)
	}
	return period
}

// stretch passes from one connection to the next. Some brokers count only whole packets as signs
// of life, and so hang up on a message that takes longer than the keepalive. The next
// connection then declares a keepalive that the message fits in, and pings as often as before.
type stretch struct{ extra atomic.Int64 }

// note looks at a connection that is ending.
func (s *stretch) note(progress *link.Progress, keepalive time.Duration) {
	if bytes, age := progress.Carrying(); s != nil && bytes > 0 && age >= keepalive {
		s.extra.Store(int64(link.SlowestCrossing(bytes)))
	}
}

// take is good for one attempt, since a broker may refuse a long keepalive.
func (s *stretch) take() time.Duration {
	if s == nil {
		return 0
	}
	return time.Duration(s.extra.Swap(0))
}

// declaredKeepalive is what the broker is told.
func (o Options) declaredKeepalive() time.Duration {
	return min(o.Keepalive+o.extraKeepalive, maxKeepalive)
}

// noPinger turns off the pings of the MQTT 5 library.
type noPinger struct{}

func (noPinger) Run(context.Context, net.Conn, uint16) error { return nil }
func (noPinger) PacketSent()                                 {}
func (noPinger) PacketReceived()                             {}
func (noPinger) PingResp()                                   {}
func (noPinger) SetDebug(paholog.Logger)                     {}
