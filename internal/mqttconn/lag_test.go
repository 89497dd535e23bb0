package mqttconn

import (
	"testing"
	"time"
)

func TestAMessageIsAsLateAsTheAnswersAroundIt(t *testing.T) {
	// Each step is at a second: a publication (by its id) or ping leaves, or its answer comes.
	type step struct {
		second int
		kind   byte
		id     byte
	}
	for name, test := range map[string]struct {
		steps        []step
		arrives, age int
	}{
		"a healthy link":            {[]step{{1, publishPacket, 1}, {1, pubackPacket, 1}}, 2, 0},
		"a quiet link":              {nil, 60, 0},
		"ahead of a stalled answer": {[]step{{1, publishPacket, 1}, {9, publishPacket, 2}}, 20, 19},
		"behind the last of them":   {[]step{{1, publishPacket, 1}, {20, pubackPacket, 1}}, 21, 18},
		"ahead of a stalled ping's": {[]step{{60, pingreqPacket, 0}}, 80, 20},
		"after a prompt answer": {
			[]step{{1, publishPacket, 1}, {20, pubackPacket, 1}, {20, pingreqPacket, 0}, {20, pingrespPacket, 0}},
			21,
			0,
		},
		"long after a stall":          {[]step{{1, publishPacket, 1}, {20, pubackPacket, 1}}, 50, 0},
		"after one that got none":     {[]step{{1, publishPacket, 1}, {30, publishPacket, 2}, {30, pubackPacket, 2}}, 31, 0},
		"after a stop of the gateway": {nil, 600, 535},
	} {
		at := func(second int) time.Time { return time.Unix(int64(second), 0) }
		l := lag{keepalive: time.Minute, heard: at(0)}
		for _, s := range test.steps {
			switch s.kind {
			case publishPacket:
				l.wrote([]byte{publishPacket<<4 | 2, 5, 0, 1, 't', 0, s.id}, at(s.second))
			case pingreqPacket:
				l.wrote([]byte{pingreqPacket << 4, 0}, at(s.second))
			default:
				l.read(s.kind, uint16(s.id), at(s.second))
			}
		}
		for i := range 2 {
			l.read(publishPacket, 0, at(test.arrives))
			if got := at(test.arrives).Sub(l.take()); got != time.Duration(test.age)*time.Second {
				t.Errorf("%s: message %d is %v old, want %d s", name, i, got, test.age)
			}
		}
	}
}
