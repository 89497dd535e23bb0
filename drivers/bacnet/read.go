//go:build !slim

package bacnet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// mostElements bounds an array that is read element by element.
const mostElements = 100_000

// plan is a list of properties to read, in groups that a request does not split, such as a value and its flags.
type plan struct {
	refs []wire.Ref
	ends []int // in refs, of each group
	size []int // the bytes that each group is expected to take in a reply
}

// The bytes that a reply is expected to take.
const (
	replyOverhead = 3 + objectBytes + propertyBytes + numberBytes // with the device's identifier
	objectBytes   = 7
	propertyBytes = 4
	indexBytes    = 3
	numberBytes   = 5
	doubleBytes   = 10
	textBytes     = 40
)

func (p *plan) add(group ...wire.Ref) {
	size := objectBytes
	for _, ref := range group {
		size += propertyBytes + expectedBytes(ref)
		if ref.Indexed {
			size += indexBytes
		}
	}
	p.refs = append(p.refs, group...)
	p.ends = append(p.ends, len(p.refs))
	p.size = append(p.size, size)
}

func expectedBytes(ref wire.Ref) int {
	switch {
	case ref.IsList():
		return 4 * textBytes
	case ref.Property == wire.StatusFlags, ref.Property == wire.Units, ref.Property == wire.ObjectList:
		return numberBytes
	case ref.Property != wire.PresentValue && ref.Property != wire.PriorityArray:
		return textBytes
	}
	switch ref.Object.Type().ValueTag() {
	case wire.Double:
		return doubleBytes
	case wire.Null, wire.CharacterString:
		return textBytes
	}
	return numberBytes
}

// start is where a group begins in refs.
func (p *plan) start(group int) int {
	if group == 0 {
		return 0
	}
	return p.ends[group-1]
}

// fit counts the groups, from first on, that go in one request. It is at least 1.
func (p *plan) fit(first int, to *route) int {
	room := to.maxAPDU - replyOverhead - p.size[first]
	most := min(int(to.batch.Load()), len(p.size)-first)
	n := 1
	for n < most && p.size[first+n] <= room {
		room -= p.size[first+n]
		n++
	}
	return n
}

// read returns a result for each of the plan's properties. It asks at least once, and fails unless the address is the device's.
func (c *client) read(ctx context.Context, to *route, p *plan) ([]wire.Result, error) {
	results := make([]wire.Result, len(p.refs))
	proven := false
	for first := 0; first < len(p.ends); {
		groups := p.fit(first, to)
		from := p.start(first)
		end := p.start(first + groups)
		if to.batch.Load() > 0 {
			err := c.readTogether(ctx, to, p.refs[from:end], results[from:end])
			if err == nil {
				proven = true
				first += groups
				continue
			}
			if c.shrink(ctx, to, groups, err) {
				continue
			}
			// Some devices refuse a whole request for one unknown object.
			if !isRefusal(err) && !isTooBig(err) {
				return nil, err
			}
		}
		if err := c.readSingly(ctx, to, p.refs[from:end], results[from:end]); err != nil {
			return nil, err
		}
		proven = false
		first += groups
	}
	if !proven {
		return results, c.prove(ctx, to)
	}
	return results, nil
}

func isTooBig(err error) bool {
	if refusal, ok := errors.AsType[wire.Refusal](err); ok {
		return refusal.TooBig()
	}
	refusal, ok := errors.AsType[wire.RouterRefusal](err)
	return ok && refusal.Reason == wire.MessageTooLong
}

// shrink reports whether the failure of a request for so many groups has made it lower the route's batch.
func (c *client) shrink(ctx context.Context, to *route, groups int, err error) bool {
	refusal, _ := errors.AsType[wire.Refusal](err)
	switch {
	case isTooBig(err) && groups == 1:
		return false
	case isTooBig(err):
		to.batch.Store(int32(groups / 2))
	case refusal.Type == wire.Reject, refusal == wire.ErrServiceDenied:
		to.batch.Store(0)
	case isSilence(err) && !to.settled.Load() && c.prove(ctx, to) == nil:
		// The device is there, and drops what it cannot handle. Each try costs timeouts, so the steps are large.
		to.batch.Store(int32(groups / 4))
	default:
		return false
	}
	return true
}

func (to *route) identifier() wire.Ref { return wire.Ref{Object: to.device, Property: wire.ObjectID} }

func (to *route) isNamed() bool { return to.device.Instance() != wire.AnyInstance }

// wrongDevice says that an address is not that of the device in the settings.
type wrongDevice struct{ at *route }

func (w wrongDevice) Error() string {
	return fmt.Sprintf("the device at %v is not device %d", w.at.address, w.at.device.Instance())
}

