package sparkplug

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"tidegate/edge/uplink"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

const (
	batchBytes = 120_000
	inFlight   = 256
	// surveyPeriod is how often devices are checked for births and deaths.
	surveyPeriod = time.Second
	// The pause between rebirths doubles up to maxRebirthPause, until none has been asked for in rebirthQuiet.
	maxRebirthPause = time.Minute
	rebirthQuiet    = 5 * time.Minute
	warnedPause     = 8 * time.Second
	// echoPatience is how long an echo may take before the broker is pinged, and again after its answer.
	echoPatience = 2 * time.Second
)

const sharedID = "another gateway may have the same name and `group`"

type conn struct {
	*transport
	mqtt     *mqttconn.Conn
	dialled  chan struct{} // closed once mqtt is set
	address  string
	gate     *gate
	echoes   *echoes
	workers  sync.WaitGroup
	warnings rate.Sometimes

	toldHostAway bool         // only Send uses it
	ceiling      atomic.Int64 // on the bytes of a Send, once the broker has dropped one; 0 for none
	birthLost    atomic.Bool

	sending sync.Mutex // guards node, and keeps its seq in the order of the wire
	node    *node
}

func (c *conn) warn(text string, args ...any) {
	c.warnings.Do(func() { c.env.Log.Warn(text, args...) })
}

func (c *conn) Limits() uplink.Limits {
	return uplink.Limits{Bytes: batchBytes, InFlight: inFlight, Linger: c.Linger}
}

func (c *conn) Progress() *link.Progress { return c.mqtt.Progress }
func (c *conn) Done() <-chan struct{}    { return c.mqtt.Done() }

func (c *conn) Err() error {
	err := c.mqtt.Err()
	if err != nil && c.gate.state().hostLeft {
		return c.hostAway()
	}
	return err
}

func (c *conn) handle(m mqttconn.Incoming) {
	defer m.Ack()
	levels := strings.SplitN(m.Topic, "/", 5)
	switch {
	case len(levels) < 3 || len(m.Payload) == 0:
	case levels[1] == "STATE":
		if m.Topic != c.stateTopic() {
			return
		}
		if readable := c.gate.takeState(m.Payload); !readable {
			c.warn("the primary host's STATE is not the JSON of Sparkplug 3.0", "topic", m.Topic)
		}
	case levels[2] == "NCMD":
		c.nodeCommand(m)
	case levels[2] == "DCMD" && len(levels) == 5:
		c.deviceCommand(levels[4], m)
	case !m.Retained:
		c.Echo([]byte(m.Topic), m.Payload) // from a broker that has raised its QoS
	}
}

// IsEcho takes every topic of the node's subscriptions that is not a command.
func (c *conn) IsEcho(topic []byte) bool {
	verb, ours := bytes.CutPrefix(topic, []byte(namespace+"/"+c.Group+"/"))
	return ours && !bytes.HasPrefix(verb, []byte("NCMD/")) && !bytes.HasPrefix(verb, []byte("DCMD/"))
}

func (c *conn) Echo(topic, payload []byte) {
	if sentAt := c.echoes.take(string(topic), payload); !sentAt.IsZero() {
		<-c.dialled
		c.mqtt.Progress.Answered(sentAt)
	} else if string(topic) == c.topic("NBIRTH") {
		c.warn("someone else has published this edge node's birth; "+sharedID, "topic", string(topic))
	}
}

func (c *conn) Send(ctx context.Context, batch []*message.Message, maxBytes int, done func(error)) (uplink.Sent, error) {
	if batch[0].Schema.Type == uplink.StandingType {
		done(nil) // the node's birth lists the alarms
		return uplink.Sent{Messages: 1, LeftOut: true}, nil
	}
	// One refusal puts the reason in the status. Later Sends wait, so as to go the moment that the host is back.
	if !c.gate.state().hostOnline && !c.toldHostAway && !c.awaitGate(ctx, time.After(echoPatience)) {
		c.toldHostAway = true
		done(hint.With(&uplink.Refusal{Reason: c.hostAwayReason()}, hostAdvice))
		return uplink.Sent{Messages: 1}, nil
	}
	if !c.lockForData(ctx) {
		if err := c.Err(); err != nil {
			return uplink.Sent{}, err
		}
		return uplink.Sent{}, ctx.Err()
	}
	defer c.sending.Unlock()
	if c.birthLost.Swap(false) {
		c.node.birth()
	}
	if ceiling := c.ceiling.Load(); ceiling > 0 {
		maxBytes = min(maxBytes, int(ceiling))
	}
	sent, refusal := c.node.data(batch, maxBytes)
	if refusal != nil {
		c.warn("a message cannot be sent", "reason", refusal)
		done(refusal)
		return uplink.Sent{Messages: 1}, c.post(nil)
	}
	return sent, c.post(done)
}

