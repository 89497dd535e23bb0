// Package rollout tests roll-outs with real hubs and real gateways.
package rollout

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/sim/relay"
	"tidegate/test/lab"
)

// The --trial of a change that must fail, and of one that must pass on a loaded machine.
const (
	doomed = "2s"
	roomy  = "8s"
)

// siteTemplate is a site's config. The meter numbers its polls, and no roll-out changes it.
const siteTemplate = `# The old password was written-in-a-comment.
devices:
  meter: {modbus: {url: "<% meter %>", timeout: 30s}, poll: 250ms, points: {n: {holding: 0}}}
  pump:  {modbus: {url: "<% pump %>", timeout: 30s}, poll: 250ms, points: {speed: {holding: 0}}}
uplinks:
  hub:
    grpc: {url: "<% first_hub %>", fallback: ["<% second_hub %>"], token: "${HUB_TOKEN}", tls: {ca_file: CA}}
`

// withRule is siteTemplate with a rule that adds a value to each reading.
func withRule(rule string) string {
	return siteTemplate + "rules:\n  main:\n    - compute: {" + rule + "}\n"
}

// fleet is two hubs on one NATS, and gateways that can reach both.
type fleet struct {
	*lab.Publisher
	t     *testing.T
	ca    *lab.Authority
	hubs  []*lab.Hub // the one that has run the longest comes first
	sites []*site
	view  *hub.Fleet
	said  strings.Builder // by every command
}

type site struct {
	*lab.Gateway
	name      string
	variables map[string]string
	links     []*relay.Relay
	polls     *lab.Polls
	local     string
}

func startFleet(t *testing.T, size int) *fleet {
	nats, err := hub.StartEmbedded(t.TempDir(), 0, slog.New(slog.DiscardHandler))
	lab.Must(t, err)
	t.Cleanup(nats.Close)
	f := &fleet{Publisher: lab.NewPublisher(t), t: t, ca: lab.NewAuthority(t)}
	for range 2 {
		f.hubs = append(f.hubs, lab.NewHub(t, f.ca, nats.URL).Start())
	}
	f.view, err = hub.OpenFleet(t.Context(), f.hubs[0].Connect())
	lab.Must(t, err)
	for range size {
		f.addSite()
	}
	f.importVariables(f.sites...)
	f.awaitOnline(size)
	return f
}

func (f *fleet) addSite() *site {
	t := f.t
	s := &site{Gateway: lab.NewGateway(t, ""), name: fmt.Sprintf("site-%02d", len(f.sites))}
	meter, meterURL := lab.Modbus(t)
	_, pumpURL := lab.Modbus(t)
	s.polls = lab.CountPolls(meter, 0)
	for i := range f.hubs {
		s.links = append(s.links, lab.Relay(t, f.hubs[(i+len(f.sites))%len(f.hubs)].Address))
	}
	s.variables = map[string]string{
		"meter":      meterURL,
		"pump":       pumpURL,
		"first_hub":  "grpcs://" + s.links[0].Address(),
		"second_hub": "grpcs://" + s.links[1].Address(),
		"number":     fmt.Sprint(100 + len(f.sites)),
	}
	s.local = strings.Replace(f.withCA(siteTemplate), "  hub:\n", "  hub:\n    allow: [config, update]\n", 1)
	for name, value := range s.variables {
		s.local = strings.ReplaceAll(s.local, "<% "+name+" %>", value)
	}
	s.local += fmt.Sprintf("gateway: {name: %s, state_dir: %q}\nupdate: {keys: [%q]}\n", s.name, s.StateDir, f.Key)
	lab.Must(t, os.WriteFile(s.Config, []byte(s.local), 0o600))
	token, err := f.view.Issue(t.Context(), s.name)
	lab.Must(t, err)
	s.Env = []string{"HUB_TOKEN=" + token}
	s.Program = lab.Packaged(t)
	s.Start()
	f.sites = append(f.sites, s)
	return s
}

func (f *fleet) withCA(text string) string {
	return strings.Replace(text, "ca_file: CA", fmt.Sprintf("ca_file: %q", f.ca.File), 1)
}

// importVariables saves the sheet as Excel does in much of Europe.
func (f *fleet) importVariables(sites ...*site) {
	sheet := "\ufeffGateway;Meter;Pump;First hub;Second hub;Number\r\n"
	for _, s := range sites {
		v := s.variables
		sheet += strings.Join([]string{s.name, v["meter"], v["pump"], v["first_hub"], v["second_hub"], v["number"]}, ";") + "\r\n"
	}
	f.must("vars", "import", f.write("sites.csv", sheet))
}

