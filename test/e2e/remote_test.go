package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// siteConfig takes the device's URL, the nodes of the main chain and the broker's address.
const siteConfig = `
devices:
  boiler: {modbus: {url: %q, timeout: 30s}, poll: 100ms, points: {temp: {holding: 0}}}
rules:
  main: [%s]
uplinks:
  cloud: {allow: [config], mqtt: {url: "mqtt://%s", username: lab, password: hunter2}}
`

// The trial_seconds of a change that must fail, and of one that must pass on a loaded machine.
const (
	doomed = 2
	roomy  = 10
)

// site is a gateway that takes remote configs.
type site struct {
	*lab.Gateway
	*lab.Cloud
	t           *testing.T
	device      *modbussim.Device
	url, broker string
	verdicts    uint64 // the seq of the last config event that was awaited
}

func startSite(t *testing.T, nodes string) *site {
	t.Parallel()
	s := &site{t: t, broker: lab.Broker(t)}
	s.device, s.url = lab.Modbus(t)
	s.device.Set(0, 90)
	s.Cloud = lab.NewCloud(t, s.broker)
	s.Gateway = lab.NewGateway(t, siteConfig, s.url, nodes, s.broker).Start()
	s.AwaitOnline(true)
	s.Await("a reading", func(r lab.Record) bool { return r.Type == "" })
	return s
}

func (s *site) get() (text, origin string) {
	s.t.Helper()
	var result struct{ YAML, Config string }
	lab.Must(s.t, s.Gateway.Call("config.get", nil, &result))
	if strings.Contains(result.YAML, "hunter2") {
		s.t.Errorf("config.get shows the password:\n%s", result.YAML)
	}
	return result.YAML, result.Config
}

// params returns the parameters of a config.set that replaces pairs of texts in the running config.
func (s *site) params(trialSeconds int, pairs ...string) map[string]any {
	s.t.Helper()
	text, _ := s.get()
	edited := strings.NewReplacer(pairs...).Replace(text)
	if edited == text {
		s.t.Fatalf("%q changes nothing in:\n%s", pairs, text)
	}
	return map[string]any{"yaml": edited, "trial_seconds": trialSeconds}
}

func (s *site) push(trialSeconds int, pairs ...string) {
	s.t.Helper()
	lab.Must(s.t, s.Cloud.Call("config.set", s.params(trialSeconds, pairs...)).Decode(nil))
}

// wantVerdict waits for the next config event that is not the start of a trial.
func (s *site) wantVerdict(state, reason string) {
	s.t.Helper()
	r := s.Await("the config to be "+state, func(r lab.Record) bool {
		return r.Type == "config" && r.Seq > s.verdicts && r.Values["state"].Text() != "on_trial"
	})
	s.verdicts = r.Seq
	if r.Values["state"].Text() != state || !strings.Contains(r.Values["reason"].Text(), reason) {
		s.t.Fatalf("got %v, want %s for %q", r.Values, state, reason)
	}
}

func (s *site) wantRunning(part, origin string) {
	s.t.Helper()
	if text, got := s.get(); !strings.Contains(text, part) || got != origin {
		s.t.Errorf("want the %s config with %q, got the %s one:\n%s", origin, part, got, text)
	}
}

// wantMetering waits for a new value of the device to reach the cloud.
func (s *site) wantMetering(point string) {
	s.t.Helper()
	value := s.device.Get(0) + 10
	s.device.Set(0, value)
	s.Await("a new reading", func(r lab.Record) bool { return r.Type == "" && r.Values[point].Int() == int64(value) })
}

func TestAConfigThatHarmsTheSiteIsRolledBack(t *testing.T) {
	t.Parallel()
	const deadband = "{deadband: {by: 5, heartbeat: 0s}}"
	for name, c := range map[string]struct{ old, bad, reason string }{
		"a wrong broker":                 {"BROKER", "NOWHERE", "uplink cloud did not come back within 2s"},
		"a wrong port":                   {"DEVICE", "tcp://NOWHERE", "device boiler did not report"},
		"no good value":                  {"holding: 0", "holding: 0, no_value: [90]", "device boiler did not report"},
		"no devices":                     {"devices:", "profiles:", "no device is left"},
		"a filter":                       {"main: [", "main: [{filter: temp < 0}, ", "rules drop"},
		"a drop behind a quiet deadband": {deadband, deadband + ", {drop: {}}", "rules drop"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, deadband)
			before, _ := s.get()
			addresses := strings.NewReplacer("BROKER", s.broker, "DEVICE", s.url, "NOWHERE", lab.FreeAddress(t))
			s.push(doomed, addresses.Replace(c.old), addresses.Replace(c.bad))
			s.wantVerdict("rolled_back", c.reason)
			s.wantRunning(before, "local")
			s.wantMetering("temp")
		})
	}
}

