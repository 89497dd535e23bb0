package hub

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/nats-io/nats.go"

	"tidegate/internal/message"
)

const (
	positionHeader = "Tidegate-Position"
	// livePositions is how many go in each message's header. A running gateway has
	// one for each lane, one for its alarm events and one for its lists of alarms.
	livePositions = 4
	// pastPositions is how many the registry keeps. Each start of a gateway leaves up to livePositions behind.
	pastPositions = 4096
)

// position is how far one epoch and lane of a gateway has been stored.
type position struct {
	Epoch message.Epoch `json:"epoch"`
	Lane  message.Lane  `json:"lane"`
	Seq   uint64        `json:"seq"`
}

func (at position) sameRun(other position) bool {
	return at.Epoch == other.Epoch && at.Lane == other.Lane
}

// positions are a gateway's, the one that moved last coming first. They are immutable.
type positions []position

// of returns the position of m's epoch and lane, which is 0 if it is not known.
func (p positions) of(m *message.Message) (_ position, known bool) {
	start := position{Epoch: m.Epoch, Lane: m.Lane}
	if i := slices.IndexFunc(p, start.sameRun); i >= 0 {
		return p[i], true
	}
	return start, false
}

// with puts at first. A position never goes back.
func (p positions) with(at position) positions {
	next := positions{at}
	for _, old := range p {
		if old.sameRun(at) {
			next[0].Seq = max(at.Seq, old.Seq)
		} else {
			next = append(next, old)
		}
	}
	return next
}

func (p positions) header() nats.Header {
	data, _ := json.Marshal(p)
	return nats.Header{positionHeader: {string(data)}}
}

func parsePositions(header nats.Header) (p positions, ok bool) {
	err := json.Unmarshal([]byte(header.Get(positionHeader)), &p)
	return p, err == nil
}

// past is a gateway's entry in the registry for the positions that have left the header.
// They tell the repeats in a backlog that spans many starts, or that comes from a backup.
type past struct {
	Positions positions `json:"positions"`
}

func (p *past) add(retired positions) {
	for _, at := range slices.Backward(retired) {
		p.Positions = p.Positions.with(at)
	}
	p.Positions = p.Positions[:min(len(p.Positions), pastPositions)]
}

// livePositions are those that a session would begin with. sequence is that of the gateway's last message.
func (f *Fleet) livePositions(ctx context.Context, gateway string) (_ positions, sequence uint64, _ error) {
	m, err := last(ctx, f.data, Subject(gateway, "*"))
	if err != nil {
		return nil, 0, err
	}
	if stored, ok := parsePositions(m.Header); ok {
		return stored, m.Sequence, nil
	}
	p, _, err := Read[presence](ctx, f, presenceOf, gateway)
	return p.Positions, m.Sequence, err
}

func (f *Fleet) addToPast(ctx context.Context, gateway string, more positions) error {
	if len(more) == 0 {
		return nil
	}
	return Update(ctx, f, pastOf, gateway, func(p *past) error {
		p.add(more)
		return nil
	})
}

// copyPositions has the records that are stored under one name count as repeats under another.
func (f *Fleet) copyPositions(ctx context.Context, from, to string) error {
	live, _, err := f.livePositions(ctx, from)
	if err != nil {
		return err
	}
	earlier, _, err := Read[past](ctx, f, pastOf, from)
	if err != nil {
		return err
	}
	return f.addToPast(ctx, to, slices.Concat(live, earlier.Positions))
}
