//go:build !slim

package can

import (
	"cmp"
	"maps"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type placeSettings struct {
	Start *int   `yaml:"start" range:"0,14279" doc:"The first bit, numbered as in a DBC file."`
	Byte  *int   `yaml:"byte" range:"0,1784" doc:"The first byte, from 0, for a value of whole bytes."`
	Bits  int    `yaml:"bits" range:"1,2000" doc:"The length in bits."`
	Order string `yaml:"order" enum:"little,big" doc:"Byte order: little (Intel), the default, or big (Motorola)."`
}

type muxSettings struct {
	placeSettings
	Is []uint64 `yaml:"is,required" doc:"The numbers that the multiplexer has in frames with this signal."`
}

type pointSettings struct {
	drivers.Point
	Signal  string `yaml:"signal" doc:"The signal's name in the DBC file. The default is the point's name."`
	Message string `yaml:"message" doc:"Its message in the DBC file, if several have a signal of that name."`
	Named   bool   `yaml:"named" doc:"Gives the DBC file's names for the signal's numbers, as an enum."`

	ID       *uint32 `yaml:"id" range:"0,536870911" doc:"The CAN id, for a signal that is not in a DBC file."`
	Extended bool    `yaml:"extended" doc:"The id has 29 bits, although it is below 0x800."`
	PGN      *uint32 `yaml:"pgn" range:"0,262143" doc:"The J1939 parameter group, in place of id."`
	Source   *int    `yaml:"source" range:"0,253" doc:"The J1939 address of the sender. The default is the device's."`
	placeSettings
	Type string       `yaml:"type" enum:"unsigned,signed,float,bool,string,hex" doc:"How the bits are read. The default is unsigned."`
	Mux  *muxSettings `yaml:"mux" doc:"The multiplexer that says whether a frame has this signal."`

	Scale   message.Value    `yaml:"scale,number" doc:"Multiplies the raw number."`
	Divide  message.Value    `yaml:"divide,number" doc:"Divides the raw number."`
	Offset  message.Value    `yaml:"offset,number" doc:"Is added after scaling."`
	Round   *int             `yaml:"round" range:"0,18" doc:"Rounds readings to this many decimals, and lets a write take the nearest value that fits."`
	Enum    map[int64]string `yaml:"enum" doc:"Names for raw numbers. A number with no name is sent as text."`
	NoValue []message.Value  `yaml:"no_value,number" doc:"Raw numbers that mean no value, in place of those of J1939 and the DBC file."`
	Valid   register.Range   `yaml:"valid" doc:"Readings outside this range, after scaling, are bad."`
	Send    string           `yaml:"send" enum:"telemetry,attribute,never" doc:"An attribute is sent when it changes; never leaves the point out of polls."`

	Frame         hexBytes `yaml:"frame" doc:"The bytes that a write sends, in hex. The value replaces its own bits in them."`
	FD            bool     `yaml:"fd" doc:"Writes a CAN FD frame, although it has at most 8 bytes."`
	BitrateSwitch bool     `yaml:"bitrate_switch" doc:"Writes a CAN FD frame with its data at the higher bitrate."`

	ownNoValue bool // `no_value` is given, perhaps empty
}

func (b *builder) addDeclared(e conf.Entry) {
	at := e.Value
	var p pointSettings
	if !at.Decode(&p) {
		return
	}
	p.Declare(e)
	p.ownNoValue = at.Get("no_value").Present()
	if !p.Writable {
		refuseKeys(at, "needs `writable: true`", "frame", "fd", "bitrate_switch")
	}
	var l located
	var from match
	var ok bool
	switch {
	case p.ID != nil || p.PGN != nil:
		refuseKeys(at, "is for a signal of the DBC file, which has no `id` or `pgn`", "signal", "message", "named")
		l, from, ok = b.inline(at, &p)
	case b.file == nil:
		at.Errorf("give the point an `id` or a `pgn`, or the device a `dbc` file")
	default:
		refuseKeys(at, "comes from the DBC file; to set it yourself, declare the whole signal, with `id` or `pgn`",
			"extended", "start", "byte", "bits", "order", "type", "mux", "scale", "divide", "offset")
		l, from, ok = b.find(at, cmp.Or(p.Signal, p.Name), &p)
	}
	if ok && !from.isJ1939 {
		refuseKeys(at, "is for J1939, which this signal is not", "source")
	}
	if ok {
		b.addSignal(at, &p, l, from)
	}
}

func refuseKeys(at conf.Node, why string, keys ...string) {
	for _, key := range keys {
		if value := at.Get(key); value.Present() {
			value.Errorf("`%s` %s", key, why)
		}
	}
}

func (p placeSettings) layout(at conf.Node) (_ dbc.Layout, ok bool) {
	l := dbc.Layout{Bits: p.Bits, BigEndian: p.Order == "big"}
	switch {
	case (p.Start == nil) == (p.Byte == nil) || p.Bits == 0:
		at.Errorf("give `bits`, and either `start` or `byte`")
		return l, false
	case p.Start != nil:
		l.Start = *p.Start
	case p.Bits%8 != 0:
		at.Errorf("`byte` is for whole bytes; give `start`, which is %d for the lowest bit of this byte", 8**p.Byte)
		return l, false
	case l.BigEndian:
		l.Start = 8**p.Byte + 7
	default:
		l.Start = 8 * *p.Byte
	}
	return l, true
}

// inline describes a point's own signal as a DBC file would, in a message with no name.
func (b *builder) inline(at conf.Node, p *pointSettings) (_ located, from match, ok bool) {
	if p.Type == "bool" && p.Bits == 0 {
		p.Bits = 1
		if p.Byte != nil {
			p.Bits = 8
		}
	}
	layout, ok := p.layout(at)
	s := &dbc.Signal{Layout: layout, Signed: p.Type == "signed", Float: p.Type == "float", Factor: p.Scale, Offset: p.Offset}
	end := s.End()
	if p.Mux != nil {
		muxLayout, muxOK := p.Mux.layout(at.Get("mux"))
		ok = ok && muxOK
		condition := dbc.Condition{Layout: muxLayout}
		for _, n := range p.Mux.Is {
			condition.Ranges = append(condition.Ranges, dbc.Range{Low: n, High: n})
		}
		s.When = []dbc.Condition{condition}
		end = max(end, muxLayout.End())
	}
	if !ok {
		return located{}, from, false
	}
	longest := maxFDBytes
	if p.ID != nil {
		from = byID(*p.ID, p.Extended || *p.ID > dbc.MaxStandardID)
	} else {
		from = byPGN(j1939.PGN(*p.PGN), b.sourceOr(p.Source))
		longest = dbc.MaxBytes
	}
	isText := p.Type == "string" || p.Type == "hex"
	switch {
	case p.ID != nil && p.PGN != nil:
		at.Errorf("give `id` or `pgn`, not both")
	case from.isJ1939 && from.pgn.Addressed() && byte(from.pgn) != 0:
		at.Errorf("the last byte of this `pgn` is a destination address; the PGN is %d", from.pgn&^0xFF)
	case end > longest:
		at.Errorf("the signal ends in byte %d, and a message has at most %d bytes", end-1, longest)
	case isText && !s.WholeBytes():
		at.Errorf("a %s must be whole bytes", p.Type)
	case !isText && s.Bits > 64:
		at.Errorf("a number has at most 64 `bits`")
	case s.Float && s.Bits != 32 && s.Bits != 64:
		at.Errorf("a float has 32 or 64 `bits`")
	case p.Mux != nil && (p.Mux.Bits > 64 || len(p.Mux.Is) == 0 || slices.Max(p.Mux.Is)>>p.Mux.Bits != 0):
		at.Get("mux").Errorf("a multiplexer has at most 64 `bits`, and `is` must be numbers that fit in them")
	default:
		return located{&dbc.Message{Length: end}, s}, from, true
	}
	return located{}, from, false
}

// format is how the register package is to read the signal's bits, once they are lined up as a big-endian number.
func (p *pointSettings) format(s *dbc.Signal) register.Format {
	f := register.Format{Divide: p.Divide, Round: p.Round, Enum: p.Enum, NoValue: p.NoValue, Valid: p.Valid}
	if !s.Factor.Equal(message.IntValue(1)) {
		f.Scale = s.Factor
	}
	if !s.Offset.Equal(message.IntValue(0)) {
		f.Offset = s.Offset
	}
	switch {
	case p.Type == "string", p.Type == "hex", s.Bits > 64:
		return register.Format{Type: cmp.Or(p.Type, "hex"), Length: s.Bits / 8, Enum: p.Enum, Valid: p.Valid, Scale: p.Scale}
	case p.Type == "bool":
		f.Type = "bool"
	case s.Float && s.Bits == 32:
		f.Type = "float32"
	case s.Float:
		f.Type = "float64"
	case s.Signed:
		f.Type = "int64"
		f.Bits = s.Bits
	default:
		f.Type = "uint64"
		f.Bits = s.Bits
	}
	if f.Enum != nil && s.Name != "" {
		// Names are for raw numbers, so the DBC file's scale has no part.
		f.Scale = message.Value{}
		f.Offset = message.Value{}
	}
	return f
}

func (b *builder) addSignal(at conf.Node, p *pointSettings, l located, from match) {
	s := l.signal
	if p.Named {
		if len(s.Names) == 0 || p.Enum != nil {
			at.Errorf("`named` needs a signal whose numbers the DBC file names, and no `enum`")
		}
		p.Enum = maps.Clone(s.Names)
	}
	format := p.format(s)
	f := &field{Layout: s.Layout, page: b.pageFor(from, l.message.Cycle, s.When), codec: format.Codec(at)}
	if !p.ownNoValue && !s.Float && !f.codec.IsText() {
		f.marks = newMarks(s, p.Enum, from.isJ1939)
	}
	p.Kind = format.PointKind()
	p.Names = format.EnumNames()
	p.Unit = cmp.Or(p.Unit, s.Unit)
	p.Unpolled = p.Send == "never"
	if l.message.Cycle > b.poll {
		p.Period = l.message.Cycle
	}
	f.expected = !b.everySignal && !p.Writable && !p.Unpolled
	if p.Writable {
		f.out = b.outgoing(at, p, l, from)
		p.ReadsAs = f.readsAs
		if p.Kind == drivers.Number && s.Bits > 1 {
			p.Min = cmp.Or(p.Min, s.Min)
			p.Max = cmp.Or(p.Max, s.Max)
		}
	}
	if p.Send == "attribute" {
		b.attributes = append(b.attributes, p.Name)
	}
	b.points = append(b.points, p.Point)
	b.fields = append(b.fields, f)
}
