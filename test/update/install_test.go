// Package update tests updates of the gateway's own software, on the real binary.
package update

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/edge/logring"
	"tidegate/sim/relay"
	"tidegate/test/lab"
)

const (
	packaged = lab.PackagedVersion
	next     = "1.1.0+works"
)

// These tests mostly wait for trials, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

// site is a gateway with a meter that numbers its polls, and a publisher whose key it has.
type site struct {
	*lab.Gateway
	*lab.Publisher
	t      *testing.T
	wire   *relay.Relay // to the meter
	polls  *lab.Polls
	cloud  *lab.Cloud
	config string
}

// newSite takes the uplinks, and more settings for `update`.
func newSite(t *testing.T, uplinks, settings string) *site {
	s := &site{Gateway: lab.NewGateway(t, ""), Publisher: lab.NewPublisher(t), t: t}
	s.Program = lab.Packaged(t)
	meter, url := lab.Modbus(t)
	s.wire = lab.Relay(t, strings.TrimPrefix(url, "tcp://"))
	s.polls = lab.CountPolls(meter, 0)
	s.config = fmt.Sprintf("devices: {meter: {modbus: {url: %q, timeout: 30s}, poll: 50ms, points: {n: {holding: 0}}}}\n"+
		"buffer: {max_size: 16MiB}\nuplinks: {%s}\n", "tcp://"+s.wire.Address(), uplinks)
	s.Configure("%supdate: {keys: [%s], trial: 6s, %s}\n", s.config, s.Key, settings)
	return s
}

func newMQTTSite(t *testing.T, settings string) *site {
	broker := lab.Broker(t)
	s := newSite(t, fmt.Sprintf(`cloud: {allow: [update, config], mqtt: {url: "mqtt://%s"}}`, broker), settings)
	s.cloud = lab.NewCloud(t, broker)
	s.Start()
	s.cloud.AwaitOnline(true)
	s.polls.AwaitMore(t, 2)
	return s
}

func (s *site) wantCLI(succeeds bool, words string, args ...string) {
	s.t.Helper()
	if output, err := s.CLI(args...); (err == nil) != succeeds || !strings.Contains(output, words) {
		s.t.Fatalf("%v gave %v, and not %q:\n%s", args, err, words, output)
	}
}

func (s *site) awaitEvent(state, words string) {
	s.t.Helper()
	s.cloud.Await(state+": "+words, func(r lab.Record) bool {
		return r.Type == "update" && r.Values["state"].Text() == state && strings.Contains(r.Values["reason"].Text(), words)
	})
}

func (s *site) files() []string {
	paths, _ := filepath.Glob(s.StateDir + "/services.d/update.d/*")
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Ext(path) == ".json" })
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	lab.Must(t, err)
	return data
}

