//go:build !slim

package can

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
	"tidegate/internal/message"
)

// sample is the latest frame of a page.
type sample struct {
	data   []byte
	at     time.Time // zero if none has come
	polled bool      // a poll has reported it
}

// take keeps a frame for the next poll. The caller holds the bus's lock.
func (d *device) take(f *frame) {
	for _, st := range d.byID[f.id] {
		d.keep(st, f.payload(), f.at)
	}
	if !d.usesJ1939 || f.id&unix.CAN_EFF_FLAG == 0 {
		return
	}
	h := j1939.Split(f.id)
	if h.PGN != j1939.Announcement && h.PGN != j1939.Packet {
		d.takeJ1939(h, f.payload(), f.at)
		return
	}
	whole, err := d.assembler.Take(h, f.payload(), f.at)
	if err != nil {
		d.feed.Reject(err)
	}
	if whole != nil {
		d.takeJ1939(whole.Header, whole.Data, f.at)
	}
}

func (d *device) takeJ1939(h j1939.Header, data []byte, at time.Time) {
	if h.PGN == j1939.EEC1 {
		d.senders.noteEngine(h.Source)
	}
	for _, st := range d.byPGN[h.PGN] {
		if st.takes(h) {
			d.keepFrom(h.Source, st, data, at)
		}
	}
	if d.wantsFaults(h) {
		d.hear(at, cmp.Or(d.Timeout, defaultTimeout))
		d.takeFaults(h.Source, data)
	}
}

func (s *spec) wantsFaults(h j1939.Header) bool {
	return s.faults && h.PGN == j1939.DM1 && (s.Source == nil || *s.Source == int(h.Source))
}

func (s *spec) wants(h j1939.Header) bool {
	return s.wantsFaults(h) || slices.ContainsFunc(s.byPGN[h.PGN], func(st *stream) bool { return st.takes(h) })
}

func (d *device) keepFrom(source byte, st *stream, data []byte, at time.Time) {
	keep, replaces := d.senders.admit(st, source)
	if replaces {
		for _, p := range st.pages {
			d.samples[p.index].at = time.Time{}
		}
	}
	if keep {
		d.keep(st, data, at)
	}
}

func (d *device) keep(st *stream, data []byte, at time.Time) {
	d.hear(at, st.timeout)
	for _, p := range st.pages {
		if dbc.Selects(p.when, data) {
			s := &d.samples[p.index]
			s.data = append(s.data[:0], data...)
			s.at = at
			s.polled = false
		}
	}
}

// current returns a field's sample, or nil if that has expired.
func (d *device) current(f *field, now time.Time) *sample {
	s := &d.samples[f.page.index]
	if s.at.IsZero() || now.Sub(s.at) > f.page.stream.timeout {
		return nil
	}
	return s
}

func (d *device) value(f *field, s *sample) message.Value {
	if clash := d.senders.use(f.page.stream); clash.Kind() == message.Bad {
		return clash
	}
	return f.decode(s.data)
}

func (d *device) missing(f *field) message.Value {
	st := f.page.stream
	if f.page.when != nil {
		return message.BadValue(fmt.Sprintf("no frame with %v and this multiplexer value in the last %v", st.match, st.timeout))
	}
	reason := fmt.Sprintf("no frame with %v in the last %v", st.match, st.timeout)
	if st.isJ1939 && d.samples[f.page.index].at.IsZero() {
		reason += "; it may be sent only on request"
	}
	return message.BadValue(reason)
}
