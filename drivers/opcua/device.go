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
	sources drivers.Sources
	release func()
	plan    atomic.Pointer[plan]
}

// plan is where a device's points are in one session. It is immutable but for batch.
type plan struct {
	session *session
	expires time.Time         // zero if it holds for the whole session
	nodes   []*ua.ReadValueID // the value for each of slots, the name for each that has a path, and healthNodes
	slots   []int
	missing []message.Value // by slot: Bad for each point that has no node
	batch   atomic.Int64    // nodes in a request
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &device{spec: s, feed: feed, sources: host.Sources(feed.Name())}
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
	if p != nil && p.session == s && (p.expires.IsZero() || time.Now().Before(p.expires)) {
		values, moved, err := d.readPlan(ctx, p)
		if err != nil {
			return nil, err
		}
		if !moved {
			return d.feed.Message(d.schema, values), nil
		}
	}
	p, err = d.makePlan(ctx, s, p)
	if err != nil {
		return nil, err
	}
	d.plan.Store(p)
	values, _, err := d.readPlan(ctx, p)
	if err != nil {
		return nil, err
	}
	return d.feed.Message(d.schema, values), nil
}

// readPlan also reports whether a node that was found by its path has gone or has another name.
// A download to a PLC may give its id to another node, and then no path's id can be relied on.
func (d *device) readPlan(ctx context.Context, p *plan) (values []message.Value, moved bool, _ error) {
	batch := int(p.batch.Load())
	results, err := p.session.readChecked(ctx, p.nodes, &batch)
	if err != nil {
		return nil, false, err
	}
	p.batch.Store(int64(batch))
	values = slices.Clone(p.missing)
	names := results[len(p.slots):]
	for i, slot := range p.slots {
		point := d.read[slot]
		values[slot] = point.decode(results[i])
		if len(point.path) == 0 {
			continue
		}
		name, _ := names[0].Value.Value().(*ua.QualifiedName)
		if isGone(names[0].Status) || name != nil && name.Name != point.path[len(point.path)-1] {
			values[slot] = message.BadValue("the node has moved")
			moved = true
		}
		names = names[1:]
	}
	return values, moved, nil
}

// makePlan finds the nodes. before is the plan that it replaces, or nil.
func (d *device) makePlan(ctx context.Context, s *session, before *plan) (*plan, error) {
	p := &plan{session: s, missing: make([]message.Value, len(d.read))}
	p.batch.Store(int64(s.maxRead))
	if before != nil && before.session == s {
		p.batch.Store(before.batch.Load())
	}
	f := finder{session: s, sources: d.sources, progress: d.feed.Progress}
	var names []*ua.ReadValueID
	for slot, point := range d.read {
		node, err := f.find(ctx, point)
		switch {
		case errors.As(err, new(notFound)):
			p.missing[slot] = message.BadValue(err.Error())
			p.expires = time.Now().Add(findMissingAfter)
			continue
		case err != nil:
			return nil, err
		case len(point.path) > 0:
			names = append(names, attributeOf(node, ua.AttributeIDBrowseName))
		}
		p.nodes = append(p.nodes, attributeOf(node, ua.AttributeIDValue))
		p.slots = append(p.slots, slot)
	}
	if names != nil && p.expires.IsZero() {
		p.expires = time.Now().Add(findAgainAfter)
	}
	p.nodes = slices.Concat(p.nodes, names, healthNodes())
	return p, nil
}
