package web

import (
	"net"
	"net/http"
	"net/netip"
	"sync"
)

const (
	// MaxClients is the most connections that LimitClients leaves open.
	MaxClients = 64
	// maxPerAddress keeps one machine from taking them all. Loopback, which tunnels and proxies share, may take half.
	maxPerAddress = 16
)

// LimitClients returns a server's ConnState hook.
func LimitClients() func(net.Conn, http.ConnState) {
	c := &clients{open: map[net.Conn]netip.Addr{}}
	return c.changed
}

// clients closes connections that are over the limits, before a byte of them is read.
type clients struct {
	mu   sync.Mutex
	open map[net.Conn]netip.Addr
}

func (c *clients) changed(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		if from := addressOf(conn.RemoteAddr().String()); c.hasRoom(from) {
			c.open[conn] = from
		} else {
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		delete(c.open, conn)
	}
}

func (c *clients) hasRoom(from netip.Addr) bool {
	room := maxPerAddress
	if from.IsLoopback() {
		room = MaxClients / 2
	}
	for _, other := range c.open {
		if other == from {
			room--
		}
	}
	return room > 0 && len(c.open) < MaxClients
}
