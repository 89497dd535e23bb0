package wire

// Ref is a property of an object, or one element of it.
type Ref struct {
	Object   Object
	Property Property
	Indexed  bool
	Index    uint32 // from 1; element 0 is the array's length
}

// At returns the reference to one element.
func (ref Ref) At(index uint32) Ref {
	ref.Indexed = true
	ref.Index = index
	return ref
}

// AppendProperty encodes the property with the given context number, and any index with the next.
func (ref Ref) AppendProperty(b []byte, number Tag) []byte {
	b = AppendNumber(b, Context+number, uint32(ref.Property))
	if ref.Indexed {
		b = AppendNumber(b, Context+number+1, ref.Index)
	}
	return b
}

// wholeArray is how libraries write "no index" among themselves. Some let it out on the wire.
const wholeArray = 1<<32 - 1

// Property reads what AppendProperty writes.
func (r *Reader) Property(of Object, number Tag) Ref {
	ref := Ref{Object: of, Property: Property(r.Number(Context + number))}
	if !r.Has(Context + number + 1) {
		return ref
	}
	if index := r.Number(Context + number + 1); index != wholeArray {
		return ref.At(index)
	}
	return ref
}

// Result is what a device says of one property: its encoded value, or a Refusal.
type Result struct {
	Ref
	Value []byte
	Err   error
}

// ReadRequest is the body of a ReadProperty.
func ReadRequest(ref Ref) []byte {
	return ref.AppendProperty(AppendObject(nil, Context+0, ref.Object), 1)
}

// ParseReadAck decodes the answer to a ReadProperty.
func ParseReadAck(body []byte) (Result, error) {
	r := Reader{rest: body}
	ref := r.Property(r.Object(Context+0), 1)
	value := r.Enclosed(3)
	return Result{Ref: ref, Value: value}, r.End()
}

// ReadMultipleRequest is the body of a ReadPropertyMultiple.
func ReadMultipleRequest(refs []Ref) []byte {
	b := make([]byte, 0, 8*len(refs))
	for i, ref := range refs {
		if i == 0 || refs[i-1].Object != ref.Object {
			b = AppendObject(b, Context+0, ref.Object)
			b = Element{Tag: Opening + 1}.Append(b)
		}
		b = ref.AppendProperty(b, 0)
		if i == len(refs)-1 || refs[i+1].Object != ref.Object {
			b = Element{Tag: Closing + 1}.Append(b)
		}
	}
	return b
}

// ParseReadMultipleAck decodes the answer to a ReadPropertyMultiple, and appends it to results.
func ParseReadMultipleAck(results []Result, body []byte) ([]Result, error) {
	r := Reader{rest: body}
	for r.More() {
		object := r.Object(Context + 0)
		r.require(r.Next().Tag == Opening+1)
		for r.Has(Context + 2) {
			result := Result{Ref: r.Property(object, 2)}
			if r.Has(Opening + 5) {
				refusal, err := parseError(r.Enclosed(5))
				r.require(err == nil)
				result.Err = refusal
			} else {
				result.Value = r.Enclosed(4)
			}
			results = append(results, result)
		}
		r.require(r.Next().Tag == Closing+1)
	}
	return results, r.End()
}

// WriteRequest is the body of a WriteProperty. A priority of 0 is left out.
func WriteRequest(ref Ref, value []byte, priority uint32) []byte {
	b := AppendEnclosed(ReadRequest(ref), 3, value)
	if priority != 0 {
		b = AppendNumber(b, Context+4, priority)
	}
	return b
}

// SubscribeRequest is the body of a SubscribeCOV for unconfirmed notifications. With no seconds it ends the subscription.
func SubscribeRequest(process uint32, object Object, seconds uint32) []byte {
	b := AppendNumber(nil, Context+0, process)
	b = AppendObject(b, Context+1, object)
	if seconds == 0 {
		return b
	}
	b = AppendNumber(b, Context+2, 0)
	return AppendNumber(b, Context+3, seconds)
}

// Change is a change-of-value notification.
type Change struct {
	Process   uint32
	Device    Object
	Object    Object
	Remaining uint32 // the seconds for which the subscription still held when this was sent
	Values    []Result
}

// ParseChange decodes a notification, confirmed or not.
func ParseChange(body []byte) (Change, error) {
	r := Reader{rest: body}
	c := Change{
		Process:   r.Number(Context + 0),
		Device:    r.Object(Context + 1),
		Object:    r.Object(Context + 2),
		Remaining: r.Number(Context + 3),
	}
	r.require(r.Next().Tag == Opening+4)
	for r.Has(Context + 0) {
		ref := r.Property(c.Object, 0)
		c.Values = append(c.Values, Result{Ref: ref, Value: r.Enclosed(2)})
		if r.Has(Context + 3) {
			r.Next() // the priority
		}
	}
	r.require(r.Next().Tag == Closing+4)
	return c, r.End()
}

// WhoIsRequest is the body of a Who-Is for a range of device instances.
func WhoIsRequest(low, high uint32) []byte {
	return AppendNumber(AppendNumber(nil, Context+0, low), Context+1, high)
}

// ParseIAm returns the instance of the device that an I-Am announces.
func ParseIAm(body []byte) (instance uint32, _ error) {
	r := Reader{rest: body}
	device := r.Object(ObjectIdentifier)
	r.require(device.Type() == Device)
	r.Number(Unsigned)   // its longest APDU
	r.Number(Enumerated) // whether it segments
	r.Number(Unsigned)   // its vendor
	return device.Instance(), r.End()
}
