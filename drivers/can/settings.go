//go:build !slim

// Package can reads and writes the signals of a CAN bus, through Linux's SocketCAN.
//
// It keeps the latest frame of each message, and decodes those at each poll, so a busy bus costs
// little. It sends one frame for each write, and nothing else.
package can

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Driver is the `can` driver.
var Driver = drivers.Driver{
	Name:     "can",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    checkPermissives,
	Needs:    needs,
}

const (
	defaultTimeout = 5 * time.Second
	maxNameBytes   = 15 // of an interface
)

type settings struct {
	Interface string        `yaml:"interface,required" doc:"The network interface, such as can0."`
	DBC       conf.File     `yaml:"dbc" doc:"A DBC file that describes the signals. With no points, the device has all of them."`
	J1939     *bool         `yaml:"j1939" doc:"Reads the DBC file's extended frames as J1939. By default the file decides."`
	Source    *int          `yaml:"source" range:"0,253" doc:"The J1939 address of the node to listen to."`
	Address   *int          `yaml:"address" range:"0,253" doc:"The J1939 address that the gateway writes from."`
	Faults    *bool         `yaml:"faults" doc:"Sends J1939 faults (DM1) as events. It is on for a J1939 device."`
	Timeout   time.Duration `yaml:"timeout" range:"10ms," doc:"A value expires this long after its frame. The default is 5s, or three of its cycles."`
}

type spec struct {
	settings
	poll    time.Duration
	silence time.Duration // after which a device that has not been heard at all is offline
	// everySignal says that the points are the DBC file's, many of which may never come.
	everySignal bool
	faults      bool // it reports DM1
	usesJ1939   bool

	points     []drivers.Point
	fields     []*field // by point
	attributes []string
	schema     *message.Schema
	streams    []*stream
	byID       map[uint32][]*stream // with the flag of an extended id
	byPGN      map[j1939.PGN][]*stream
	pages      int

	network network
}

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{poll: d.Poll, byID: map[uint32][]*stream{}, byPGN: map[j1939.PGN][]*stream{}, network: kernel{}}
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	d.Neutral = drivers.NeutralKeys{Device: []string{"address", "faults"}, Point: []string{"frame", "fd", "bitrate_switch"}}
	if s.Interface == "" || len(s.Interface) > maxNameBytes || strings.ContainsAny(s.Interface, "/: \t\n") {
		d.Settings.Get("interface").Errorf("`interface` must be the name of a network interface, such as can0; " +
			"`ip link` lists them")
	}
	b := builder{spec: s, pageIndex: map[pageKey]*page{}, streamIndex: map[match]*stream{}}
	if at := d.Settings.Get("dbc"); at.Present() && !b.loadFile(at) {
		return nil
	}
	s.DBC = nil
	entries := d.Points.Entries()
	for _, e := range entries {
		b.addDeclared(e)
	}
	if len(entries) == 0 && b.file != nil {
		b.addEverySignal(d.Settings.Get("dbc"))
	}
	s.usesJ1939 = len(s.byPGN) > 0 || s.J1939 != nil && *s.J1939
	s.faults = *cmp.Or(s.Faults, &s.usesJ1939)
	s.usesJ1939 = s.usesJ1939 || s.faults
	s.silence = cmp.Or(s.Timeout, defaultTimeout)
	for _, st := range s.streams {
		s.silence = max(s.silence, st.timeout)
	}
	switch {
	case len(entries) == 0 && b.file == nil && !s.faults:
		d.Settings.Errorf("give a `dbc` file, or `points`")
	case !s.usesJ1939 && (s.Source != nil || s.Address != nil) && len(s.fields) >= len(entries):
		d.Settings.Errorf("`source` and `address` are for J1939, and no point is; set `j1939: true` if the DBC file is for it")
	}
	s.schema = drivers.Schema(s.points)
	return s
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, false }

// loadFile parses the DBC file, once for all the devices that name it.
func (b *builder) loadFile(at conf.Node) bool {
	type contents string
	b.file = conf.Shared(at, contents(b.DBC), func() *dbc.File {
		// Signals take about ten times the room of their text.
		if !at.Reserve(10 * int64(len(b.DBC))) {
			return nil
		}
		file, err := dbc.Parse(b.DBC)
		if err != nil {
			at.Errorf("`dbc`: %v", err)
		}
		return file
	})
	if b.file == nil {
		return false
	}
	if !slices.ContainsFunc(b.file.Messages, func(m *dbc.Message) bool { return len(m.Signals) > 0 }) {
		at.Errorf("`dbc`: the file has no signals; a DBC file has lines that begin with BO_ and SG_")
		return false
	}
	b.index(at)
	return true
}