func TestAQuietSiteTakesAGoodConfig(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string][]string{
		"behind a deadband": {"heartbeat: 0s}}", "heartbeat: 0s}}, {compute: {double: temp * 2}}"},
		"a long window":     {"main: [", "main: [{window: {every: 24h, points: {temp: mean}}}, "},
		"a slow poll":       {"100ms", "1h"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, "{deadband: {by: 5, heartbeat: 0s}}")
			s.push(roomy, edit...)
			s.wantVerdict("accepted", "")
		})
	}
}

func TestAnUplinkThatIsBehindOrLingersDoesNotFailATrial(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{"a backlog": "max_rate: 2, max_message_size: 512B", "linger": "linger: 1h"} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, "")
			local, err := os.ReadFile(s.Config)
			lab.Must(t, err)
			slow := strings.NewReplacer("username:", setting+", username:", "100ms", "5ms").Replace(string(local))
			lab.Must(t, os.WriteFile(s.Config, []byte(slow), 0o600))
			lab.Must(t, s.Gateway.Call("reload", nil, nil))
			lab.Eventually(t, "readings to wait", func() bool {
				var buffer struct{ Messages int }
				lab.Must(t, s.Gateway.Call("buffer", nil, &buffer))
				return buffer.Messages > 200
			})
			lab.Must(t, s.Gateway.Call("config.set", s.params(roomy, "temp:", "flow:"), nil))
			s.wantVerdict("accepted", "")
		})
	}
}

func TestACallerMaySayThatDevicesAreMeantToStop(t *testing.T) {
	s := startSite(t, "")
	params := s.params(roomy, "devices:", "profiles:")
	params["may_stop"] = []string{"*"}
	lab.Must(t, s.Cloud.Call("config.set", params).Decode(nil))
	s.wantVerdict("accepted", "")
}

func TestANewAddressMustBeAskedForAndMustWork(t *testing.T) {
	s := startSite(t, "")
	params := s.params(doomed, "username:", "topics: {request: elsewhere}, username:")
	wantCode(t, s.Cloud.Call("config.set", params), command.InvalidConfig)
	params["new_address"] = true
	lab.Must(t, s.Cloud.Call("config.set", params).Decode(nil))
	s.wantVerdict("rolled_back", "uplink cloud")
	s.AwaitOnline(true)

	params = s.params(roomy, "username:", "client_id: other, username:")
	params["new_address"] = true
	lab.Must(t, s.Cloud.Call("config.set", params).Decode(nil))
	s.Await("the trial", func(r lab.Record) bool { return r.Type == "config" && r.Seq > s.verdicts })
	lab.Must(t, s.Cloud.Call("ping", nil).Decode(nil))
	s.wantVerdict("accepted", "")
}

func TestARollbackRestoresTotalsAndAlarms(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*site){
		"by command": func(s *site) { lab.Must(s.t, s.Gateway.Call("config.rollback", nil, nil)) },
		"by a kill": func(s *site) {
			s.Kill()
			s.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, "{alarm: {type: hot, when: temp > 80, clear: temp < 20}}, {total: {point: temp, as: sum}}")
			s.device.Set(0, 5090)
			s.Await("the total", func(r lab.Record) bool { return r.Values["sum"].Float() == 5000 })
			var before, after []struct{ Since int64 }
			lab.Must(t, s.Gateway.Call("alarm.ack", map[string]string{"device": "boiler", "type": "hot"}, nil))
			lab.Must(t, s.Gateway.Call("alarms", nil, &before))

			s.push(600, "boiler:", "bolier:")
			s.Await("the misspelt device", func(r lab.Record) bool { return r.Device == "bolier" && r.Type == "" })
			end(s)
			s.wantVerdict("rolled_back", "")
			s.device.Set(0, 5100)
			reading := s.Await("a reading", func(r lab.Record) bool {
				return r.Device == "boiler" && r.Values["temp"].Int() == 5100
			})
			lab.Must(t, s.Gateway.Call("alarms", nil, &after))
			if sum := reading.Values["sum"].Float(); sum != 5010 || len(after) != 1 || after[0] != before[0] {
				t.Errorf("the total is %v, and the alarms went from %v to %v", sum, before, after)
			}
		})
	}
}

