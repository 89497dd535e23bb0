package drivers

import (
	"net"
	"strconv"
	"strings"

	"tidegate/internal/link"
)

// PortOf returns the port of a URL, or usual if it gives none. It is false unless that is
// from 1 to 65535, and the URL has no path or query.
func PortOf(u link.URL, usual uint16) (port uint16, ok bool) {
	port = usual
	if u.Port() != "" {
		number, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil {
			return 0, false
		}
		port = uint16(number)
	}
	return port, port != 0 && strings.Trim(u.Path, "/") == "" && u.RawQuery == ""
}

// AddressOf is PortOf with the host, as host:port. Two spellings of one address give the same text.
func AddressOf(u link.URL, usual uint16) (address string, ok bool) {
	port, ok := PortOf(u, usual)
	return net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.Itoa(int(port))), ok
}
