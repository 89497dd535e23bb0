package tbgateway

import (
	"net"
	"strconv"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// This file reads the kinds of setting that many connectors have.

// addressAt returns host:port, with the port from the key of that name.
func addressAt(o convert.Object, host string, usualPort int) string {
	return net.JoinHostPort(host, strconv.Itoa(o.Int("port", usualPort, 1, 65535)))
}

// millisecondsAt reads a whole number of milliseconds, of at least the given number.
func millisecondsAt(o convert.Object, key string, otherwise, least int) time.Duration {
	return time.Duration(o.Int(key, otherwise, least, 1<<31-1)) * time.Millisecond
}

// secondsAt reads a number of seconds above 0, to the millisecond.
func secondsAt(o convert.Object, key string, otherwise time.Duration) time.Duration {
	if n := o.Number(key).Float(); n > 0 {
		return time.Duration(min(n, 1e6)*1000) * time.Millisecond
	}
	return otherwise
}

// addLine adds the settings of a serial line to link.
func addLine(link *convert.Flow, o convert.Object, baud int) {
	link.Set("baud", o.Int("baudrate", baud, 50, 4_000_000))
	if bits := o.Int("bytesize", 8, 5, 8); bits != 8 {
		link.Set("data_bits", bits)
	}
	letter := strings.ToUpper(o.Text("parity", "N") + "N")[:1]
	parity, known := map[string]string{"N": "", "E": "even", "O": "odd", "M": "mark", "S": "space"}[letter]
	link.Set("parity", parity)
	if !known {
		o.Errorf("parity", "expected N, E, O, M or S")
	}
	if o.Number("stopbits").Float() > 1 {
		link.Set("stop_bits", 2)
	}
}
