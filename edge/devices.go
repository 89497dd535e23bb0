package edge

import (
	"context"
	"sync"
	"sync/atomic"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// deviceSet is the open devices. One goroutine at a time calls apply and halt.
type deviceSet struct {
	host    *drivers.Host
	catalog *catalog.Catalog
	rounds  *drivers.Rounds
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
	*config.Device
	*openDevice
}

type openDevice struct {
	driver   drivers.Device
	feed     *drivers.Feed
	endSleep func()
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	commands sync.WaitGroup // that are using it
}

func newDeviceSet(host *drivers.Host, listing *catalog.Catalog, rounds *drivers.Rounds, push func(*message.Message)) *deviceSet {
	s := &deviceSet{host: host, catalog: listing, rounds: rounds, push: push}
	s.current.Store(&deviceList{})
	return s
}

func (s *deviceSet) list() []*device { return s.current.Load().ordered }

// apply makes the set match specs, and leaves unchanged devices running.
func (s *deviceSet) apply(specs []config.Device) {
	old := s.current.Load()
	next := &deviceList{byName: make(map[string]*device, len(specs))}
	var opening, leaving []*device
	for i := range specs {
		spec := &specs[i]
		d := &device{Device: spec}
		if was := old.byName[spec.Name]; was != nil && was.Digest == spec.Digest {
			d.openDevice = was.openDevice
		} else {
			opening = append(opening, d)
		}
		next.ordered = append(next.ordered, d)
		next.byName[spec.Name] = d
	}
	for _, was := range old.ordered {
		if d := next.byName[was.Name]; d == nil || d.openDevice == nil {
			leaving = append(leaving, was)
		}
	}
	haltAll(leaving)
	for _, d := range opening {
		d.openDevice = s.open(d.Device)
	}
	s.current.Store(next)
	s.catalog.Set(next.entries())
	for _, d := range leaving {
		d.close()
	}
	for _, d := range opening {
		d.run()
	}
}

func (s *deviceSet) open(spec *config.Device) *openDevice {
	points, _ := spec.Spec.Points()
	feed := drivers.NewFeed(spec.Name, spec.Lane, s.pushFrom(spec.Digest), s.host.Log)
	feed.Declare(points)
	feed.OnChange(s.catalog.Notify)
	feed.PollIn(s.rounds)
	endSleep := feed.ExpectSleep(spec.Sleep)
	return &openDevice{feed: feed, driver: spec.Spec.Open(s.host, feed), endSleep: endSleep}
}

// run starts the driver, which haltAll stops.
func (d *openDevice) run() {
	ctx, cancel := context.WithCancel(context.Background())
	d.cancel = cancel
	d.running.Go(func() {
		d.driver.Run(ctx)
		<-ctx.Done()
		d.endSleep()
	})
}

// close waits for the commands that are using the device.
func (d *openDevice) close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.commands.Wait()
	d.driver.Close()
	d.feed.Flush()
}

// borrow keeps the device open until commands.Done is called. It reports false if a reload has just replaced the device.
func (d *openDevice) borrow() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.commands.Add(1)
	}
	return !d.closed
}

func (l *deviceList) entries() []*catalog.Entry {
	entries := make([]*catalog.Entry, len(l.ordered))
	for i, d := range l.ordered {
		entries[i] = new(d.Entry())
		entries[i].Feed = d.feed
	}
	return entries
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

// haltAll tells all the devices before it waits for any, so that they stop side by side.
func haltAll(devices []*device) {
	for _, d := range devices {
		d.cancel()
	}
	for _, d := range devices {
		d.running.Wait()
	}
}

// Use implements command.Devices.
func (s *deviceSet) Use(name string, use func(drivers.Device, []drivers.Point) error) error {
	for {
		found, ok := s.catalog.Device(name)
		d := s.current.Load().byName[name]
		if ok && d == nil {
			d = s.current.Load().byName[found.Entry.Name]
		}
		if d == nil {
			return command.NoSuchDevice(name, s.catalog.Names())
		}
		if d.borrow() {
			defer d.commands.Done()
			return d.UseNamed(name, d.driver, use)
		}
	}
}

// driver returns the open device of an entry, or nil. Unlike Use, it does not keep it from being closed.
func (s *deviceSet) driver(name string) drivers.Device {
	if d := s.current.Load().byName[name]; d != nil {
		return d.driver
	}
	return nil
}

// scale is the rules' Host.Scale. It never waits for a reload.
func (s *deviceSet) scale(name, point string) message.Value {
	if scaled, ok := s.driver(name).(drivers.Scaled); ok {
		return scaled.Scale(point)
	}
	return message.Value{}
}
