// Package wire encodes and decodes the part of BACnet/IP (ASHRAE 135) that a client needs.
//
// A datagram is a Frame, whose body is an APDU, whose body is a service's list of tags.
// Parsers refuse anything that is cut short or has bytes to spare. What they return shares the memory of their input.
package wire

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// ErrMalformed is the error of every parser.
var ErrMalformed = errors.New("the message is malformed")

// Port is BACnet/IP's usual UDP port.
const Port = 47808

// Function is what a frame is for (Annex J.2).
type Function byte

// The functions.
const (
	LinkResult      Function = 0x00
	Forwarded       Function = 0x04
	RegisterForeign Function = 0x05
	Distribute      Function = 0x09
	Unicast         Function = 0x0A
	Broadcast       Function = 0x0B
)

// AllNetworks is the network number of a broadcast that every router passes on.
const AllNetworks = 0xFFFF

// Remote is an address behind a router. The zero Remote is the local network, and an empty MAC is a broadcast.
type Remote struct {
	Network uint16
	MAC     string
}

// Frame is a datagram: its link header (BVLC), its network header (NPDU) and what they carry.
type Frame struct {
	Function Function
	Number   uint16         // the code of a LinkResult, or the seconds for which to RegisterForeign
	Origin   netip.AddrPort // the sender of what was Forwarded

	To, From     Remote
	ExpectsReply bool
	ForRouters   bool // Body is a message of the network layer, and no APDU
	Body         []byte
}

const (
	linkType       = 0x81
	networkVersion = 1
	hopCount       = 255

	forRoutersBit   = 0x80
	destinationBit  = 0x20
	sourceBit       = 0x08
	expectsReplyBit = 0x04
)

// Bytes encodes the frame.
func (f Frame) Bytes() []byte {
	b := make([]byte, 4, 32+len(f.Body))
	b[0] = linkType
	b[1] = byte(f.Function)
	switch f.Function {
	case LinkResult, RegisterForeign:
		b = binary.BigEndian.AppendUint16(b, f.Number)
	case Forwarded:
		b = append(b, f.Origin.Addr().AsSlice()...)
		b = binary.BigEndian.AppendUint16(b, f.Origin.Port())
		b = f.appendNetwork(b)
	default:
		b = f.appendNetwork(b)
	}
	binary.BigEndian.PutUint16(b[2:], uint16(len(b)))
	return b
}

func (f Frame) appendNetwork(b []byte) []byte {
	control := bitIf(f.ForRouters, forRoutersBit) | bitIf(f.ExpectsReply, expectsReplyBit)
	control |= bitIf(f.To.Network != 0, destinationBit) | bitIf(f.From.Network != 0, sourceBit)
	b = append(b, networkVersion, control)
	for _, remote := range []Remote{f.To, f.From} {
		if remote.Network != 0 {
			b = binary.BigEndian.AppendUint16(b, remote.Network)
			b = append(b, byte(len(remote.MAC)))
			b = append(b, remote.MAC...)
		}
	}
	if f.To.Network != 0 {
		b = append(b, hopCount)
	}
	return append(b, f.Body...)
}

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// ParseFrame decodes a datagram.
func ParseFrame(datagram []byte) (Frame, error) {
	r := Reader{rest: datagram}
	r.require(r.byte() == linkType)
	f := Frame{Function: Function(r.byte())}
	r.require(int(r.uint16()) == len(datagram))
	switch f.Function {
	case LinkResult, RegisterForeign:
		f.Number = r.uint16()
		return f, r.End()
	case Forwarded:
		ip, _ := netip.AddrFromSlice(r.take(4))
		f.Origin = netip.AddrPortFrom(ip, r.uint16())
	case Distribute, Unicast, Broadcast:
	default:
		return f, ErrMalformed
	}
	r.require(r.byte() == networkVersion)
	control := r.byte()
	f.ForRouters = control&forRoutersBit != 0
	f.ExpectsReply = control&expectsReplyBit != 0
	if control&destinationBit != 0 {
		f.To = r.remote()
	}
	if control&sourceBit != 0 {
		f.From = r.remote()
		r.require(f.From.MAC != "" && f.From.Network != AllNetworks)
	}
	if control&destinationBit != 0 {
		r.byte() // the hop count
	}
	f.Body = r.take(len(r.rest))
	return f, r.End()
}

func (r *Reader) remote() Remote {
	network := r.uint16()
	r.require(network != 0)
	return Remote{Network: network, MAC: string(r.take(int(r.byte())))}
}

// RouterRefusal is a router's Reject-Message-To-Network (clause 6.4.4).
type RouterRefusal struct {
	Network uint16
	Reason  byte
}

// Some reasons for a RouterRefusal.
const (
	NoRoute        = 1
	RouterBusy     = 2
	MessageTooLong = 4
)

const rejectMessageToNetwork = 0x03

// RouterRefusal returns the refusal that the frame holds, if it is one.
func (f Frame) RouterRefusal() (_ RouterRefusal, ok bool) {
	if !f.ForRouters || len(f.Body) != 4 || f.Body[0] != rejectMessageToNetwork {
		return RouterRefusal{}, false
	}
	return RouterRefusal{Reason: f.Body[1], Network: binary.BigEndian.Uint16(f.Body[2:])}, true
}

// Frame is the datagram in which a router sends r.
func (r RouterRefusal) Frame() Frame {
	body := binary.BigEndian.AppendUint16([]byte{rejectMessageToNetwork, r.Reason}, r.Network)
	return Frame{Function: Unicast, ForRouters: true, Body: body}
}
