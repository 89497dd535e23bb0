package mqttconn

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// EchoReader takes a client's own publications as they come back, which spares the libraries' copies of each.
// It is offered only what is at QoS 0 and not retained. Neither method may block or keep its arguments.
type EchoReader interface {
	IsEcho(topic []byte) bool
	Echo(topic, payload []byte)
}

// echoes is the wire's part in that.
type echoes struct {
	reader   EchoReader // may be nil
	version5 bool
	packet   []byte
}

// takeEcho reads the body of a packet if it is an echo, and reports whether it was.
func (w *wire) takeEcho(kind byte, length int) (taken bool, _ error) {
	e := &w.echoes
	if e.reader == nil || kind != publishPacket<<4 || length < 2 || length > maxPacket {
		return false, nil
	}
	start, err := w.in.Peek(2)
	if err != nil {
		return false, err
	}
	topicEnd := 2 + int(binary.BigEndian.Uint16(start))
	if topicEnd > min(length, w.in.Size()) {
		return false, nil
	}
	start, err = w.in.Peek(topicEnd)
	if err != nil || !e.reader.IsEcho(start[2:]) {
		return false, err
	}
	e.packet = slices.Grow(e.packet[:0], length)[:length]
	if _, err := io.ReadFull(w.in, e.packet); err != nil {
		return false, err
	}
	payload := e.packet[topicEnd:]
	if e.version5 {
		properties, n := binary.Uvarint(payload)
		if n <= 0 || properties > uint64(len(payload)-n) {
			return false, errors.New("the broker sent a malformed publication")
		}
		payload = payload[n+int(properties):]
	}
	e.reader.Echo(e.packet[2:topicEnd], payload)
	return true, nil
}
