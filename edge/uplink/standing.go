package uplink

import (
	"encoding/json"
	"sync/atomic"
	"time"

	"tidegate/internal/message"
)

const (
	// StandingType is the event that lists the alarms that stand. It is not an
	// alarm event, so that a subscriber does not take it for a new alarm.
	StandingType = "alarms"
	// standingBytes bounds the list, which takes half a second at 256 kbit/s.
	standingBytes = 15 << 10
	// recordBytes is room for the rest of its record.
	recordBytes = 400
)

// Alarm is an alarm that stands. Its keys are those of an alarm event.
type Alarm struct {
	Device       string `json:"device"`
	Type         string `json:"alarm"`
	Severity     string `json:"severity"`
	Since        int64  `json:"since"`
	Acknowledged bool   `json:"acknowledged"`
	ShelvedUntil int64  `json:"shelved_until,omitempty"`
}

// standing numbers the lists that one uplink sends. They are never buffered or
// sent twice, and their own epoch keeps them apart from what is.
type standing struct {
	epoch   message.Epoch
	seq     uint64
	untaken atomic.Bool // the server has not taken the last one
	hangUps int         // connections in a row that the server ended with the list untaken
}

// connectionEnded counts the hang-ups that the list may have caused. hungUp says that the server or the link ended it.
func (st *standing) connectionEnded(hungUp bool) {
	untaken := st.untaken.Swap(false)
	if untaken && hungUp {
		st.hangUps++
	} else {
		st.hangUps = 0
	}
}

// sendStanding opens a connection with the alarms that stand, which the cloud
// then knows however many alarm events wait. With neither, it sends nothing.
func (s *session) sendStanding() error {
	// A server that hangs up on the list must not keep everything else from being delivered.
	if s.standing.hangUps >= streak || s.env.Alarms == nil {
		return nil
	}
	alarms := s.env.Alarms()
	if _, waiting := s.cursor.Pending(message.Alarm); len(alarms) == 0 && !waiting {
		return nil
	}
	limits := s.conn.Limits()
	m := message.NewEvent(StandingType, "", message.Alarm,
		message.IntField("count", int64(len(alarms))),
		message.Field{Name: "alarms", Value: message.Marshal(fitting(alarms, min(standingBytes, limits.Bytes-recordBytes)))})
	if s.standing.epoch == 0 {
		s.standing.epoch = message.NewEpoch()
	}
	s.standing.seq++
	m.Epoch = s.standing.epoch
	m.Seq = s.standing.seq

	began := time.Now()
	s.standing.untaken.Store(true)
	sent, err := s.conn.Send(s.ctx, []*message.Message{m}, limits.Bytes, func(refusal error) {
		s.standing.untaken.Store(refusal != nil)
	})
	s.pace(began, sent, limits)
	return err
}

// fitting returns the first alarms, as many as take at most that many bytes of JSON.
func fitting(alarms []Alarm, bytes int) []Alarm {
	fit := []Alarm{}
	for _, a := range alarms {
		data, _ := json.Marshal(a)
		bytes -= len(data) + 1
		if bytes < 0 {
			break
		}
		fit = append(fit, a)
	}
	return fit
}
