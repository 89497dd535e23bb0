package modbus

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"tidegate/drivers"
	"tidegate/internal/link"
)

// Table is one of a device's four address spaces, numbered as the function that reads it.
type Table uint8

// The tables.
const (
	Coil Table = 1 + iota
	Discrete
	Holding
	Input
)

var tableNames = []string{Coil: "coil", Discrete: "discrete", Holding: "holding", Input: "input"}

// tableDigits are the leading digits of register numbers, by table.
const tableDigits = " 0143"

// ParseTable is the inverse of String.
func ParseTable(name string) (Table, error) {
	if i := slices.Index(tableNames, name); i > 0 {
		return Table(i), nil
	}
	return 0, fmt.Errorf("%.20q is not one of holding, input, coil and discrete", name)
}

// The sizes of a register, in bytes. Enron Modbus and its kin have four at each address.
const (
	usualRegister = 2
	wideRegister  = 4
)

// wideFlag marks the part of a table whose registers have four bytes. To the
// planner that is another table, so that no read mixes the two sizes.
const wideFlag Table = 0x10

func (t Table) withWidth(registerBytes int) Table {
	if registerBytes == wideRegister && !t.Bits() {
		return t | wideFlag
	}
	return t.plain()
}

// plain is t whatever the size of its registers.
func (t Table) plain() Table { return t &^ wideFlag }

// width is the size of a register in bytes.
func (t Table) width() int {
	if t&wideFlag != 0 {
		return wideRegister
	}
	return usualRegister
}

func (t Table) String() string { return tableNames[t.plain()] }

// Bits reports whether the table holds bits, not registers.
func (t Table) Bits() bool { return t <= Discrete }

// Writable reports whether any function writes to the table.
func (t Table) Writable() bool { return t == Coil || t.plain() == Holding }

// Number is a wire address as manuals write it: holding 0 is 40001.
func (t Table) Number(address int) string {
	if address < 9999 {
		return fmt.Sprintf("%c%04d", tableDigits[t], address+1)
	}
	return fmt.Sprintf("%c%05d", tableDigits[t], address+1)
}

// ParseNumber is the inverse of Number. It takes five digits or six, and counts leading zeros.
func ParseNumber(number string) (t Table, address int, err error) {
	if len(number) == 5 || len(number) == 6 {
		n, err := strconv.ParseUint(number[1:], 10, 32)
		if i := strings.IndexByte(tableDigits, number[0]); i > 0 && err == nil && n >= 1 && n <= 1<<16 {
			return Table(i), int(n - 1), nil
		}
	}
	return 0, 0, fmt.Errorf("`%.20s` is not a register number such as 40001, 30001, 10001, 00001 or 400001", number)
}

// span is a run of addresses in one table.
type span struct {
	table        Table
	start, count int
}

func (s span) end() int { return s.start + s.count }

func (s span) covers(o span) bool {
	return s.table == o.table && s.start <= o.start && o.end() <= s.end()
}

func (s span) union(o span) span {
	start := min(s.start, o.start)
	return span{table: s.table, start: start, count: max(s.end(), o.end()) - start}
}

// distance is the number of addresses between two spans of a table. It is negative if they overlap.
func (s span) distance(o span) int { return s.union(o).count - s.count - o.count }

func (s span) String() string {
	if s.count == 1 {
		return fmt.Sprintf("%v %d", s.table, s.start)
	}
	return fmt.Sprintf("%v %d-%d", s.table, s.start, s.end()-1)
}

// URL says where a bus is and how its frames look.
type URL struct {
	place
	framing framing
}

// place is what has one owner, whatever is spoken there.
type place struct {
	network   string // tcp, udp or serial
	address   string // host:port, or the path of a port
	converter string // which of those that dial in to address
}

var errURL = errors.New("expected tcp://host:port, rtu+tcp://host:port, " +
	"rtu:///dev/ttyUSB0 or ascii:///dev/ttyUSB0 (or udp://, rtu+udp://, ascii+tcp://, ascii+udp://)")

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *URL) UnmarshalText(text []byte) error {
	scheme, rest, _ := strings.Cut(string(text), "://")
	frames, network, both := strings.Cut(strings.ToLower(scheme), "+")
	switch frames {
	case "tcp", "udp":
		if both {
			return errURL
		}
		network = frames
		frames = framingNames[mbap]
	case framingNames[mbap]:
		return errURL
	}
	f := slices.Index(framingNames, frames)
	switch {
	case f < 0:
		return errURL
	case network == "" && !both:
		if !path.IsAbs(rest) {
			return fmt.Errorf("a serial port takes three slashes, as in %[1]s:///dev/ttyUSB0, "+
				"and a converter %[1]s+tcp://host:port", frames)
		}
		if strings.Contains(rest, "?") {
			return errors.New("line settings have keys of their own, such as `baud`")
		}
		*u = URL{place: place{network: "serial", address: path.Clean(rest)}, framing: framing(f)}
		return nil
	case network != "tcp" && network != "udp":
		return errURL
	}
	var server link.URL
	if err := server.UnmarshalText(text); err != nil {
		return err
	}
	address, ok := drivers.AddressOf(server, 502)
	if !ok {
		return errors.New("expected only a host and a port from 1 to 65535; the unit id has a key of its own")
	}
	*u = URL{place: place{network: network, address: address}, framing: framing(f)}
	return nil
}

// Serial reports whether u is a local serial port.
func (u URL) Serial() bool { return u.network == "serial" }

func (u URL) String() string {
	switch {
	case u.Serial():
		return framingNames[u.framing] + "://" + u.address
	case u.framing == mbap:
		return u.network + "://" + u.address
	}
	return framingNames[u.framing] + "+" + u.network + "://" + u.address
}
