// Package serial reads sensors on a serial line, whether they send by
// themselves or must be asked, from a description of their frames.
package serial

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/dialin"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Driver is the `serial` driver.
var Driver = drivers.Driver{
	Name:     "serial",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    checkPorts,
	Needs:    needs,
}

type settings struct {
	Port   string        `yaml:"port,required" doc:"The serial port, best a name under /dev/serial/by-id; or tcp://host:port or udp://host:port."`
	DialIn *dialin.Peers `yaml:"dial_in" doc:"The device connects to the gateway, which listens at the address in port."`
	serialport.Line
	payload.Dialect
	Format       string          `yaml:"format" enum:"nmea,dsmr,iec62056-21,linky,vedirect,json" doc:"A known protocol, which needs no points."`
	Frame        frameSettings   `yaml:"frame" doc:"How frames are found; by default they are lines."`
	Match        payload.Pattern `yaml:"match" doc:"Regular expression that frames must match. Its named groups are points."`
	Ignore       payload.Pattern `yaml:"ignore" doc:"Regular expression for frames to pass over without counting them as rejects."`
	Request      payload.Bytes   `yaml:"request" doc:"Is sent at each poll, to a sensor that must be asked."`
	Setup        payload.Bytes   `yaml:"setup" doc:"Is sent once the port is open, and again after a failure."`
	Timeout      time.Duration   `yaml:"timeout" range:"1ms,30s" doc:"How long to wait for a reply."`
	Echo         bool            `yaml:"echo" doc:"The adapter or sensor repeats what is sent."`
	WholeFrames  bool            `yaml:"whole_frames" doc:"The device is on the network itself, and never connects or hangs up in the middle of a frame."`
	Report       string          `yaml:"report" enum:"each,latest" doc:"Whether each frame of a stream is a reading, or only the latest values at each poll."`
	OfflineAfter *time.Duration  `yaml:"offline_after" doc:"Time without a valid frame after which a sensor that sends by itself is offline; 0 for never."`
}

// format is what is known of a protocol. For one that the config describes, newDecoder may be nil.
type format struct {
	framing      frame.Framing
	newDecoder   func(decoderOptions) decoder
	seal         payload.Seal
	marks        [][]byte
	points       []drivers.Point   // the values that a decoder may give
	more         bool              // it may give others too
	isName       func(string) bool // if set, knows some of those others
	scattered    bool              // one reading is spread over several frames
	line         serialport.Line
	offlineAfter time.Duration
	gap          time.Duration // the pause after which a frame is given up, or ends
}

// decoder adds the values of a frame to a row. It may remember earlier frames, so each device has its own.
type decoder func(frame.Frame, *payload.Row) error

// decoderOptions is what a decoder is told of its device.
type decoderOptions struct {
	declared bool        // the config lists the points, so values that are seldom wanted can be offered too
	reject   func(error) // counts a part of a frame that could not be used, when the rest could
	sources  drivers.Sources
}

type spec struct {
	settings
	*format
	*profile
	remote remote
	poll   time.Duration
	setup  []byte
	latest bool
}

// profile is what devices with the same points and profileKey share. It is immutable once it is parsed.
type profile struct {
	declared   []drivers.Point
	schema     *message.Schema // nil if frames name their own values
	readers    []reader        // by slot of the schema
	queries    []query         // none for a sensor that sends by itself
	commands   map[string]*command
	attributes []string // the points that are sent as such
}

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{settings: settings{Timeout: time.Second}, poll: d.Poll}
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	s.parsePort(d)
	s.chooseFormat(d.Settings)
	s.setup = s.fixedBytes(d.Settings.Get("setup"), s.Setup)
	s.parsePoints(d)
	if s.OfflineAfter != nil {
		s.offlineAfter = *s.OfflineAfter
	}
	s.latest = s.Report == "latest" || s.Report == "" && (s.scattered || d.PollGiven)
	if !s.streams() && (s.Report != "" || s.OfflineAfter != nil) {
		d.Settings.Errorf("`report` and `offline_after` are for sensors that send by themselves, and this one only answers")
	}
	if s.remote.network == "udp" && s.DialIn == nil && s.streams() && len(s.setup) == 0 {
		d.Settings.Warnf("over UDP the device cannot know where to send; give it a `request` or `setup`, or use `dial_in`")
	}
	return s
}

