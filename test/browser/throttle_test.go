//go:build system

package browser

import (
	"io"
	"net"
	"testing"

	"golang.org/x/time/rate"

	"tidegate/test/lab"
)

// throttle is a link whose speed towards the server can be limited, so that a drain lasts long enough to be seen.
type throttle struct {
	address string
	limiter *rate.Limiter
}

func newThrottle(t *testing.T, target string) *throttle {
	listener := lab.Listen(t)
	th := &throttle{listener.Addr().String(), rate.NewLimiter(rate.Inf, 1024)}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go th.forward(t, client, target)
		}
	}()
	return th
}

func (th *throttle) limit(bytesPerSecond rate.Limit) { th.limiter.SetLimit(bytesPerSecond) }

func (th *throttle) forward(t *testing.T, client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	chunk := make([]byte, 1024)
	for {
		n, err := client.Read(chunk)
		if err != nil || th.limiter.WaitN(t.Context(), n) != nil {
			return
		}
		_, _ = server.Write(chunk[:n])
	}
}
