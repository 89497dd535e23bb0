package j1939

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"tidegate/internal/order"
)

// Code says what is faulty, and how.
type Code struct {
	SPN uint32 // the suspect parameter number
	FMI byte   // the failure mode
	// Legacy says that the sender uses one of three old layouts of the SPN, and does not tell which.
	// SPN then holds the bits as the present layout reads them.
	Legacy bool
}

// String is SPN/FMI. For a legacy code it has the three bytes as they were sent in place of the SPN.
func (c Code) String() string {
	if c.Legacy {
		return fmt.Sprintf("0x%02X%02X%02X/%d", byte(c.SPN), byte(c.SPN>>8), byte(c.SPN>>16)<<5|c.FMI, c.FMI)
	}
	return fmt.Sprintf("%d/%d", c.SPN, c.FMI)
}

// Fault is an active fault.
type Fault struct {
	Code
	Occurrences byte // UnknownOccurrences if the sender does not count them
}

// UnknownOccurrences stands in for a count.
const UnknownOccurrences = 127

// Lamps are the warning lamps that a node wants lit.
type Lamps struct{ Malfunction, Stop, Warning, Protect bool }

// Diagnosis is the content of a DM1.
type Diagnosis struct {
	Lamps  Lamps
	Faults []Fault // in order, each code once
}

// Has reports whether the code is active.
func (d Diagnosis) Has(code Code) bool {
	_, found := slices.BinarySearchFunc(d.Faults, Fault{Code: code}, compareFaults)
	return found
}

func compareFaults(a, b Fault) int {
	order := cmp.Or(cmp.Compare(a.SPN, b.SPN), cmp.Compare(a.FMI, b.FMI))
	switch {
	case order != 0 || a.Legacy == b.Legacy:
		return order
	case a.Legacy:
		return 1
	}
	return -1
}

// ParseDM1 reads two bytes of lamps, and then four for each fault.
func ParseDM1(data []byte) (Diagnosis, error) {
	if len(data) < 6 {
		return Diagnosis{}, fmt.Errorf("a DM1 of %d bytes is too short", len(data))
	}
	lit := func(shift int) bool { return data[0]>>shift&3 == 1 }
	d := Diagnosis{Lamps: Lamps{Malfunction: lit(6), Stop: lit(4), Warning: lit(2), Protect: lit(0)}}
	rest := data[2:]
	for ; len(rest) >= 4; rest = rest[4:] {
		spn := uint32(binary.LittleEndian.Uint16(rest)) | uint32(rest[2]>>5)<<16
		fmi := rest[2] & 31
		// Both all zeros and all ones are used for "no fault".
		if spn == 0 || spn == 1<<19-1 && fmi == 31 {
			continue
		}
		d.Faults = append(d.Faults, Fault{Code{SPN: spn, FMI: fmi, Legacy: rest[3]&0x80 != 0}, rest[3] & 0x7F})
	}
	if len(data) > 8 && len(bytes.Trim(rest, "\xFF\x00")) > 0 {
		return Diagnosis{}, fmt.Errorf("a DM1 of %d bytes ends in the middle of a fault", len(data))
	}
	order.Stable(d.Faults, compareFaults)
	d.Faults = slices.CompactFunc(d.Faults, func(a, b Fault) bool { return a.Code == b.Code })
	return d, nil
}
