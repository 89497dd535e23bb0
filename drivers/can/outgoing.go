//go:build !slim

package can

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// defaultPriority is J1939's for all that is not closed-loop control.
const defaultPriority = 6

type hexBytes []byte

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	if err != nil {
		return errors.New(`expected bytes in hex, such as "01 00 FF"`)
	}
	return nil
}

// outgoing returns the frame that a write puts its value in. A frame sets all of its signals,
// so the config must give the other bits, unless they are known to mean nothing.
func (b *builder) outgoing(at conf.Node, p *pointSettings, l located, from match) *frame {
	out := &frame{id: from.id, bitrateSwitch: p.BitrateSwitch}
	data := []byte(p.Frame)
	switch {
	case data != nil:
	case from.isJ1939:
		data = bytes.Repeat([]byte{0xFF}, max(l.message.Length, maxClassicBytes))
	default:
		data = make([]byte, l.message.Length)
	}
	if from.isJ1939 {
		out.id = b.j1939ID(at, l.message, from, b.sourceOr(p.Source))
	}
	out.fd = p.FD || p.BitrateSwitch || strings.HasSuffix(l.message.Format, "_FD")
	s := l.signal
	tooLong := func(c dbc.Condition) bool { return c.End() > len(data) }
	switch {
	case len(data) < s.End() || slices.ContainsFunc(s.When, tooLong):
		at.Errorf("the signal or its multiplexer does not fit in a frame of %d bytes; give a longer `frame`", len(data))
		return out
	case from.isJ1939 && len(data) > maxClassicBytes && !out.fd:
		at.Errorf("a J1939 message of several frames cannot be written")
		return out
	case !isFrameLength(len(data)):
		at.Errorf("no frame has %d bytes; give a `frame` of up to 8, or of 12, 16, 20, 24, 32, 48 or 64", len(data))
		return out
	}
	for _, c := range s.When {
		if p.Frame == nil || !c.Holds(data) {
			c.Put(data, c.Ranges[0].Low)
		}
	}
	if p.Frame == nil {
		if other := otherContent(l, from, data); other != "" {
			at.Errorf("a write sends a whole frame, which would also set %s; give its bytes, as in `frame: \"%s\"`",
				other, strings.TrimSpace(strings.Repeat("00 ", max(len(data), 1))))
		}
	}
	out.fd = out.fd || len(data) > maxClassicBytes
	out.length = copy(out.data[:], data)
	return out
}

// otherContent names something in the frame that the write would set by accident, if there is any.
func otherContent(l located, from match, data []byte) string {
	onesAreIdle := from.isJ1939 && from.pgn.OnesAreIdle()
	own := l.signal
	if l.message.Name == "" {
		bits := own.Bits
		for _, c := range own.When {
			bits += c.Bits
		}
		if onesAreIdle || bits == 8*len(data) {
			return ""
		}
		return "the bits around the signal"
	}
	for _, s := range l.message.Signals {
		selects := slices.ContainsFunc(own.When, func(c dbc.Condition) bool { return c.Layout == s.Layout })
		selected := slices.ContainsFunc(s.When, func(c dbc.Condition) bool { return c.Layout == own.Layout })
		if s == own || selects || !selected && !dbc.Selects(s.When, data) {
			continue
		}
		if !onesAreIdle || s.Float || s.Bits <= 64 && s.Problem == "" && !onesMeanNothing(s) {
			return "`" + s.Name + "`"
		}
	}
	return ""
}

func onesMeanNothing(s *dbc.Signal) bool {
	return newMarks(s, nil, true).of(^uint64(0)>>(64-s.Bits), s.Bits).Kind() == message.Bad
}

// j1939ID addresses a write to the node that the point listens to, or else to the one that the DBC file names.
func (b *builder) j1939ID(at conf.Node, m *dbc.Message, from match, node int) uint32 {
	if b.Address == nil {
		at.Errorf("a J1939 write needs the gateway's own `address` in the device's `can` settings, one that no node has")
		return 0
	}
	h := j1939.Header{Priority: defaultPriority, PGN: from.pgn, Source: byte(*b.Address), Destination: j1939.NoAddress}
	if m.Name != "" {
		inFile := j1939.Split(m.ID)
		h.Priority = inFile.Priority
		h.Destination = inFile.Destination
	}
	if node != anyAddress && from.destination == anyAddress {
		h.Destination = byte(node)
	}
	if h.PGN.Addressed() && h.Destination >= j1939.NoAddress {
		at.Errorf("PGN %d is sent to one node; give its address as `source`", h.PGN)
	}
	if int(h.Source) == node {
		at.Errorf("the gateway's `address` must differ from the device's `source`")
	}
	return h.ID() | unix.CAN_EFF_FLAG
}

// checkPermissives finds a write whose frame would set another point past that point's permissive.
func checkPermissives(devices []drivers.Declared) {
	type address struct {
		bus string
		id  uint32
	}
	type writable struct {
		*field
		point  *drivers.Point
		device drivers.Declared
	}
	earlier := map[address][]writable{}
	check := func(written, guarded writable) {
		data := written.out.payload()
		permissive := guarded.point.Permissive
		if permissive == nil || !dbc.Selects(guarded.page.when, data) {
			return
		}
		v := guarded.decode(data)
		overlaps := guarded.Overlaps(written.Layout) && len(data) >= guarded.End()
		if overlaps || v.Good() && (permissive.LimitsSwitching() || !slices.ContainsFunc(permissive.Safe, v.Equal)) {
			written.device.Points.Get(written.point.Name).Errorf(
				"the frame that `%s` sends also sets `%s` of `%s`, past its permissive; "+
					"it may only set it to one of its `safe` values, and not if its switching is limited",
				written.point.Name, guarded.point.Name, guarded.device.Name)
		}
	}
	for _, d := range devices {
		s := d.Spec.(*spec)
		for i, f := range s.fields {
			if f.out == nil {
				continue
			}
			w := writable{f, &s.points[i], d}
			at := address{s.Interface, f.out.id}
			for _, other := range earlier[at] {
				check(w, other)
				check(other, w)
			}
			earlier[at] = append(earlier[at], w)
		}
	}
}
