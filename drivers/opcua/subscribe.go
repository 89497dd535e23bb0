//go:build !slim

package opcua

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	// keepAlive is how often a server that has no change to report says so.
	keepAlive = 2 * time.Second
	// queueSize is how many changes of one point a server holds while it waits for the next request.
	queueSize = 10
)

// errResubscribe ends a subscription whose place a new one takes, with no fault of the device.
var errResubscribe = errors.New("the subscription is out of date")

// follow keeps the device subscribed until ctx ends.
func (d *device) follow(ctx context.Context) {
	for {
		began := time.Now()
		err := d.subscribe(ctx)
		if ctx.Err() == nil && !errors.Is(err, errResubscribe) {
			d.feed.Failed(err)
		}
		if ctx.Err() != nil || !link.Sleep(ctx, time.Second-time.Since(began)) {
			return
		}
	}
}

// subscription is one device's, in one session.
type subscription struct {
	*device
	changes
	plan *plan
	id   uint32
}

// subscribe reports changes until something goes wrong.
func (d *device) subscribe(ctx context.Context) error {
	s, err := d.server.session(ctx)
	if err != nil {
		return err
	}
	p, err := d.makePlan(ctx, s, nil)
	if err != nil {
		return err
	}
	interval := min(d.poll, keepAlive)
	// The request runs to its end, so that a reload cannot leave a subscription behind.
	created, err := call[*ua.CreateSubscriptionResponse](s.life, s.channel, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: milliseconds(interval),
		RequestedMaxKeepAliveCount:  uint32(keepAlive / interval),
		RequestedLifetimeCount:      uint32(2 * sessionTimeout / interval),
		MaxNotificationsPerPublish:  5 * maxBatch,
		PublishingEnabled:           true,
	})
	if err != nil {
		return err
	}
	sub := &subscription{device: d, plan: p, id: created.SubscriptionID, changes: newChanges(d, p.missing)}
	ctx, cancel := context.WithCancel(ctx)
	defer sub.delete()
	defer cancel()
	messages := make(chan *ua.NotificationMessage, 4)
	s.publisher.add(sub.id, subscriber{messages: messages, gone: ctx.Done()})
	if err := sub.monitor(ctx); err != nil {
		return err
	}
	quiet := created.RevisedPublishingInterval * float64(created.RevisedMaxKeepAliveCount+1)
	return sub.receive(ctx, messages, time.Duration(min(quiet, 600_000))*time.Millisecond+2*s.timeout)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (sub *subscription) delete() {
	s := sub.plan.session
	s.publisher.remove(sub.id)
	ctx, cancel := context.WithTimeout(s.life, time.Second)
	defer cancel()
	request := &ua.DeleteSubscriptionsRequest{SubscriptionIDs: []uint32{sub.id}}
	_, _ = call[*ua.DeleteSubscriptionsResponse](ctx, s.channel, request)
}

// monitor puts the points into the subscription. One that the server refuses is bad, and spoils no other.
func (sub *subscription) monitor(ctx context.Context) error {
	s := sub.plan.session
	items := make([]*ua.MonitoredItemCreateRequest, len(sub.plan.slots))
	for i, slot := range sub.plan.slots {
		items[i] = &ua.MonitoredItemCreateRequest{
			ItemToMonitor:  sub.plan.nodes[i],
			MonitoringMode: ua.MonitoringModeReporting,
			RequestedParameters: &ua.MonitoringParameters{
				ClientHandle:     uint32(slot),
				SamplingInterval: milliseconds(sub.poll),
				QueueSize:        queueSize,
				DiscardOldest:    true,
			},
		}
	}
	timestamps := ua.TimestampsToReturnNeither
	if sub.SourceTime {
		timestamps = ua.TimestampsToReturnSource
	}
	send := func(part []*ua.MonitoredItemCreateRequest) ([]*ua.MonitoredItemCreateResult, error) {
		request := &ua.CreateMonitoredItemsRequest{SubscriptionID: sub.id, TimestampsToReturn: timestamps, ItemsToCreate: part}
		response, err := call[*ua.CreateMonitoredItemsResponse](ctx, s.channel, request)
		if err != nil {
			return nil, err
		}
		if len(response.Results) != len(part) {
			return nil, s.broken("it gave %d results for %d nodes", len(response.Results), len(part))
		}
		return response.Results, nil
	}
	tooLarge := &ua.MonitoredItemCreateResult{StatusCode: ua.StatusBadRequestTooLarge}
	results, err := inBatches(s, items, new(s.maxMonitor), send, tooLarge)
	if err != nil {
		return err
	}
	for i, result := range results {
		sub.gone[sub.plan.slots[i]] = isGone(result.StatusCode)
		if !isGood(result.StatusCode) {
			sub.fail(sub.plan.slots[i], message.BadValue(statusName(result.StatusCode)))
			sub.refused = sub.refused || !isGone(result.StatusCode)
		}
	}
	return s.checkNow(ctx)
}

// receive takes messages, of which one is due at least every patience.
func (sub *subscription) receive(ctx context.Context, messages <-chan *ua.NotificationMessage, patience time.Duration) error {
	s := sub.plan.session
	silence := time.NewTimer(patience)
	defer silence.Stop()
	began := time.Now()
	searched := began
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.life.Done():
			return context.Cause(s.life)
		case <-silence.C:
			return errors.New("the server has stopped reporting on the subscription")
		case m := <-messages:
			if err := sub.take(m); err != nil {
				return err
			}
		}
		if since := time.Since(searched); since > findAgainAfter || since > findMissingAfter && sub.lacksNodes() {
			if err := sub.checkNodes(ctx); err != nil {
				return err
			}
			searched = time.Now()
		}
		if sub.refused && time.Since(began) > 10*findAgainAfter {
			return errResubscribe
		}
		silence.Reset(patience)
	}
}

func (sub *subscription) lacksNodes() bool {
	return len(sub.plan.slots) < len(sub.read) || slices.Contains(sub.gone, true)
}

// checkNodes returns errResubscribe if a node has come, gone or moved, which servers need not report.
func (sub *subscription) checkNodes(ctx context.Context) error {
	s := sub.plan.session
	fresh, err := sub.makePlan(ctx, s, nil)
	if err != nil {
		return err
	}
	sameNode := func(a, b *ua.ReadValueID) bool { return a.NodeID.Equal(b.NodeID) }
	if !slices.Equal(fresh.slots, sub.plan.slots) || !slices.EqualFunc(fresh.nodes, sub.plan.nodes, sameNode) {
		return errResubscribe
	}
	for i, slot := range fresh.slots {
		if !sub.gone[slot] {
			fresh.nodes[i].AttributeID = ua.AttributeIDNodeClass // which costs the server no access to its equipment
		}
	}
	results, err := s.readChecked(ctx, fresh.nodes, new(s.maxRead))
	if err != nil {
		return err
	}
	for i, result := range results[:len(fresh.slots)] {
		if isGone(result.Status) != sub.gone[fresh.slots[i]] {
			return errResubscribe
		}
	}
	return nil
}
