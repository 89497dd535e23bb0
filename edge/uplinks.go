package edge

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/survey"
	"tidegate/edge/uplink"
)

// uplinkSet is the running uplinks, in the config's order.
type uplinkSet struct {
	current atomic.Pointer[[]*runningUplink]
}

type runningUplink struct {
	config.Uplink
	delivery *uplink.Delivery
	stop     func()

	// These belong to checkUplinks.
	lastWell time.Time
	lastAck  time.Time
}

func (s *uplinkSet) list() []*runningUplink {
	if list := s.current.Load(); list != nil {
		return *list
	}
	return nil
}

func (s *uplinkSet) surveyed() (uplinks []survey.Uplink) {
	for _, u := range s.list() {
		uplinks = append(uplinks, survey.Uplink{Name: u.Name, Kind: u.Kind, Delivery: u.delivery})
	}
	return uplinks
}

func (s *uplinkSet) named(name string) *runningUplink {
	list := s.list()
	if i := slices.IndexFunc(list, func(u *runningUplink) bool { return u.Name == name }); i >= 0 {
		return list[i]
	}
	return nil
}

func (g *Gateway) openBuffer(c *config.Config) (err error) {
	g.buffer, err = buffer.Open(c.StateDir, c.Buffer, c.UplinkNames(), g.log)
	if err != nil {
		return err
	}
	g.records = g.buffer.Records()
	g.buffer.Watch(g.showBuffered)
	g.serveBuffer()
	return nil
}

// applyUplinks makes the uplinks and the buffer match c, and leaves unchanged
// uplinks connected. The buffer also keeps the backlog of the uplinks in held,
// which a config on trial has removed and a rollback would bring back.
func (g *Gateway) applyUplinks(c *config.Config, held []string) {
	c = g.configs.withFallbacks(c)
	var stopping sync.WaitGroup
	for _, u := range g.uplinks.list() {
		if spec := c.Uplink(u.Name); spec == nil || spec.Digest != u.Digest {
			stopping.Go(u.stop)
		}
	}
	stopping.Wait()
	g.buffer.Configure(c.Buffer, slices.Concat(c.UplinkNames(), held))
	var next []*runningUplink
	for _, spec := range c.Uplinks {
		u := g.uplinks.named(spec.Name)
		if u == nil || u.Digest != spec.Digest {
			delivery := uplink.New(spec.Spec, g.uplinkEnv(c, spec.Name), g.buffer.Cursor(spec.Name))
			u = &runningUplink{Uplink: spec, delivery: delivery, stop: start(delivery.Run)}
		}
		next = append(next, u)
	}
	g.uplinks.current.Store(&next)
}

func (g *Gateway) stopUplinks() {
	var stopping sync.WaitGroup
	for _, u := range g.uplinks.list() {
		stopping.Go(u.stop)
	}
	stopping.Wait()
}

func (g *Gateway) uplinkEnv(c *config.Config, name string) uplink.Env {
	return uplink.Env{
		Gateway: c.Name,
		Name:    name,
		Log:     g.log.With("uplink", name),
		State:   g.state.Sub("uplinks").Sub(name),
		Store:   g.records,
		Inject:  g.queue.Push,
		Devices: func() []command.Device { return command.Outline(&g.catalog) },
		Catalog: &g.catalog,
		Alarms:  g.standingAlarms,
		Backlog: func() int64 { return g.buffer.Stats().Backlog[name] },
		Submit: func(request command.Request, reply func(command.Response)) {
			g.commands.Submit(g.uplinkCaller(name), request, reply)
		},
	}
}

func (g *Gateway) standingAlarms() []uplink.Alarm {
	var alarms []uplink.Alarm
	for _, a := range g.rules.Alarms() {
		alarms = append(alarms, uplink.Alarm{
			Device:       a.Device,
			Type:         a.Type,
			Severity:     a.Severity,
			Since:        a.Since,
			Acknowledged: a.Acknowledged,
		})
	}
	return alarms
}
