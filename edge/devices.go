package edge

import (
	"sync"
	"sync/atomic"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// deviceSet is the open devices. One goroutine at a time calls apply and halt.
type deviceSet struct {
	host    *drivers.Host
	push    func(*message.Message)
	current atomic.Pointer[deviceList]
}

type deviceList struct {
	ordered []*device
	byName  map[string]*device
}

// device is a config's entry, and the open device behind it, which outlasts
// reloads that leave its settings alone.
type device struct {
	config.Device
	*openDevice
}

type openDevice struct {
	driver   drivers.Device
	feed     *drivers.Feed
	stop     func()
	endSleep func()

	inUse  sync.RWMutex // read-locked by commands
	closed bool
}

func newDeviceSet(host *drivers.Host, push func(*message.Message)) *deviceSet {
	s := &deviceSet{host: host, push: push}
	s.current.Store(&deviceList{})
	return s
}

func (s *deviceSet) list() []*device { return s.current.Load().ordered }

// apply makes the set match specs, and leaves unchanged devices running.
func (s *deviceSet) apply(specs []config.Device) {
	old, next := s.current.Load(), &deviceList{byName: make(map[string]*device, len(specs))}
	var opening, leaving []*device
	for _, spec := range specs {
		d := &device{Device: spec}
		if was := old.byName[spec.Name]; was != nil && was.Digest == spec.Digest {
			d.openDevice = was.openDevice
		} else {
			opening = append(opening, d)
		}
		next.ordered, next.byName[spec.Name] = append(next.ordered, d), d
	}
	for _, was := range old.ordered {
		if d := next.byName[was.Name]; d == nil || d.openDevice == nil {
			leaving = append(leaving, was)
		}
	}
	haltAll(leaving)
	for _, d := range opening {
		feed := drivers.NewFeed(d.Name, d.Lane, s.pushFrom(d.Digest), s.host.Log)
		endSleep := feed.ExpectSleep(d.Sleep)
		d.openDevice = &openDevice{feed: feed, driver: d.Spec.Open(s.host, feed), endSleep: endSleep}
	}
	s.current.Store(next)
	for _, d := range leaving {
		d.inUse.Lock()
		d.closed = true
		d.driver.Close()
		d.feed.Flush()
		d.inUse.Unlock()
	}
	for _, d := range opening {
		d.stop = start(d.driver.Run)
	}
}

// pushFrom returns push for a device with the given settings. Its readings may reach the rules after a reload has changed those.
func (s *deviceSet) pushFrom(settings conf.Digest) func(*message.Message) {
	setup := rules.SetupOf(settings)
	return func(m *message.Message) {
		m.Setup = setup
		s.push(m)
	}
}

// halt ends all polling. Devices stay open for writes.
func (s *deviceSet) halt() { haltAll(s.list()) }

func haltAll(devices []*device) {
	var halting sync.WaitGroup
	for _, d := range devices {
		halting.Go(func() {
			d.stop()
			d.endSleep()
		})
	}
	halting.Wait()
}

// Use implements command.Devices.
func (s *deviceSet) Use(name string, use func(drivers.Device, []drivers.Point) error) error {
	for {
		list := s.current.Load()
		d := list.byName[name]
		if d == nil {
			names := make([]string, len(list.ordered))
			for i, d := range list.ordered {
				names[i] = d.Name
			}
			return unknownDevice(name, names)
		}
		if used, err := d.use(use); used {
			return err
		}
	}
}

// use does nothing if a reload has just replaced the device.
func (d *device) use(use func(drivers.Device, []drivers.Point) error) (used bool, _ error) {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	if d.closed {
		return false, nil
	}
	points, _ := d.Spec.Points()
	return true, use(d.driver, points)
}

// scale is the rules' Host.Scale. Unlike Use, it never waits for a reload.
func (s *deviceSet) scale(name, point string) message.Value {
	if d := s.current.Load().byName[name]; d != nil {
		if scaled, ok := d.driver.(drivers.Scaled); ok {
			return scaled.Scale(point)
		}
	}
	return message.Value{}
}

func unknownDevice(name string, known []string) error {
	return command.Errorf(command.UnknownDevice, "unknown device `%.200s`%s", name, conf.Suggest(name, known))
}

// describe is the result of the devices command.
func (s *deviceSet) describe() []command.Device {
	return s.describeWith(everyPoint)
}

// outline is cheap enough for an uplink to ask for it often.
func (s *deviceSet) outline() []command.Device {
	return s.describeWith(func(p *drivers.Point) bool { return p.Desired })
}

func (s *deviceSet) describeWith(listed func(*drivers.Point) bool) []command.Device {
	list := s.list()
	described := make([]command.Device, len(list))
	for i, d := range list {
		described[i] = describeDevice(d.Device, listed)
		described[i].State = string(d.feed.Status().State)
	}
	return described
}

func everyPoint(*drivers.Point) bool { return true }

func describeDevice(d config.Device, listed func(*drivers.Point) bool) command.Device {
	described := command.Device{Name: d.Name, Profile: d.Profile, Driver: d.Driver, Points: []command.Point{}}
	points, _ := d.Spec.Points()
	for i := range points {
		if p := &points[i]; listed(p) {
			point := command.Point{Name: p.Name, Unit: p.Unit, Writable: p.Writable, Shared: p.Desired, Min: p.Min, Max: p.Max}
			described.Points = append(described.Points, point)
		}
	}
	return described
}
