//go:build !slim

package can

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/internal/hint"
)

// state is a controller's, from healthy to cut off, with the kernel's numbers.
type state uint32

const (
	active  state = unix.CAN_STATE_ERROR_ACTIVE
	warning state = unix.CAN_STATE_ERROR_WARNING
	passive state = unix.CAN_STATE_ERROR_PASSIVE
	busOff  state = unix.CAN_STATE_BUS_OFF
)

func (s state) String() string {
	return [...]string{"error-active", "error-warning", "error-passive", "bus-off"}[s]
}

// after gives the state that an error frame tells of.
func (s state) after(f *frame) state {
	var detail byte
	if f.id&unix.CAN_ERR_CRTL != 0 {
		detail = f.data[1]
	}
	switch {
	case f.id&unix.CAN_ERR_BUSOFF != 0:
		return busOff
	case detail&(unix.CAN_ERR_CRTL_RX_PASSIVE|unix.CAN_ERR_CRTL_TX_PASSIVE) != 0:
		return passive
	case detail&(unix.CAN_ERR_CRTL_RX_WARNING|unix.CAN_ERR_CRTL_TX_WARNING) != 0:
		return warning
	case detail&unix.CAN_ERR_CRTL_ACTIVE != 0, f.id&unix.CAN_ERR_RESTARTED != 0:
		return active
	}
	return s
}

// controller is what the kernel says of an interface.
type controller struct {
	name       string
	index      int
	state      state
	hasState   bool // a virtual interface has none, except by error frames
	bitrate    uint32
	restartMS  uint32
	listenOnly bool
	fd         bool
}

const checkBus = "check the bitrate, the wiring and the two 120 Ω terminators"

// fault is nil while the controller is healthy.
func (c controller) fault() error {
	cause := fmt.Sprintf("%s is %v", c.name, c.state)
	switch {
	case c.state == active:
		return nil
	case c.state == busOff && c.restartMS == 0:
		return hint.New(cause, checkBus+"; it stays off until it is restarted, so bring it up with `restart-ms 1000`")
	}
	return hint.New(cause, checkBus+", and that another node is switched on")
}

func (c controller) String() string {
	text := c.state.String()
	if c.bitrate > 0 {
		text += fmt.Sprintf(", %d bit/s", c.bitrate)
	}
	if c.fd {
		text += ", CAN FD"
	}
	if c.listenOnly {
		text += ", listen-only"
	}
	if c.hasState && c.restartMS == 0 {
		text += "; without `restart-ms` it will not recover from bus-off"
	}
	return text
}

func (kernel) controller(name string) (controller, error) {
	dump, err := syscall.NetlinkRIB(unix.RTM_GETLINK, unix.AF_UNSPEC)
	if err != nil {
		return controller{}, fmt.Errorf("cannot list the network interfaces: %w", err)
	}
	links, err := syscall.ParseNetlinkMessage(dump)
	if err != nil {
		return controller{}, fmt.Errorf("cannot list the network interfaces: %w", err)
	}
	for _, link := range links {
		if link.Header.Type != unix.RTM_NEWLINK || len(link.Data) < unix.SizeofIfInfomsg {
			continue
		}
		found := attribute(link.Data[unix.SizeofIfInfomsg:], unix.IFLA_IFNAME)
		if string(bytes.TrimRight(found, "\x00")) == name {
			return describeLink(name, link.Data)
		}
	}
	return controller{}, hint.New("there is no interface "+name,
		"plug in the adapter, or enable the CAN board's overlay; `ip link` lists the interfaces")
}

// describeLink reads an ifinfomsg and the attributes after it.
func describeLink(name string, link []byte) (controller, error) {
	attributes := link[unix.SizeofIfInfomsg:]
	details := attribute(attribute(attributes, unix.IFLA_LINKINFO), unix.IFLA_INFO_DATA)
	kernelState := attribute(details, unix.IFLA_CAN_STATE)
	c := controller{
		name:       name,
		index:      int(word(link, 1)),
		state:      min(state(word(kernelState, 0)), busOff),
		hasState:   kernelState != nil,
		bitrate:    word(attribute(details, unix.IFLA_CAN_BITTIMING), 0),
		restartMS:  word(attribute(details, unix.IFLA_CAN_RESTART_MS), 0),
		listenOnly: word(attribute(details, unix.IFLA_CAN_CTRLMODE), 1)&unix.CAN_CTRLMODE_LISTENONLY != 0,
		fd:         word(attribute(attributes, unix.IFLA_MTU), 0) >= fdRecord,
	}
	switch {
	case binary.NativeEndian.Uint16(link[2:]) != unix.ARPHRD_CAN:
		return c, hint.New(name+" is not a CAN interface", "`ip -details link` shows which are")
	case word(link, 2)&unix.IFF_UP == 0:
		return c, hint.New(name+" is down",
			"bring it up with the bus's bitrate, as in `ip link set "+name+" up type can bitrate 250000 restart-ms 1000`")
	}
	return c, nil
}

// attribute finds one in a list of netlink attributes, or returns nil.
func attribute(list []byte, kind uint16) []byte {
	for len(list) >= unix.SizeofRtAttr {
		length := int(binary.NativeEndian.Uint16(list))
		if length < unix.SizeofRtAttr || length > len(list) {
			break
		}
		if binary.NativeEndian.Uint16(list[2:])&^unix.NLA_F_NESTED == kind {
			return list[unix.SizeofRtAttr:length]
		}
		list = list[min((length+3)&^3, len(list)):]
	}
	return nil
}

// word returns the i-th number of 32 bits, or 0 if there is none.
func word(data []byte, i int) uint32 {
	if len(data) < 4*i+4 {
		return 0
	}
	return binary.NativeEndian.Uint32(data[4*i:])
}

func needs(of drivers.Spec) drivers.Needs {
	s := of.(*spec)
	examine := func(context.Context) (string, error) {
		c, err := s.network.controller(s.Interface)
		if err != nil {
			return "", err
		}
		fd, err := newSocket()
		if err != nil {
			return "", err
		}
		_ = unix.Close(fd)
		return c.String(), c.fault()
	}
	return drivers.Needs{Checks: []drivers.Check{{Subject: "interface " + s.Interface, Run: examine}}}
}
