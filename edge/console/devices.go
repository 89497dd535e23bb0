package console

import (
	"fmt"
	"sync"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// offlineDevices opens a device for the length of one command.
type offlineDevices struct {
	config *config.Config
	host   *drivers.Host

	changing bool // the command may change what is stored
	opening  sync.Mutex
	records  *state.Offline // nil until the command needs them
}

// openRecords is only for a command that needs them, since the others work with no access to the state directory.
func (o *offlineDevices) openRecords() (*state.Store, error) {
	o.opening.Lock()
	defer o.opening.Unlock()
	if o.records == nil {
		records, err := state.OpenOffline(o.host.Home, o.changing, o.host.Log)
		if err != nil {
			return nil, fmt.Errorf("cannot open what the gateway has stored: %w", err)
		}
		o.records = records
	}
	return o.records.Store, nil
}

func (o *offlineDevices) closeRecords() {
	if o.records == nil {
		return
	}
	if err := o.records.Close(); err != nil {
		o.host.Log.Warn("what the command changed could not be stored", "error", err)
	}
	o.records = nil
}

func (o *offlineDevices) Use(name string, use func(drivers.Device, []drivers.Point) error) error {
	d, found := o.config.EntryOf(name)
	if !found {
		return command.NoSuchDevice(name, o.config.DeviceNames())
	}
	points, _ := d.Spec.Points()
	feed := drivers.NewFeed(d.Name, d.Lane, func(*message.Message) {}, o.host.Log)
	feed.Declare(points)
	host := o.host
	if _, held := d.Spec.(drivers.Held); held {
		records, err := o.openRecords()
		if err != nil {
			return err
		}
		host = &drivers.Host{Log: o.host.Log, Store: records}
	}
	device := d.Spec.Open(host, feed)
	defer device.Close()
	return d.UseNamed(name, device, use)
}
