package wire

import "fmt"

var (
	confirmedNames = [...]string{
		ConfirmedNotification: "notification",
		SubscribeCOV:          "subscribe-cov",
		ReadProperty:          "read-property",
		ReadPropertyMultiple:  "read-property-multiple",
		WriteProperty:         "write-property",
	}
	unconfirmedNames = [...]string{IAm: "i-am", Notification: "notification", WhoIs: "who-is"}
)

// Describe says in a few words what a datagram is, for a trace.
func Describe(datagram []byte) string {
	f, err := ParseFrame(datagram)
	refusal, refused := f.RouterRefusal()
	switch {
	case err != nil:
		return "malformed"
	case f.Function == LinkResult:
		return fmt.Sprintf("result %#x", f.Number)
	case f.Function == RegisterForeign:
		return "register-foreign-device"
	case refused:
		return refusal.Error()
	case f.ForRouters:
		return "for routers"
	}
	a, err := ParseAPDU(f.Body)
	if err != nil {
		return "malformed"
	}
	if a.Type == Unconfirmed {
		return nameOf(unconfirmedNames[:], uint32(a.Service))
	}
	return fmt.Sprintf("id %d, %s", a.ID, a.describe())
}

func (a APDU) describe() string {
	switch {
	case a.Segmented:
		return fmt.Sprint("segment ", a.Sequence)
	case a.Type == SegmentAck:
		return fmt.Sprint("ack of segment ", a.Sequence)
	case a.Type == Confirmed:
		return nameOf(confirmedNames[:], uint32(a.Service))
	case a.Type == SimpleAck, a.Type == ComplexAck:
		return "ack"
	}
	refusal, err := a.Refusal()
	if err != nil {
		return "malformed"
	}
	return refusal.Error()
}
