//go:build !slim

package can

import (
	"encoding/binary"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxClassicBytes = 8
	maxFDBytes      = 64

	// The kernel's can_frame and canfd_frame have the id, the length and flags, and from headerBytes on the data.
	headerBytes       = 8
	classicRecord     = headerBytes + maxClassicBytes
	fdRecord          = headerBytes + maxFDBytes
	bitrateSwitchFlag = 1
)

type frame struct {
	id            uint32 // with the kernel's flags
	length        int
	data          [maxFDBytes]byte
	fd            bool
	bitrateSwitch bool

	// These are set in a frame that was received.
	at   time.Time
	own  bool // it is the echo of one that this socket sent
	lost int  // frames that the kernel dropped just before it
}

func isFrameLength(n int) bool {
	return n <= maxClassicBytes || n <= 24 && n%4 == 0 || n <= maxFDBytes && n%16 == 0
}

func (f *frame) payload() []byte { return f.data[:f.length] }

func idText(id uint32) string {
	if id&(unix.CAN_EFF_FLAG|unix.CAN_ERR_FLAG) != 0 {
		return fmt.Sprintf("%08X", id&^unix.CAN_EFF_FLAG)
	}
	return fmt.Sprintf("%03X", id)
}

// String is the form that cansend takes.
func (f *frame) String() string {
	separator := "#"
	if f.bitrateSwitch {
		separator = "##1"
	} else if f.fd {
		separator = "##0"
	}
	return fmt.Sprintf("%s%s%X", idText(f.id), separator, f.payload())
}

// record is the kernel's form.
func (f *frame) record() []byte {
	record := make([]byte, fdRecord)
	binary.NativeEndian.PutUint32(record, f.id)
	record[4] = byte(f.length)
	if f.bitrateSwitch {
		record[5] = bitrateSwitchFlag
	}
	copy(record[headerBytes:], f.payload())
	if f.fd {
		return record
	}
	return record[:classicRecord]
}

// load is the inverse of record. It reports whether that holds a frame.
func (f *frame) load(record []byte) bool {
	if len(record) != classicRecord && len(record) != fdRecord || int(record[4]) > len(record)-headerBytes {
		return false
	}
	f.id = binary.NativeEndian.Uint32(record)
	f.length = copy(f.data[:record[4]], record[headerBytes:])
	f.fd = len(record) == fdRecord
	f.bitrateSwitch = f.fd && record[5]&bitrateSwitchFlag != 0
	return true
}
