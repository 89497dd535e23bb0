package modbusserver

import (
	"context"
	"slices"
	"sort"
	"sync"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/register"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/internal/message"
)

// mapUnit answers from the latest values, and never waits for a device to read.
type mapUnit struct {
	*unitConfig
	catalog *catalog.Catalog
	tables  [modbus.Input + 1][]*point // each by address
	sources []*source

	mu    sync.Mutex // over what changes in the points and sources
	reads uint64     // counts them, so that each looks at a source once
}

func newMapUnit(c *unitConfig, devices *catalog.Catalog) *mapUnit {
	u := &mapUnit{unitConfig: c, catalog: devices}
	byDevice := map[string]*source{}
	for _, config := range c.points {
		s := byDevice[config.device]
		if s == nil {
			s = &source{device: config.device}
			byDevice[config.device] = s
			u.sources = append(u.sources, s)
		}
		p := s.add(config)
		before := u.tables[p.Table()]
		p.reach = p.end
		if len(before) > 0 {
			p.reach = max(p.end, before[len(before)-1].reach)
		}
		u.tables[p.Table()] = append(before, p)
	}
	return u
}

// covered returns the points of a request. It refuses one that has only a part of a value,
// since a client would put that together with a part of another moment.
func (u *mapUnit) covered(r *wire.Request, gapsAllowed bool) ([]*point, error) {
	table := tableOf(r)
	all := u.tables[table]
	end := r.Address + r.Count
	first := sort.Search(len(all), func(i int) bool { return all[i].reach > r.Address })
	next := r.Address // the first address that no point so far has
	last := first
	for ; last < len(all) && all[last].start < end; last++ {
		p := all[last]
		if p.start < r.Address || p.end > end {
			return nil, refuse(wire.IllegalAddress, "it has only a part of %v, at %v", p, p.Slot)
		}
		if p.start > next && !gapsAllowed {
			break
		}
		next = max(next, p.end)
	}
	if next < end && !gapsAllowed || last == first {
		return nil, refuse(wire.IllegalAddress, "the map has nothing at %v %d", table, next)
	}
	return all[first:last], nil
}

func (u *mapUnit) read(x *exchange, data []byte) ([]byte, error) {
	points, err := u.covered(&x.Request, u.zeroGaps)
	if err != nil {
		return nil, err
	}
	bits := tableOf(&x.Request).Bits()
	size := 2 * x.Count
	if bits {
		size = (x.Count + 7) / 8
	}
	data = data[:size]
	clear(data)

	u.mu.Lock()
	defer u.mu.Unlock()
	u.reads++
	for _, p := range points {
		if p.source.lastRead != u.reads {
			p.source.lastRead = u.reads
			p.source.refresh(u.catalog)
		}
		contents, err := p.current()
		if err != nil && p.sentinel == nil {
			return nil, refuse(wire.DeviceFailure, "%v: %w", p, err)
		}
		if err != nil {
			contents = p.sentinel
		}
		for i, v := range contents {
			at := p.start - x.Address + i
			if bits {
				data[at/8] |= byte(v) << (at % 8)
			} else {
				data[2*at] |= byte(v >> 8)
				data[2*at+1] |= byte(v)
			}
		}
	}
	return data, nil
}

func (u *mapUnit) plan(_ context.Context, r *wire.Request) (writes []pointWrite, _ error) {
	points, err := u.covered(r, false)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(points, func(p *point) bool { return !p.writable }); i >= 0 {
		return nil, refuse(wire.IllegalAddress, "%v, at %v, does not have `writable: true`", points[i], points[i].Slot)
	}
	for _, p := range points {
		value, err := p.Value(r.Values[p.start-r.Address : p.end-r.Address])
		if err != nil {
			return nil, refuse(wire.IllegalValue, "%v: %w", p, err)
		}
		params := command.WriteParams{Device: p.device, Point: p.name, Value: asKind(value, u.kindOf(p))}
		writes = append(writes, pointWrite{WriteParams: params})
	}
	return writes, nil
}

func (u *mapUnit) kindOf(p *point) drivers.Kind {
	u.mu.Lock()
	defer u.mu.Unlock()
	p.source.refresh(u.catalog)
	return p.kind
}

// asKind lets a coil set a number, and a register of 0 or 1 a bool.
func asKind(v message.Value, kind drivers.Kind) message.Value {
	on, err := register.Bool(v)
	switch {
	case err != nil:
		return v
	case kind == drivers.Bool:
		return message.BoolValue(on)
	case kind == drivers.Number && v.Kind() == message.Bool:
		return message.UintValue(v.Bits())
	}
	return v
}

// eachUnserved calls found for the points that have no value to serve. unfit says that the map is at fault.
func (u *mapUnit) eachUnserved(found func(p *point, why error, unfit bool)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, s := range u.sources {
		s.refresh(u.catalog)
		for _, p := range s.points {
			if _, err := p.current(); err != nil {
				found(p, err, p.unusable == nil)
			}
		}
	}
}
