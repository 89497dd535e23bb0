//go:build faults

package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

var (
	changeSeed  = flag.Uint64("change-seed", 1, "seed of the changes that are made to a remote site")
	changeSteps = flag.Int("change-steps", 40, "how many are made")
)

// remoteConfig takes the device's URL, a mark, the hub's address and its authority.
const remoteConfig = `devices:
  meter: {modbus: {url: %q, timeout: 30s}, poll: 100ms, points: {n: {holding: 0}}}
rules:
  main: [{compute: {%s: "1"}}]
uplinks:
  hub: {allow: [config], grpc: {url: "grpcs://%s", token: "${TOKEN}", tls: {ca_file: %q}}}
`

// lethal ends a mark with which the daemon is made to abort, as its watchdog would make it.
const lethal = "_lethal"

var (
	markInConfig  = regexp.MustCompile(`mark_\w+`)
	tokenInConfig = regexp.MustCompile(`token: "[^"]*"`)
)

// remoteSite is a gateway that nobody visits, on a card that can lose power, with its hub.
type remoteSite struct {
	*lab.Gateway
	t       *testing.T
	random  *rand.Rand
	card    card
	hub     *lab.Hub
	ca      *lab.Authority
	meter   *modbussim.Device
	url     string
	records func() []lab.Record

	localToken string // the one in the secrets file, which may have been revoked
	marks      int
}

func TestNoChangeStrandsASite(t *testing.T) {
	s := newRemoteSite(t)
	type step struct {
		name string
		do   func()
	}
	steps := []step{
		{"a good push", func() { s.mustPass("config.set", s.edited(markInConfig, s.newMark())) }},
		{"a bad push", s.pushBad},
		{"a push without the name and allow", s.pushBare},
		{"a lethal push", func() { s.mustPass("config.set", s.edited(markInConfig, s.newMark()+lethal)) }},
		{"a push that is cut short", s.pushAndCut},
		{"a local edit", func() { s.editLocally(s.newMark()) }},
		{"a lethal local edit", func() { s.editLocally(s.newMark() + lethal) }},
		{"a slip in a local file", s.spoilLocally},
		{"a token in a push", func() { s.rotate(s.pushToken) }},
		{"a renewed secret", func() { s.rotate(s.renewSecret) }},
		{"a token in the secrets file", func() { s.rotate(s.editToken) }},
		{"a kill", s.kill},
		{"a power cut", s.cutPower},
	}
	count := *changeSteps
	if testing.Short() {
		count = len(steps)
	}
	for i := range count {
		// Each round has every step once.
		if i%len(steps) == 0 {
			s.random.Shuffle(len(steps), func(a, b int) { steps[a], steps[b] = steps[b], steps[a] })
		}
		next := steps[i%len(steps)]
		t.Logf("seed %d, step %d: %s", *changeSeed, i, next.name)
		next.do()
		s.superviseLethal()
		s.wantWorking()
	}
}

func newRemoteSite(t *testing.T) *remoteSite {
	s := &remoteSite{t: t, random: rand.New(rand.NewPCG(*changeSeed, 0)), card: newCard(t), ca: lab.NewAuthority(t)}
	s.hub = lab.NewHub(t, s.ca, "").Start()
	s.records = s.hub.Consume("tidegate.lab.*")
	s.meter, s.url = lab.Modbus(t)
	s.localToken = s.hub.CLI("token", "issue", "lab")
	s.Gateway = lab.NewGateway(t, "")
	s.StateDir = filepath.Join(s.card.dir, "state")
	s.writeLocal(s.newMark())
	s.Start()
	s.wantWorking()
	return s
}

func (s *remoteSite) newMark() string {
	s.marks++
	return fmt.Sprint("mark_", s.marks)
}

func (s *remoteSite) secretsFile() string { return filepath.Join(s.Dir, "secrets.yaml") }

func (s *remoteSite) writeLocal(mark string) {
	s.Configure(remoteConfig, s.url, mark, s.hub.Address, s.ca.File)
	lab.Must(s.t, os.WriteFile(s.secretsFile(), []byte("TOKEN: "+s.localToken), 0o600))
}

func (s *remoteSite) running() (text, origin string) {
	var result struct{ YAML, Config string }
	lab.Must(s.t, s.Call("config.get", nil, &result))
	return result.YAML, result.Config
}

// wantWorking checks that the hub can still configure the gateway, and gets its readings.
func (s *remoteSite) wantWorking() {
	lab.Eventually(s.t, "config.get through the hub", func() bool {
		return s.hub.Command("call", "lab", "config.get").Run() == nil
	})
	n := s.meter.Get(0) + 1
	s.meter.Set(0, n)
	lab.Eventually(s.t, "a new reading at the hub", func() bool {
		return slices.ContainsFunc(s.records(), func(r lab.Record) bool { return r.Values["n"].Int() == int64(n) })
	})
}

func (s *remoteSite) superviseLethal() {
	for deaths := 0; ; deaths++ {
		if text, _ := s.running(); !strings.Contains(text, lethal) {
			return
		}
		if deaths == 3 {
			s.t.Fatal("the gateway keeps running the config that kills it")
		}
		s.Signal(syscall.SIGABRT)
		_ = s.Wait()
		s.Start()
	}
}

func (s *remoteSite) kill() {
	s.Kill()
	s.Start()
}

func (s *remoteSite) cutPower() {
	s.Kill()
	s.card.cut(s.t)
	inMemory, _ := filepath.Glob(filepath.Join(s.Dir, "tidegate-*"))
	for _, dir := range inMemory {
		lab.Must(s.t, os.RemoveAll(dir))
	}
	s.Start()
}

