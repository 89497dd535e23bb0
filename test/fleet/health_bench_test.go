//go:build bench

package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/internal/health"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// healthOf makes every tenth simulated gateway ill, from the first.
func healthOf(gateway int) func() (health.Report, bool) {
	began := time.Now()
	return func() (health.Report, bool) {
		r := health.Report{
			Verdict:       health.OK,
			LastReading:   time.Now(),
			Backlog:       4,
			Devices:       4,
			ConfigVersion: "9c41e07b",
			ConfigOrigin:  health.Local,
		}
		if gateway%10 == 0 {
			r.Verdict = health.Fault
			r.Problem = fmt.Sprintf("Device chiller has been offline for %v: dial tcp 192.0.2.41:502: connect: no route to host",
				time.Since(began).Round(time.Second))
			r.Problems = 1
			r.DevicesOffline = 1
		}
		return r, true
	}
}

// agreeableSite answers a simulated gateway's commands, and accepts any config at once.
type agreeableSite struct {
	answering *sync.WaitGroup
	tag       string // of its config; only submit uses it, one command at a time
}

func (s *agreeableSite) submit(request command.Request, reply func(command.Response)) {
	result := []byte("{}")
	switch request.Method {
	case "config.set":
		var params struct{ Tag string }
		_ = json.Unmarshal(request.Params, &params)
		s.tag = params.Tag
	case "versions":
		result, _ = json.Marshal(command.Versions{
			Version:  "1.0.0",
			Platform: "linux/arm64",
			Allow:    []command.Permission{command.Config},
			Config:   "remote",
			Tag:      s.tag,
			Tried:    command.TriedConfig{Tag: s.tag, State: "accepted"},
		})
	}
	s.answering.Go(func() { reply(command.Response{ID: request.ID, Result: result}) })
}

// BenchmarkFleetView times the real command and the real page while the gateways deliver.
// Each gateway has labels and a variable, and has taken a roll-out. Each answer must come within a second.
func BenchmarkFleetView(b *testing.B) {
	for _, gateways := range []int{1000, 10_000} {
		l := load{gateways: gateways, devices: 4, points: 20, every: 10 * time.Second, nodes: 1}
		b.Run(fmt.Sprint(gateways), l.measureView)
	}
}

func (l load) measureView(b *testing.B) {
	_, url := startNATS(b, l.nodes)
	ca := lab.NewAuthority(b)
	address := lab.FreeAddress(b)
	h := lab.NewHub(b, ca, url, "--page", address).Start()
	conns := l.connect(b, h, ca)
	lab.Eventually(b, "every report", func() bool { return h.Metric("health_reports_total") >= float64(l.gateways) })
	l.rollOut(b, h)

	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	for i, conn := range conns {
		running.Go(func() { l.send(ctx, conn, i, &tally{}) })
	}
	defer running.Wait()
	defer stop()

	cli := func(args ...string) func() string { return func() string { return h.CLI(args...) } }
	get := func(url string) func() string { return func() string { return lab.PageOrNothing("http://" + url) } }
	b.ReportMetric(0, "ns/op")
	for _, c := range []struct {
		name  string
		ask   func() string
		mark  string // is in the answer
		times int
	}{
		{"gateways", cli("gateways"), " current ", l.gateways},
		{"select", cli("gateways", "--json", "--select", "region=north"), `"verdict":"fault"`, l.gateways / 10},
		{"page", get(address + "/view.json"), fmt.Sprintf(`"fault":%d,`, l.gateways/10), 2},
		{"search", get(address + "/view.json?q=chiller+plant-990"), `"name":"plant-990"`, 1},
		{"metrics", get(h.Metrics + "/metrics"), "tidegate_hub_gateway_alarms{", l.gateways},
	} {
		var times []time.Duration
		for range 3 {
			time.Sleep(2 * time.Second) // so that the hub has to read the registry again
			began := time.Now()
			answer := c.ask()
			times = append(times, time.Since(began))
			if n := strings.Count(answer, c.mark); n != c.times {
				b.Fatalf("%s has %q %d times, not %d: %.500s", c.name, c.mark, n, c.times, answer)
			}
		}
		slowest := slices.Max(times)
		b.ReportMetric(float64(slowest.Milliseconds()), c.name+"-ms")
		if slowest > time.Second {
			b.Errorf("%s took %v, and the target is 1 s", c.name, times)
		}
	}
}

