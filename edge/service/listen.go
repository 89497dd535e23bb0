package service

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"tidegate/internal/conf"
)

// Listen is a checked address to serve on.
type Listen struct {
	Address, Port string
	Loopback      bool // no other machine can reach it
}

// ParseListen checks the value of a `listen` key, and records a problem at its place. usualPort is for the examples in that.
func ParseListen(at conf.Node, text string, usualPort int) (_ Listen, ok bool) {
	host, port, _ := net.SplitHostPort(strings.TrimSpace(text))
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	address, err := netip.ParseAddr(host)
	if _, badPort := strconv.ParseUint(port, 10, 16); badPort != nil || err != nil && host != "" {
		at.Errorf("`listen` must be an IP address and a port, such as \"127.0.0.1:%d\", "+
			"or \":%[1]d\" for every interface; got %.80q", usualPort, text)
		return Listen{}, false
	}
	return Listen{Address: net.JoinHostPort(host, port), Port: port, Loopback: address.IsLoopback()}, true
}
