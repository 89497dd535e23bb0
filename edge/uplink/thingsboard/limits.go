package thingsboard

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tidegate/internal/link"
)

// headroom is the share of each limit that is used, since a link can bunch up what was sent evenly.
const headroom = 0.8

// rates is ThingsBoard's notation for token buckets: "10:1,300:60" is 10 a second and 300 a minute.
type rates []rate

type rate struct{ capacity, seconds float64 }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *rates) UnmarshalText(text []byte) error {
	*r = nil
	for part := range strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == ',' || c == ';' }) {
		left, right, _ := strings.Cut(part, ":")
		capacity, err1 := strconv.ParseUint(strings.TrimSpace(left), 10, 63)
		seconds, err2 := strconv.ParseUint(strings.TrimSpace(right), 10, 63)
		if err1 != nil || err2 != nil || (capacity == 0) != (seconds == 0) {
			return fmt.Errorf("expected count:seconds pairs such as \"10:1,300:60\", not %.40q", text)
		}
		if capacity > 0 {
			*r = append(*r, rate{float64(capacity), float64(seconds)})
		}
	}
	return nil
}

type rateLimit struct {
	Messages  rates `yaml:"messages" json:"messages" doc:"Connects, requests and replies, as count:seconds pairs such as 10:1,300:60."`
	Telemetry rates `yaml:"telemetry" json:"telemetryMessages" doc:"Publications of telemetry and attributes."`
	Points    rates `yaml:"points" json:"telemetryDataPoints" doc:"Values in them."`
}

// sessionLimits is the answer to getSessionLimits.
type sessionLimits struct {
	Payload  int       `json:"maxPayloadSize"`
	InFlight int       `json:"maxInflightMessages"`
	Gateway  rateLimit `json:"rateLimits"`
	Devices  rateLimit `json:"gatewayRateLimits"`
}

// cost is what a publication takes from a budget, by meter.
type cost [3]int

const (
	messagesMeter = iota
	telemetryMeter
	pointsMeter
)

var oneMessage = cost{messagesMeter: 1}

func dataCost(points int) cost { return cost{telemetryMeter: 1, pointsMeter: points} }

type bucket struct {
	rate
	meter  int
	tokens float64
}

func (b *bucket) size() float64      { return max(1, math.Floor(b.capacity*headroom)) }
func (b *bucket) perSecond() float64 { return b.capacity * headroom / b.seconds }

// Limits that the server does not report, such as a tenant's, show only as
// refusals. Each raises a strain, and each step of that halves the pace.
const (
	maxStrain   = 8
	strainPause = 10 * time.Millisecond
	strainDecay = 2 * time.Minute
)

// strain slows down either data or all other messages, which the server meters apart.
type strain struct {
	level   int
	changed time.Time
	next    time.Time // nothing goes before then
}

func (s *strain) raise(steps int, now time.Time) {
	s.level = min(s.level+steps, maxStrain)
	s.changed = now
}

func (s *strain) decay(now time.Time) {
	if s.level > 0 && now.Sub(s.changed) > strainDecay {
		s.raise(-1, now)
	}
}

// pause is the time to leave after a publication of that cost.
func (s *strain) pause(c cost, messageGap time.Duration) time.Duration {
	switch {
	case c[messagesMeter] > 0:
		return time.Duration(c[messagesMeter]) * messageGap << s.level
	case s.level > 0:
		return strainPause << s.level
	default:
		return 0
	}
}

// budget mirrors the server's buckets for the gateway or for its children. Like them it outlasts connections.
type budget struct {
	timing *timing

	mu       sync.Mutex
	buckets  []bucket
	filled   time.Time
	data     strain
	messages strain
	sizes    sizes
}

// sizes finds how many points a publication may have. Smaller ones help only
// where a slower pace does not: when nothing near the refused size is ever taken.
type sizes struct {
	ceiling int // 0 for none
	changed time.Time
	// The largest since the last refusal.
	sent, accepted int
}

