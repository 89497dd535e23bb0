//go:build !slim

// Package mbus reads heat, water, gas and electricity meters on wired M-Bus, through a serial port or a TCP converter.
// It only reads: it sends resets, selections and requests for data, and nothing else.
package mbus

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/mbus/telegram"
	"tidegate/drivers/register"
	"tidegate/drivers/serialport"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// Driver is the `mbus` driver.
var Driver = drivers.Driver{
	Name:     "mbus",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    checkBuses,
	Needs:    needs,
	Scan:     &scanner,
}

const (
	defaultPoll      = time.Hour // some battery meters allow 24 reads a day
	defaultBaud      = 2400
	defaultTelegrams = 16
	highestAddress   = 250
)

type settings struct {
	URL       string        `yaml:"url,required" doc:"A converter, as tcp://HOST:PORT, or a serial port, as /dev/ttyUSB0."`
	Address   *int          `yaml:"address" doc:"The meter's primary address, from 0 to 250."`
	Secondary string        `yaml:"secondary" doc:"The meter's secondary address: the 8 digits of its id, or all 16 as scan prints them."`
	Baud      int           `yaml:"baud" range:"300,38400" doc:"Speed of the bus, also behind a converter. The default is 2400."`
	Parity    string        `yaml:"parity" enum:"even,none" doc:"Parity of a serial port. The default is even."`
	Timeout   time.Duration `yaml:"timeout" range:"1ms,10s" doc:"How long to wait for a reply, on top of its time on the wire."`
	Retries   int           `yaml:"retries" range:"0,5" doc:"How often an unanswered request is repeated. The default is 2."`
	Telegrams int           `yaml:"telegrams" range:"1,64" doc:"Most telegrams to read in a poll. The default is 16."`
}

type pointSettings struct {
	Record string        `yaml:"record" doc:"The record's name, as read prints it with no points. The default is the point's name."`
	Unit   string        `yaml:"unit" doc:"Unit of measure, for display. The default is the record's, unless it is scaled."`
	Scale  message.Value `yaml:"scale,number" doc:"Multiplies the record's value."`
	Offset message.Value `yaml:"offset,number" doc:"Is added after scaling."`
}

// endpoint is how a bus is reached.
type endpoint struct {
	serial bool
	name   string // a port's path, or a converter's host and port
	line   serialport.Line
}

var errURL = errors.New("expected a converter, such as tcp://192.0.2.25:10001, or a serial port, such as /dev/ttyUSB0")

// parseEndpoint also takes the URLs of `scan`.
func parseEndpoint(text string, baud int, parity string) (endpoint, error) {
	e := endpoint{line: serialport.Line{Baud: baud, Parity: parity}.Filled()}
	if path := strings.TrimPrefix(strings.TrimPrefix(text, "mbus://"), "serial://"); filepath.IsAbs(path) {
		e.serial = true
		e.name = filepath.Clean(path)
		return e, nil
	}
	var u link.URL
	err := u.UnmarshalText([]byte(text))
	address, ok := drivers.AddressOf(u, 0)
	if err != nil || !ok || u.Scheme != "tcp" && u.Scheme != "mbus+tcp" {
		return e, errURL
	}
	e.name = address
	return e, nil
}

// url is the config's form.
func (e endpoint) url() string {
	if e.serial {
		return e.name
	}
	return "tcp://" + e.name
}

type spec struct {
	endpoint
	meter     meter
	poll      time.Duration
	timeout   time.Duration
	retries   int
	telegrams int // 0 unless the config gives it

	points   []drivers.Point
	schema   *message.Schema
	records  []string            // by point
	scalings []*register.Scaling // by point
}

func parse(d *drivers.Declaration) drivers.Spec {
	given := settings{Baud: defaultBaud, Parity: "even", Timeout: time.Second, Retries: 2}
	if !d.Settings.Decode(&given) {
		return nil
	}
	d.Neutral = drivers.NeutralKeys{Device: []string{"baud", "parity", "telegrams"}}
	at, err := parseEndpoint(given.URL, given.Baud, given.Parity)
	if err != nil {
		d.Settings.Get("url").Errorf("`url`: %v", err)
		return nil
	}
	if at.serial {
		d.ClaimPort("mbus", at.name)
	}
	m, ok := given.meter(d.Settings)
	if !ok {
		return nil
	}
	s := &spec{endpoint: at, meter: m, poll: d.PollOr(defaultPoll), timeout: given.Timeout, retries: given.Retries, telegrams: given.Telegrams}
	s.parsePoints(d.Points)
	return s
}

func (s settings) meter(n conf.Node) (_ meter, ok bool) {
	identity, valid := telegram.ParseIdentity(s.Secondary)
	switch {
	case (s.Address == nil) == (s.Secondary == ""):
		n.Errorf("give either `address` or `secondary`; `tidegate scan` finds both")
	case s.Address != nil && (*s.Address < 0 || *s.Address > highestAddress):
		n.Get("address").Errorf("`address` must be from 0 to 250; the number that is printed on a meter goes in `secondary`")
	case s.Address != nil:
		return meter{address: byte(*s.Address)}, true
	case !valid:
		n.Get("secondary").Errorf("`secondary` must be the 8 digits of the meter's id, with any leading zeros, " +
			"or all 16 as `tidegate scan` prints them")
	case strings.Contains(identity.ID(), "F"):
		n.Get("secondary").Errorf("an F in the id of `secondary` matches any digit, so another meter could answer")
	default:
		return bySecondary(identity), true
	}
	return meter{}, false
}

func (s *spec) parsePoints(points conf.Node) {
	for _, e := range points.Entries() {
		var p pointSettings
		e.CheckName("point")
		e.Value.Decode(&p)
		record := cmp.Or(p.Record, e.Name)
		if !p.Scale.Good() {
			p.Unit = cmp.Or(p.Unit, telegram.Unit(record))
		}
		s.points = append(s.points, drivers.Point{Name: e.Name, Unit: p.Unit})
		s.records = append(s.records, record)
		s.scalings = append(s.scalings, register.NewScaling(e.Value, p.Scale, p.Offset))
	}
	s.schema = drivers.Schema(s.points)
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, len(s.points) == 0 }

func needs(of drivers.Spec) drivers.Needs {
	s := of.(*spec)
	if !s.serial {
		return drivers.Needs{}
	}
	return drivers.Needs{Files: []drivers.File{s.line.File(s.name)}}
}

// checkBuses finds devices that give one bus two speeds, or that are one meter.
func checkBuses(devices []drivers.Declared) {
	for i, d := range devices {
		s := d.Spec.(*spec)
		for _, other := range devices[:i] {
			o := other.Spec.(*spec)
			if s.name == o.name && s.line != o.line {
				d.At.Errorf("`%s` uses %s at %v, and this device at %v; they must be the same",
					other.Name, s.name, o.line, s.line)
				break
			}
			if s.name == o.name && s.meter == o.meter {
				d.At.Errorf("`%s` is %v on %s too; meters that share an address need `secondary`", other.Name, s.meter, s.name)
				break
			}
		}
	}
}
