//go:build !slim

package mbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
)

// conn is an open port or socket.
type conn interface {
	io.ReadWriteCloser
	SetDeadline(time.Time) error
}

// bus is a pair of wires, on which one meter is read at a time.
type bus struct {
	endpoint
	dial    func(context.Context) (conn, error)
	trace   io.Writer
	waiting atomic.Int32
	turn    drivers.Turn // held while a meter is being read; it guards conn and owedUntil

	conn      conn
	owedUntil time.Time // until when the answer to a request that was given up may still come

	use drivers.BusMeter
}

func newBus(at endpoint, trace io.Writer) *bus {
	return &bus{endpoint: at, dial: at.open, trace: trace, turn: drivers.NewTurn()}
}

func (e endpoint) open(ctx context.Context) (conn, error) {
	if e.serial {
		return serialport.Open(e.name, e.line)
	}
	dialer := net.Dialer{Timeout: 5 * time.Second}
	return dialer.DialContext(ctx, "tcp", e.name)
}

// unreachable is a failure to open the bus, which has cost the meter nothing.
type unreachable struct{ error }

func (e unreachable) Unwrap() error { return e.error }

// hold runs work with the bus to itself. It calls progress while it waits, which on a crowded bus can take minutes.
func (b *bus) hold(ctx context.Context, progress func(), work func() error) error {
	b.waiting.Add(1)
	err := b.turn.TakeWithProgress(ctx, progress)
	b.waiting.Add(-1)
	if err != nil {
		return err
	}
	defer b.turn.Release()
	if b.conn == nil {
		opened, err := b.dial(ctx)
		if err != nil {
			return unreachable{err}
		}
		b.conn = opened
	}
	b.use.Begin()
	err = work()
	b.use.End()
	// Opening afresh drops replies that are still on their way, and revives a hung adapter.
	// A connection is not kept between polls, since it would die unnoticed.
	if err != nil || !b.serial && b.waiting.Load() == 0 {
		b.hangUp()
	}
	return err
}

func (b *bus) hangUp() {
	if b.conn != nil {
		_ = b.conn.Close()
		b.conn = nil
	}
}

func (b *bus) Close() {
	b.turn.TakeToClose()
	b.hangUp()
	b.turn.Release()
}

func (b *bus) send(request []byte) error {
	b.show(">", request)
	if err := b.conn.SetDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return b.lost(err)
	}
	_, err := b.conn.Write(request)
	return b.lost(err)
}

// receive returns the next bytes, or none after a wait that is short enough for the caller to notice a stop.
func (b *bus) receive(wait time.Duration) ([]byte, error) {
	wait = min(max(wait, time.Millisecond), 100*time.Millisecond)
	if err := b.conn.SetDeadline(time.Now().Add(wait)); err != nil {
		return nil, b.lost(err)
	}
	var buffer [512]byte
	n, err := b.conn.Read(buffer[:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return buffer[:n], b.lost(err)
}

func (b *bus) lost(err error) error {
	if err == nil || b.serial {
		return err
	}
	return fmt.Errorf("the connection to %s was lost: %w", b.name, err)
}

func (b *bus) show(direction string, data []byte) {
	if b.trace != nil && len(data) > 0 {
		drivers.Tracef(b.trace, "%s %s % X", b.name, direction, data)
	}
}