func (s *sizes) refused(now time.Time) {
	if s.accepted*2 < s.sent {
		s.ceiling = max(1, s.sent/2)
		s.changed = now
	}
	s.sent = 0
	s.accepted = 0
}

func (s *sizes) decay(now time.Time) {
	if s.ceiling > 0 && now.Sub(s.changed) > strainDecay {
		s.ceiling = min(2*s.ceiling, math.MaxInt32/2)
		s.changed = now
	}
}

// accepted notes that the server has taken a publication of that cost.
func (b *budget) accepted(c cost) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sizes.accepted = max(b.sizes.accepted, c[pointsMeter])
}

func (b *budget) strainFor(c cost) *strain {
	if c[messagesMeter] > 0 {
		return &b.messages
	}
	return &b.data
}

// set replaces the limits. Buckets that stay keep their level.
func (b *budget) set(limits ...rateLimit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refill(time.Now())
	var next []bucket
	for _, limit := range limits {
		for meter, list := range [...]rates{limit.Messages, limit.Telemetry, limit.Points} {
			for _, r := range list {
				fresh := bucket{rate: r, meter: meter}
				i := slices.IndexFunc(b.buckets, func(old bucket) bool { return old.rate == r && old.meter == meter })
				if i >= 0 {
					fresh = b.buckets[i]
				} else {
					fresh.tokens = fresh.size()
					if meter == messagesMeter {
						fresh.tokens = max(0, fresh.tokens-handshakeMessages)
					}
				}
				next = append(next, fresh)
			}
		}
	}
	b.buckets = next
}

func (b *budget) refill(now time.Time) {
	for i := range b.buckets {
		k := &b.buckets[i]
		k.tokens = min(k.size(), k.tokens+now.Sub(b.filled).Seconds()*k.perSecond())
	}
	b.filled = now
	b.data.decay(now)
	b.messages.decay(now)
	b.sizes.decay(now)
}

// spend waits until every bucket has room for c, and takes it.
func (b *budget) spend(ctx context.Context, c cost) error {
	for {
		wait := b.try(c)
		if wait <= 0 {
			return nil
		}
		if !link.Sleep(ctx, wait) {
			return context.Cause(ctx)
		}
	}
}

// try takes c, or says how long that must wait.
func (b *budget) try(c cost) (wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.refill(now)
	strain := b.strainFor(c)
	wait = strain.next.Sub(now)
	for _, k := range b.buckets {
		if short := min(float64(c[k.meter]), k.size()) - k.tokens; short > 0 && c[k.meter] > 0 {
			wait = max(wait, time.Duration(min(short/k.perSecond(), 60)*float64(time.Second))+time.Millisecond)
		}
	}
	if wait <= 0 {
		for i := range b.buckets {
			b.buckets[i].tokens -= float64(c[b.buckets[i].meter])
		}
		b.sizes.sent = max(b.sizes.sent, c[pointsMeter])
		strain.next = now.Add(strain.pause(c, b.timing.message))
	}
	return wait
}

// maxPoints is the most values that one publication can ever get through.
func (b *budget) maxPoints() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := float64(math.MaxInt32)
	if b.sizes.ceiling > 0 {
		limit = float64(b.sizes.ceiling)
	}
	for _, k := range b.buckets {
		if k.meter == pointsMeter {
			limit = min(limit, k.size())
		}
	}
	return int(limit)
}

// refused notes that the server had less room for c than the budget thought.
func (b *budget) refused(c cost) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refill(time.Now())
	for i := range b.buckets {
		b.buckets[i].tokens = min(b.buckets[i].tokens, 0)
	}
	steps := 1
	if c[messagesMeter] > 0 {
		steps = 2 // each try costs a connection, whose end takes a token for every child
	} else {
		b.sizes.refused(b.filled)
	}
	b.strainFor(c).raise(steps, b.filled)
}
