package drivers

import (
	"context"
	"time"
)

// Turn lets one user at a time have a bus or a connection, in the order that they come.
type Turn chan struct{}

// NewTurn returns a turn that is free.
func NewTurn() Turn { return make(Turn, 1) }

// Take waits for the turn, unless ctx ends first. If it succeeds, Release must follow.
func (t Turn) Take(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TakeWithProgress is Take for a bus on which that can last minutes. It calls progress each second while it waits.
func (t Turn) TakeWithProgress(ctx context.Context, progress func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case t <- struct{}{}:
		return nil
	default:
	}
	// The wait is not broken off for this, which would lose its place in the queue.
	over := make(chan struct{})
	long := time.AfterFunc(time.Second, func() { repeat(progress, over) })
	err := t.Take(ctx)
	if !long.Stop() {
		over <- struct{}{}
	}
	return err
}

// repeat calls f at once and then each second, until it receives from over.
func repeat(f func(), over <-chan struct{}) {
	for {
		f()
		select {
		case <-over:
			return
		case <-time.After(time.Second):
		}
	}
}

// TakeToClose waits for the turn however long that lasts.
func (t Turn) TakeToClose() { t <- struct{}{} }

// Release ends the turn.
func (t Turn) Release() { <-t }

// IsTaken reports whether anyone has the turn.
func (t Turn) IsTaken() bool { return len(t) > 0 }
