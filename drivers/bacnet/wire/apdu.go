package wire

// Type is the kind of an APDU (clause 20.1).
type Type byte

// The types.
const (
	Confirmed Type = iota
	Unconfirmed
	SimpleAck
	ComplexAck
	SegmentAck
	Error
	Reject
	Abort
)

// The confirmed services.
const (
	ConfirmedNotification = 1
	SubscribeCOV          = 5
	ReadProperty          = 12
	ReadPropertyMultiple  = 14
	WriteProperty         = 15
)

// The unconfirmed services.
const (
	IAm          = 0
	Notification = 2
	WhoIs        = 8
)

// What a request says of the replies that its sender takes.
const (
	MaxAPDU     = 1476
	MaxSegments = 64

	replyLimits = 6<<4 | 5 // the codes of those two
)

// APDU is a request or a reply.
type APDU struct {
	Type    Type
	ID      byte // the invoke id
	Service byte
	Reason  byte // of a Reject or an Abort

	Segmented bool
	More      bool // more segments follow
	Sequence  byte
	Window    byte

	FromServer bool // of a SegmentAck or an Abort
	Negative   bool // of a SegmentAck
	Body       []byte
}

const (
	segmentedBit     = 0x08
	moreBit          = 0x04
	takesSegmentsBit = 0x02
	negativeBit      = 0x02
	fromServerBit    = 0x01
)

// Bytes encodes the APDU. A request is never segmented.
func (a APDU) Bytes() []byte {
	first := byte(a.Type) << 4
	b := make([]byte, 0, 5+len(a.Body))
	switch a.Type {
	case Confirmed:
		b = append(b, first|takesSegmentsBit, replyLimits, a.ID, a.Service)
	case Unconfirmed:
		b = append(b, first, a.Service)
	case SimpleAck, ComplexAck, Error:
		b = append(b, first|bitIf(a.Segmented, segmentedBit)|bitIf(a.More, moreBit), a.ID)
		if a.Segmented {
			b = append(b, a.Sequence, a.Window)
		}
		b = append(b, a.Service)
	case SegmentAck:
		b = append(b, first|bitIf(a.Negative, negativeBit)|bitIf(a.FromServer, fromServerBit), a.ID, a.Sequence, a.Window)
	case Reject, Abort:
		b = append(b, first|bitIf(a.FromServer, fromServerBit), a.ID, a.Reason)
	}
	return append(b, a.Body...)
}

// ParseAPDU decodes the body of a frame.
func ParseAPDU(data []byte) (APDU, error) {
	r := Reader{rest: data}
	first := r.byte()
	a := APDU{Type: Type(first >> 4)}
	if a.Type == Confirmed {
		r.byte() // the limits on a reply
	}
	if a.Type != Unconfirmed {
		a.ID = r.byte()
	}
	switch a.Type {
	case Confirmed, ComplexAck:
		a.Segmented = first&segmentedBit != 0
		a.More = first&moreBit != 0
		r.require(a.Segmented || !a.More)
		if a.Segmented {
			a.Sequence = r.byte()
			a.Window = r.byte()
		}
		fallthrough
	case Unconfirmed, Error:
		a.Service = r.byte()
		a.Body = r.take(len(r.rest))
	case SimpleAck:
		a.Service = r.byte()
	case SegmentAck:
		a.Negative = first&negativeBit != 0
		a.FromServer = first&fromServerBit != 0
		a.Sequence = r.byte()
		a.Window = r.byte()
	case Reject, Abort:
		a.FromServer = first&fromServerBit != 0
		a.Reason = r.byte()
	default:
		return a, ErrMalformed
	}
	return a, r.End()
}

// Refusal is an Error, a Reject or an Abort.
type Refusal struct {
	Type Type
	Code uint32 // an Error's code, or the reason of the others
}

// The refusals that callers tell apart.
var (
	ErrUnknownObject       = Refusal{Error, 31}
	ErrUnknownProperty     = Refusal{Error, 32}
	ErrDeviceTimeout       = Refusal{Error, 30}
	ErrServiceDenied       = Refusal{Error, 29}
	ErrUnrecognizedService = Refusal{Reject, 9}
	ErrCannotSegment       = Refusal{Abort, 4}
)

// TooBig reports whether a smaller request may succeed. Devices differ in the reason that they abort with, so any counts.
func (r Refusal) TooBig() bool {
	switch r.Type {
	case Reject:
		return r.Code == 1 || r.Code == 7 // buffer-overflow, too-many-arguments
	case Error:
		return r.Code == 51 || r.Code == 54 || r.Code == 123 // aborts that are passed on as errors
	}
	return true
}

// Refusal decodes an APDU that is an Error, a Reject or an Abort.
func (a APDU) Refusal() (Refusal, error) {
	if a.Type != Error {
		return Refusal{Type: a.Type, Code: uint32(a.Reason)}, nil
	}
	return parseError(a.Body)
}

func parseError(body []byte) (Refusal, error) {
	r := Reader{rest: body}
	r.Number(Enumerated) // the class, which the code implies
	code := r.Number(Enumerated)
	return Refusal{Type: Error, Code: code}, r.End()
}
