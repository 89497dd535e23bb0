package hub

import (
	"sync"
	"time"
)

const (
	// leastPause is the shortest silence that makes the hub ask whether a gateway is there.
	leastPause = 10 * time.Second
	// answerGrace is how long a gateway has to answer that, or to send its keepalive, before it is listed as offline.
	answerGrace = 10 * time.Second
	// silenceSlack is added to twice the gateway's keepalive before its stream is ended.
	silenceSlack = time.Minute
	// pauseMemory is how long a long pause still counts as usual, as a multiple of that pause.
	pauseMemory = 60
)

// silence compares how long a gateway has been quiet with its keepalive and its usual pauses.
// It is safe for concurrent use.
type silence struct {
	mu        sync.Mutex
	keepalive time.Duration
	heard     time.Time
	usual     time.Duration // the longest recent pause between messages
	busy      bool          // the hub is not listening, so the quiet is its own
	asked     time.Time
}

// silenceAction is what to do about a silence.
type silenceAction struct {
	ask     bool // send a ping
	offline bool
	end     bool
	heard   time.Time
	next    time.Duration // until it is worth checking again
}

// listen is called when the hub begins to wait for a message.
func (s *silence) listen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = time.Now()
	s.busy = false
}

// hear is called when a message has come.
func (s *silence) hear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	pause := time.Since(s.heard)
	s.usual = max(pause, s.usual-pause/pauseMemory)
	s.busy = true
}

// check says what to do now. moved is when a part of a large message was last seen to arrive.
func (s *silence) check(moved time.Time) silenceAction {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy {
		return silenceAction{heard: time.Now(), next: leastPause}
	}
	v := silenceAction{heard: s.heard, next: answerGrace / 2}
	if moved.After(v.heard) {
		v.heard = moved
	}
	quiet := time.Since(v.heard)
	// A gateway that is due to send its keepalive need not be asked, so a quiet site pays for no pings.
	pause := max(leastPause, 2*s.usual)
	switch {
	case quiet < min(pause, s.keepalive):
		v.next = min(pause, s.keepalive, quiet+leastPause) - quiet
	case s.asked.After(v.heard):
		v.offline = time.Since(s.asked) >= answerGrace
	case pause < s.keepalive:
		v.ask = true
		s.asked = time.Now()
	default:
		v.offline = quiet >= s.keepalive+answerGrace
	}
	v.end = quiet >= 2*s.keepalive+silenceSlack
	return v
}
