package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	// payloadBytes is the size at which an array of records is closed. One record may be larger.
	payloadBytes = 512 << 10
	// headerRoom is what the headers may take of NATS's limit on a message.
	headerRoom = 4 << 10
	// patience is how long JetStream may be away, as in an election, before gateways are told.
	patience = 20 * time.Second
)

// refusal is why a block can never be stored.
type refusal struct{ error }

var payloads = sync.Pool{New: func() any { return new([]byte) }}

// publisher stores one gateway's records, each exactly once.
//
// Every message carries the gateway's positions in a header, so records and
// position are stored in one step. It is stored only if the gateway's previous
// message is the one whose positions the publisher went by. A late write from
// another hub, or one of its own that timed out, thus fails or is found.
type publisher struct {
	fleet   *Fleet
	gateway string
	filter  string // matches all of the gateway's messages
	counts  *counts
	// authorize fails if the gateway may not write under this name.
	authorize func() error

	positions positions
	past      *past   // a copy of the registry's, held only while epochs are changing
	previous  uint64  // the stream's sequence number for the gateway's last message
	chapter   chapter // that of the same message
	current   bool    // these have been read, and no write has failed since
}

// refresh reads the positions. Those in hand stand if the gateway's messages have all aged out.
func (p *publisher) refresh(ctx context.Context) error {
	m, err := last(ctx, p.fleet.data, p.filter)
	if err != nil {
		return err
	}
	if m.Header.Get(fenceHeader) != "" {
		if err := p.authorize(); err != nil {
			return err
		}
	}
	if stored, ok := parsePositions(m.Header); ok {
		p.positions = stored
	}
	p.past = nil
	p.previous = m.Sequence
	p.chapter, _ = chapterOf(m)
	p.current = true
	return nil
}

// store returns once JetStream holds all of a block's messages. It reports how many bytes it published.
func (p *publisher) store(ctx context.Context, messages []*message.Message) (bytes int, _ error) {
	progress := time.Now()
	failures := 0
	for len(messages) > 0 {
		n, size, err := p.storeSome(ctx, messages)
		messages = messages[n:]
		bytes += size
		if err == nil {
			progress = time.Now()
			failures = 0
			continue
		}
		if _, final := errors.AsType[refusal](err); final || ctx.Err() != nil {
			return bytes, err
		}
		p.current = false
		p.counts.publishErrors.Add(1)
		if time.Since(progress) > patience || !link.Sleep(ctx, time.Duration(failures)*100*time.Millisecond) {
			return bytes, err
		}
		failures++
	}
	return bytes, nil
}

// storeSome drops the first message if it is a repeat, and otherwise publishes
// it with those that can share its array. It returns how many it dealt with.
func (p *publisher) storeSome(ctx context.Context, messages []*message.Message) (n, bytes int, _ error) {
	if !p.current {
		if err := p.refresh(ctx); err != nil {
			return 0, 0, err
		}
	}
	first := messages[0]
	at, err := p.position(ctx, first)
	if err != nil {
		return 0, 0, err
	}
	if first.Seq <= at.Seq {
		p.counts.duplicates.Add(1)
		return 1, 0, nil
	}
	if err := p.fleet.writers.Acquire(ctx, 1); err != nil {
		return 0, 0, err
	}
	defer p.fleet.writers.Release(1)
	buffer := payloads.Get().(*[]byte)
	defer payloads.Put(buffer)
	limit := p.limit()
	if other := slices.IndexFunc(messages, func(m *message.Message) bool { return leaf(m) != leaf(first) }); other >= 0 {
		messages = messages[:other]
	}
	*buffer, n = message.AppendArray((*buffer)[:0], messages, min(limit, payloadBytes))
	if len(*buffer) > limit {
		return 0, 0, refusal{fmt.Errorf("a record of %d bytes as JSON is over NATS's limit of %d", len(*buffer), limit)}
	}
	values := 0
	for _, m := range messages[:n] {
		at.Seq = m.Seq
		values += len(m.Values)
	}
	next, err := p.advance(ctx, at)
	if err != nil {
		return 0, 0, err
	}
	chapter := p.chapter.with(messages[:n], p.previous, time.Now())
	header := next.header()
	header.Set(timesHeader, chapter.header())
	sequence, err := p.fleet.publishAfter(ctx, &nats.Msg{
		Subject: Subject(p.gateway, leaf(first)),
		Header:  header,
		Data:    *buffer,
	}, p.filter, p.previous)
	if err != nil {
		return 0, 0, err
	}
	p.positions = next
	p.previous = sequence
	p.chapter = chapter
	p.counts.published(n, values, len(*buffer))
	return n, len(*buffer), nil
}

// position is how far m's epoch and lane have been stored.
func (p *publisher) position(ctx context.Context, m *message.Message) (position, error) {
	if at, known := p.positions.of(m); known {
		return at, nil
	}
	if p.past == nil {
		entry, _, err := Read[past](ctx, p.fleet, pastOf, p.gateway)
		if err != nil {
			return position{}, err
		}
		p.past = &entry
	}
	at, _ := p.past.Positions.of(m)
	return at, nil
}

// advance returns the positions for the next header. Those that it has no room for are put in the registry first.
func (p *publisher) advance(ctx context.Context, at position) (positions, error) {
	next := p.positions.with(at)
	if len(next) <= livePositions {
		p.past = nil
		return next, nil
	}
	err := Update(ctx, p.fleet, pastOf, p.gateway, func(entry *past) error {
		entry.add(next[livePositions:])
		p.past = entry
		return nil
	})
	return next[:livePositions], err
}

// limit is the largest payload that NATS and the stream take.
func (p *publisher) limit() int {
	limit := int(p.fleet.nc.MaxPayload())
	if stream := int(p.fleet.data.CachedInfo().Config.MaxMsgSize); stream > 0 {
		limit = min(limit, stream)
	}
	return max(limit-headerRoom, limit/2)
}

func leaf(m *message.Message) string {
	if m.Schema.Type == message.Telemetry {
		return telemetry
	}
	return events
}
