//go:build !slim

package bacnet

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/link"
)

// Driver is the `bacnet` driver.
var Driver = drivers.Driver{
	Name:     "bacnet",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    checkDevices,
	Needs:    needs,
	Scan:     &scanCommand,
}

// access is how a device is reached.
type access struct {
	URL       link.URL      `yaml:"url" doc:"udp://host:port of the device or its router, or a broadcast address to look for it at."`
	Network   uint16        `yaml:"network" range:"1,65534" doc:"The number of the device's network, if that is behind a router."`
	MAC       mac           `yaml:"mac" doc:"Its address on that network: a number for MS/TP, or bytes such as 0x0A0B0C."`
	BBMD      link.URL      `yaml:"bbmd" doc:"udp://host:port of a BBMD through which to look for the device."`
	LocalPort uint16        `yaml:"local_port" range:"1,65535" doc:"The UDP port to send from. By default it is any free one."`
	Timeout   time.Duration `yaml:"timeout" range:"1ms,30s" doc:"How long to wait for a reply. The default is 3s."`
	Retries   int           `yaml:"retries" range:"0,10" doc:"How often a read is repeated. The default is 2. A write never is."`
	MaxPoints int           `yaml:"max_points" range:"0,100" doc:"Most points in one request; 50 by default. 0 reads single properties."`
}

func defaultAccess() access { return access{Timeout: 3 * time.Second, Retries: 2, MaxPoints: 50} }

type settings struct {
	access
	Device    uint32        `yaml:"device" range:"0,4194302" doc:"The device's instance number."`
	Subscribe bool          `yaml:"subscribe" doc:"Has the device report changes between polls."`
	Lifetime  time.Duration `yaml:"lifetime" range:"2s,8h" doc:"How long a subscription holds unless it is renewed; 5m by default."`
}

// mac is an address on a network behind a router.
type mac string

const longestMAC = 18

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *mac) UnmarshalText(text []byte) error {
	if number, err := strconv.ParseUint(string(text), 10, 8); err == nil && number != 255 {
		*m = mac([]byte{byte(number)})
		return nil
	}
	digits, isHex := strings.CutPrefix(strings.ToLower(string(text)), "0x")
	bytes, err := hex.DecodeString(digits)
	if !isHex || err != nil || len(bytes) == 0 || len(bytes) > longestMAC || digits == "ff" {
		return errors.New("expected an MS/TP address from 0 to 254, or bytes in hex such as 0x0A0B0C")
	}
	*m = mac(bytes)
	return nil
}

func (m mac) String() string {
	if len(m) == 1 {
		return strconv.Itoa(int(m[0]))
	}
	return fmt.Sprintf("0x%X", string(m))
}

func checkURL(key string, url link.URL) error {
	if url.Host == "" {
		return nil
	}
	if _, ok := drivers.PortOf(url, wire.Port); !ok || url.Scheme != "udp" {
		return fmt.Errorf("`%s` must be udp://host or udp://host:port", key)
	}
	if ip, err := netip.ParseAddr(url.Hostname()); err == nil && (!ip.Is4() || ip.IsUnspecified() || ip.IsMulticast()) {
		return fmt.Errorf("`%s` must be a name, or the IPv4 address of a device", key)
	}
	return nil
}

// check reports settings that do not go together.
func (a *access) check() error {
	switch {
	case a.MAC != "" && (a.Network == 0 || a.URL.Host == ""):
		return errors.New("`mac` needs `network`, and the router's `url`")
	case a.BBMD.Host != "" && a.URL.Host != "":
		return errors.New("a `bbmd` is for finding a device, which one with a `url` does not need; give one of the two")
	}
	return cmp.Or(checkURL("url", a.URL), checkURL("bbmd", a.BBMD))
}

type spec struct {
	settings
	*profile
	poll time.Duration
}

func parse(d *drivers.Declaration) drivers.Spec {
	d.Neutral = drivers.NeutralKeys{
		Device: strings.Fields("bbmd local_port max_points subscribe lifetime"),
		Point:  []string{"priority", "accept"},
	}
	s := &spec{poll: d.Poll}
	s.settings = settings{access: defaultAccess(), Device: wire.AnyInstance, Lifetime: 5 * time.Minute}
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	switch err := s.check(); {
	case err != nil:
		d.Settings.Errorf("%v", err)
	case s.Device == wire.AnyInstance && (s.URL.Host == "" || s.Network != 0 && s.MAC == ""):
		d.Settings.Errorf("give `device`, the instance number by which the device is found; `tidegate scan bacnet://` lists them")
	case !s.Subscribe && d.Settings.Get("lifetime").Present():
		d.Settings.Errorf("`lifetime` needs `subscribe: true`")
	}
	type profileKey struct{}
	s.profile = drivers.Memo(d, profileKey{}, func() *profile { return newProfile(d.Points.Entries()) })
	if len(s.points) == 0 {
		d.At.Errorf("a BACnet device needs `points`, or a `profile` that has them; `tidegate scan bacnet://HOST` lists them")
	}
	return s
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, false }

func checkDevices(devices []drivers.Declared) {
	checkPorts(devices)
	checkPermissives(devices)
}

// checkPorts finds a device that would listen for broadcasts on a port that another has taken for itself.
func checkPorts(devices []drivers.Declared) {
	takenBy := map[uint16]string{}
	for _, d := range devices {
		takenBy[d.Spec.(*spec).LocalPort] = d.Name
	}
	for _, d := range devices {
		s := d.Spec.(*spec)
		port, _ := drivers.PortOf(s.URL, wire.Port)
		if other := takenBy[port]; other != "" && port != 0 && s.LocalPort != port && s.MAC == "" && s.BBMD.Host == "" {
			d.Settings.Errorf("`%s` has `local_port: %d`, where devices announce themselves; give this device the same",
				other, port)
		}
	}
}

// needs has doctor find the device as a poll would. It sends from a port of its own, so it is safe beside the daemon.
func needs(of drivers.Spec) drivers.Needs {
	s := of.(*spec)
	run := func(ctx context.Context) (string, error) {
		own := newStation(0, nil)
		defer own.Close()
		brief := s.access
		brief.Timeout = min(s.Timeout, 2*time.Second)
		brief.Retries = 0
		c := &client{access: &brief, station: own, progress: func() {}, reject: func(error) {}}
		f := finder{client: c, instance: s.Device, turn: drivers.NewTurn()}
		to, err := f.route(ctx)
		switch {
		case s.LocalPort != 0 && (isSilence(err) || errors.Is(err, errNobody)):
			return "it does not answer other ports than `local_port`, if at all; `tidegate read` tells", nil
		case err != nil:
			return "", err
		}
		return fmt.Sprintf("it answers at %v, with messages of up to %d bytes", to.address, to.maxAPDU), nil
	}
	subject := "BACnet device"
	if s.Device != wire.AnyInstance {
		subject += fmt.Sprint(" ", s.Device)
	}
	if s.URL.Host != "" {
		subject += " at " + s.URL.Host
	}
	if s.MAC != "" {
		subject += fmt.Sprintf(" network %d mac %v", s.Network, s.MAC)
	}
	return drivers.Needs{Checks: []drivers.Check{{Subject: subject, Run: run}}}
}
