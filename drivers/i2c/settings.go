// Package i2c reads and writes chips on an I2C bus, whose points are declared as registers.
package i2c

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Driver is the `i2c` driver.
var Driver = drivers.Driver{
	Name:     "i2c",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Needs:    needs,
}

type settings struct {
	Bus     int    `yaml:"bus" range:"0,1023" doc:"The N of /dev/i2c-N; 1 by default, which is a Raspberry Pi's header."`
	Address uint16 `yaml:"address,required" range:"0x08,0x77" doc:"The chip's 7-bit address, such as 0x44."`
	Setup   []step `yaml:"setup" doc:"What to send before the first reading, and again after a failure."`
	Trigger []step `yaml:"trigger" doc:"What to send before every reading."`
}

type step struct {
	Write payload.Bytes `yaml:"write,required" doc:"The bytes of one transfer, such as a register and its value."`
	Wait  time.Duration `yaml:"wait" range:",5s" doc:"How long the chip then needs."`
}

type pointSettings struct {
	drivers.Point
	register.Format
	Register payload.Bytes `yaml:"register" doc:"The byte or bytes that select the value. Without any, the chip is just read."`
	At       int           `yaml:"at" range:"0,250" doc:"Offset of the value in what the register gives."`
	Checksum string        `yaml:"checksum" enum:"crc8,crc8-maxim,crc8-sensirion" doc:"A checksum of the value's bytes that follows them."`
}

type field struct {
	register []byte
	at       int
	codec    register.Codec
	sum      checksum.Algorithm // of no Size if there is none
}

func (f *field) end() int { return f.at + f.codec.Size() + f.sum.Size }

// transfer reads, at one moment, all the points that share a register.
type transfer struct {
	register []byte
	length   int
	slots    []int
}

type spec struct {
	settings
	poll      time.Duration
	points    []drivers.Point
	schema    *message.Schema
	fields    []field
	transfers []transfer
	open      opener
}

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{settings: settings{Bus: 1}, poll: d.Poll, open: openBus}
	d.Settings.Decode(&s.settings)
	for _, e := range d.Points.Entries() {
		var p pointSettings
		e.Value.Decode(&p)
		p.Declare(e)
		p.Names = p.EnumNames()
		s.add(e.Value, &p)
	}
	if len(s.points) == 0 {
		d.At.Errorf("an I2C device needs `points`, or a `profile` that has them")
	}
	s.schema = drivers.Schema(s.points)
	return s
}

func (s *spec) add(n conf.Node, p *pointSettings) {
	f := field{register: p.Register, at: p.At, codec: p.Codec(n)}
	f.sum, _ = checksum.Named(p.Checksum)
	switch {
	case p.Writable && p.At != 0:
		n.Errorf("a writable point cannot have `at`; give it its own `register`")
	case p.Writable && f.codec.Partial() && len(p.Register) == 0:
		// On a PCF8574, that would latch every input that happened to be low.
		n.Errorf("bits can only be written in a `register`, since a plain read need not give what was last written")
	}
	i := slices.IndexFunc(s.transfers, func(t transfer) bool { return bytes.Equal(t.register, f.register) })
	if i < 0 {
		i = len(s.transfers)
		s.transfers = append(s.transfers, transfer{register: f.register})
	}
	t := &s.transfers[i]
	t.length = max(t.length, f.end())
	t.slots = append(t.slots, len(s.points))
	p.Kind = p.PointKind()
	p.ReadsAs = f.codec.ReadsAs
	s.points = append(s.points, p.Point)
	s.fields = append(s.fields, f)
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, false }

func needs(of drivers.Spec) drivers.Needs {
	bus := drivers.File{
		Path:      busPath(of.(*spec).Bus),
		IfMissing: "Turn I2C on; on a Raspberry Pi, run `sudo raspi-config nonint do_i2c 0`. Elsewhere, `sudo modprobe i2c-dev`.",
	}
	return drivers.Needs{Files: []drivers.File{bus}}
}

func busPath(number int) string { return fmt.Sprintf("/dev/i2c-%d", number) }
