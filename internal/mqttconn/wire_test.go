package mqttconn

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"tidegate/internal/link"
)

// Whatever a broker sends, the client sees whole packets of a bounded length, and each message is dated once.
func FuzzWire(f *testing.F) {
	f.Add([]byte("\x20\x02\x00\x00\x40\x02\x00\x01\x32\x06\x00\x01t\x00\x02x\xd0\x00"))
	f.Add([]byte("\x30\xff\xff\xff\x7f\x00\x01t"))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		w := &wire{in: bufio.NewReader(iotest.HalfReader(bytes.NewReader(sent))), progress: link.NewProgress(nil)}
		seen, _ := io.ReadAll(w)
		messages := 0
		for len(seen) > 0 {
			length, n := binary.Uvarint(seen[1:])
			sentLength, m := binary.Uvarint(sent[1:])
			body := seen[1+n : min(len(seen), 1+n+int(length))]
			if seen[0] != sent[0] || length != min(sentLength, maxPacket) || !bytes.HasPrefix(sent[1+m:], body) {
				t.Fatalf("%.40q became %.40q", sent, seen)
			}
			if seen[0]>>4 == publishPacket {
				messages++
			}
			seen = seen[1+n+len(body):]
			sent = sent[min(len(sent), 1+m+int(sentLength)):]
		}
		if len(w.lag.sent) != messages {
			t.Fatalf("%d dates for %d messages", len(w.lag.sent), messages)
		}
	})
}

// writeLog is a connection that notes each write.
type writeLog struct {
	net.Conn
	writes []string
}

func (l *writeLog) Write(p []byte) (int, error) {
	l.writes = append(l.writes, fmt.Sprintf("%x", p))
	return len(p), nil
}

func TestAcknowledgementsShareAWriteOnlyWhileTogether(t *testing.T) {
	conn := &writeLog{}
	out := &gatherer{wire: newWire(conn)}
	acknowledge := func(id byte) {
		out.Lock()
		defer out.Unlock()
		_, _ = out.Write([]byte{pubackPacket << 4, 2, 0, id})
	}
	out.together(func() {
		acknowledge(1)
		acknowledge(2)
	})
	acknowledge(3)
	if want := []string{"4002000140020002", "40020003"}; !slices.Equal(conn.writes, want) {
		t.Errorf("wrote %v, want %v", conn.writes, want)
	}
}
