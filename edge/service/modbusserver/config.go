// Package modbusserver lets an HMI or a SCADA system read and write the gateway's points over Modbus TCP and RTU.
//
// A unit is either a map of points, which is answered from their latest values, or passes through to a device.
// A value that is bad, stale or too large for its registers is never served as a number, and a value of
// several registers is read and written whole or not at all. Every write goes through the command path.
package modbusserver

import (
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
	"tidegate/edge/service"
	"tidegate/internal/conf"
)

// Key is the name of the section, and of the server's part of the status.
const Key = "modbus_server"

// Kind is the `modbus_server` service.
var Kind = service.Kind{Key: Key, Doc: "Serves points to Modbus clients, such as an HMI.", Settings: settings{}, Parse: parse}

type settings struct {
	Listen         string                  `yaml:"listen" doc:"Address for Modbus TCP, such as 127.0.0.1:1502, or :502 for every interface."`
	Clients        []network               `yaml:"clients" doc:"Addresses and networks that may connect, such as 192.0.2.0/24. Required beyond loopback."`
	Serial         *serialSettings         `yaml:"serial" doc:"Serial port for Modbus RTU."`
	Timeout        time.Duration           `yaml:"timeout" range:"10ms,10s" doc:"How long a request may wait for a device's bus. The default is 3s."`
	MaxConnections int                     `yaml:"max_connections" range:"1,256" doc:"Most TCP connections at a time. The default is 16."`
	MaxRate        int                     `yaml:"max_rate" range:"1," doc:"Most TCP requests a second, of all clients; more have to wait. The default is 250000."`
	MaxWriteRate   int                     `yaml:"max_write_rate" range:"1,10000" doc:"Most points written a second, over time; more are refused as busy. The default is 10."`
	Units          map[string]unitSettings `yaml:"units,required" doc:"What each unit id stands for."`
}

type serialSettings struct {
	Port string `yaml:"port,required" doc:"Path of the port, such as /dev/ttyUSB1. No device may use it."`
	serialport.Line
	Echo *bool `yaml:"echo" doc:"Whether the adapter returns what it sends. By default this is found out."`
}

// network is an entry of `clients`.
type network struct{ prefix netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *network) UnmarshalText(text []byte) error {
	given := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(given); err == nil {
		address = address.Unmap()
		n.prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	prefix, err := netip.ParsePrefix(given)
	if err != nil {
		return errors.New("expected an IP address such as 192.0.2.50, or a network such as 192.0.2.0/24")
	}
	n.prefix = prefix
	return nil
}

// Config is the checked `modbus_server` section.
type Config struct {
	settings settings
	units    []*unitConfig // by rising id
}

// Files implements service.UsesFiles.
func (c *Config) Files() []drivers.File {
	serial := c.settings.Serial
	if serial == nil {
		return nil
	}
	return []drivers.File{serial.File(serial.Port)}
}

func parse(n conf.Node, site service.Site) service.Spec {
	if !n.Present() {
		return nil
	}
	s := settings{Timeout: 3 * time.Second, MaxConnections: 16, MaxRate: 250_000, MaxWriteRate: 10}
	if !n.Decode(&s) {
		return nil
	}
	if s.Listen == "" && s.Serial == nil {
		n.Errorf("the server needs `listen`, such as 127.0.0.1:1502, or a `serial` port")
	}
	s.checkListen(n)
	if s.Serial != nil {
		s.Serial.check(n.Get("serial"), site)
	}
	units := parseUnits(n.Get("units"), &s, site)
	s.Units = nil
	return &Config{settings: s, units: units}
}

func (s *settings) checkListen(n conf.Node) {
	if s.Listen == "" {
		if len(s.Clients) > 0 {
			n.Get("clients").Errorf("`clients` is for Modbus TCP, and needs `listen`")
		}
		return
	}
	listen, ok := service.ParseListen(n.Get("listen"), s.Listen, 502)
	if !ok {
		return
	}
	s.Listen = listen.Address
	if !listen.Loopback && len(s.Clients) == 0 {
		n.Get("listen").Errorf("other machines can reach %s, and Modbus has no passwords, "+
			"so `clients` must list those that may, as in `clients: [192.0.2.50]`; or listen on 127.0.0.1:%s",
			listen.Address, listen.Port)
	}
	if slices.ContainsFunc(s.Clients, func(c network) bool { return c.prefix.Bits() == 0 }) {
		n.Get("clients").Warnf("this lets in every machine that can reach the gateway")
	}
}

// admits reports whether a client may connect. With no list, the server is on loopback.
func (s *settings) admits(client netip.Addr) bool {
	listed := func(n network) bool { return n.prefix.Contains(client) }
	return len(s.Clients) == 0 || slices.ContainsFunc(s.Clients, listed)
}

func (s *serialSettings) check(n conf.Node, site service.Site) {
	s.Line = s.Filled()
	if !path.IsAbs(s.Port) {
		n.Get("port").Errorf("`port` must be a path, such as /dev/ttyUSB1")
	}
	if s.DataBits != 8 {
		n.Errorf("RTU needs 8 data bits")
	}
	if device := site.UserOfPort(s.Port); device != "" {
		n.Get("port").Errorf("device `%s` uses this port too; the server needs a port of its own, on the HMI's line", device)
	}
}
