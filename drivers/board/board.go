// Package board reports the health of the computer that the gateway runs on, as a device.
package board

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Driver is the `board` driver.
var Driver = drivers.Driver{Name: "board", Settings: settings{}, Point: pointSettings{}, Parse: parse}

const defaultPoll = time.Minute

type settings struct {
	Disk conf.Path `yaml:"disk" doc:"A path on the disk to report; by default the state directory."`
}

type pointSettings struct {
	From string `yaml:"from" doc:"The measure to report, if it is not the point's name."`
}

// measure is Absent on a board that has no sensor for it.
type measure struct {
	name, unit string
	read       func(*probe) (message.Value, error)
}

var measures = [...]measure{
	{"cpu_temp", "°C", (*probe).cpuTemp},
	{"load", "", (*probe).load},
	{"memory_used", "%", (*probe).memoryUsed},
	{"memory_available", "MiB", (*probe).memoryAvailable},
	{"disk_used", "%", (*probe).diskUsed},
	{"disk_free", "MiB", (*probe).diskFree},
	{"disk_read_only", "", (*probe).diskReadOnly},
	{"under_voltage", "", (*probe).underVoltage},
	{"uptime", "s", (*probe).uptime},
}

type spec struct {
	disk     string
	poll     time.Duration
	chosen   bool // the config lists the points
	points   []drivers.Point
	measures []measure
	root     fs.FS
}

func parse(d *drivers.Declaration) drivers.Spec {
	var device settings
	d.Settings.Decode(&device)
	entries := d.Points.Entries()
	s := &spec{disk: string(device.Disk), poll: d.PollOr(defaultPoll), chosen: len(entries) > 0, root: os.DirFS("/")}
	var known []string
	for _, m := range measures {
		known = append(known, m.name)
		if !s.chosen {
			s.add(m.name, m)
		}
	}
	for _, e := range entries {
		p := pointSettings{From: e.Name}
		e.CheckName("point")
		e.Value.Decode(&p)
		if i := slices.Index(known, p.From); i >= 0 {
			s.add(e.Name, measures[i])
		} else {
			e.Key.Unknown("measure", p.From, known)
		}
	}
	return s
}

func (s *spec) add(name string, m measure) {
	s.points = append(s.points, drivers.Point{Name: name, Unit: m.unit})
	s.measures = append(s.measures, m)
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, false }

type device struct {
	*spec
	feed   *drivers.Feed
	schema *message.Schema
	probe  probe
	dipped atomic.Bool // the supply has been weak since the last poll
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	disk := cmp.Or(s.disk, state.Nearest(host.Home))
	return &device{spec: s, feed: feed, schema: drivers.Schema(s.points), probe: probe{root: s.root, disk: disk}}
}

func (d *device) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	toWatch := slices.ContainsFunc(d.measures, func(m measure) bool { return m.name == "under_voltage" })
	d.feed.Poll(ctx, d.poll, func(context.Context) (*message.Message, error) {
		// The alarm's driver is a module, which may be loaded after the gateway has started.
		if toWatch {
			if file := d.probe.alarmFile(); file != "" {
				toWatch = false
				watching.Go(func() { d.watchSupply(ctx, file) })
			}
		}
		return d.read(d.dipped.Swap(false)), nil
	})
}

// Read leaves a dip to be reported by the next poll too.
func (d *device) Read(context.Context) (*message.Message, error) { return d.read(d.dipped.Load()), nil }

func (d *device) read(dipped bool) *message.Message {
	p := d.probe
	p.dipped = dipped
	values := make([]message.Value, len(d.measures))
	for i, m := range d.measures {
		var err error
		values[i], err = m.read(&p)
		if err != nil {
			values[i] = message.BadValue(err.Error())
		} else if d.chosen && !values[i].Good() {
			values[i] = message.BadValue("this board has no sensor for it")
		}
	}
	return d.feed.Message(d.schema, values)
}

func (d *device) Write(context.Context, string, message.Value) error { return drivers.ErrNotWritable }

func (d *device) Close() {}
