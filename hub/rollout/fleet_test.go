package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"tidegate/edge/command"
	"tidegate/hub"
)

// simulated is a real registry with simulated gateways, whose hubs and trials a test moves on by hand.
// test/rollout has the real gateways.
type simulated struct {
	*hub.Fleet
	t     *testing.T
	url   string
	nc    *nats.Conn
	sites []*simulatedSite
	mu    sync.Mutex // guards the sites
}

// simulatedSite rolls back a config or a version that has "bad" in it.
type simulatedSite struct {
	hub.Gateway
	calls    *nats.Subscription
	facts    command.Versions
	earlier  []string // tags
	onTrial  func()   // ends the trial
	answered map[string]bool
	trials   []string
	unlucky  bool // it rolls back anything
}

func simulate(t *testing.T, size int) *simulated {
	t.Parallel()
	var sites []*simulatedSite
	for i := range size {
		site := &simulatedSite{answered: map[string]bool{}}
		site.Name = fmt.Sprintf("site-%02d", i)
		site.Whereabouts = hub.Whereabouts{Online: true, Since: time.Now()}
		site.facts = command.Versions{
			Version:  "1.0.0",
			Platform: "linux/arm64",
			Allow:    []command.Permission{command.Config, command.Update},
			Config:   "local",
			Update:   &command.TriedUpdate{State: "idle"},
		}
		sites = append(sites, site)
	}
	return newSimulated(t, sites)
}

// newSimulated connects the sites to an empty registry.
func newSimulated(t *testing.T, sites []*simulatedSite) *simulated {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	must(t, err)
	s.Start()
	t.Cleanup(s.WaitForShutdown)
	t.Cleanup(s.Shutdown)
	s.ReadyForConnections(time.Minute)
	f := &simulated{t: t, url: s.ClientURL(), sites: sites}
	f.nc, err = nats.Connect(f.url)
	must(t, err)
	t.Cleanup(f.nc.Close)
	f.Fleet, err = hub.CreateFleet(t.Context(), f.nc, hub.Storage{})
	must(t, err)
	for _, site := range sites {
		f.connect(site)
	}
	return f
}

func (f *simulated) connect(site *simulatedSite) {
	var err error
	site.calls, err = f.nc.Subscribe(hub.Subject(site.Name, "rpc"), func(m *nats.Msg) {
		f.mu.Lock()
		defer f.mu.Unlock()
		_ = m.Respond(site.answer(m.Data).JSON())
	})
	must(f.t, err)
	must(f.t, f.nc.Flush())
}

func (s *simulatedSite) answer(data []byte) command.Response {
	request := command.Parse(data)
	var p params
	_ = json.Unmarshal(request.Params, &p)
	switch {
	case request.Method == "versions":
		result, _ := json.Marshal(s.facts)
		return command.Response{Result: result}
	case request.Method == "config.rollback" || request.Method == "update.cancel":
		s.unlucky = true
		s.endTrial()
		s.unlucky = false
	case request.Method == "" || s.answered[string(request.ID)]:
	case s.onTrial != nil:
		return command.Response{Error: command.Errorf(command.Busy, "busy")}
	case request.Method == "update.install":
		s.answered[string(request.ID)] = true
		s.install(strings.Split(p.Release, "_")[1])
	case p.Tag == s.facts.Tried.Tag:
		return command.Response{Error: command.Errorf(command.IDReused, "tried")}
	default:
		s.configure(p)
	}
	return command.Response{}
}

func (s *simulatedSite) install(version string) {
	s.trials = append(s.trials, version)
	s.facts.Update = &command.TriedUpdate{State: "on_trial", UnderWay: true}
	s.onTrial = func() {
		s.facts.Update = &command.TriedUpdate{State: "rolled_back", Version: version}
		if !s.unlucky && !strings.Contains(version, "bad") {
			s.facts.Update.State = "accepted"
			s.facts.Version = version
		}
	}
}

func (s *simulatedSite) configure(p params) {
	name := strings.TrimSpace(strings.TrimPrefix(p.YAML, "name:"))
	if p.Of != "" {
		name = "undo"
	}
	s.trials = append(s.trials, name)
	s.facts.Config = "trial"
	s.facts.Tried = command.TriedConfig{Tag: p.Tag, State: "on_trial"}
	s.onTrial = func() {
		s.facts.Config = "remote"
		s.facts.Tried.State = "accepted"
		switch {
		case s.unlucky || strings.Contains(name, "bad"):
			s.facts.Tried.State = "rolled_back"
		case p.Of != "":
			s.facts.Tag = s.earlier[len(s.earlier)-1]
			s.earlier = s.earlier[:len(s.earlier)-1]
		default:
			s.earlier = append(s.earlier, s.facts.Tag)
			s.facts.Tag = p.Tag
		}
	}
}

