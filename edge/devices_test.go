package edge

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
)

// slowToStop is a device that takes a while to stop, as one does in the middle of a request.
type slowToStop struct {
	drivers.Device
	takes time.Duration
}

func (d slowToStop) Run(ctx context.Context) {
	<-ctx.Done()
	time.Sleep(d.takes)
}

func TestDevicesStopSideBySideAndEachEndsItsOwnSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		takes := [...]time.Duration{3 * time.Second, time.Second, 2 * time.Second}
		var ended [len(takes)]time.Duration
		var devices []*device
		for i := range takes {
			d := &openDevice{driver: slowToStop{takes: takes[i]}, endSleep: func() { ended[i] = time.Since(began) }}
			d.run()
			devices = append(devices, &device{openDevice: d})
		}
		haltAll(devices)
		if took := time.Since(began); took != 3*time.Second || ended != takes {
			t.Errorf("the halt took %v, and the sleeps ended after %v", took, ended)
		}
	})
}
