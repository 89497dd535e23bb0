package modbus

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/message"
)

type pointSettings struct {
	drivers.Point
	Layout

	RegisterBytes int      `yaml:"register_bytes" range:"2,4" doc:"Overrides the device's size of a register, 2 or 4."`
	Requires      []string `yaml:"requires" doc:"Points that must have a value for this one to be read or written."`
	Optional      bool     `yaml:"optional" doc:"Leaves the point out, with no error, if the device does not implement it."`

	ScaleFrom    string        `yaml:"scale_from" doc:"Point whose value multiplies the raw number."`
	ExponentFrom string        `yaml:"exponent_from" doc:"Point whose value is the power of ten that multiplies the raw number, as in SunSpec."`
	Rising       bool          `yaml:"rising" doc:"Marks a total as bad after a fall or a jump, until later readings have borne that out."`
	ResetAfter   time.Duration `yaml:"reset_after" range:"1ms," doc:"With rising, also believes a lower total once it has lasted this long."`
	MaxRate      counter.Rate  `yaml:"max_rate" doc:"With rising, the fastest that the total can really rise, such as 30/h."`
	Poll         time.Duration `yaml:"poll" range:"1ms," doc:"Time between readings of this point, if not the device's."`
	Send         string        `yaml:"send" enum:"telemetry,attribute,never" doc:"An attribute is sent when it changes. A point that is never sent is not polled."`

	WriteWith     string        `yaml:"write_with" enum:"auto,single,multiple" doc:"Overrides the device's choice of write functions."`
	SkipUnchanged bool          `yaml:"skip_unchanged" doc:"Reads before writing, and sends nothing if the device already has the value."`
	Renew         time.Duration `yaml:"renew" range:"1ms," doc:"Repeats the last confirmed write this often, for a command that lapses."`
}

// shape is what a profile depends on besides its points.
type shape struct {
	order, writeWith string
	poll             time.Duration
	registerBytes    int
	limits
}

// profile is what devices with the same points and shape share. It is immutable.
type profile struct {
	limits
	points     []drivers.Point
	fields     []field // by slot
	schema     *message.Schema
	attributes []string        // the points that are sent as such
	periods    []time.Duration // by group; 0 for points that are not polled
	tick       time.Duration   // the shortest of them
	blocks     []block         // the plan before anything is learned
	markers    []span
	optional   []*field
	rising     []*field
	digest     conf.Digest // of the points, if any are rising, for importTotals
}

// field is where a point lies in the device and in its messages.
type field struct {
	span
	slot, group int
	offset      int // bytes into its first register
	codec       register.Codec
	requires    *requirements // nil if there are none
	source      *field        // of its scale
	exponent    bool          // the source is a power of ten
	sparse      bool          // a list of coils that leaves some out
	optional    bool

	skipUnchanged bool
	writeWith     string
	renew         time.Duration
	counting      *counter.Settings // if it is rising
}

func parsePoints(n conf.Node, s shape) *profile {
	entries := n.Entries()
	p := &profile{limits: s.limits, points: make([]drivers.Point, len(entries)), fields: make([]field, len(entries))}
	links := make([]pointLinks, len(entries))
	d := new(pointSettings)
	for slot, e := range entries {
		*d = pointSettings{}
		decoded := e.Value.Decode(d)
		d.Declare(e)
		d.Names = d.EnumNames()
		d.Period = d.Poll
		d.Unpolled = d.Send == "never"
		p.points[slot] = d.Point
		f := &p.fields[slot]
		*f = field{span: span{table: Holding, start: 0, count: 1}, slot: slot, optional: d.Optional}
		if decoded {
			own := s
			own.registerBytes = cmp.Or(d.RegisterBytes, s.registerBytes)
			d.place(e.Value, f, own)
			d.applyOptions(e.Value, f, s)
		}
		p.points[slot].Kind = d.PointKind()
		p.addToPollGroup(f, d, s.poll)
		links[slot] = d.links()
	}
	p.schema = drivers.Schema(p.points)
	p.tick = cmp.Or(p.tick, s.poll)
	for slot, e := range entries {
		f := &p.fields[slot]
		point := &p.points[slot]
		p.linkScale(e.Value, f, links)
		if f.source != nil {
			point.ReadsAs = f.codec.RoundsAs
			point.ScaledBy = p.points[f.source.slot].Name
			point.ReadsAt = f.readsAt
		} else if point.Writable {
			point.ReadsAs = f.codec.ReadsAs
		}
		if f.renew != 0 && f.renew < p.tick {
			e.Value.Errorf("`renew` cannot be shorter than the time between polls, %v", p.tick)
		}
	}
	p.linkRequirements(entries, links)
	if p.rising != nil {
		p.digest = n.Digest()
	}
	p.blocks = p.plan(nil)
	p.markers = p.chooseMarkers()
	return p
}

