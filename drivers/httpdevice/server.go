package httpdevice

import (
	"context"
	"fmt"

	"tidegate/drivers"
	"tidegate/internal/link"
)

// serverKey is a host and port.
type serverKey string

// server lets the devices at one address take turns, since a small one has room for one connection.
type server struct {
	turn   drivers.Turn
	kept   *link.Poller // the one that may have left a connection open; the turn guards it
	warned bool         // that it is unruly; likewise
}

func newServer() *server { return &server{turn: drivers.NewTurn()} }

func (*server) Close() {}

// keepOnly hangs up any connection but the poller's. The caller has the turn.
func (s *server) keepOnly(poller *link.Poller) {
	if s.kept != nil && s.kept != poller {
		s.kept.Close()
	}
	s.kept = poller
}

// takeTurn waits for the server. Each turn before it ends by its own timeout.
func (d *device) takeTurn(ctx context.Context) error {
	if err := d.server.turn.TakeWithProgress(ctx, d.feed.Progress); err != nil {
		return fmt.Errorf("wait for other requests to the device: %w", plainly(err))
	}
	return nil
}

func (d *device) endTurn() { d.server.turn.Release() }
