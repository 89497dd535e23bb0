//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/edge/status"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

const noise = "\x02noise\x03\xff\x00"

// counters are the devices that number their readings. One is polled, and the others speak by themselves.
type counters struct {
	t      *testing.T
	counts map[string]*atomic.Int64 // how far each has got
	scale  *os.File
	bridge net.Listener
	room   *mqttconn.Conn
	stop   func() // ends what start began
}

func (p *parts) addCounters() *counters {
	c := &counters{t: p.t, counts: map[string]*atomic.Int64{"counter": {}, "scale": {}, "bridge": {}, "room": {}}}
	counter, url := lab.Modbus(p.t)
	counter.OnRead = func() {
		n := c.counts["counter"].Add(1)
		counter.Set(0, uint16(n>>16), uint16(n))
	}
	p.set("$COUNTER", url)

	port, scale := lab.SerialLine(p.t)
	c.scale = scale
	p.set("$SCALE", port)

	c.bridge = lab.Listen(p.t)
	p.set("$BRIDGE", c.bridge.Addr().String())

	broker := lab.NewMosquitto(p.t).Start()
	c.room = lab.NewCloud(p.t, broker.Address).Conn
	p.set("$SITE_BROKER", broker.Address)
	return c
}

// start makes the devices speak, once a gateway that has just started hears them. Nothing keeps their words before that.
func (c *counters) start(g *lab.Gateway) {
	bridge, err := c.bridge.Accept()
	lab.Must(c.t, err)
	c.t.Cleanup(func() { _ = bridge.Close() })
	lines := map[string]io.Writer{"scale": c.scale, "bridge": bridge}
	for name, line := range lines {
		lab.Eventually(c.t, "the gateway to hear the "+name, func() bool {
			_, err := io.WriteString(line, noise)
			lab.Must(c.t, err)
			return deviceStatus(g, name).Rejects > 0
		})
	}
	lab.Eventually(c.t, "the gateway to subscribe", func() bool {
		lab.Must(c.t, c.room.PublishWait(c.t.Context(), mqttconn.Publication{Topic: "site/room", Payload: []byte(`{"hello":1}`)}))
		return deviceStatus(g, "room").Readings > 0
	})

	ctx, cancel := context.WithCancel(c.t.Context())
	var speaking sync.WaitGroup
	c.t.Cleanup(speaking.Wait)
	speaking.Go(func() {
		for link.Sleep(ctx, 50*time.Millisecond) {
			if err := c.speak(lines); err != nil {
				c.t.Error(err)
				return
			}
		}
	})
	c.stop = func() {
		cancel()
		speaking.Wait()
	}
}

func (c *counters) speak(lines map[string]io.Writer) error {
	payload := fmt.Appendf(nil, `{"n":%d}`, c.counts["room"].Add(1))
	err := c.room.Publish(mqttconn.Publication{Topic: "site/room", Payload: payload}, func(error) {})
	for name, line := range lines {
		_, failed := fmt.Fprintf(line, "\x02N=%d\x03", c.counts[name].Add(1))
		err = errors.Join(err, failed)
	}
	return err
}

// now returns how far each device has got.
func (c *counters) now() map[string]int64 {
	counts := map[string]int64{}
	for device, n := range c.counts {
		counts[device] = n.Load()
	}
	return counts
}

func deviceStatus(g *lab.Gateway, name string) status.Device {
	for _, d := range g.Snapshot().Devices {
		if d.Name == name {
			return d
		}
	}
	return status.Device{}
}
