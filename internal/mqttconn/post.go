package mqttconn

import (
	"encoding/binary"
	"net"
	"sync"
)

// pings are those that await their answer, in the order of the wire.
type pings struct {
	mu      sync.Mutex
	waiting []func()
}

// Post sends unretained publications at QoS 0, in one write, and does not keep their payloads. Nothing acknowledges them.
// If read is set, a ping follows them, and read is called once the broker has answered that. It must not block.
// Only one goroutine at a time may post publications.
func (c *Conn) Post(publications []Publication, read func()) error {
	if c.wire.closing.Load() {
		return net.ErrClosed
	}
	var packets []byte
	if len(publications) > 0 {
		packets = c.posted[:0]
		defer func() { c.posted = packets }()
	}
	for _, p := range publications {
		notePublication(c.Broker, p)
		packets = appendPublish(packets, p, c.Version == "5")
	}
	if read != nil {
		packets = append(packets, pingreqPacket<<4, 0)
	}
	if _, err := c.wire.write(packets, read); err != nil {
		c.fail(err)
	}
	return c.Err()
}

func appendPublish(b []byte, p Publication, version5 bool) []byte {
	length := 2 + len(p.Topic) + len(p.Payload)
	if version5 {
		length++
	}
	b = append(b, publishPacket<<4)
	b = binary.AppendUvarint(b, uint64(length))
	b = binary.BigEndian.AppendUint16(b, uint16(len(p.Topic)))
	b = append(b, p.Topic...)
	if version5 {
		b = append(b, 0) // no properties
	}
	return append(b, p.Payload...)
}

func (p *pings) add(answered func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, answered)
}

// answered takes the answer to the oldest ping.
func (p *pings) answered() {
	p.mu.Lock()
	if len(p.waiting) == 0 {
		p.mu.Unlock()
		return
	}
	read := p.waiting[0]
	p.waiting = p.waiting[1:]
	p.mu.Unlock()
	read()
}
