package mqttconn

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

// Kinds of packet, from the high half of the first byte.
const (
	publishPacket  = 3
	pubackPacket   = 4
	pingreqPacket  = 12
	pingrespPacket = 13
)

// pingSlack is how late a ping may be before the gateway is taken to have been stopped.
const pingSlack = 5 * time.Second

// lag tells how long incoming messages have been held up, which MQTT does not
// say. They share the link with the answers to our publications and pings, so
// they are taken to be as late as those. A stall goes unseen until one has been sent into it.
type lag struct {
	mu        sync.Mutex
	keepalive time.Duration // 0 if no pings are sent
	spoke     time.Time     // when the last packet was written
	questions []question    // unanswered, oldest first
	heard     time.Time     // of the last packet
	late      time.Duration // that packet was
	sent      []time.Time   // for the messages that have been read and not yet taken
}

type question struct {
	id uint16 // 0 for a ping
	at time.Time
}

func (l *lag) setKeepalive(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keepalive = d
}

// wrote takes whole packets that are about to be written.
func (l *lag) wrote(packets []byte, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spoke = now
	for len(packets) > 0 {
		length, n := binary.Uvarint(packets[1:])
		body := packets[1+n:]
		switch packets[0] >> 4 {
		case pingreqPacket:
			l.questions = append(l.questions, question{at: now})
		case publishPacket:
			const qosBits = 0x06
			if packets[0]&qosBits != 0 {
				topicEnd := 2 + int(binary.BigEndian.Uint16(body))
				l.questions = append(l.questions, question{binary.BigEndian.Uint16(body[topicEnd:]), now})
			}
		}
		packets = body[min(int(length), len(body)):]
	}
}

// read takes a packet that has begun to arrive; id is that of an acknowledgement, and otherwise 0.
// If it is an answer, asked is when its question was written.
func (l *lag) read(kind byte, id uint16, now time.Time) (asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	silence := now.Sub(l.heard)
	// What comes right behind a late packet waited with it.
	l.late = max(0, l.late-silence)
	if l.keepalive > 0 && !l.heard.IsZero() {
		l.late = max(l.late, silence-l.keepalive-pingSlack) // we were stopped, and sent no ping
	}
	l.heard = now
	switch kind {
	case pubackPacket, pingrespPacket:
		// The broker has read the earlier ones too, even if it never answers them.
		if i := slices.IndexFunc(l.questions, func(q question) bool { return q.id == id }); i >= 0 {
			asked = l.questions[i].at
			l.late = now.Sub(asked)
			l.questions = slices.Delete(l.questions, 0, i+1)
		}
	case publishPacket:
		if len(l.questions) > 0 {
			l.late = max(l.late, now.Sub(l.questions[0].at))
		}
		l.sent = append(l.sent, now.Add(-l.late))
	}
	return asked
}

// silence returns since when one direction has been quiet, and since when
// nothing has been heard with a ping unanswered. That is zero if none is.
func (l *lag) silence() (quietSince, awaitedSince time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	quietSince = l.heard
	if l.spoke.Before(l.heard) {
		quietSince = l.spoke
	}
	ping := slices.IndexFunc(l.questions, func(q question) bool { return q.id == 0 })
	switch {
	case ping < 0:
		return quietSince, time.Time{}
	case l.questions[ping].at.After(l.heard):
		return quietSince, l.questions[ping].at
	default:
		return quietSince, l.heard
	}
}

// dropLast forgets the message that has just been read, since it will not be handed over.
func (l *lag) dropLast() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent = l.sent[:len(l.sent)-1]
}

// take returns when the next message is taken to have left the broker.
func (l *lag) take() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := l.sent[0]
	l.sent = slices.Delete(l.sent, 0, 1)
	return sent
}