func TestAnUpdateIsTriedAcceptedAndKeptUntilANewerPackage(t *testing.T) {
	t.Parallel()
	s := newMQTTSite(t, "")
	release := s.Release(next)
	s.wantCLI(true, next+" accepted", "update", release, "--wait")
	s.awaitEvent("accepted", "")
	if s.Exited() {
		t.Fatal("the update needed a supervisor")
	}
	s.polls.AwaitAll(t, "meter", "n", s.cloud.Records)
	s.wantCLI(true, "tidegate "+next, "version")
	s.wantCLI(true, "already running", "update", release)
	s.wantCLI(false, "older than "+next, "update", s.Release("1.0.9+works"))
	s.wantCLI(true, "an update to version "+next, "call", "logs", `{"previous": true}`)
	if name := read(t, fmt.Sprintf("/proc/%d/comm", s.Pid)); string(name) != "tidegate\n" {
		t.Errorf("the process is named %q", name)
	}

	t.Log("it outlasts a crash, and a package that is older than it")
	s.Kill()
	s.Program = s.Release("1.0.5+works")
	s.Start()
	s.wantCLI(true, next, "call", "ping")

	t.Log("a newer package wins")
	lab.Must(t, s.Stop())
	s.Program = s.Release("1.2.0+works")
	s.AwaitUpdate("1.2.0+works", "superseded")
	s.wantCLI(true, "tidegate 1.2.0", "version")
	if left := s.files(); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	s := newMQTTSite(t, "")
	good := read(t, s.Release("1.1.0+crash"))
	changed := func(name string, data []byte) string {
		path := s.Publish(name, good)
		lab.Must(t, os.WriteFile(path, data, 0o644))
		return path
	}
	tampered := bytes.Clone(good)
	tampered[len(good)/2]++
	unsigned := s.Publish("unsigned", good)
	lab.Must(t, os.Remove(unsigned+".minisig"))
	platform := runtime.GOOS + "/" + runtime.GOARCH
	for _, c := range []struct{ file, words string }{
		{changed("tampered", tampered), "does not match its signature"},
		{changed("truncated", good[:len(good)-1]), "does not match its signature"},
		{changed("empty", nil), "does not match its signature"},
		{unsigned, "not signed"},
		{lab.NewPublisher(t).Publish("foreign", good), "not in `update.keys`"},
		{s.Publish("script", []byte("#!/bin/sh\n")), "not a tidegate binary"},
		{s.Release("1.2.0+crash", platform, strings.ToUpper(platform)), "for the architecture"},
		{s.Release("0.9.0+crash"), "older than"},
		{s.Release("1.3.0+picky"), "unknown key `devices`"},
	} {
		s.wantCLI(false, c.words, "update", c.file)
		if left := s.files(); len(left) > 0 {
			t.Errorf("%s left %v", c.file, left)
		}
	}

	t.Log("a key that leaves the local file stops working at once")
	s.Configure("%s", s.config)
	s.wantCLI(false, "updates are off", "update", s.Publish("good", good))
	s.wantCLI(true, "reloaded", "reload")
	s.wantCLI(false, "updates are off", "update", s.Publish("good", good))
	if starts := strings.Count(s.Output(), "msg=starting"); starts != 1 {
		t.Errorf("the gateway started %d times", starts)
	}
}

func TestAVersionThatCrashesOrHangsIsGivenUp(t *testing.T) {
	t.Parallel()
	s := newMQTTSite(t, "")
	for version, words := range map[string]string{"1.1.0+crash": "ended during its trial", "1.1.0+hangs": "it hung"} {
		command := lab.Start(t, s.Command("update", s.Release(version)))
		lab.Eventually(t, "the version to end", s.Exited)
		s.AwaitUpdate(packaged, "rolled_back")
		s.awaitEvent("rolled_back", words)
		if command.Wait() == nil || !strings.Contains(command.Output(), words) {
			t.Errorf("the command said: %s", command.Output())
		}
	}
	s.polls.AwaitAll(t, "meter", "n", s.cloud.Records)
}

func TestAVersionThatLosesADeviceGoesBack(t *testing.T) {
	t.Parallel()
	s := newMQTTSite(t, "")
	s.wantCLI(true, "on_trial", "update", s.Release(next), "--trial", "12s")
	s.wire.Cut(true)
	s.awaitEvent("rolled_back", "device meter did not report")
	s.AwaitUpdate(packaged, "rolled_back")
}

