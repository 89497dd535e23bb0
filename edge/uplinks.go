package edge

import (
	"slices"
	"sync"
	"sync/atomic"

	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/selection"
	"tidegate/edge/survey"
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// uplinkSet is the running uplinks, in the config's order.
type uplinkSet struct {
	current atomic.Pointer[[]*runningUplink]
}

// runningUplink outlasts reloads, so it keeps no config.Uplink, which would hold on to the text of its whole file.
type runningUplink struct {
	Name, Kind string
	Digest     conf.Digest
	delivery   *uplink.Delivery
	stop       func()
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

// applyUplinks makes the uplinks and the buffer match c, and leaves unchanged
// uplinks connected. The buffer also keeps the backlog of the uplinks in held,
// which a config on trial has removed and a rollback would bring back.
func (g *Gateway) applyUplinks(c *config.Config, held []string) {
	c = g.configs.fallbacks.Apply(c)
	var stopping sync.WaitGroup
	for _, u := range g.uplinks.list() {
		if spec := c.Uplink(u.Name); spec == nil || spec.Digest != u.Digest {
			stopping.Go(u.stop)
		}
	}
	stopping.Wait()
	g.selector.Configure(g.shares(c, held), func() {
		g.buffer.Configure(c.Buffer, slices.Concat(c.UplinkNames(), held))
	})
	g.budget.Configure(c.Budget)
	g.startUplinks(c)
}

// startUplinks starts each uplink of c that is not running as c has it.
func (g *Gateway) startUplinks(c *config.Config) {
	var next []*runningUplink
	for _, spec := range c.Uplinks {
		u := g.uplinks.named(spec.Name)
		if u == nil || u.Digest != spec.Digest {
			delivery := uplink.New(spec.Spec, g.uplinkEnv(c, spec.Name), g.buffer.Cursor(spec.Name))
			u = &runningUplink{Name: spec.Name, Kind: spec.Kind, Digest: spec.Digest, delivery: delivery, stop: start(delivery.Run)}
		}
		next = append(next, u)
	}
	g.uplinks.current.Store(&next)
}

// shares says what each uplink takes. One that is only held for a rollback goes on taking what it did.
func (g *Gateway) shares(c *config.Config, held []string) (shares []selection.Uplink) {
	for _, u := range c.Uplinks {
		catchingUp := func() bool {
			running := g.uplinks.named(u.Name)
			return running != nil && running.delivery.CatchingUp()
		}
		share := u.Share
		share.Only = share.Only.Among(g.declares)
		shares = append(shares, selection.Uplink{
			Name:       u.Name,
			Settings:   share,
			Marks:      c.Rules.Marks(),
			Amounts:    c.Rules.Amounts(),
			CatchingUp: catchingUp,
		})
	}
	for _, former := range g.selector.Uplinks() {
		if c.Uplink(former.Name) == nil && slices.Contains(held, former.Name) {
			shares = append(shares, former)
		}
	}
	return shares
}

// declares asks the config of the moment, since an uplink stays connected through a reload that changes only devices.
func (g *Gateway) declares(device string) bool { return g.config.Load().Rules.Declares(device) }

func (g *Gateway) stopUplinks() {
	var stopping sync.WaitGroup
	for _, u := range g.uplinks.list() {
		stopping.Go(u.stop)
	}
	stopping.Wait()
}

func (g *Gateway) uplinkEnv(c *config.Config, name string) uplink.Env {
	only := c.Uplink(name).Share.Only.Among(g.declares)
	leftOut := func(d command.Device) bool { return !only.TakesDevice(d.Name) }
	return uplink.Env{
		Gateway:   c.Name,
		Name:      name,
		Log:       g.log.With("uplink", name),
		State:     g.state.Sub("uplinks").Sub(name),
		Enrolment: g.state.Sub("enrolment"),
		Store:     g.records,
		Inject:    g.queue.Push,
		Devices:   func() []command.Device { return slices.DeleteFunc(command.Outline(&g.catalog), leftOut) },
		Catalog:   &g.catalog,
		Only:      only,
		Bill:      g.budget.Bill(name),
		Holds:     func(lane message.Lane) bool { return g.budget.Holds(name, lane) },
		Spare:     func(lane message.Lane) int64 { return g.budget.Spare(name, lane) },
		Alarms:    func() []uplink.Alarm { return g.standingAlarms(only) },
		Backlog:   func() int64 { return g.buffer.Stats().Backlog[name] },
		Health:    g.health,
		MayUpdate: func() bool { return g.config.Load().MayUpdate(name) },
		Submit: func(request command.Request, reply func(command.Response)) {
			if !request.Indirect {
				g.watcher.Commanded(name)
			}
			g.commands.Submit(g.uplinkCaller(name), request, reply)
		},
	}
}

func (g *Gateway) standingAlarms(only selection.Only) []uplink.Alarm {
	var alarms []uplink.Alarm
	for _, a := range g.rules.Alarms() {
		if !only.TakesAlarmsOf(a.Device) {
			continue
		}
		alarms = append(alarms, uplink.Alarm{
			Device:       a.Device,
			Type:         a.Type,
			Severity:     a.Severity,
			Since:        a.Since,
			Acknowledged: a.Acknowledged,
			ShelvedUntil: a.ShelvedUntil,
		})
	}
	return alarms
}
