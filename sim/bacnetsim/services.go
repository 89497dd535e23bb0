package bacnetsim

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"tidegate/drivers/bacnet/wire"
)

var (
	errInvalidType  = wire.Refusal{Type: wire.Error, Code: 9}
	errTableFull    = wire.Refusal{Type: wire.Error, Code: 19}
	errWriteDenied  = wire.Refusal{Type: wire.Error, Code: 40}
	errInvalidIndex = wire.Refusal{Type: wire.Error, Code: 42}
	errInvalidTag   = wire.Refusal{Type: wire.Reject, Code: 4}
	errOverflow     = wire.Refusal{Type: wire.Abort, Code: 1}
)

// The bytes of an answer before its body.
const (
	ackHeader     = 3
	segmentHeader = 5
)

func (d *Device) frame(a wire.APDU) wire.Frame {
	return wire.Frame{Function: wire.Unicast, From: d.Remote, Body: a.Bytes()}
}

func (d *Device) send(to netip.AddrPort, a wire.APDU) { d.node.send(to, d.frame(a)) }

func (d *Device) iAm() wire.Frame {
	const transmits, none = 1, 3
	segmentation := uint32(none)
	if d.Segments {
		segmentation = transmits
	}
	id := wire.AppendObject(nil, wire.ObjectIdentifier, d.id())
	body := slices.Concat(id, Unsigned(uint32(d.MaxAPDU)), Enumerated(segmentation), Unsigned(0))
	return d.frame(wire.APDU{Type: wire.Unconfirmed, Service: wire.IAm, Body: body})
}

func (d *Device) handle(from netip.AddrPort, a wire.APDU, length int) {
	if a.Type == wire.Confirmed {
		d.requests[a.Service]++
	}
	switch {
	case d.silent:
	case a.Type == wire.SegmentAck:
		if segments := d.segments[from]; int(a.Sequence)+1 < len(segments) && segments[0].ID == a.ID {
			d.send(from, segments[a.Sequence+1])
		}
	case a.Type != wire.Confirmed:
	case a.Service == wire.ReadPropertyMultiple && d.Multiple == Ignores:
	case length > d.MaxAPDU:
		d.refuse(from, a, errOverflow)
	default:
		d.serve(from, a)
	}
}

func (d *Device) serve(from netip.AddrPort, a wire.APDU) {
	var body []byte
	var changed []wire.Object
	var err error = wire.ErrUnrecognizedService
	r := wire.NewReader(a.Body)
	switch {
	case a.Service == wire.ReadProperty:
		body, err = d.read(r)
	case a.Service == wire.ReadPropertyMultiple && d.Multiple != Rejects:
		body, err = d.readMultiple(r)
	case a.Service == wire.WriteProperty:
		changed, err = d.write(r)
	case a.Service == wire.SubscribeCOV && d.MaxSubscriptions > 0:
		changed, err = d.subscribe(from, r)
	}
	switch {
	case err != nil:
		d.refuse(from, a, err)
	case body == nil:
		d.send(from, wire.APDU{Type: wire.SimpleAck, ID: a.ID, Service: a.Service})
	default:
		d.answer(from, wire.APDU{Type: wire.ComplexAck, ID: a.ID, Service: a.Service, Body: body})
	}
	for _, id := range changed {
		d.notifyAll(id)
	}
}

func (d *Device) answer(to netip.AddrPort, whole wire.APDU) {
	room := cmp.Or(d.Buffer, d.MaxAPDU)
	if ackHeader+len(whole.Body) <= room {
		d.send(to, whole)
		return
	}
	parts := slices.Collect(slices.Chunk(whole.Body, room-segmentHeader))
	if !d.Segments || len(parts) > wire.MaxSegments {
		d.refuse(to, whole, wire.ErrCannotSegment)
		return
	}
	d.segments[to] = nil
	for i, part := range parts {
		segment := whole
		segment.Segmented = true
		segment.More = i < len(parts)-1
		segment.Sequence = byte(i)
		segment.Window = 4
		segment.Body = part
		d.segments[to] = append(d.segments[to], segment)
	}
	d.send(to, d.segments[to][0])
}

func (d *Device) refuse(to netip.AddrPort, request wire.APDU, err error) {
	refusal := errInvalidTag
	errors.As(err, &refusal)
	a := wire.APDU{Type: refusal.Type, ID: request.ID, Service: request.Service, Reason: byte(refusal.Code)}
	a.FromServer = refusal.Type == wire.Abort
	if refusal.Type == wire.Error {
		a.Body = errorBody(refusal)
	}
	d.send(to, a)
}

