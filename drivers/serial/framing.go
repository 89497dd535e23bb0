package serial

import (
	"cmp"
	"math"
	"time"

	"tidegate/drivers/checksum"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/conf"
)

type frameSettings struct {
	Start       payload.Bytes     `yaml:"start" doc:"The bytes that a frame begins with."`
	End         payload.Bytes     `yaml:"end" doc:"The bytes that a frame ends with; by default CR, LF or both."`
	Length      int               `yaml:"length" range:"1,65536" doc:"Length of every frame, with its marks and checksum."`
	LengthField *lengthSettings   `yaml:"length_field" doc:"Where a frame gives its own length."`
	Silence     time.Duration     `yaml:"silence" range:"1ms,1m" doc:"A pause of this long ends a frame."`
	Timeout     time.Duration     `yaml:"timeout" range:"1ms,1h" doc:"A frame that pauses for this long is rejected; 2s by default."`
	Checksum    *checksumSettings `yaml:"checksum" doc:"The checksum at the end of a frame."`
	Max         int               `yaml:"max" range:"2,65536" doc:"Length of the longest frame; 4096 by default."`
}

type lengthSettings struct {
	At    int    `yaml:"at,required" range:"0,1024" doc:"Offset of the field from the first byte of the frame."`
	Type  string `yaml:"type" enum:"uint8,uint16,uint32" doc:"Size of the field; uint8 by default."`
	Order string `yaml:"order" enum:"ABCD,DCBA" doc:"ABCD if the most significant byte is first, as by default."`
	Plus  int    `yaml:"plus" range:"-1024,1024" doc:"Bytes of the frame that the field does not count."`
}

type checksumSettings struct {
	Type     string `yaml:"type,required" enum:"xor8,sum8,lrc8,not8,linky,sum16,crc8,crc8-maxim,crc8-sensirion,crc16-modbus,crc16-arc,crc16-ccitt,crc16-xmodem,crc16-kermit,crc16-x25,crc32" doc:"The algorithm."`
	From     int    `yaml:"from" range:"0,1024" doc:"Offset of the first byte that is covered."`
	Skip     int    `yaml:"skip" range:"0,16" doc:"Bytes just before the checksum that are not covered, such as a star."`
	Hex      bool   `yaml:"hex" doc:"The checksum is written in hex digits."`
	Order    string `yaml:"order" enum:"ABCD,DCBA" doc:"ABCD if the most significant byte is first; by default as is usual for the algorithm."`
	AfterEnd bool   `yaml:"after_end" doc:"The checksum follows the end mark, and covers it."`
}

func (s *frameSettings) format(n conf.Node) *format {
	sized := s.Length > 0 || s.LengthField != nil
	r := frame.Rules{
		Start:       s.Start,
		End:         s.End,
		Length:      s.Length,
		SilenceEnds: s.Silence > 0,
		Max:         cmp.Or(s.Max, max(4096, s.Length)),
		Lines:       len(s.End) == 0 && !sized && s.Silence == 0,
	}
	f := &format{marks: [][]byte{s.Start, s.End}, gap: cmp.Or(s.Silence, s.Timeout), offlineAfter: 2 * time.Minute}
	if l := s.LengthField; l != nil {
		codec := register.Plain(cmp.Or(l.Type, "uint8"), l.Order)
		r.Declared = &frame.Declared{End: l.At + codec.Size(), Length: func(b []byte) int {
			return int(min(codec.Decode(b[l.At:]).Int(), math.MaxInt32/2)) + l.Plus
		}}
	}
	if c := s.Checksum; c != nil {
		algorithm, _ := checksum.Named(c.Type)
		algorithm.LowFirst = c.Order == "DCBA" || c.Order == "" && algorithm.LowFirst && !c.Hex
		r.Checksum = &frame.Checksum{Algorithm: algorithm, From: c.From, Skip: c.Skip, Hex: c.Hex, AfterEnd: c.AfterEnd}
		f.seal = r.Checksum.Seal
	}
	switch {
	case s.Length > 0 && s.LengthField != nil:
		n.Errorf("give `length` or `length_field`, not both")
	case s.Silence > 0 && s.Timeout > 0:
		n.Errorf("give `silence` or `timeout`, not both")
	case s.Length > r.Max || s.Length > 0 && s.Length <= len(s.Start)+len(s.End):
		n.Get("length").Errorf("`length` is that of the whole frame: more than its marks, and at most `max`")
	case r.Checksum != nil && r.Checksum.AfterEnd && len(s.End) == 0:
		n.Get("checksum").Errorf("`after_end` needs an `end`")
	}
	f.framing = r.Framing()
	return f
}
