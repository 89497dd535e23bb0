package mqtt

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/internal/hint"
	"tidegate/internal/mqttconn"
)

// device takes messages from Open to Close, since the broker does not keep them for us in between.
type device struct {
	*spec
	feed    *drivers.Feed
	log     *slog.Logger
	trace   io.Writer
	broker  *broker
	release func()
	offered *receipt // of the last message; the broker's lock guards it
	awaited sync.Map // by topic, a chan []byte for each write that waits for its reply

	mu         sync.Mutex
	members    map[string]*member // by id; an entry for one device has one, with no id
	failure    error              // why it is not subscribed
	shapes     shapes             // only if messages name their own values
	lastHeard  *member            // that gave the last reading
	arrival    chan struct{}      // closed by the next reading, if a Read waits
	passedOver error              // why the last message that gave no reading did not
	nextSearch time.Time          // for a member to evict
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &device{spec: s, feed: feed, log: host.Log, trace: host.Trace, members: map[string]*member{}}
	if !s.many {
		d.members[""] = &member{feed: feed, heard: time.Now()}
	}
	d.broker, d.release = drivers.Share(host, s.connection, func() *broker { return newBroker(s) })
	d.broker.add(d)
	return d
}

func (d *device) Close() {
	d.broker.remove(d)
	d.release()
}

func (s *spec) filters() (filters []topic) {
	for _, sub := range s.subscriptions {
		filters = append(filters, sub.topic.filter())
	}
	for _, response := range s.responses {
		filters = append(filters, response.filter())
	}
	return filters
}

func (s *spec) subscribesTo(name string) bool {
	reads := func(sub subscription) bool { return mqttconn.Matches(sub.filter, name) }
	awaits := func(response topic) bool { return mqttconn.Matches(response.filter().String(), name) }
	return slices.ContainsFunc(s.subscriptions, reads) || slices.ContainsFunc(s.responses, awaits)
}

func (d *device) Run(ctx context.Context) {
	d.broker.start()
	checks := time.Tick(d.OfflineAfter / 8) // nil without a limit
	for {
		select {
		case <-checks:
			d.checkSilence()
		case <-ctx.Done():
			return
		}
	}
}

var errQuiet = hint.New("the broker is back, but the device has sent nothing since",
	"wait for its next message, or check that it has reconnected too")

// linked takes the news that the device is subscribed, or why it is not.
func (d *device) linked(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
	if err == nil {
		if d.many || len(d.subscriptions) == 0 {
			d.feed.Heard()
		}
		for _, m := range d.members {
			if m.gone && m.cutOff && len(d.subscriptions) > 0 {
				d.lose(m, errQuiet)
			}
		}
		return
	}
	err = drivers.LinkFault(err)
	for _, m := range d.members {
		if !m.gone || !d.many || m.cutOff {
			d.lose(m, err)
			m.cutOff = true
		}
	}
	if d.many {
		d.feed.Failed(err)
	}
}

func (d *device) receive(in mqttconn.Incoming, r *receipt) {
	if d.takeReply(in) {
		return
	}
	for i := range d.subscriptions {
		sub := &d.subscriptions[i]
		if !mqttconn.Matches(sub.filter, in.Topic) {
			continue
		}
		id, point := sub.topic.placeholders(in.Topic)
		d.traceIncoming(in)
		d.mu.Lock()
		d.take(delivery{in, r, sub, id, point})
		d.mu.Unlock()
		if sub.presence != ofValues {
			return
		}
	}
}

func (d *device) traceIncoming(in mqttconn.Incoming) {
	if d.trace != nil {
		drivers.Tracef(d.trace, "< %+q %+.1000q", in.Topic, in.Payload)
	}
}
