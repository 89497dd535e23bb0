package httpdevice

import (
	"context"
	"fmt"
	"time"

	"tidegate/internal/link"
)

// serverKey is a host and port.
type serverKey string

// server lets the devices at one address take turns, since a small one has room for one connection.
type server struct {
	turn chan struct{}
	kept *link.HTTP // the client that may have left a connection open; the turn guards it
}

func newServer() *server { return &server{turn: make(chan struct{}, 1)} }

func (*server) Close() {}

// takeTurn waits for the server. Each turn before it ends by its own timeout.
func (d *device) takeTurn(ctx context.Context) error {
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
			return fmt.Errorf("wait for other requests to the device: %w", ctx.Err())
		}
	}
}

func (d *device) endTurn() { <-d.server.turn }