func (f *fleet) write(name, text string) string {
	path := filepath.Join(f.t.TempDir(), name)
	lab.Must(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (f *fleet) template(text string) string { return f.write("site.yaml", f.withCA(text)) }

// publish stores a release on the hub, under the name that make dist gives it.
func (f *fleet) publish(version string) {
	binary, err := os.ReadFile(f.Release(version))
	lab.Must(f.t, err)
	path := f.Publish("tidegate_"+version+"_"+runtime.GOARCH, binary)
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = packer.Write(binary)
	lab.Must(f.t, packer.Close())
	f.must("release", "add", f.write(filepath.Base(path)+".gz", packed.String()), path+".minisig")
}

func (f *fleet) try(args ...string) (string, error) {
	output, err := f.hubs[0].Command(args...).CombinedOutput()
	f.said.Write(output)
	return string(output), err
}

func (f *fleet) must(args ...string) string {
	f.t.Helper()
	output, err := f.try(args...)
	if err != nil {
		f.t.Fatalf("%v: %v: %s", args, err, output)
	}
	return output
}

func (f *fleet) mustFail(want string, args ...string) {
	f.t.Helper()
	output, err := f.try(args...)
	if err == nil {
		f.t.Fatalf("%v has succeeded: %s", args, output)
	}
	wantText(f.t, output, want)
}

func wantText(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("%q is not in:\n%s", text, output)
		}
	}
}

func (f *fleet) awaitOnline(count int) {
	f.t.Helper()
	lab.Eventually(f.t, fmt.Sprint(count, " gateways to be online"), func() bool {
		gateways, _ := f.view.Gateways(f.t.Context())
		return len(slices.DeleteFunc(gateways, func(g hub.Gateway) bool { return !g.Online })) == count
	})
}

// await waits for as long as the roll-out keeps changing.
func (f *fleet) await(id int, what string, done func(rollout.Detail) bool) rollout.Detail {
	f.t.Helper()
	var shown string
	for changed := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		detail, err := rollout.Show(f.t.Context(), f.view, id)
		lab.Must(f.t, err)
		if line := detail.String(); line != shown {
			f.t.Logf("%s roll-out %d: %s", time.Now().Format(time.TimeOnly), id, line)
			shown = line
			changed = time.Now()
		}
		if done(detail) {
			return detail
		}
		if time.Since(changed) > 5*lab.Patience {
			f.t.Fatalf("gave up waiting for %s: %v", what, detail.Sites)
		}
	}
}

// awaitState fails at once if the roll-out halts instead.
func (f *fleet) awaitState(id int, state string, current int) rollout.Detail {
	f.t.Helper()
	return f.await(id, state, func(d rollout.Detail) bool {
		if d.State == rollout.Halted && state != rollout.Halted {
			f.t.Fatalf("the roll-out has halted: %v", d.Sites)
		}
		return d.State == state && d.Done == current && d.Trying == 0
	})
}

// killHub kills the hub that carries out the roll-outs, and starts it again.
func (f *fleet) killHub() {
	f.hubs[0].Kill()
	f.said.WriteString(f.hubs[0].Output())
	f.hubs = append(f.hubs[1:], f.hubs[0].Start())
}

func (s *site) cut(cut bool) {
	for _, link := range s.links {
		link.Cut(cut)
	}
}

// versions asks the gateway itself.
func (s *site) versions(t *testing.T) (v command.Versions) {
	t.Helper()
	lab.Eventually(t, "an answer from "+s.name, func() bool { return s.Call("versions", nil, &v) == nil })
	return v
}

func (s *site) config(t *testing.T) string {
	t.Helper()
	var running struct{ YAML string }
	lab.Must(t, s.Call("config.get", nil, &running))
	return running.YAML
}

func (s *site) editLocally(t *testing.T) {
	s.local += "queue: {normal: 5000}\n"
	lab.Must(t, os.WriteFile(s.Config, []byte(s.local), 0o600))
	lab.Must(t, s.Call("reload", nil, nil))
}

// trials counts the changes that a gateway has reported to be on trial. kind is config or update.
func trials(records []lab.Record, kind string) (count int) {
	for _, r := range records {
		if r.Type == kind && r.Values["state"].Text() == "on_trial" {
			count++
		}
	}
	return count
}

func (f *fleet) audit() (commands []string) {
	actions, err := f.view.Actions(f.t.Context(), time.Time{})
	lab.Must(f.t, err)
	lab.Must(f.t, json.NewEncoder(&f.said).Encode(actions))
	for _, action := range actions {
		commands = append(commands, action.Command)
	}
	return commands
}
