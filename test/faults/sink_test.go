//go:build faults || bench

package faults

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"tidegate/test/lab"
)

// sink is enough of an MQTT 5 broker to take what a gateway publishes.
type sink struct {
	address string

	mu      sync.Mutex
	down    bool
	conns   map[net.Conn]bool
	records []lab.Record
}

// newSink starts a sink that passes each connection through wrap, and each payload to take. Both may be nil.
func newSink(t testing.TB, wrap func(net.Conn) net.Conn, take func(payload []byte)) *sink {
	listener := lab.Listen(t)
	s := &sink{address: listener.Addr().String(), conns: map[net.Conn]bool{}}
	if take == nil {
		take = func(payload []byte) {
			var records []lab.Record
			if err := json.Unmarshal(payload, &records); err != nil {
				t.Errorf("%v in %.200s", err, payload)
			}
			// The list of alarms that opens each connection does not come from the buffer.
			records = slices.DeleteFunc(records, func(r lab.Record) bool { return r.Type == "alarms" })
			s.mu.Lock()
			defer s.mu.Unlock()
			s.records = append(s.records, records...)
		}
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if wrap != nil {
				conn = wrap(conn)
			}
			go s.serve(conn, take)
		}
	}()
	return s
}

func (s *sink) serve(conn net.Conn, take func([]byte)) {
	defer conn.Close()
	s.mu.Lock()
	s.conns[conn] = true
	down := s.down
	s.mu.Unlock()
	in := bufio.NewReader(conn)
	for !down {
		packet, err := packets.ReadPacket(in)
		if err != nil {
			return
		}
		var answer packets.Packet
		switch p := packet.Content.(type) {
		case *packets.Connect:
			answer = &packets.Connack{Properties: &packets.Properties{}}
		case *packets.Subscribe:
			answer = &packets.Suback{PacketID: p.PacketID, Reasons: []byte{1}, Properties: &packets.Properties{}}
		case *packets.Pingreq:
			answer = &packets.Pingresp{}
		case *packets.Publish:
			answer = &packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}}
			if !strings.HasSuffix(p.Topic, "/status") {
				take(p.Payload)
			}
		default:
			return
		}
		send(conn, answer)
	}
}

// send makes one write of a packet, so that two senders cannot interleave.
func send(conn net.Conn, packet packets.Packet) {
	var whole bytes.Buffer
	_, _ = packet.WriteTo(&whole)
	_, _ = conn.Write(whole.Bytes())
}

func (s *sink) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	if down {
		for conn := range s.conns {
			_ = conn.Close()
		}
		clear(s.conns)
	}
}

func (s *sink) received() []lab.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.records)
}
