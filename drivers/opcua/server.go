//go:build !slim

package opcua

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/internal/link"
)

// serverKey is equal for devices that can share a session.
type serverKey [sha256.Size]byte

func (a *access) key() serverKey {
	texts := []string{
		a.URL.String(), a.Security, a.Policy, a.Fingerprint.String(), string(a.CA), string(a.Cert),
		a.Username, string(a.Password), fmt.Sprint(a.ClearPassword), a.Timeout.String(),
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q", texts))
}

// server keeps one session at a time, and opens a new one when a device needs it.
type server struct {
	access *access
	home   string
	trace  io.Writer
	// tooMany is the fewest operations in a request at which the server has hung up, or 0.
	tooMany atomic.Int64

	turn    drivers.Turn // guards the rest
	current *session
	backoff link.Backoff
	failure error // of the last attempt, which stands until retryAt
	retryAt time.Time
}

func newServer(a *access, home string, trace io.Writer) *server {
	return &server{
		access:  a,
		home:    home,
		trace:   trace,
		turn:    drivers.NewTurn(),
		backoff: link.Backoff{Min: time.Second, Max: 30 * time.Second},
	}
}

// session returns the session that is open, or opens one.
func (s *server) session(ctx context.Context) (*session, error) {
	if err := s.turn.Take(ctx); err != nil {
		return nil, err
	}
	defer s.turn.Release()
	if s.current != nil && s.current.life.Err() == nil {
		return s.current, nil
	}
	s.closeSession()
	if s.failure != nil && time.Now().Before(s.retryAt) {
		return nil, s.failure
	}
	opened, err := s.connect(ctx)
	if err != nil && ctx.Err() == nil {
		s.failure = err
		s.retryAt = time.Now().Add(s.backoff.Next())
	}
	if err != nil {
		return nil, err
	}
	s.failure = nil
	s.backoff.Reset()
	s.current = opened
	return opened, nil
}

func (s *server) closeSession() {
	if s.current != nil {
		s.current.close()
		s.current = nil
	}
}

// Close logs out.
func (s *server) Close() {
	s.turn.TakeToClose()
	defer s.turn.Release()
	s.closeSession()
}
