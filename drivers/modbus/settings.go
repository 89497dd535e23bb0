// Package modbus is a Modbus client for TCP, UDP, RTU and ASCII, and the driver built on it.
//
// Each serial port or endpoint is a bus, on which polls and commands take
// turns. A late, echoed, foreign or damaged frame never becomes a value or a
// confirmation, and a write is sent at most once.
package modbus

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/dialin"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/serialport"
	"tidegate/internal/message"
)

// Driver is the `modbus` driver.
var Driver = drivers.Driver{
	Name:     "modbus",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    check,
	Range:    &drivers.Range{Key: "unit", IDs: unitRange},
	Needs:    needs,
	Scan:     &scanCommand,
}

var neutralKeys = drivers.NeutralKeys{
	Device: []string{"gap", "unit_gap", "settle", "max_registers", "max_bits", "max_gap", "write_with"},
	Point:  []string{"write_with", "skip_unchanged", "renew"},
}

// Link is how one unit is reached.
type Link struct {
	URL URL `yaml:"url,required" doc:"tcp://host:port, rtu+tcp://host:port, rtu:///dev/ttyUSB0 or ascii:///dev/ttyUSB0."`
	serialport.Line
	Unit    uint8         `yaml:"unit" doc:"Unit id, or a range such as 1-30 for a device each. The default is 1."`
	Timeout time.Duration `yaml:"timeout" range:"1ms,1m" doc:"How long to wait for a reply, besides its time on a serial line. The default is 1s."`
	Retries *int          `yaml:"retries" range:"0,10" doc:"How often a read is repeated after silence or a bad reply. The default is 0 for tcp:// and otherwise 1."`
	Gap     time.Duration `yaml:"gap" range:"0s,10s" doc:"Quiet before and after each request to this device."`
	UnitGap time.Duration `yaml:"unit_gap" range:"0s,10s" doc:"Quiet when the bus changes between this unit and another."`
	Settle  time.Duration `yaml:"settle" range:"0s,30s" doc:"Quiet after connecting, before the first request."`
	Echo    *bool         `yaml:"echo" doc:"Whether the adapter returns what it sends. By default this is found out."`
	Quirks
	Broadcast bool `yaml:"broadcast" doc:"With unit 0, sends each write to every unit on the line. None confirms it."`

	station *dialin.Station // set in an open device whose converter dials in
}

type settings struct {
	Link
	DialIn       *dialin.Settings `yaml:"dial_in" doc:"The converter connects to the gateway, which listens at the address in url."`
	Order        string           `yaml:"order" enum:"ABCD,CDAB,BADC,DCBA" doc:"Byte order of the numbers that do not give their own."`
	MaxRegisters int              `yaml:"max_registers" range:"1,125" doc:"Most registers in one read. The default is 125."`
	MaxBits      int              `yaml:"max_bits" range:"1,2000" doc:"Most coils or discrete inputs in one read. The default is 2000."`
	MaxGap       *int             `yaml:"max_gap" range:"0,2000" doc:"Most unused addresses in a row that are read to save a request. The default depends on the link's speed."`
	WriteWith    string           `yaml:"write_with" enum:"auto,single,multiple" doc:"single uses only functions 5 and 6, and multiple only 15 and 16."`
}

// Validate reports settings that do not go together.
func (l *Link) Validate() error {
	switch {
	case l.Broadcast && l.Unit != wire.BroadcastUnit:
		return errors.New("`broadcast` needs `unit: 0`")
	case l.URL.Serial() && l.Unit == wire.BroadcastUnit && !l.Broadcast:
		return errors.New("on a serial line unit 0 is a broadcast, which no device answers; " +
			"to write to every unit, set `broadcast: true`")
	case l.URL.Serial() && l.URL.framing == rtu && l.Filled().DataBits != 8:
		return errors.New("RTU needs 8 data bits; for 7, use ascii://")
	case !l.URL.Serial() && l.RS485 != (serialport.RS485{}):
		return errors.New("`rs485` is for a local serial port")
	case l.URL.framing == mbap && l.Echo != nil:
		return errors.New("`echo` is for RTU and ASCII")
	}
	return l.validate(l.URL.framing)
}

func (l *Link) retries() int {
	switch {
	case l.Retries != nil:
		return *l.Retries
	case l.URL.framing == mbap && l.URL.network == "tcp":
		return 0
	}
	return 1
}

// charTime is 0 for a network device, unless `baud` describes a converter's serial side.
func (l *Link) charTime() time.Duration {
	if !l.URL.Serial() && l.Baud == 0 {
		return 0
	}
	return l.CharTime()
}

// turnaround is what a typical device takes to begin its reply.
const turnaround = 5 * time.Millisecond

// readTime estimates how long a read holds a serial line.
func (l *Link) readTime(s span) time.Duration {
	r := readRequest(l.Unit, s)
	const twoFrameGaps = 7
	const requestSize = 6
	chars := l.URL.framing.size(requestSize) + l.URL.framing.size(r.replySize()) + twoFrameGaps
	return time.Duration(chars)*l.CharTime() + turnaround + l.Gap
}

// readLimits bridges a gap if reading it takes less time than another request would.
func (s *settings) readLimits() limits {
	l := limits{
		registers:   cmp.Or(s.MaxRegisters, wire.MaxReadRegisters),
		bits:        cmp.Or(s.MaxBits, wire.MaxReadBits),
		registerGap: wire.MaxReadRegisters,
	}
	if s.URL.framing != mbap || s.Baud != 0 {
		empty := s.readTime(span{table: Holding})
		l.registerGap = int(empty / (s.readTime(span{table: Holding, start: 0, count: 1}) - empty))
	}
	l.bitGap = 16 * l.registerGap
	if s.MaxGap != nil {
		l.registerGap = *s.MaxGap
		l.bitGap = *s.MaxGap
		l.strict = true
	}
	return l
}

type spec struct {
	settings
	*profile
	name   string
	high   bool
	caller *dialin.Caller // nil unless its converter dials in

	meanings []string // of the points that are rising
}

func parse(d *drivers.Declaration) drivers.Spec {
	d.Neutral = neutralKeys
	s := &spec{settings: settings{Link: Link{Unit: 1, Timeout: time.Second}}, name: d.Name, high: d.Lane == message.High}
	if d.Settings.Decode(&s.settings) {
		if err := s.Validate(); err != nil {
			d.Settings.Errorf("%v", err)
		}
	} else {
		s.Link = Link{}
	}
	s.parseDialIn(d)
	if s.URL.Serial() {
		s.Line = s.Filled()
		d.ClaimPort("modbus", s.URL.address)
	}
	if !d.Points.Present() {
		d.At.Errorf("a Modbus device needs `points`, or a `profile` that has them")
	}
	shape := shape{order: s.Order, writeWith: s.WriteWith, poll: d.Poll, registerBytes: s.RegisterBytes, limits: s.readLimits()}
	s.profile = drivers.MemoAlike(d, shape, func() *profile { return parsePoints(d.Points, shape) })
	s.meanings = s.risingMeanings(d)
	writable := func(p drivers.Point) bool { return p.Writable }
	if s.URL.address != "" && s.refuseBroadcast() != nil && slices.ContainsFunc(s.points, writable) {
		d.Settings.Warnf("writes will be refused: %s", whyBroadcast)
	}
	return s
}

func needs(of drivers.Spec) drivers.Needs {
	s := of.(*spec)
	if s.caller != nil {
		return s.caller.Needs()
	}
	if !s.URL.Serial() {
		return drivers.Needs{}
	}
	return drivers.Needs{Files: []drivers.File{s.File(s.URL.address)}}
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, false }
