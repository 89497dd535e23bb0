// Package onewire reads DS18B20 thermometers and their kin through the kernel's 1-Wire files.
package onewire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// Driver is the `onewire` driver.
var Driver = drivers.Driver{Name: "onewire", Settings: settings{}, Point: pointSettings{}, Parse: parse, Needs: needs}

// A conversion takes 750 ms, and sensors with their own power convert side by side.
const (
	defaultPoll = 10 * time.Second
	atOnce      = 8
)

// families are the DS18S20, DS1822, DS18B20 and DS28EA00.
var families = []string{"10", "22", "28", "42"}

type settings struct {
	Dir conf.Path `yaml:"dir" doc:"Where the kernel lists 1-Wire devices; /sys/bus/w1/devices by default."`
}

type pointSettings struct {
	ID     string        `yaml:"id,required" doc:"The sensor's id, such as 28-0316a2790aff."`
	Unit   string        `yaml:"unit" doc:"Unit of measure, for display."`
	Scale  message.Value `yaml:"scale,number" doc:"Multiplies the degrees Celsius."`
	Offset message.Value `yaml:"offset,number" doc:"Is added after scaling."`
}

type sensor struct {
	name, id string
	scaling  *register.Scaling
}

type spec struct {
	dir     string
	poll    time.Duration
	points  []drivers.Point
	sensors []sensor // none to report all that are found
}

func parse(d *drivers.Declaration) drivers.Spec {
	device := settings{Dir: "/sys/bus/w1/devices"}
	d.Settings.Decode(&device)
	s := &spec{dir: string(device.Dir), poll: d.PollOr(defaultPoll)}
	for _, e := range d.Points.Entries() {
		var p pointSettings
		e.CheckName("point")
		if e.Value.Decode(&p) && !isThermometer(strings.ToLower(p.ID)) {
			e.Value.Get("id").Errorf("`id` must be a thermometer's, as the kernel writes it: 28-0316a2790aff, " +
				"or one that starts with 10, 22 or 42")
		}
		if !p.Scale.Good() {
			p.Unit = cmp.Or(p.Unit, "°C")
		}
		s.points = append(s.points, drivers.Point{Name: e.Name, Unit: p.Unit, Kind: drivers.Number})
		s.sensors = append(s.sensors, sensor{
			name:    e.Name,
			id:      strings.ToLower(p.ID),
			scaling: register.NewScaling(e.Value, p.Scale, p.Offset),
		})
	}
	return s
}

func isThermometer(id string) bool {
	family, serial, _ := strings.Cut(id, "-")
	_, err := strconv.ParseUint(serial, 16, 48)
	return slices.Contains(families, family) && len(serial) == 12 && err == nil
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, len(s.points) == 0 }

// needs only lists the bus, since reading a sensor would take its turn from the gateway.
func needs(of drivers.Spec) drivers.Needs {
	dir := of.(*spec).dir
	examine := func(context.Context) (string, error) {
		ids, err := thermometers(dir)
		if err == nil && len(ids) == 0 {
			err = errNoThermometer
		}
		return "it has " + english.Plural(len(ids), "thermometer", ""), err
	}
	return drivers.Needs{Checks: []drivers.Check{{Subject: "1-Wire bus " + dir, Run: examine}}}
}

var errNoThermometer = hint.New("there is no thermometer on the 1-Wire bus", "check the wiring and the pull-up resistor")

// thermometers lists the ids of those that the kernel has found.
func thermometers(dir string) (ids []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, drivers.LinkFault(hint.With(fmt.Errorf("there is no %s", dir),
			"turn 1-Wire on (dtoverlay=w1-gpio on a Raspberry Pi)"))
	}
	for _, e := range entries {
		if isThermometer(e.Name()) {
			ids = append(ids, e.Name())
		}
	}
	return ids, err
}

type device struct {
	*spec
	feed  *drivers.Feed
	trace io.Writer

	mu    sync.Mutex
	found []sensor // all that have been seen, so that one that goes missing is an error
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	return &device{spec: s, feed: feed, trace: host.Trace}
}

func (d *device) Run(ctx context.Context) { d.feed.Poll(ctx, d.poll, d.Read) }

func (d *device) Write(context.Context, string, message.Value) error { return drivers.ErrNotWritable }

func (d *device) Close() {}

