package link

import "net"

// Socket returns the TCP connection beneath TLS, a WebSocket or a Meter, or nil if there is none.
func Socket(conn net.Conn) *net.TCPConn {
	switch c := conn.(type) {
	case *net.TCPConn:
		return c
	case *meteredConn:
		return Socket(c.Conn)
	case interface{ NetConn() net.Conn }:
		return Socket(c.NetConn())
	}
	return nil
}