// Hint implements hint.Hinter.
func (w wrongDevice) Hint() string {
	return fmt.Sprintf("`tidegate scan bacnet://%v` lists the devices there", w.at.ip)
}

// check looks at what a device says of a property of its device object.
func (to *route) check(r wire.Result) error {
	if to.isNamed() && (errors.Is(r.Err, wire.ErrUnknownObject) || r.Err == nil && r.Object != to.device) {
		return wrongDevice{to}
	}
	return nil
}

// prove asks whether the address is the device's.
func (c *client) prove(ctx context.Context, to *route) error {
	r, err := c.readOne(ctx, to, to.identifier())
	if err != nil {
		return err
	}
	return to.checkIdentifier(r)
}

func (to *route) checkIdentifier(r wire.Result) error {
	if !to.isNamed() {
		return nil
	}
	if err := to.check(r); err != nil {
		return err
	}
	if r.Err != nil {
		// The refusal is not wrapped, since it is not one of the whole request.
		return hint.New("the device does not give its identifier: "+r.Err.Error(), "it may be starting, or busy")
	}
	if wire.NewReader(r.Value).Object(wire.ObjectIdentifier) != to.device {
		return wrongDevice{to}
	}
	return nil
}

// readTogether fills results with one request, which also proves the device.
func (c *client) readTogether(ctx context.Context, to *route, refs []wire.Ref, results []wire.Result) error {
	asked := refs
	if to.isNamed() {
		asked = append(slices.Clip(refs), to.identifier())
	}
	var got []wire.Result
	accept := func(body []byte) (err error) {
		got, err = wire.ParseReadMultipleAck(make([]wire.Result, 0, len(asked)), body)
		if err == nil && !arrange(got, asked) {
			return errOtherAnswer
		}
		return err
	}
	err := c.call(ctx, to, request{service: wire.ReadPropertyMultiple, body: wire.ReadMultipleRequest(asked), accept: accept})
	if err != nil {
		return err
	}
	copy(results, got)
	return to.checkIdentifier(got[len(got)-1])
}

// arrange puts results in the order that they were asked for, and reports whether they are just those.
func arrange(results []wire.Result, asked []wire.Ref) bool {
	if len(results) != len(asked) {
		return false
	}
	for i, ref := range asked {
		offset := slices.IndexFunc(results[i:], func(r wire.Result) bool { return answers(r.Ref, ref) })
		if offset < 0 {
			return false
		}
		results[i], results[i+offset] = results[i+offset], results[i]
	}
	return true
}

func answers(got, asked wire.Ref) bool {
	if asked.Object == wire.NewObject(wire.Device, wire.AnyInstance) && got.Object.Type() == wire.Device {
		got.Object = asked.Object
	}
	return got == asked
}

func (c *client) readSingly(ctx context.Context, to *route, refs []wire.Ref, results []wire.Result) error {
	for i, ref := range refs {
		r, err := c.readOne(ctx, to, ref)
		if err == nil && isTooBig(r.Err) && !ref.Indexed {
			r, err = c.readByIndex(ctx, to, r)
		}
		if err != nil {
			return err
		}
		results[i] = r
	}
	return nil
}

// readOne returns the device's refusal in the result, and any other failure as its error.
func (c *client) readOne(ctx context.Context, to *route, ref wire.Ref) (wire.Result, error) {
	var result wire.Result
	accept := func(body []byte) (err error) {
		result, err = wire.ParseReadAck(body)
		if err == nil && !answers(result.Ref, ref) {
			return errOtherAnswer
		}
		return err
	}
	err := c.call(ctx, to, request{service: wire.ReadProperty, body: wire.ReadRequest(ref), accept: accept})
	if isRefusal(err) {
		return wire.Result{Ref: ref, Err: err}, nil
	}
	return result, err
}

// readByIndex reads an array that the device could not send whole. It returns that failure if the property is no array.
func (c *client) readByIndex(ctx context.Context, to *route, whole wire.Result) (wire.Result, error) {
	counted, err := c.readOne(ctx, to, whole.At(0))
	length := wire.Decode(counted.Value, false)
	if err != nil || length.Kind() != message.Int || length.Bits() > mostElements {
		return whole, err
	}
	var p plan
	for i := range uint32(length.Int()) {
		p.add(whole.At(i + 1))
	}
	elements, err := c.read(ctx, to, &p)
	joined := wire.Result{Ref: whole.Ref}
	for _, element := range elements {
		if element.Err != nil {
			return wire.Result{Ref: whole.Ref, Err: element.Err}, err
		}
		joined.Value = append(joined.Value, element.Value...)
	}
	return joined, err
}