// mostFound bounds the sensors that are remembered.
const mostFound = 256

// list returns the declared sensors, or without any, all that have been found on the bus.
func (d *device) list() ([]sensor, error) {
	ids, err := thermometers(d.dir)
	if err != nil || len(d.sensors) > 0 {
		return d.sensors, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, id := range ids {
		s := sensor{name: id, id: id}
		switch {
		case slices.Contains(d.found, s):
		case len(d.found) < mostFound:
			d.found = append(d.found, s)
		default:
			d.feed.Reject(hint.With(fmt.Errorf("%s is not read, since %d sensors have been found before it", s.id, mostFound),
				"list them in `points`"))
		}
	}
	if len(d.found) == 0 {
		return nil, errNoThermometer
	}
	return d.found, nil
}

// Read marks the sensors that fail as bad, and fails if none answers.
func (d *device) Read(ctx context.Context) (*message.Message, error) {
	sensors, err := d.list()
	if err != nil {
		return nil, err
	}
	names := make([]string, len(sensors))
	values := make([]message.Value, len(sensors))
	failures := make([]error, len(sensors))
	var reading errgroup.Group
	reading.SetLimit(atOnce)
	for i, s := range sensors {
		names[i] = s.name
		reading.Go(func() error {
			values[i], failures[i] = d.measure(ctx, s)
			if failures[i] != nil {
				values[i] = message.BadValue(failures[i].Error())
			}
			return ctx.Err()
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	if !slices.Contains(failures, nil) {
		return nil, failures[0]
	}
	return d.feed.Message(message.NewSchema(message.Telemetry, names...), values), nil
}

// measure tries twice, since a long cable spoils the odd reading.
func (d *device) measure(ctx context.Context, s sensor) (v message.Value, err error) {
	for try := 0; try < 2 && !v.Good() && ctx.Err() == nil; try++ {
		var text []byte
		text, err = os.ReadFile(filepath.Join(d.dir, s.id, "w1_slave"))
		d.feed.Progress()
		if errors.Is(err, fs.ErrNotExist) {
			return v, fmt.Errorf("%s is not on the 1-Wire bus", s.id)
		}
		if err == nil {
			v, err = decode(s.id, text)
			if err != nil {
				d.feed.Reject(err)
			}
		}
		if d.trace != nil {
			drivers.Tracef(d.trace, "%s < %q", s.id, text)
		}
	}
	return s.scaling.Apply(v), err
}

var (
	afterReset = message.BadValue("the sensor gave its power-on value of 85 °C; check its supply")
	outOfRange = message.BadValue("outside the sensor's range; check its supply")
)

// decode reads the scratchpad, whose nine bytes begin the file. An error means that the sensor did not answer properly.
func decode(id string, text []byte) (message.Value, error) {
	digits, _, _ := bytes.Cut(text, []byte(":"))
	pad, err := hex.DecodeString(strings.Join(strings.Fields(string(digits)), ""))
	crc, _ := checksum.Named("crc8-maxim")
	switch {
	case err != nil || len(pad) != 9:
		return message.Value{}, fmt.Errorf("%s did not answer", id)
	case crc.Sum(pad) != 0:
		return message.Value{}, hint.With(fmt.Errorf("%s answered with a bad CRC", id), "check the wiring")
	case bytes.Count(pad, []byte{0}) == len(pad): // which passes the CRC
		return message.Value{}, hint.With(fmt.Errorf("%s answered with only zeros", id), "the data line is held low")
	}
	raw := int64(int16(binary.LittleEndian.Uint16(pad)))
	resolution := (pad[4] >> 5) & 3 // 0 for 9 bits, up to 3 for 12
	undefinedBits := 3 - resolution
	sixteenths := raw &^ (1<<undefinedBits - 1)
	if strings.HasPrefix(id, "10") {
		// The DS18S20 counts halves, and gives the rest as a count that remains of 16.
		sixteenths = (raw>>1)*16 - 4 + 16 - int64(pad[6])
	}
	switch {
	// After a reset byte 6 is 0x0C, and a DS18B20 that has measured 85 °C makes it 0x10.
	case sixteenths == 85*16 && pad[6] != 0x10:
		return afterReset, nil
	case sixteenths < -55*16 || sixteenths > 125*16:
		return outOfRange, nil
	}
	return message.DecimalValue(sixteenths*625, 4), nil
}
