// Package serialport opens serial ports for the drivers: locked, with deadlines
// on reads and writes, and with errors that say what to do.
//
// go.bug.st/serial sets the line up. The bytes go through a descriptor of our
// own, because the library's has no write timeout, no RS-485 mode and no
// close-on-exec, and panics if its number is above 1023.
package serialport

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.bug.st/serial"
)

// Line is how characters are sent. Embed it in a driver's settings. The zero
// Line is 9600 8N1.
type Line struct {
	Baud     int    `yaml:"baud" range:"50,4000000" doc:"Speed of the serial line. The default is 9600."`
	DataBits int    `yaml:"data_bits" range:"5,8" doc:"Bits in a character. The default is 8."`
	Parity   string `yaml:"parity" enum:"none,even,odd,mark,space" doc:"Parity bit. The default is none."`
	StopBits int    `yaml:"stop_bits" range:"1,2" doc:"Stop bits. The default is 1."`
	RS485    RS485  `yaml:"rs485" doc:"Has the kernel switch an RS-485 transceiver with RTS. USB adapters do not need it."`
}

// RS485 is the kernel's direction control. Its zero value leaves the port as the device tree set it.
type RS485 struct {
	RTS        string        `yaml:"rts,required" enum:"high,low" doc:"Level of RTS while sending."`
	BeforeSend time.Duration `yaml:"before_send" range:"0s,100ms" doc:"Time from switching RTS to the first bit."`
	AfterSend  time.Duration `yaml:"after_send" range:"0s,100ms" doc:"Time from the last bit to switching RTS back."`
}

// Filled returns l with its defaults filled in, so that equal lines compare equal.
func (l Line) Filled() Line {
	l.Baud = cmp.Or(l.Baud, 9600)
	l.DataBits = cmp.Or(l.DataBits, 8)
	l.Parity = cmp.Or(l.Parity, "none")
	l.StopBits = cmp.Or(l.StopBits, 1)
	return l
}

// String is the usual short form, such as "9600 8N1".
func (l Line) String() string {
	l = l.Filled()
	return fmt.Sprintf("%d %d%s%d", l.Baud, l.DataBits, strings.ToUpper(l.Parity[:1]), l.StopBits)
}

// CharTime is how long one character takes on the wire.
func (l Line) CharTime() time.Duration {
	l = l.Filled()
	bits := 1 + l.DataBits + l.StopBits
	if l.Parity != "none" {
		bits++
	}
	return time.Duration(bits) * time.Second / time.Duration(l.Baud)
}

func (l Line) mode() *serial.Mode {
	l = l.Filled()
	mode := &serial.Mode{BaudRate: l.Baud, DataBits: l.DataBits, Parity: map[string]serial.Parity{
		"none":  serial.NoParity,
		"even":  serial.EvenParity,
		"odd":   serial.OddParity,
		"mark":  serial.MarkParity,
		"space": serial.SpaceParity,
	}[l.Parity]}
	if l.StopBits == 2 {
		mode.StopBits = serial.TwoStopBits
	}
	return mode
}