// awaitGate reports whether the gate has opened in time. A nil timeout is none.
func (c *conn) awaitGate(ctx context.Context, timeout <-chan time.Time) bool {
	select {
	case <-c.gate.state().open:
		return true
	case <-timeout:
	case <-ctx.Done():
	case <-c.Done():
	}
	return false
}

// lockForData takes the node once data may go, and reports whether it has.
func (c *conn) lockForData(ctx context.Context) bool {
	for c.awaitGate(ctx, nil) {
		c.sending.Lock()
		if !c.gate.state().birthsDue {
			return true
		}
		c.sending.Unlock()
	}
	return false
}

// post writes what the node has made. done may be nil. The caller holds c.sending.
func (c *conn) post(done func(error)) error {
	publications := c.node.take()
	var read func()
	if c.spec.echoes() {
		c.echoes.expect(publications, done)
	} else if done != nil {
		read = func() { done(nil) }
	}
	if len(publications) == 0 && read == nil {
		return nil
	}
	return c.mqtt.Post(publications, read)
}

// announce sends births and deaths until the connection ends.
func (c *conn) announce() {
	ticker := time.NewTicker(surveyPeriod)
	defer ticker.Stop()
	var pace rebirthPace
	var changed <-chan struct{}
	for {
		s := c.gate.state()
		if s.hostLeft {
			c.hostLeft.Store(&c.address)
			c.leave()
			return
		}
		c.sending.Lock()
		switch {
		case !s.birthsDue:
			select {
			case <-changed:
				changed = c.env.Catalog.Changed()
				c.node.survey(true)
			default:
				c.node.survey(false)
			}
		case s.hostOnline && pace.allow(time.Now()):
			if pace.pause >= warnedPause {
				c.warn("the host keeps asking for rebirths, which are being slowed down; " + sharedID)
			}
			changed = c.env.Catalog.Changed()
			c.gate.beginBirths()
			c.birthLost.Store(false)
			c.node.birth()
		}
		_ = c.post(nil) // a failure ends the connection
		c.sending.Unlock()
		select {
		case <-ticker.C:
		case <-c.gate.changed:
		case <-c.Done():
			return
		}
	}
}

// rebirthPace lets a connection's births and two rebirths go at once, and slows further ones down.
type rebirthPace struct {
	last  time.Time
	count int
	pause time.Duration
}

func (p *rebirthPace) allow(now time.Time) bool {
	since := now.Sub(p.last)
	if since < p.pause {
		return false
	}
	if since > rebirthQuiet {
		*p = rebirthPace{}
	}
	p.last = now
	p.count++
	if p.count >= 3 {
		p.pause = min(max(2*p.pause, time.Second), maxRebirthPause)
	}
	return true
}

// watchEchoes tells a broker that drops a publication from a slow link: the first answers a later ping.
func (c *conn) watchEchoes() {
	for c.sleep(echoPatience / 2) {
		late, found := c.echoes.oldest()
		if !found || time.Since(late.sentAt) < echoPatience {
			continue
		}
		read := make(chan struct{})
		_ = c.mqtt.Post(nil, func() { close(read) }) // a failure ends the connection
		select {
		case <-read:
		case <-c.Done():
			return
		}
		if !c.sleep(echoPatience + link.SlowestCrossing(late.bytes)/16) {
			return
		}
		if still, found := c.echoes.oldest(); found && still.sum == late.sum {
			c.dropped(late)
		}
	}
}

// dropped has all that is unconfirmed sent again, in smaller pieces in case its size is the cause.
func (c *conn) dropped(lost awaited) {
	c.sending.Lock()
	defer c.sending.Unlock()
	reason := fmt.Sprintf("the broker did not send back what was published on %s, so it may have dropped it; "+
		"its access rules must let the gateway both write and read that topic", lost.topic)
	c.warn(reason)
	const smallest = 1000
	if lost.bytes > smallest {
		c.ceiling.Store(int64(lost.bytes / 2))
	}
	for _, a := range c.echoes.giveUp(&uplink.Refusal{Reason: reason}) {
		if verb := strings.Split(a.topic, "/")[2]; verb != "DDATA" && verb != "NDATA" {
			c.birthLost.Store(true)
		}
	}
}

// sleep reports whether the connection has lasted for d.
func (c *conn) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.Done():
		return false
	}
}

// leave publishes the node's death and hangs up. If the broker does not confirm that, it sends the will.
func (c *conn) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, c.mqtt.Abort)()
	c.sending.Lock()
	defer c.sending.Unlock()
	err := c.mqtt.PublishWait(ctx, c.death(c.node.bdSeq))
	if err == nil {
		c.mqtt.Close()
	}
	c.mqtt.Abort()
}

func (c *conn) Close() {
	c.leave()
	c.workers.Wait()
	c.connected.Store(false)
}