func errorBody(err error) []byte {
	const objectClass, propertyClass, resourcesClass = 1, 2, 3
	refusal, _ := errors.AsType[wire.Refusal](err)
	class := uint32(propertyClass)
	switch refusal {
	case wire.ErrUnknownObject:
		class = objectClass
	case errTableFull:
		class = resourcesClass
	}
	return slices.Concat(Enumerated(class), Enumerated(refusal.Code))
}

// object reads an identifier, in which AnyInstance stands for this device.
func (d *Device) object(r *wire.Reader) wire.Object {
	id := r.Object(wire.Context + 0)
	if id == wire.NewObject(wire.Device, wire.AnyInstance) {
		return d.id()
	}
	return id
}

func (d *Device) read(r *wire.Reader) ([]byte, error) {
	ref := r.Property(d.object(r), 1)
	v, err := d.get(ref)
	return wire.AppendEnclosed(wire.ReadRequest(ref), 3, v), cmp.Or(r.End(), err)
}

func (d *Device) readMultiple(r *wire.Reader) (body []byte, _ error) {
	for r.More() {
		id := d.object(r)
		var results []byte
		wanted := wire.NewReader(r.Enclosed(1))
		for wanted.More() {
			ref := wanted.Property(id, 0)
			results = ref.AppendProperty(results, 2)
			v, err := d.get(ref)
			switch {
			case err == nil:
				results = wire.AppendEnclosed(results, 4, v)
			case d.Multiple == AllOrNothing:
				return nil, err
			default:
				results = wire.AppendEnclosed(results, 5, errorBody(err))
			}
		}
		if err := wanted.End(); err != nil {
			return nil, err
		}
		body = wire.AppendEnclosed(wire.AppendObject(body, wire.Context+0, id), 1, results)
	}
	return body, r.End()
}

func (d *Device) write(r *wire.Reader) (changed []wire.Object, _ error) {
	ref := r.Property(d.object(r), 1)
	v := r.Enclosed(3)
	var priority uint32
	if r.More() {
		priority = r.Number(wire.Context + 4)
	}
	if r.End() != nil || priority > priorities {
		return nil, errInvalidTag
	}
	if err := d.put(ref, v, priority); err != nil {
		return nil, err
	}
	return []wire.Object{ref.Object}, nil
}

type subscription struct {
	client  netip.AddrPort
	process uint32
	object  wire.Object
	expires time.Time
}

// Subscriptions counts those that hold.
func (d *Device) Subscriptions() int {
	defer d.lock()()
	d.expire()
	return len(d.subscriptions)
}

func (d *Device) expire() {
	d.subscriptions = slices.DeleteFunc(d.subscriptions, func(s subscription) bool { return time.Now().After(s.expires) })
}

func (d *Device) subscribe(from netip.AddrPort, r *wire.Reader) (changed []wire.Object, _ error) {
	s := subscription{client: from, process: r.Number(wire.Context + 0), object: r.Object(wire.Context + 1)}
	d.expire()
	d.subscriptions = slices.DeleteFunc(d.subscriptions, func(old subscription) bool {
		return old.client == s.client && old.process == s.process && old.object == s.object
	})
	if !r.More() {
		return nil, r.End()
	}
	r.Number(wire.Context + 2) // notifications are never confirmed
	s.expires = time.Now().Add(time.Duration(r.Number(wire.Context+3)) * time.Second)
	switch {
	case r.End() != nil:
		return nil, errInvalidTag
	case d.objects[s.object] == nil:
		return nil, wire.ErrUnknownObject
	case len(d.subscriptions) == d.MaxSubscriptions:
		return nil, errTableFull
	}
	d.subscriptions = append(d.subscriptions, s)
	return []wire.Object{s.object}, nil
}

func (d *Device) notifyAll(id wire.Object) {
	for _, s := range d.subscriptions {
		if s.object == id && !d.silent && time.Now().Before(s.expires) {
			d.notify(s)
		}
	}
}

func (d *Device) notify(s subscription) {
	body := wire.AppendNumber(nil, wire.Context+0, s.process)
	body = wire.AppendObject(body, wire.Context+1, d.id())
	body = wire.AppendObject(body, wire.Context+2, s.object)
	body = wire.AppendNumber(body, wire.Context+3, uint32(time.Until(s.expires).Seconds()))
	var values []byte
	for _, property := range []wire.Property{wire.PresentValue, wire.StatusFlags} {
		ref := wire.Ref{Object: s.object, Property: property}
		if v, err := d.get(ref); err == nil {
			values = wire.AppendEnclosed(ref.AppendProperty(values, 0), 2, v)
		}
	}
	d.send(s.client, wire.APDU{Type: wire.Unconfirmed, Service: wire.Notification, Body: wire.AppendEnclosed(body, 4, values)})
}