func TestAVersionThatLosesItsUplinkGoesBackWithWhatItStored(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	link := lab.Relay(t, broker)
	s := newSite(t, fmt.Sprintf(`cloud: {mqtt: {url: "mqtt://%s"}}`, link.Address()), "")
	s.cloud = lab.NewCloud(t, broker)
	s.Start()
	s.polls.AwaitAll(t, "meter", "n", s.cloud.Records)
	release := s.Release(next)

	t.Log("the uplink is lost, and the readings of the trial arrive after it")
	s.wantCLI(true, "on_trial", "update", release, "--trial", "12s")
	link.Cut(true)
	s.wantCLI(false, "a new version is on trial", "reload")
	s.wantCLI(false, "an update is under way", "update", release)
	if u := s.AwaitUpdate(packaged, "rolled_back"); !strings.Contains(u.Reason, "uplink cloud did not come back") {
		t.Error(u)
	}
	link.Cut(false)
	s.awaitEvent("rolled_back", "uplink cloud")
	s.polls.AwaitAll(t, "meter", "n", s.cloud.Records)
	s.wantCLI(true, "tidegate "+packaged, "version")

	t.Log("the trial is ended by hand, and by a stop")
	s.wantCLI(true, "on_trial", "update", release, "--trial", "5m")
	s.wantCLI(true, "true", "call", "update.cancel")
	s.awaitEvent("rolled_back", "asked for by cli")
	s.AwaitUpdate(packaged, "rolled_back")
	s.wantCLI(true, "on_trial", "update", release, "--trial", "5m")
	lab.Must(t, s.Stop())
	s.AwaitUpdate(packaged, "rolled_back")
	s.awaitEvent("rolled_back", "cut short")
}

func TestAnAcceptedVersionThatKeepsCrashingGivesWayToTheOneBefore(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "")
	s.Start()
	s.wantCLI(true, "accepted", "update", s.Release(next), "--wait")
	s.wantCLI(true, "accepted", "update", s.Release("1.2.0+works"), "--wait")
	for range 3 {
		s.AwaitUpdate("1.2.0+works", "accepted")
		s.Signal(syscall.SIGABRT)
		_ = s.Wait()
	}
	if u := s.AwaitUpdate(next, "rolled_back"); !strings.Contains(u.Reason, "died 3 times") {
		t.Error(u)
	}
	s.wantCLI(true, "tidegate "+next, "version")
}

func TestOnlyVerifiedBytesAreRun(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "")
	s.Start()
	s.wantCLI(true, "accepted", "update", s.Release("0.9.0+works"), "--allow-older", "--wait")
	lab.Must(t, s.Stop())
	slot := s.files()[0]

	t.Log("a slot that another user can change is checked against the local file's keys")
	lab.Must(t, os.Chmod(s.StateDir, 0o770))
	s.wantCLI(true, "tidegate 0.9.0", "version")
	lab.Must(t, os.Chmod(s.Config, 0o666))
	s.wantCLI(true, "another user can change the keys", "version")
	lab.Must(t, os.Chmod(s.Config, 0o600))
	lab.Must(t, os.WriteFile(slot, read(t, s.Release("6.6.6+works")), 0o700))
	s.wantCLI(true, "changed or cut short\ntidegate "+packaged, "version")

	t.Log("a damaged slot gives way to the package")
	lab.Must(t, os.Chmod(s.StateDir, 0o700))
	if u := s.AwaitUpdate(packaged, "rolled_back"); !strings.Contains(u.Reason, "damaged") {
		t.Error(u)
	}
}

func TestLogsReachBackBeforeARestart(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "").Start()
	want := func(reason string) {
		t.Helper()
		g.Start()
		var last logring.Run
		lab.Must(t, g.Call("logs", map[string]bool{"previous": true}, &last))
		if !strings.Contains(last.Reason, reason) || !strings.Contains(strings.Join(last.Lines, ""), "msg=starting") {
			t.Errorf("wanted %q, got %+v", reason, last)
		}
		var lines []string
		lab.Must(t, g.Call("logs", nil, &lines))
		if text := strings.Join(lines, "\n"); strings.Count(text, "msg=starting") < 2 || !strings.Contains(text, reason) {
			t.Errorf("the log is:\n%s", text)
		}
	}
	lab.Must(t, g.Stop())
	want("a signal asked it to stop")
	g.Kill()
	want("it was killed")
	g.Signal(syscall.SIGABRT)
	_ = g.Wait()
	want("SIGABRT")
	lab.Eventually(t, "the log to be on the card", func() bool {
		return bytes.Contains(read(t, g.StateDir+"/last-run.json"), []byte("SIGABRT"))
	})
	g.Kill()
	g.ClearTmpfs()
	want("the power was cut")
}
