package httpdevice

import (
	"context"
	"fmt"
	"sync"
	"time"

	"tidegate/internal/link"
)

// longestHold is how long a reading may wait for those of the other devices on its server.
const longestHold = 10 * time.Millisecond

// serverKey is a host and port.
type serverKey string

// server lets the devices at one address take turns, since a small one has room for one connection.
type server struct {
	turn chan struct{}
	kept *link.HTTP // the client that may have left a connection open; the turn guards it

	mu      sync.Mutex
	queued  int           // devices that have the turn or wait for it
	held    chan struct{} // closed to let the held readings go; nil if there are none
	holdEnd *time.Timer
}

func newServer() *server { return &server{turn: make(chan struct{}, 1)} }

func (*server) Close() {}

// takeTurn waits for the server. Each turn before it ends by its own timeout.
func (d *device) takeTurn(ctx context.Context) error {
	d.server.enter()
	select {
	case d.server.turn <- struct{}{}:
		return nil
	default:
	}
	progress := time.NewTicker(time.Second)
	defer progress.Stop()
	for {
		select {
		case d.server.turn <- struct{}{}:
			return nil
		case <-progress.C:
			d.feed.Progress()
		case <-ctx.Done():
			d.server.leave()
			return fmt.Errorf("wait for other requests to the device: %w", ctx.Err())
		}
	}
}

func (d *device) endTurn() {
	<-d.server.turn
	d.server.leave()
}

func (s *server) enter() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued++
}

func (s *server) leave() {
	s.mu.Lock()
	s.queued--
	last := s.queued == 0
	s.mu.Unlock()
	if last {
		s.releaseHeld()
	}
}

// awaitOthers holds a reading, which has its time already, while other devices are queued for the server.
// Readings that arrive together share a write to the buffer and a publication, which cost as much as a request does.
func (s *server) awaitOthers() {
	s.mu.Lock()
	if s.queued > 0 && s.held == nil {
		s.held = make(chan struct{})
		s.holdEnd = time.AfterFunc(longestHold, s.releaseHeld)
	}
	held := s.held
	s.mu.Unlock()
	if held != nil {
		<-held
	}
}

func (s *server) releaseHeld() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held != nil {
		s.holdEnd.Stop()
		close(s.held)
		s.held = nil
	}
}