func (s *remoteSite) killOrCutPower() {
	if s.random.IntN(2) == 0 {
		s.kill()
	} else {
		s.cutPower()
	}
}

// edited returns the parameters of a config.set with one replacement in the running config.
func (s *remoteSite) edited(old *regexp.Regexp, replacement string) map[string]any {
	text, _ := s.running()
	if !old.MatchString(text) {
		s.t.Fatalf("%v is not in:\n%s", old, text)
	}
	return map[string]any{"yaml": old.ReplaceAllLiteralString(text, replacement)}
}

// send sends a change through the hub. Its answer may be lost with the stream that it replaces.
func (s *remoteSite) send(method string, params map[string]any, trialSeconds int) (output string) {
	params["trial_seconds"] = trialSeconds
	data, err := json.Marshal(params)
	lab.Must(s.t, err)
	printed, _ := s.hub.Command("call", "lab", method, string(data)).CombinedOutput()
	return string(printed)
}

// verdict sends a change, and returns what became of it as the hub is told.
func (s *remoteSite) verdict(method string, params map[string]any, trialSeconds int) (state, reason string) {
	seen := len(s.records())
	output := s.send(method, params, trialSeconds)
	switch {
	case strings.Contains(output, "invalid_config"):
		return "refused", output
	case strings.Contains(output, `"changed":false`):
		return "accepted", output
	}
	lab.Eventually(s.t, "a verdict after "+output, func() bool {
		for _, r := range s.records()[seen:] {
			state = r.Values["state"].Text()
			reason = r.Values["reason"].Text()
			if r.Type == "config" && (state == "accepted" || state == "rolled_back") {
				return true
			}
		}
		return false
	})
	return state, reason
}

func (s *remoteSite) mustPass(method string, params map[string]any) {
	if state, reason := s.verdict(method, params, 10); state != "accepted" {
		s.t.Fatalf("a good change was %s: %s", state, reason)
	}
}

func (s *remoteSite) badConfig() map[string]any {
	harms := []struct{ pattern, replacement string }{
		{s.url, "tcp://" + lab.FreeAddress(s.t)},
		{s.hub.Address, lab.FreeAddress(s.t)},
		{"devices:", "profiles:"},
		{`main: \[`, "main: [{drop: {}}, "},
		{tokenInConfig.String(), "token: wrong"},
		{"  hub:", "  other:"},
		{`^(gateway: .*\n)?`, "gateway: {name: north}\n"},
	}
	harm := harms[s.random.IntN(len(harms))]
	return s.edited(regexp.MustCompile(harm.pattern), harm.replacement)
}

func (s *remoteSite) pushBad() {
	params := s.badConfig()
	if state, _ := s.verdict("config.set", params, 2); state == "accepted" {
		s.t.Fatalf("this was accepted:\n%s", params["yaml"])
	}
}

func (s *remoteSite) pushBare() {
	params := s.edited(markInConfig, s.newMark())
	params["yaml"] = regexp.MustCompile(`gateway: .*\n|allow: \[config\],?`).ReplaceAllString(fmt.Sprint(params["yaml"]), "")
	s.mustPass("config.set", params)
}

func (s *remoteSite) pushAndCut() {
	before, _ := s.running()
	s.send("config.set", s.badConfig(), 600)
	s.killOrCutPower()
	if after, _ := s.running(); after != before {
		s.t.Fatalf("the config went from\n%s\nto\n%s", before, after)
	}
}

func (s *remoteSite) editLocally(mark string) {
	s.writeLocal(mark)
	if s.random.IntN(2) == 0 {
		lab.Must(s.t, s.Call("reload", nil, nil))
	} else {
		s.killOrCutPower()
	}
	if text, origin := s.running(); !strings.Contains(text, mark) || origin != "local" {
		s.t.Fatalf("after a local edit the %s config runs:\n%s", origin, text)
	}
}

func (s *remoteSite) spoilLocally() {
	before, _ := s.running()
	path := []string{s.Config, s.secretsFile()}[s.random.IntN(2)]
	data, err := os.ReadFile(path)
	lab.Must(s.t, err)
	text := string(data)
	spoilt := []string{"", text[:min(len(text), 5)], "[" + text, "x" + text}[s.random.IntN(4)]
	lab.Must(s.t, os.WriteFile(path, []byte(spoilt), 0o600))
	s.killOrCutPower()
	if after, _ := s.running(); after != before {
		s.t.Fatalf("the config went from\n%s\nto\n%s", before, after)
	}
}

// rotate installs a new token, and then revokes every other.
func (s *remoteSite) rotate(install func(token string)) {
	old := s.hub.CLI("token", "list", "lab")
	install(s.hub.CLI("token", "issue", "lab"))
	for line := range strings.Lines(old) {
		s.hub.CLI("token", "revoke", "lab", strings.Fields(line)[0])
	}
	s.killOrCutPower()
}

func (s *remoteSite) pushToken(token string) {
	s.mustPass("config.set", s.edited(tokenInConfig, fmt.Sprintf("token: %q", token)))
}

func (s *remoteSite) renewSecret(token string) {
	secrets := map[string]string{"TOKEN": token}
	if text, _ := s.running(); strings.Contains(text, "${TOKEN}") {
		s.mustPass("credentials.set", map[string]any{"secrets": secrets})
		return
	}
	params := s.edited(tokenInConfig, `token: "${TOKEN}"`)
	params["secrets"] = secrets
	s.mustPass("config.set", params)
}

func (s *remoteSite) editToken(token string) {
	s.localToken = token
	s.editLocally(s.newMark())
}
