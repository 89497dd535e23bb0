package message

// StateKey names a record of durable state.
type StateKey struct {
	Owner  string // the part of the gateway that keeps it
	Device string // empty if it belongs to no device
	Name   string
}

// Change is the new content of a record of durable state. It takes effect when
// the message that carries it is buffered. A state.Store makes it.
type Change struct {
	Key  StateKey
	Data []byte // nil deletes the record
	// Serial orders the changes of a record, since their messages may overtake each other.
	Serial uint64
	// Durable has the change written to the card before any uplink gets its message.
	Durable bool
	// Total is what the message publishes, and Ceiling what the record allows for. See state.Ceiling.
	Total, Ceiling float64
}

var carrierSchema = NewSchema("carrier")

// Carrier returns a message that only takes changes to the buffer, in their
// turn among other messages. It is neither stored nor sent.
func Carrier(device string, lane Lane, changes []Change) *Message {
	return &Message{Schema: carrierSchema, Device: device, Lane: lane, Changes: changes}
}

// IsCarrier reports whether Carrier made m.
func (m *Message) IsCarrier() bool { return m.Schema == carrierSchema }
