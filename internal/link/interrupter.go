package link

import (
	"context"
	"sync"
)

// interrupter interrupts an exchange when its context ends. Polls come with the same
// few contexts again and again, so each is watched from its first exchange until it ends.
type interrupter struct {
	mu      sync.Mutex
	watches map[<-chan struct{}]func() bool // what stops each, by its context's Done
	done    <-chan struct{}                 // of the exchange under way
	conn    *keptConn                       // likewise; nil between exchanges
}

// begin is called once the exchange has its deadline, which would otherwise undo an interruption.
func (i *interrupter) begin(ctx context.Context, conn *keptConn) {
	done := ctx.Done()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.done = done
	i.conn = conn
	if i.watches == nil {
		i.watches = map[<-chan struct{}]func() bool{}
	}
	if i.watches[done] == nil {
		i.watches[done] = context.AfterFunc(ctx, func() { i.ended(done) })
	}
}

// end follows each begin. Once it has returned, the connection is left alone.
func (i *interrupter) end() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.conn = nil
}

func (i *interrupter) ended(done <-chan struct{}) {
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.watches, done)
	if i.conn != nil && i.done == done {
		i.conn.interrupt()
	}
}

// forget stops watching every context.
func (i *interrupter) forget() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, stop := range i.watches {
		stop()
	}
	clear(i.watches)
}
