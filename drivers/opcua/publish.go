//go:build !slim

package opcua

import (
	"errors"
	"sync"
	"time"

	"github.com/gopcua/opcua/ua"
)

// publishTimeout is long because a server keeps a Publish request until it has something to say.
const publishTimeout = 5 * time.Minute

// publisher asks a session for what its subscriptions have to report, and hands each answer to its subscriber.
// It waits for a slow subscriber, and so drops nothing.
type publisher struct {
	added chan struct{}

	mu          sync.Mutex
	subscribers map[uint32]subscriber
}

type subscriber struct {
	messages chan<- *ua.NotificationMessage
	gone     <-chan struct{}
}

func (p *publisher) start(s *session) {
	p.added = make(chan struct{}, 1)
	p.subscribers = map[uint32]subscriber{}
	s.running.Go(func() {
		for {
			select {
			case <-p.added:
				p.publish(s)
			case <-s.life.Done():
				return
			}
		}
	})
}

func (p *publisher) add(id uint32, to subscriber) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscribers[id] = to
	select {
	case p.added <- struct{}{}:
	default:
	}
}

func (p *publisher) remove(id uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.subscribers, id)
}

func (p *publisher) subscriber(id uint32) (subscriber, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	to, ok := p.subscribers[id]
	return to, ok
}

// publish returns when the session has ended, or has no subscription left.
func (p *publisher) publish(s *session) {
	received := []*ua.SubscriptionAcknowledgement{}
	for {
		response, err := s.exchange(s.life, &ua.PublishRequest{SubscriptionAcknowledgements: received}, publishTimeout)
		published, ok := response.(*ua.PublishResponse)
		switch {
		case errors.Is(err, ua.StatusBadNoSubscription), errors.Is(err, ua.StatusBadSessionClosed):
			return
		case err != nil:
			s.logOut()
			s.end(err)
			return
		case !ok:
			_ = s.broken("it answered a Publish with a %T", response)
			return
		}
		m := published.NotificationMessage
		received = []*ua.SubscriptionAcknowledgement{}
		if len(m.NotificationData) > 0 {
			received = append(received, &ua.SubscriptionAcknowledgement{
				SubscriptionID: published.SubscriptionID,
				SequenceNumber: m.SequenceNumber,
			})
		}
		if to, ok := p.subscriber(published.SubscriptionID); ok {
			select {
			case to.messages <- m:
			case <-to.gone:
			case <-s.life.Done():
			}
		}
	}
}