// applyOptions takes the settings that say when the point is believed and how it is written.
func (d *pointSettings) applyOptions(n conf.Node, f *field, s shape) {
	if d.Rising {
		f.counting = &counter.Settings{MaxRate: d.MaxRate, ResetAfter: d.ResetAfter}
	}
	f.renew = d.Renew
	f.skipUnchanged = d.SkipUnchanged
	f.writeWith = cmp.Or(d.WriteWith, s.writeWith)
	switch {
	case d.Writable && !f.table.Writable():
		n.Errorf("only holding registers and coils can be `writable`")
	case d.Writable && !f.table.Bits() && f.count*f.table.width() > 2*wire.MaxWriteRegisters:
		n.Errorf("one write carries at most %d registers", 2*wire.MaxWriteRegisters/f.table.width())
	case !d.Writable && (d.WriteWith != "" || d.SkipUnchanged || d.Renew != 0):
		n.Errorf("`write_with`, `skip_unchanged` and `renew` are about writing, and need `writable: true`")
	case (d.Rising || d.ScaleFrom != "" || d.ExponentFrom != "") && !f.codec.IsNumber():
		n.Errorf("`rising`, `scale_from` and `exponent_from` are for numbers")
	case d.MaxRate.IsSet() && !d.Rising:
		n.Errorf("`max_rate` needs `rising: true`")
	case d.ResetAfter != 0 && !d.Rising:
		n.Errorf("`reset_after` needs `rising: true`")
	case d.Send == "never" && d.Poll != 0:
		n.Errorf("a point that is never sent is not polled; remove `poll`")
	}
}

// addToPollGroup puts f in the group of points that are polled as often.
func (p *profile) addToPollGroup(f *field, d *pointSettings, devicePoll time.Duration) {
	period := cmp.Or(d.Poll, devicePoll)
	if d.Send == "never" {
		period = 0
	} else if p.tick == 0 || period < p.tick {
		p.tick = period
	}
	f.group = slices.Index(p.periods, period)
	if f.group < 0 {
		f.group = len(p.periods)
		p.periods = append(p.periods, period)
	}
	if d.Send == "attribute" {
		p.attributes = append(p.attributes, d.Name)
	}
	if d.Optional {
		p.optional = append(p.optional, f)
	}
	if d.Rising {
		p.rising = append(p.rising, f)
	}
}

// pointLinks is what a point says about others, and what they need of it, kept until all points are known.
type pointLinks struct {
	scaleFrom, exponentFrom string
	unsigned                bool // the default type, which as an exponent is likely a slip
	requires                []string
	valid                   register.Range
}

func (d *pointSettings) links() pointLinks {
	return pointLinks{
		scaleFrom:    d.ScaleFrom,
		exponentFrom: d.ExponentFrom,
		unsigned:     cmp.Or(d.Type, "uint16") == "uint16" && d.Offset == (message.Value{}),
		requires:     d.Requires,
		valid:        d.Valid,
	}
}

func (p *profile) linkScale(n conf.Node, f *field, links []pointLinks) {
	l := links[f.slot]
	name := cmp.Or(l.scaleFrom, l.exponentFrom)
	if name == "" {
		return
	}
	slot, ok := p.schema.Slot(name)
	switch {
	case l.scaleFrom != "" && l.exponentFrom != "":
		n.Errorf("give `scale_from` or `exponent_from`, not both")
	case !ok:
		n.Unknown("point", name, p.schema.Names)
	case links[slot].scaleFrom != "" || links[slot].exponentFrom != "" || !p.fields[slot].codec.IsNumber():
		n.Errorf("`%s` cannot give a scale: it must be a number that needs no other point", name)
	default:
		if l.exponentFrom != "" && links[slot].unsigned {
			n.Warnf("`%s` is unsigned, so the exponent cannot be negative; scale factors are usually `type: int16`", name)
		}
		f.source = &p.fields[slot]
		f.exponent = l.exponentFrom != ""
	}
}

// bitStates are a coil's two values, as the integer that its codec reads.
var bitStates = [2][]byte{{7: 0}, {7: 1}}

// bytesIn returns the field's bytes from the reply to a read that covers it.
func (f *field) bytesIn(read span, data []byte) []byte {
	at := f.start - read.start
	switch {
	case !f.table.Bits():
		return data[f.table.width()*at+f.offset:]
	case f.count == 1:
		return bitStates[wire.Bit(data, at)]
	}
	var bits uint64
	for i := range f.count {
		bits |= uint64(wire.Bit(data, at+i)) << i
	}
	return binary.BigEndian.AppendUint64(nil, bits)
}
