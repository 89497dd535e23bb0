//go:build !slim

package opcua

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/ua"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// How long it is until a device looks for its nodes again.
const (
	findMissingAfter = 5 * time.Second
	findAgainAfter   = time.Minute
)

type device struct {
	*spec
	feed    *drivers.Feed
	server  *server
	release func()
	plan    atomic.Pointer[plan]
}

// plan is where a device's points are in one session. It is immutable but for batch.
type plan struct {
	session *session
	expires time.Time         // zero if it holds for the whole session
	nodes   []*ua.ReadValueID // one for each of slots, and then healthNodes
	slots   []int
	missing []message.Value // by slot: Bad for each point that has no node
	batch   atomic.Int64    // nodes in a request
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &device{spec: s, feed: feed}
	d.server, d.release = drivers.Share(host, s.key, func() *server { return newServer(&s.access, host.Home, host.Trace) })
	return d
}

func (d *device) Close() { d.release() }

func (d *device) Run(ctx context.Context) {
	if d.Subscribe && len(d.read) > 0 {
		d.follow(ctx)
		return
	}
	d.feed.Poll(ctx, d.poll, func(ctx context.Context) (*message.Message, error) {
		m, err := d.Read(ctx)
		switch {
		case err != nil:
			return nil, err
		case len(d.read) == 0:
			d.feed.Heard()
		default:
			d.feed.Report(m, d.attributes)
		}
		return nil, nil
	})
}

func (d *device) Read(ctx context.Context) (*message.Message, error) {
	s, err := d.server.session(ctx)
	if err != nil {
		return nil, err
	}
	d.feed.Progress()
	p := d.plan.Load()
	if p == nil || p.session != s || !p.expires.IsZero() && time.Now().After(p.expires) {
		p, err = d.makePlan(ctx, s, p)
		if err != nil {
			return nil, err
		}
		d.plan.Store(p)
	}
	batch := int(p.batch.Load())
	results, err := s.readChecked(ctx, p.nodes, &batch)
	if err != nil {
		return nil, err
	}
	p.batch.Store(int64(batch))
	values := slices.Clone(p.missing)
	for i, result := range results {
		slot := p.slots[i]
		values[slot] = d.read[slot].decode(result)
		if isGone(result.Status) && d.read[slot].path != nil {
			d.hastenSearch(p)
		}
	}
	return d.feed.Message(d.schema, values), nil
}

// hastenSearch drops a plan that has a path to a node that has gone, unless it has only just been made.
func (d *device) hastenSearch(p *plan) {
	if time.Until(p.expires) < findAgainAfter-findMissingAfter {
		d.plan.CompareAndSwap(p, nil)
	}
}

func isGone(status ua.StatusCode) bool { return withoutFlags(status) == ua.StatusBadNodeIDUnknown }

// makePlan finds the nodes. before is the plan that it replaces, or nil.
func (d *device) makePlan(ctx context.Context, s *session, before *plan) (*plan, error) {
	p := &plan{session: s, missing: make([]message.Value, len(d.read))}
	p.batch.Store(int64(s.maxRead))
	if before != nil && before.session == s {
		p.batch.Store(before.batch.Load())
	}
	f := finder{session: s, progress: d.feed.Progress}
	for slot, point := range d.read {
		node, err := f.find(ctx, point)
		switch {
		case errors.As(err, new(notFound)):
			p.missing[slot] = message.BadValue(err.Error())
			p.expires = time.Now().Add(findMissingAfter)
			continue
		case err != nil:
			return nil, err
		case point.path != nil && p.expires.IsZero():
			p.expires = time.Now().Add(findAgainAfter)
		}
		p.nodes = append(p.nodes, attributeOf(node, ua.AttributeIDValue))
		p.slots = append(p.slots, slot)
	}
	p.nodes = append(p.nodes, healthNodes()...)
	return p, nil
}
