package modbus

import (
	"cmp"
	"slices"

	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Layout is the settings that say where a point lies and how it is coded. Embed it in a point's settings.
type Layout struct {
	register.Format
	Holding  *uint16       `yaml:"holding" doc:"Zero-based address of a holding register."`
	Input    *uint16       `yaml:"input" doc:"Zero-based address of an input register."`
	Coil     *uint16       `yaml:"coil" doc:"Zero-based address of a coil."`
	Discrete *uint16       `yaml:"discrete" doc:"Zero-based address of a discrete input."`
	Register message.Value `yaml:"register" doc:"Number as manuals give it: 40001 or 400001 is holding 0, 30001 input 0, 10001 discrete 0, 00001 coil 0."`
	Byte     string        `yaml:"byte" enum:"high,low" doc:"Half of the register that holds an 8-bit type; high is first on the wire."`
}

// place works out where the point lies and how its bytes are read.
func (d *Layout) place(n conf.Node, f *field, s shape) {
	given := 0
	for t, address := range [...]*uint16{Coil: d.Coil, Discrete: d.Discrete, Holding: d.Holding, Input: d.Input} {
		if address != nil {
			f.table = Table(t)
			f.start = int(*address)
			given++
		}
	}
	if d.Register.Good() {
		var number string // as written, since leading zeros count
		at := n.Get("register")
		at.Decode(&number)
		table, address, err := ParseNumber(number)
		if err != nil {
			at.Errorf("%v; a wire address goes under `holding`, `input`, `coil` or `discrete`", err)
			return
		}
		f.table = table
		f.start = address
		given++
	}
	if given != 1 {
		n.Errorf("a point needs exactly one of `holding`, `input`, `coil`, `discrete` and `register`")
		return
	}
	if f.table.Bits() {
		d.placeBits(n, f, s)
		return
	}
	d.placeRegisters(n, f, s)
}

func (d *Layout) placeRegisters(n conf.Node, f *field, s shape) {
	if d.Type != "string" && d.Type != "hex" {
		d.Order = cmp.Or(d.Order, s.order)
	}
	f.table = f.table.withWidth(s.registerBytes)
	width := f.table.width()
	if width == wideRegister {
		d.Type = cmp.Or(d.Type, "uint32")
	}
	f.codec = d.Codec(n)
	f.count = max(1, (f.codec.Size()+width-1)/width)
	if d.Byte == "low" {
		f.offset = 1
	}
	most, _ := s.of(f.table)
	half := f.halfRegister()
	switch {
	case s.registerBytes == 3:
		n.Errorf("%v", errRegisterBytes)
	case width == wideRegister && f.codec.Size()%width != 0 && !f.codec.IsText():
		n.Errorf("a %s does not fill a register of four bytes; use a 32-bit type, with `bit` and `bits` for a part of it, "+
			"or give this point `register_bytes: 2`", d.Type)
	case half && d.Byte == "":
		n.Errorf("a %s is half a register; say which with `byte: high` or `byte: low`", d.Type)
	case !half && d.Byte != "":
		n.Errorf("`byte` is for 8-bit types, such as `type: uint8`")
	case f.codec.Size() == 3 && !f.codec.IsText():
		n.Errorf("registers have 16 bits; use a 32-bit type with `bits: 24`")
	case f.end() > 1<<16:
		n.Errorf("a %s at %d runs past the last address, 65535", d.Type, f.start)
	case f.count > most:
		n.Errorf("this point takes %d registers, more than `max_registers`, and a value is never split between reads", f.count)
	}
}

// placeBits gives coils and discrete inputs the codec of an integer whose bits they are.
func (d *Layout) placeBits(n conf.Node, f *field, s shape) {
	d.Order = ""
	switch {
	case d.Bit != nil || d.Bits != 0 || d.Byte != "" || !slices.Contains([]string{"", "bool", "uint8", "uint16"}, d.Type):
		n.Errorf("a coil or discrete input is a bool; `type: uint16` sends it as 0 or 1")
		return
	case d.BitList != nil:
		d.Type = "uint64"
		f.count = slices.Max(append([]int{0}, d.BitList...)) + 1
	case d.Type == "" || d.Type == "bool":
		d.Type = "uint64"
		d.Bit = new(0)
	default:
		d.Type = "uint64"
		d.Bits = 1
	}
	f.codec = d.Codec(n)
	f.sparse = len(d.BitList) > 0 && len(d.BitList) < f.count
	if f.end() > 1<<16 || f.count > s.bits {
		n.Errorf("this list runs past the last address, 65535, or is longer than `max_bits`")
	}
}
