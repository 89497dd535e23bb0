// Package j1939 reads SAE J1939, the protocol of engines and heavy vehicles on CAN: its ids,
// its marks for a missing value, messages of several frames, and DM1, the list of active faults.
package j1939

// PGN is a parameter group number, which says what a message holds.
type PGN uint32

// MaxPGN is the highest PGN.
const MaxPGN PGN = 1<<18 - 1

// The groups that this package knows.
const (
	TSC1         PGN = 0      // commands an engine's speed or torque
	Announcement PGN = 0xEC00 // TP.CM, which begins or ends a message of several frames
	Packet       PGN = 0xEB00 // TP.DT, a part of one
	EEC1         PGN = 0xF004 // has the speed, and every engine sends it many times a second
	DM1          PGN = 0xFECA
)

// Addresses that no node has.
const (
	NoAddress = 0xFE // DBC files use it for "any"
	Everyone  = 0xFF
)

// Addressed reports whether the group's ids have a destination in place of the PGN's low byte.
func (p PGN) Addressed() bool { return byte(p>>8) < 240 }

// IsSentByAnyNode reports whether several nodes of one machine may send the group, as they do its requests and fault lists.
func (p PGN) IsSentByAnyNode() bool {
	const (
		acknowledgement = 0xE800
		request         = 0xEA00
		addressClaim    = 0xEE00
		ecuID           = 0xFDC5
		dm2             = 0xFECB
		softwareID      = 0xFEDA
		componentID     = 0xFEEB
	)
	switch p {
	case TSC1, acknowledgement, request, addressClaim, ecuID, DM1, dm2, softwareID, componentID:
		return true
	}
	return false
}

// OnesAreIdle reports whether a signal of all ones tells the group's receiver to leave that as it is.
// In a proprietary group the manufacturer decides that. In TSC1, a mode of all ones limits the engine's speed and torque.
func (p PGN) OnesAreIdle() bool {
	isProprietary := byte(p>>8) == 0xEF || byte(p>>8) == 0xFF
	return !isProprietary && p != TSC1
}

// Mask covers the bits of a CAN id that hold the PGN.
func (p PGN) Mask() uint32 {
	if p.Addressed() {
		return uint32(MaxPGN&^0xFF) << 8
	}
	return uint32(MaxPGN) << 8
}

// Header is what a CAN id of 29 bits says.
type Header struct {
	Priority    byte
	PGN         PGN
	Source      byte
	Destination byte
}

// Split takes an id apart.
func Split(id uint32) Header {
	h := Header{Priority: byte(id>>26) & 7, PGN: PGN(id>>8) & MaxPGN, Source: byte(id), Destination: Everyone}
	if h.PGN.Addressed() {
		h.Destination = byte(h.PGN)
		h.PGN &^= 0xFF
	}
	return h
}

// ID is the inverse of Split.
func (h Header) ID() uint32 {
	id := uint32(h.Priority)<<26 | uint32(h.PGN)<<8 | uint32(h.Source)
	if h.PGN.Addressed() {
		id |= uint32(h.Destination) << 8
	}
	return id
}

// Mark is what a raw number stands for.
type Mark int

// The marks.
const (
	Valid Mark = iota
	Reserved
	Error
	NotAvailable
)

// MarkOf classes an unsigned number. The top byte decides, and for an odd size the two highest numbers are the marks.
func MarkOf(raw uint64, bits int) Mark {
	highest := ^uint64(0) >> (64 - bits)
	byTopByte := bits >= 8 && bits%4 == 0
	if byTopByte {
		raw >>= bits - 8
		highest = 0xFF
	}
	switch {
	case bits == 1:
		return Valid
	case raw == highest:
		return NotAvailable
	case raw == highest-1:
		return Error
	case byTopByte && raw > 0xFA:
		return Reserved
	}
	return Valid
}
