//go:build !slim

package can

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
)

// anyAddress matches every J1939 source or destination.
const anyAddress = -1

// match says which frames carry a message.
type match struct {
	id uint32 // with the flag of an extended one; unused for J1939

	isJ1939     bool
	pgn         j1939.PGN
	source      int
	destination int
	preferred   int // the source to keep to if several send it, which is the DBC file's
}

func byID(id uint32, extended bool) match {
	if extended {
		id |= unix.CAN_EFF_FLAG
	}
	return match{id: id}
}

func byPGN(pgn j1939.PGN, source int) match {
	return match{isJ1939: true, pgn: pgn, source: source, destination: anyAddress, preferred: anyAddress}
}

func (m match) String() string {
	switch {
	case !m.isJ1939:
		return "id 0x" + idText(m.id)
	case m.source == anyAddress:
		return fmt.Sprint("PGN ", m.pgn)
	}
	return fmt.Sprint("PGN ", m.pgn, " from source ", m.source)
}

// lacksSource reports whether it is a J1939 message whose sender the settings leave open.
func (m match) lacksSource() bool { return m.isJ1939 && m.source == anyAddress }

// takes reports whether a message of the right PGN has the right addresses.
func (m match) takes(h j1939.Header) bool {
	return (m.source == anyAddress || m.source == int(h.Source)) &&
		(m.destination == anyAddress || m.destination == int(h.Destination))
}

// filter lets the kernel pass the message's frames, and no remote frames, which have no data.
func (m match) filter() unix.CanFilter {
	const flags = unix.CAN_EFF_FLAG | unix.CAN_RTR_FLAG
	switch {
	case m.isJ1939:
		f := unix.CanFilter{Id: unix.CAN_EFF_FLAG | uint32(m.pgn)<<8, Mask: flags | m.pgn.Mask()}
		if m.source != anyAddress {
			f.Id |= uint32(m.source)
			f.Mask |= 0xFF
		}
		return f
	case m.id&unix.CAN_EFF_FLAG != 0:
		return unix.CanFilter{Id: m.id, Mask: flags | unix.CAN_EFF_MASK}
	}
	return unix.CanFilter{Id: m.id, Mask: flags | unix.CAN_SFF_MASK}
}

// stream is the frames of one message.
type stream struct {
	match
	index   int
	timeout time.Duration
	pages   []*page
}

// page is those frames of a stream that have the same signals. Without a multiplexer that is all of them.
type page struct {
	stream *stream
	index  int // among all those of the device
	when   []dbc.Condition
}

type pageKey struct {
	stream *stream
	when   string
}

// pageFor finds or adds a page, and its stream.
func (b *builder) pageFor(m match, cycle time.Duration, when []dbc.Condition) *page {
	st := b.streamIndex[m]
	if st == nil {
		st = &stream{match: m, index: len(b.streams)}
		b.streamIndex[m] = st
		b.streams = append(b.streams, st)
		if m.isJ1939 {
			b.byPGN[m.pgn] = append(b.byPGN[m.pgn], st)
		} else {
			b.byID[m.id] = append(b.byID[m.id], st)
		}
	}
	st.timeout = cmp.Or(b.Timeout, max(st.timeout, defaultTimeout, 3*cycle))
	key := pageKey{st, fmt.Sprint(when)}
	p := b.pageIndex[key]
	if p == nil {
		p = &page{stream: st, index: b.pages, when: when}
		b.pages++
		b.pageIndex[key] = p
		st.pages = append(st.pages, p)
	}
	return p
}

// sourceOr returns the address that a point or else its device gives.
func (s *spec) sourceOr(own *int) int { return *cmp.Or(own, s.Source, new(anyAddress)) }

// filters lists what the kernel must pass for the device.
func (s *spec) filters() (filters []unix.CanFilter) {
	sources := map[int]bool{}
	for _, st := range s.streams {
		filters = append(filters, st.filter())
		if st.isJ1939 {
			sources[st.source] = true
		}
	}
	if sources[anyAddress] {
		filters = append(filters, byPGN(j1939.EEC1, anyAddress).filter())
	}
	if s.faults {
		filters = append(filters, byPGN(j1939.DM1, s.sourceOr(nil)).filter())
		sources[s.sourceOr(nil)] = true
	}
	for source := range sources {
		filters = append(filters, byPGN(j1939.Announcement, source).filter(), byPGN(j1939.Packet, source).filter())
	}
	for _, f := range s.fields {
		if f.out != nil {
			filters = append(filters, match{id: f.out.id}.filter()) // for its echo
		}
	}
	return filters
}
