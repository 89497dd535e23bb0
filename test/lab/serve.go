package lab

import (
	"net"
	"sync"
	"testing"
)

// ServeInTurn returns the address of a port at which serve gets one client at a time.
func ServeInTurn(t testing.TB, serve func(net.Conn)) string {
	listener := Listen(t)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serve(client)
			_ = client.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}
