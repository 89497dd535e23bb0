package mqtt

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
)

// stableAfter is how long a connection must last to end an outage, and the time between tries of a refused subscription.
const stableAfter = time.Minute

type brokerKey struct {
	url, username, clientID, version string
	password                         conf.Secret
	keepalive                        time.Duration
	tls                              conf.Digest
}

// broker is the connection that devices share. It lasts through a reload, so no message is missed.
type broker struct {
	url     link.URL
	options mqttconn.Options
	start   func() // connects on first use
	stop    context.CancelFunc
	unwatch func()
	running sync.WaitGroup
	wake    chan struct{} // receives when devices have been added

	mu      sync.Mutex
	devices map[string]*device
	routes  routes // nil when it must be rebuilt
	echoes  echoes
	address string // that was last reached
	conn    *mqttconn.Conn
	failure error
	changed chan struct{} // closed and replaced when the two above change
}

// routes finds the devices that may want a topic, by the stems of their own.
type routes map[string][]*device

func newBroker(s *spec) *broker {
	b := &broker{
		url:     s.URL,
		options: s.options,
		wake:    make(chan struct{}, 1),
		devices: map[string]*device{},
		changed: make(chan struct{}),
	}
	if b.options.ClientID == "" {
		b.options.ClientID = "tidegate" + rand.Text()[:12]
	}
	var ctx context.Context
	ctx, b.stop = context.WithCancel(context.Background())
	b.start = sync.OnceFunc(func() { b.running.Go(func() { b.run(ctx) }) })
	b.unwatch = mqttconn.WatchOutput(b)
	return b
}

func (b *broker) Close() {
	b.unwatch()
	b.stop()
	b.running.Wait()
}

// add puts d in the place of any device of its name.
func (b *broker) add(d *device) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.devices[d.name] = d
	b.routes = nil
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *broker) remove(d *device) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.devices[d.name] == d {
		delete(b.devices, d.name)
		b.routes = nil
	}
}

func (b *broker) list() []*device {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.devices), func(x, y *device) int { return strings.Compare(x.name, y.name) })
}

func (b *broker) set(conn *mqttconn.Conn, failure error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.changed = make(chan struct{})
	b.conn = conn
	b.failure = failure
	if conn == nil {
		b.echoes.disconnected()
	}
}

// connection waits for the first attempt to connect, but not for an outage to end.
func (b *broker) connection(ctx context.Context) (*mqttconn.Conn, error) {
	b.start()
	for {
		b.mu.Lock()
		conn := b.conn
		failure := b.failure
		changed := b.changed
		b.mu.Unlock()
		if conn != nil || failure != nil {
			return conn, failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("%s has not answered: %w", &b.url.URL, ctx.Err())
		}
	}
}

var errResubscribe = errors.New("a new topic overlaps one that is subscribed to")

func (b *broker) run(ctx context.Context) {
	backoff := link.Backoff{Min: 250 * time.Millisecond, Max: 10 * time.Second}
	for {
		began := time.Now()
		err := b.session(ctx)
		if errors.Is(err, errResubscribe) || ctx.Err() != nil {
			b.set(nil, ctx.Err())
			if ctx.Err() != nil {
				return
			}
			continue
		}
		err = fmt.Errorf("broker %s: %w", b.url.Host, err)
		b.set(nil, err)
		for _, d := range b.list() {
			d.linked(err)
		}
		if time.Since(began) > stableAfter {
			backoff.Reset()
		}
		if !backoff.Wait(ctx) {
			return
		}
	}
}

func (b *broker) session(ctx context.Context) error {
	acks := &ackQueue{ready: make(chan struct{}, 1)}
	options := b.options
	options.Handle = func(m mqttconn.Incoming) { b.deliver(m, acks) }
	conn, err := mqttconn.Dial(ctx, b.url, options)
	if err != nil {
		return err
	}
	var acknowledging sync.WaitGroup
	acknowledging.Go(func() { acks.run(conn) })
	defer acknowledging.Wait()
	defer conn.Close()
	b.mu.Lock()
	b.address = conn.Broker
	b.mu.Unlock()
	var subscribed []topic
	for {
		var retry <-chan time.Time
		refused, err := b.subscribe(ctx, conn, &subscribed)
		if err != nil {
			return err
		} else if refused {
			retry = time.After(stableAfter)
		}
		b.set(conn, nil)
		select {
		case <-b.wake:
		case <-retry:
		case <-conn.Done():
			return conn.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// subscribe adds what the devices need to subscribed, and tells each how it stands.
func (b *broker) subscribe(ctx context.Context, conn *mqttconn.Conn, subscribed *[]topic) (refused bool, _ error) {
	devices := b.list()
	failures := map[*device]error{}
	var wanted []topic
	for _, d := range devices {
		wanted = append(wanted, d.filters()...)
	}
	for _, filter := range cover(wanted) {
		i := slices.IndexFunc(*subscribed, filter.overlaps)
		if i >= 0 {
			if have := (*subscribed)[i]; !slices.Equal(join(filter, have), have) {
				return false, errResubscribe
			}
			continue
		}
		err := conn.Subscribe(ctx, filter.String())
		if err == nil {
			*subscribed = append(*subscribed, filter)
			continue
		} else if conn.Err() != nil || ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			return false, err
		}
		for _, d := range devices {
			if slices.ContainsFunc(d.filters(), filter.overlaps) {
				failures[d] = err
			}
		}
	}
	for _, d := range devices {
		d.linked(failures[d])
	}
	return len(failures) > 0, nil
}

// deliver holds the lock throughout, so that a device gets nothing once it has been removed.
func (b *broker) deliver(m mqttconn.Incoming, acks *ackQueue) {
	r := &receipt{ack: m.Ack, queue: acks}
	defer r.hold()()
	// Asked before the lock is taken, since publishers take the two in that order.
	if mqttconn.IsWillTopic(m.Topic) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.echoes.isOwn(m) {
		return
	}
	for d := range b.candidates(m.Topic) {
		if d.offered != r {
			d.offered = r
			d.receive(m, r)
		}
	}
}

// Publishing implements mqttconn.OutputWatcher.
func (b *broker) Publishing(address string, p mqttconn.Publication) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for d := range b.candidates(p.Topic) {
		if d.subscribesTo(p.Topic) {
			b.echoes.expect(p, b.address == address)
			return
		}
	}
}

// candidates gives the devices that may want a topic, some of them more than once. The caller holds the lock.
func (b *broker) candidates(topic string) iter.Seq[*device] {
	if b.routes == nil {
		b.routes = newRoutes(b.devices)
	}
	return func(yield func(*device) bool) {
		path := topic + "/"
		for end := range len(path) + 1 {
			if end > 0 && path[end-1] != '/' {
				continue
			}
			for _, d := range b.routes[path[:end]] {
				if !yield(d) {
					return
				}
			}
		}
	}
}

func newRoutes(devices map[string]*device) routes {
	r := routes{}
	for _, d := range devices {
		for _, filter := range d.filters() {
			r[filter.stem()] = append(r[filter.stem()], d)
		}
	}
	return r
}
