package modbusserver

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// source is the points that a map takes from one device, all as of one moment.
type source struct {
	device string
	points []*point
	names  []string // of the points

	lastRead uint64
	entry    *catalog.Entry // that the points were last matched with
	version  catalog.Version
	until    int64 // when the first value goes stale, on the monotonic clock
}

// point is an entry of a map, with its value.
type point struct {
	*pointConfig
	source     *source
	start, end int
	reach      int // the highest end of this point and those before it in its table

	// These follow the device's config.
	kind    drivers.Kind
	staleAt time.Duration

	value    message.Value
	unusable error    // why value must not be served
	contents []uint16 // value as it is served; nil until that is asked for
	unfit    error    // why value has no such form
}

func (p *point) String() string { return p.device + "/" + p.name }

func (s *source) add(c *pointConfig) *point {
	p := &point{pointConfig: c, source: s, start: c.Start(), end: c.End()}
	s.points = append(s.points, p)
	s.names = append(s.names, c.name)
	return p
}

// refresh brings the points up to date. That costs little unless a value has come or gone stale.
func (s *source) refresh(devices *catalog.Catalog) {
	device, found := devices.Device(s.device)
	if !found {
		s.entry = nil
		for _, p := range s.points {
			p.unusable = latest.ErrNoValue
		}
		return
	}
	now := clock.Now().Mono
	version := device.Version()
	if device.Entry == s.entry && version == s.version && now < s.until {
		return
	}
	if device.Entry != s.entry {
		s.match(device.Entry)
	}
	s.version = version
	s.until = math.MaxInt64
	const anyAge = math.MaxInt64 // each point has its own
	for i, reading := range device.Fresh(anyAge, s.names...) {
		p := s.points[i]
		p.take(reading)
		if p.unusable == nil {
			s.until = min(s.until, now+(p.staleAt-reading.Age).Milliseconds())
		}
	}
}

// match takes from a device's config what its points are and how often they are polled.
func (s *source) match(entry *catalog.Entry) {
	s.entry = entry
	declared := map[string]drivers.Point{}
	for _, p := range entry.Points {
		declared[p.Name] = p
	}
	for _, p := range s.points {
		p.kind = declared[p.name].Kind
		p.staleAt = cmp.Or(p.maxAge, entry.MaxAge(p.name))
	}
}

func (p *point) take(reading catalog.Reading) {
	p.unusable = reading.Err
	if reading.Err == nil && reading.Age > p.staleAt {
		p.unusable = fmt.Errorf("the value is over %v old", p.staleAt)
	}
	if reading.Value != p.value {
		p.value = reading.Value
		p.contents = nil
	}
}

// current returns the contents of the point's addresses as of the last refresh, or why there are none.
func (p *point) current() ([]uint16, error) {
	if p.unusable != nil {
		return nil, p.unusable
	}
	if p.contents == nil {
		p.contents, p.unfit = p.Show(p.value)
	}
	return p.contents, p.unfit
}
