package console

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/permissive"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// offlineReadLimit is how long a write with no daemon waits for each device that its permissive reads.
const offlineReadLimit = 5 * time.Second

// gateFor returns the gate for one command with no daemon. For a write to a point with
// a permissive it reads the devices which that depends on, since nothing has polled them.
func (o *offlineDevices) gateFor(ctx context.Context, params any) (*permissive.Gate, error) {
	readings := &offlineReadings{samples: permissive.Samples{}, failures: map[string]error{}, config: o.config}
	env := permissive.Env{Read: readings.read, Now: clock.Now}
	write, _ := params.(command.WriteParams)
	point := o.config.Point(write.Device, write.Point)
	if point == nil || point.Permissive == nil && point.Releases == nil {
		return permissive.NewGate(o.config.Permissives, env), nil
	}
	switched := cmp.Or(point.Releases, point)
	isSafe := point.Releases == nil && permissive.IsSafe(point, write.Value)
	if switched.Permissive.LimitsSwitching() {
		var err error
		env.Store, err = o.openRecords()
		// A stop that is always allowed does not wait on the disk.
		if err != nil && !isSafe {
			return nil, err
		}
	}
	if !isSafe || point.Permissive.MinOn != 0 {
		readings.take(ctx, o, permissive.Inputs(write.Device, point))
	}
	return permissive.NewGate(o.config.Permissives, env), nil
}

// offlineReadings is one reading of each of some devices.
type offlineReadings struct {
	config   *config.Config
	samples  permissive.Samples
	failures map[string]error
}

func (r *offlineReadings) take(ctx context.Context, o *offlineDevices, devices []string) {
	ctx, cancel := context.WithTimeout(ctx, offlineReadLimit)
	defer cancel()
	readings := make([]*message.Message, len(devices))
	failures := make([]error, len(devices))
	var reading sync.WaitGroup
	for i, name := range devices {
		reading.Go(func() {
			failures[i] = o.Use(name, func(device drivers.Device, _ []drivers.Point) (err error) {
				readings[i], err = device.Read(ctx)
				return err
			})
		})
	}
	reading.Wait()
	for i, name := range devices {
		r.failures[name] = failures[i]
		if m := readings[i]; m != nil {
			r.samples.Put(name, m, cmp.Or(m.Received, m.Stamp.Mono))
		}
	}
}

func (r *offlineReadings) read(device, point string, maxAge time.Duration) (latest.Sample, error) {
	if err := r.failures[device]; err != nil {
		return latest.Sample{}, fmt.Errorf("the device could not be read: %w", err)
	}
	entry, _ := r.config.EntryOf(device)
	if _, held := entry.Spec.(drivers.Held); held {
		maxAge = time.Hour // nothing else can change it meanwhile
	}
	declared := entry.Entry()
	return r.samples.Read(device, point, clock.Now().Mono, cmp.Or(maxAge, declared.MaxAge(point)))
}