// rollOut puts the even gateways in the north, and gives them all a config.
func (l load) rollOut(b *testing.B, h *lab.Hub) {
	ctx := b.Context()
	fleet, err := hub.OpenFleet(ctx, h.Connect())
	lab.Must(b, err)
	edits := make([]rollout.Edit, l.gateways)
	var labelling errgroup.Group
	labelling.SetLimit(32)
	for i := range edits {
		name := fmt.Sprint("plant-", i)
		edits[i] = rollout.Edit{Gateway: name, Set: rollout.Variables{"zone": "Europe/Berlin"}}
		labels := hub.Labels{"region": []string{"north", "south"}[i%2], "tier": "prod"}
		labelling.Go(func() error { return fleet.Label(ctx, []hub.Gateway{{Name: name}}, labels, nil) })
	}
	lab.Must(b, labelling.Wait())
	_, err = rollout.EditVariables(ctx, fleet, edits)
	lab.Must(b, err)
	template := filepath.Join(b.TempDir(), "site.yaml")
	lab.Must(b, os.WriteFile(template, []byte("gateway: {timezone: <% zone %>}\n"), 0o600))
	began := time.Now()
	h.CLI("rollout", "start", "--select", "all", "--template", template, "--stages", "1", "--at-once", "1000", "--wait")
	b.ReportMetric(time.Since(began).Seconds(), "rollout-s")
}

// BenchmarkHealthBytes sends the same blocks from a gateway that is well, one that is ill and one that
// reports no health, and compares their TCP payload under TLS over one period of five minutes.
func BenchmarkHealthBytes(b *testing.B) {
	const minutes = 5
	ca := lab.NewAuthority(b)
	h := lab.NewHub(b, ca, "").Start()
	envs := []uplink.Env{{Gateway: "none"}, {Gateway: "well", Health: healthOf(1)}, {Gateway: "ill", Health: healthOf(0)}}
	conns := make([]uplink.Conn, len(envs))
	for i := range envs {
		envs[i].Meter = &link.Meter{}
		conn, err := dial(b.Context(), h, ca, h.CLI("token", "issue", envs[i].Gateway), envs[i])
		lab.Must(b, err)
		defer conn.Close()
		conns[i] = conn
	}
	m := message.NewEvent("note", "", message.Normal, message.TextField("text", "a"))
	// play sends a block a second from each, and returns each one's bytes beyond those of the first.
	play := func(seconds int) (extra []float64) {
		for range seconds {
			m.Seq++
			for _, conn := range conns {
				_, err := conn.Send(b.Context(), []*message.Message{m}, conn.Limits().Bytes, func(error) {})
				lab.Must(b, err)
			}
			time.Sleep(time.Second)
		}
		total := func(env uplink.Env) int64 { return env.Meter.Sent.Load() + env.Meter.Received.Load() }
		for _, env := range envs {
			extra = append(extra, float64(total(env)-total(envs[0])))
		}
		return extra
	}
	before := play(20)
	writes := h.Metric("health_reports_total")
	after := play(60 * minutes)
	writes = h.Metric("health_reports_total") - writes
	if writes != 2 {
		b.Errorf("two gateways made %v writes to JetStream", writes)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(before[1], "first-report-bytes")
	b.ReportMetric((after[1]-before[1])/minutes, "well-bytes/min")
	b.ReportMetric((after[2]-before[2])/minutes, "ill-bytes/min")
	b.ReportMetric(writes/2*60/minutes, "writes/gateway/h")
}