func (s *spec) parsePort(d *drivers.Declaration) {
	if strings.Contains(s.Port, "://") {
		s.parseRemote(d)
		return
	}
	if !filepath.IsAbs(s.Port) {
		d.Settings.Get("port").Errorf("`port` must be a full path, such as /dev/ttyUSB0, or tcp://host:port or udp://host:port")
	}
	if s.DialIn != nil {
		d.Settings.Get("dial_in").Errorf("`dial_in` needs a `port` that starts with tcp:// or udp://")
	}
	if s.WholeFrames {
		d.Settings.Get("whole_frames").Errorf("`whole_frames` needs a `port` that starts with tcp:// or udp://")
	}
	s.Port = filepath.Clean(s.Port)
	d.ClaimPort("serial", s.Port)
}

func (s *spec) chooseFormat(n conf.Node) {
	switch s.Format {
	case "nmea":
		s.format = nmeaFormat()
	case "dsmr":
		s.format = dsmrFormat()
		if s.Baud == 9600 { // meters before DSMR 4
			s.line = serialport.Line{DataBits: 7, Parity: "even"}
		}
	case "iec62056-21":
		s.format = iecFormat()
	case "linky":
		s.format = linkyFormat()
	case "vedirect":
		s.format = veDirectFormat()
	default:
		s.format = s.Frame.format(n.Get("frame"))
	}
	if s.newDecoder != nil && n.Get("frame").Present() {
		n.Get("frame").Errorf("`format: %s` has its own framing", s.Format)
	}
	if re := s.Match.Regexp(); re != nil && s.Format != "" {
		n.Get("match").Errorf("give `format` or `match`, not both")
	} else if re != nil {
		s.addGroups(n.Get("match"), re)
	}
	s.Baud = cmp.Or(s.Baud, s.line.Baud)
	if s.DataBits == 0 && s.Parity == "" {
		s.DataBits = s.line.DataBits
		s.Parity = s.line.Parity
	}
	s.Line = s.Filled()
	s.gap = cmp.Or(s.gap, 2*time.Second)
}

// fixedBytes returns the bytes of a request, with its checksum.
func (s *spec) fixedBytes(n conf.Node, text payload.Bytes) []byte {
	return payload.NewTemplate(n, text, s.seal).Fixed(s.seal)
}

func (s *spec) Points() ([]drivers.Point, bool) {
	return s.declared, s.schema == nil && (s.more || s.Format == "json")
}

func needs(of drivers.Spec) drivers.Needs {
	s := of.(*spec)
	if s.remote.caller != nil {
		return s.remote.caller.Needs()
	}
	if s.remote.network != "" {
		return drivers.Needs{}
	}
	return drivers.Needs{Files: []drivers.File{s.File(s.Port)}}
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	if !s.streams() {
		return s.openPolled(host, feed)
	}
	return s.openStream(host, feed)
}

// checkPorts lets devices share a port only if each speaks when it is asked.
func checkPorts(devices []drivers.Declared) {
	first := map[string]drivers.Declared{}
	for _, d := range devices {
		s := d.Spec.(*spec)
		other, taken := first[s.Port]
		if !taken {
			first[s.Port] = d
			continue
		}
		if o := other.Spec.(*spec); s.streams() || o.streams() {
			d.At.Errorf("`%s` uses %s too; only sensors that have a `request` can share a port", other.Name, s.Port)
		} else if s.Line != o.Line {
			d.At.Errorf("`%s` uses %s at %v, and this device at %v; their line settings must be the same",
				other.Name, s.Port, o.Line, s.Line)
		}
	}
}