func (s *simulatedSite) endTrial() {
	if s.onTrial != nil {
		s.onTrial()
		s.onTrial = nil
	}
}

// change edits the sites.
func (f *simulated) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

func (f *simulated) endTrials() {
	f.change(func() {
		for _, s := range f.sites {
			s.endTrial()
		}
	})
}

func (f *simulated) gateways() (gateways []hub.Gateway) {
	f.change(func() {
		for _, s := range f.sites {
			g := s.Gateway
			g.Version = s.facts.Version
			g.Health = &hub.Health{}
			g.Health.ConfigVersion = fmt.Sprint(s.facts.Tag, s.facts.Tried, s.facts.Update, s.facts.Allow)
			gateways = append(gateways, g)
		}
	})
	return gateways
}

// start takes the name of a config, or a version.
func (f *simulated) start(selection, what string, stages string) {
	f.t.Helper()
	spec := DefaultSpec()
	must(f.t, spec.Selection.Set(selection))
	must(f.t, spec.Stages.Set(stages))
	template := parsed(f.t, "name: "+what)
	if strings.HasPrefix(what, "1.") {
		template = nil
		spec.Software = what
		f.addRelease(what)
	}
	_, err := create(f.t.Context(), f.Fleet, spec, template)
	must(f.t, err)
}

func (f *simulated) addRelease(version string) {
	for _, suffix := range []string{".gz", ".minisig"} {
		must(f.t, f.AddRelease(f.t.Context(), releaseName(version, "arm64")+suffix, strings.NewReader("-")))
	}
}

// round has a hub that has just started do what it finds to do.
func (f *simulated) round(ctx context.Context, fleet *hub.Fleet) {
	r := newRunner(fleet, slog.New(slog.DiscardHandler))
	defer r.visits.Wait()
	if w, err := loadWorld(ctx, fleet, f.gateways(), nil); err == nil {
		_, _ = r.work(ctx, w, time.Now())
	}
}

// step does all that can be done before a trial ends.
func (f *simulated) step() {
	for range 3 {
		f.round(f.t.Context(), f.Fleet)
	}
}

// countVerdicts goes on until no gateway is given anything more to try.
func (f *simulated) countVerdicts() {
	for before := "-"; before != f.trials(); {
		before = f.trials()
		f.endTrials()
		f.step()
	}
}

// trials lists what each gateway has tried, as in "good,undo | good | ".
func (f *simulated) trials() string {
	var all []string
	f.change(func() {
		for _, s := range f.sites {
			all = append(all, strings.Join(s.trials, ","))
		}
	})
	return strings.Join(all, " | ")
}

func (f *simulated) wantTrials(want string) {
	f.t.Helper()
	if got := f.trials(); got != want {
		f.t.Fatalf("the gateways have tried %q, want %q", got, want)
	}
}

func (f *simulated) overview() Overview {
	overview, err := List(f.t.Context(), f.Fleet, f.gateways())
	must(f.t, err)
	return overview
}

func (f *simulated) wantProgress(id int, want string) {
	f.t.Helper()
	overview := f.overview()
	if got := overview.Rollouts[len(overview.Rollouts)-id].String(); got != want {
		f.t.Fatalf("roll-out %d is %q, want %q: %v", id, got, want, overview.Sites)
	}
}

// mortalConn is the connection of a hub that dies after a number of writes.
type mortalConn struct {
	net.Conn
	left atomic.Int64
	die  func()
}

func (c *mortalConn) Dial(network, address string) (_ net.Conn, err error) {
	c.Conn, err = net.Dial(network, address)
	return c, err
}

func (c *mortalConn) Write(data []byte) (int, error) {
	left := c.left.Add(-1)
	if left <= 0 {
		defer c.die()
	}
	if left < 0 {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// mortalRound is a round whose hub reads the registry, and dies after so many more writes to NATS.
func (f *simulated) mortalRound(writes int) {
	ctx, die := context.WithCancel(f.t.Context())
	defer die()
	conn := &mortalConn{die: die}
	conn.left.Store(1 << 30)
	nc, err := nats.Connect(f.url, nats.SetCustomDialer(conn))
	if err != nil {
		f.t.Error(err)
		return
	}
	defer nc.Close()
	fleet, err := hub.OpenFleet(ctx, nc)
	if err != nil {
		f.t.Error(err)
		return
	}
	r := newRunner(fleet, slog.New(slog.DiscardHandler))
	defer r.visits.Wait()
	if w, err := loadWorld(ctx, fleet, f.gateways(), nil); err == nil {
		conn.left.Store(int64(writes))
		_, _ = r.work(ctx, w, time.Now())
	}
}
