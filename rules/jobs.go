package rules

import (
	"context"
	"net/http"
	"time"
)

// Go runs work on a goroutine of its own, while other messages go on. work must touch no message and no state of the
// node, and must return soon once ctx has ended. What it returns is then called as a timer is. A stop waits for both.
func (node *Node) Go(work func(ctx context.Context) (then func())) {
	node.worker.startJob(func(ctx context.Context) func(*worker) {
		then := work(ctx)
		return func(w *worker) {
			then()
			w.carryChanges(nil, 0)
			w.runLeaving(0)
		}
	})
}

// Peers stands in for the servers and brokers that nodes talk to.
type Peers interface {
	http.RoundTripper
	// Publish stands in for a publication to the MQTT broker at a host.
	Publish(host, topic string, payload []byte) error
}

// Peers returns what the node must use in place of the network, or nil.
func (node *Node) Peers() Peers { return node.worker.host.Peers }

// Retry are the settings of a node that tries again.
type Retry struct {
	Retries int           `yaml:"retries" range:"0,10" doc:"Further tries after a failure. A write is tried again only if nothing was sent."`
	Backoff time.Duration `yaml:"backoff" range:"1ms,1m" doc:"The pause before the first of them; each is twice the last, up to 30s."`
}

// longestPause keeps the tries close enough together to notice soon that an outage is over.
const longestPause = 30 * time.Second

// Pause is the time to wait after a try, of which the first is 0.
func (s Retry) Pause(try int) time.Duration {
	return max(s.Backoff, min(s.Backoff<<try, longestPause))
}

// Retry calls try until it succeeds, fails for good or has had its tries, or until ctx ends a pause.
// It is for the work given to Go. A simulation does not pause.
func (node *Node) Retry(ctx context.Context, s Retry, try func() (again bool, _ error)) (err error) {
	e := node.worker.Engine
	for tries := 0; ; tries++ {
		again := false
		if panicked := e.catchPanic(func() { again, err = try() }); panicked != nil {
			return panicked
		}
		if err == nil || !again || tries == s.Retries {
			return err
		}
		if e.sim != nil {
			continue
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(s.Pause(tries)):
		}
	}
}
