package lab

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"tidegate/hub"
)

// Stream is a hub's data stream, for a test that needs records which no gateway would send in time.
type Stream struct {
	jetstream.Stream
	hub *Hub
	js  jetstream.JetStream
}

// Stream connects to the data stream.
func (h *Hub) Stream() *Stream {
	js, err := jetstream.New(h.Connect())
	Must(h.t, err)
	stream, err := js.Stream(h.t.Context(), hub.DataStream)
	Must(h.t, err)
	return &Stream{Stream: stream, hub: h, js: js}
}

// Store stores records as one message. leaf is "telemetry" or "events".
func (s *Stream) Store(gateway, leaf string, records ...string) {
	s.hub.t.Helper()
	_, err := s.js.Publish(s.hub.t.Context(), hub.Subject(gateway, leaf), []byte("["+strings.Join(records, ",")+"]"))
	Must(s.hub.t, err)
}

// Counted returns the readings first to last of one epoch, a second apart. The points of each hold its number and a quarter.
func Counted(first, last, points int) (records []string) {
	for seq := first; seq <= last; seq++ {
		var values []byte
		for point := range points {
			values = fmt.Appendf(values, `,"point_%d":%d.25`, point, seq)
		}
		records = append(records, fmt.Sprintf(`{"device":"meter","ts":%d,"epoch":"0000abcd","seq":%d,"values":{%s}}`,
			1_700_000_000_000+int64(seq)*1000, seq, values[1:]))
	}
	return records
}
