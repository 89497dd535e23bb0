package buffer

import (
	"fmt"
	"log/slog"
	"os"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// View is a buffer as it was found on disk. It writes nothing and takes no
// lock, so it works beside a running daemon and on a card mounted read-only.
type View struct {
	buffer *Buffer
	found  findings
}

// Inspect reads the buffer under stateDir.
func Inspect(stateDir string) (*View, error) {
	b, found, err := load(stateDir, slog.New(slog.DiscardHandler), clock.Now)
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(b.dir); absent(err) {
		return nil, fmt.Errorf("%s holds no buffer; is it a state_dir?", stateDir)
	} else if err != nil {
		return nil, err
	}
	return &View{b, found}, b.unlisted
}

// Stats describes the backlog.
func (v *View) Stats() Stats { return v.buffer.Stats() }

// Each calls use with the messages that some uplink has yet to acknowledge,
// high lane first, or else with those that were set aside. damaged is about how
// many it could not read.
func (v *View) Each(setAside bool, use func(*message.Message) error) (damaged int64, _ error) {
	b := v.buffer
	logs := message.BufferLanes[:]
	if setAside {
		logs = []message.Lane{aside}
	}
	for _, id := range logs {
		l := b.lanes[id]
		r := new(reader)
		for _, t := range v.found.torn {
			if t.lane == l && t.truncated {
				damaged += max(1, int64(t.newest.count)-t.segment.Count)
			}
		}
		for after := l.floor; after < l.newest; {
			e, err := b.readAfter(r, l, after)
			if err != nil {
				return damaged, err
			}
			for _, m := range e.messages {
				if err := use(b.dated(m)); err != nil {
					return damaged, err
				}
			}
			after = e.through
			damaged += e.lost.Count
		}
	}
	return damaged, nil
}
