package thingsboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"tidegate/internal/mqttconn"
)

const (
	// connectGroup is how many children are connected before the answers are awaited.
	connectGroup = 50
	// doubtPeriod is how long before a refused connect other children may have met the same limit.
	doubtPeriod = 10 * time.Second
	// maxAbandoned keeps unanswered publications from taking all of the connection's packet ids.
	maxAbandoned = 500
)

var errIgnored = errors.New("the server does not answer, as up to 4.2.0 it does when the tenant has its most devices")

// attempt is one connect of a child.
//
// The server takes one token to find the device and another to subscribe it. If
// only the second is lacking it still reports success, and the child gets no RPC.
// So a request for attributes goes right behind the connect. That needs a third
// token, and the server refuses it openly.
type attempt struct {
	device, name string
	ended        chan struct{} // closed once the child is connected, or that has failed
	answered     chan error    // gets the first refusal, or nil once all has been accepted
	publications int
}

// connect connects the devices that are not connected yet. It returns once each
// is, or has failed to be. An error ends the connection.
func (c *conn) connect(devices []string) error {
	var own, all []*attempt
	for _, device := range devices {
		a, isNew := c.attemptFor(device)
		if a != nil {
			all = append(all, a)
		}
		if isNew {
			own = append(own, a)
		}
	}
	if err := c.run(own); err != nil {
		return err
	}
	for _, a := range all {
		select {
		case <-a.ended:
		case <-c.ctx.Done():
		}
	}
	return c.Err()
}

func (c *conn) run(attempts []*attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	defer c.release(attempts)
	answers, err := c.exchange(attempts)
	if err != nil {
		// Over a tenant's rate the server hangs up, perhaps with no word of why.
		c.overLimit(attempts[0].device, oneMessage)
		return err
	}
	for i, a := range attempts {
		if answers[i] == nil {
			c.connected(a)
		}
	}
	for i, a := range attempts {
		if errors.Is(answers[i], errIgnored) && !c.anyChild.Load() {
			return errNoAck
		}
		if answers[i] != nil {
			c.notConnected(a, answers[i])
		}
	}
	if c.abandoned.Load() > maxAbandoned {
		return errors.New("too many devices' connects have gone unanswered")
	}
	return nil
}

// attemptFor returns nil for a device that is connected.
func (c *conn) attemptFor(device string) (_ *attempt, isNew bool) {
	if c.touch(device) != "" {
		return nil, false
	}
	described := c.description(device)
	if !described.configured {
		described = c.lookUp(device) // a reload may just have added it
	}
	name := c.names.remote(device)
	c.mu.Lock()
	defer c.mu.Unlock()
	ch := c.children[device]
	if ch == nil {
		ch = &child{description: described, active: time.Now()}
		c.children[device] = ch
	}
	if ch.name != "" || ch.attempt != nil {
		return ch.attempt, false
	}
	ch.stale = false
	ch.attempt = &attempt{device: device, name: name, ended: make(chan struct{}), answered: make(chan error, 1)}
	return ch.attempt, true
}

// begin sends an attempt's publications with no pause between them. They take
// no place in the window, since the server may never answer them.
func (c *conn) begin(a *attempt) error {
	c.mu.Lock()
	ch := *c.children[a.device]
	c.mu.Unlock()
	if ch.doubtful {
		c.ask(a.device, topicDisconnect, disconnectPayload(a.name))
	}
	payload, _ := json.Marshal(map[string]string{"device": a.name, "type": cmp.Or(ch.profile, "default")})
	publications := []mqttconn.Publication{{Topic: topicConnect, Payload: payload}}
	publications = append(publications, c.attributeRequests(a.device, a.name)...)
	a.publications = len(publications)
	if err := c.devices.spend(c.ctx, cost{messagesMeter: len(publications) + 1}); err != nil {
		return err
	}
	defer c.client.Flush()
	answer := gather(len(publications), func(err error) { a.answered <- err })
	for _, p := range publications {
		p.More = true
		c.dashboard.sent.Add(1)
		if err := c.client.Publish(p, answer); err != nil {
			return err
		}
	}
	return nil
}

// exchange sends the attempts, and returns the server's answer to each.
func (c *conn) exchange(attempts []*attempt) (answers []error, _ error) {
	for _, a := range attempts {
		if err := c.begin(a); err != nil {
			return nil, err
		}
	}
	if err := c.roundTrip(); err != nil {
		return nil, err
	}
	patience := time.NewTimer(c.timing.connect)
	defer patience.Stop()
	for _, a := range attempts {
		answers = append(answers, c.awaitAnswer(a, patience))
	}
	return answers, c.Err()
}

// roundTrip returns once the server has read all that was sent before, however slow the link.
func (c *conn) roundTrip() error {
	answered := make(chan struct{})
	request := []byte(`{"sharedKeys":"` + noKey + `"}`)
	if err := c.publish("", oneMessage, topicOwnAttributesRequest+"0", request, func(error) { close(answered) }); err != nil {
		return err
	}
	for {
		select {
		case <-answered:
			return nil
		case <-c.ctx.Done():
			return c.Err()
		case <-time.After(c.timing.ack):
			if err := c.drain(0); err != nil {
				return err
			}
		}
	}
}

// awaitAnswer winds patience up again at each answer, since a server that answers is only slow.
func (c *conn) awaitAnswer(a *attempt, patience *time.Timer) error {
	if len(a.answered) == 0 {
		select {
		case <-patience.C:
			patience.Reset(0)
			return errIgnored
		case <-c.ctx.Done():
			return c.Err()
		case err := <-a.answered:
			patience.Reset(c.timing.connect)
			return err
		}
	}
	return <-a.answered
}

func (c *conn) connected(a *attempt) {
	c.anyChild.Store(true)
	if c.refusals.forget(a.device) {
		c.env.Log.Info("ThingsBoard has connected the device; `tidegate buffer replay` sends what was set aside",
			"device", a.device)
	}
	renamed := c.names.remote(a.device) != a.name
	c.mu.Lock()
	ch := c.children[a.device]
	ch.doubtful = false
	if !renamed {
		ch.name = a.name
		ch.opened = time.Now()
		ch.active = ch.opened
	}
	described := ch.description
	c.mu.Unlock()
	if !renamed {
		c.introduce(a.device, a.name, described)
	}
}

func (c *conn) notConnected(a *attempt, err error) {
	if errors.Is(err, errIgnored) {
		c.abandoned.Add(int64(a.publications))
	}
	refusal, refused := errors.AsType[*mqttconn.Refusal](err)
	overQuota := refused && refusal.Code == reasonQuota
	tries := c.refusals.add(a.device, explainRefusal(err), c.timing.retry)
	if tries == 1 || tries == maxTries {
		c.env.Log.Warn("ThingsBoard did not connect a device", "device", a.device, "reason", explainRefusal(err), "tries", tries)
	}
	// A rate limit may be the cause, and may have cost others their subscription.
	mayBeRate := tries == 1 && !overQuota
	if mayBeRate {
		c.overLimit(a.device, oneMessage)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.children[a.device].doubtful = true
	for _, ch := range c.children {
		if mayBeRate && ch.name != "" && time.Since(ch.opened) < doubtPeriod {
			ch.name = ""
			ch.doubtful = true
		}
	}
}

func (c *conn) release(attempts []*attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range attempts {
		c.children[a.device].attempt = nil
		close(a.ended)
	}
}