func TestRemoteConfigsRankBetweenRestartsAndLocalEdits(t *testing.T) {
	s := startSite(t, "")
	s.push(roomy, "temp:", "flow:")
	s.wantVerdict("accepted", "")
	s.push(600, s.broker, lab.FreeAddress(t))
	s.AwaitOnline(false)

	// The process dies during the second trial, and the first config returns.
	s.Kill()
	s.Start()
	s.wantVerdict("rolled_back", "cut short")
	s.wantRunning("flow:", "remote")

	local, err := os.ReadFile(s.Config)
	lab.Must(t, err)
	lab.Must(t, os.WriteFile(s.Config, append(local, "# a comment is no edit\n"...), 0o600))
	lab.Must(t, s.Gateway.Call("reload", nil, nil))
	s.wantRunning("flow:", "remote")

	lab.Must(t, os.WriteFile(s.Config, append(local, "queue: {high: 99}\n"...), 0o600))
	lab.Must(t, s.Gateway.Call("reload", nil, nil))
	s.wantVerdict("discarded", "edited")
	s.wantRunning("temp:", "local")
}

func TestAGatewayThatKeepsDyingGoesBackButNotForPowerCuts(t *testing.T) {
	s := startSite(t, "")
	s.push(roomy, "temp:", "flow:")
	s.wantVerdict("accepted", "")
	for range 6 {
		s.Kill()
		s.ClearTmpfs()
		s.Start()
	}
	s.wantRunning("flow:", "remote")

	for range 3 {
		s.Signal(syscall.SIGABRT) // as the watchdog does
		_ = s.Wait()
		s.Start()
	}
	s.wantVerdict("rolled_back", "died 3 times with it, the last time with: SIGABRT")
	s.wantRunning("temp:", "local")
	s.wantMetering("temp")
}

func TestASlipInTheLocalFileIsAFaultAndNotAnOutage(t *testing.T) {
	s := startSite(t, "")
	good, err := os.ReadFile(s.Config)
	lab.Must(t, err)
	lab.Must(t, os.WriteFile(s.Config, []byte(strings.Replace(string(good), "state_dir", "statedir", 1)), 0o600))
	s.Kill()
	s.Start()
	s.wantVerdict("fault", "did you mean `state_dir`")
	s.wantMetering("temp")
	if output, err := s.CLI("status"); err == nil || !strings.Contains(output, "the last good config is running") {
		t.Errorf("%v: %s", err, output)
	}
	var snapshot status.Snapshot
	lab.Must(t, s.Cloud.Call("status", nil).Decode(&snapshot))
	if snapshot.Health != status.Fault {
		t.Errorf("the cloud is told %s", snapshot.Health)
	}

	lab.Must(t, os.WriteFile(s.Config, good, 0o600))
	if output, err := s.CLI("reload"); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.wantVerdict("mended", "")
	if output, _ := s.CLI("status"); strings.Contains(output, "last good") {
		t.Error(output)
	}
}

func TestARemoteConfigThatCouldNotBeJudgedIsRefused(t *testing.T) {
	s := startSite(t, "")
	for _, text := range []string{"", "{}", "devices: [", `uplinks: {cloud: {allow: [raw], mqtt: {url: "mqtt://127.0.0.1:1"}}}`} {
		wantCode(t, s.Cloud.Call("config.set", map[string]any{"yaml": text}), command.InvalidConfig)
	}
	wantCode(t, s.Cloud.Call("config.set", s.params(roomy, "name: lab", "name: north")), command.InvalidConfig)
	s.wantRunning("temp:", "local")
}

func TestForbiddenSaysWhatToAdd(t *testing.T) {
	_, _, cloud := startBoiler(t)
	err := cloud.Call("config.get", nil).Decode(nil)
	if err == nil || !strings.Contains(err.Error(), "put `allow: [config]` directly under `cloud:`") {
		t.Errorf("got %v", err)
	}
}

func TestCallSetsALargeConfigFromAFileOrStandardInput(t *testing.T) {
	s := startSite(t, "")
	encode := func(old, point string) string {
		params := s.params(roomy, old, point)
		params["yaml"] = fmt.Sprint(params["yaml"], strings.Repeat("# padding\n", 20_000))
		data, err := json.Marshal(params)
		lab.Must(t, err)
		return string(data)
	}
	path := filepath.Join(s.Dir, "params.json")
	lab.Must(t, os.WriteFile(path, []byte("\ufeff"+encode("temp:", "flow:")), 0o600))
	if output, err := s.CLI("call", "config.set", "@"+path); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.wantVerdict("accepted", "")

	call := s.Command("call", "config.set", "-")
	call.Stdin = strings.NewReader(encode("flow:", "level:"))
	if output, err := call.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.wantRunning("level:", "trial")
}
