package rollout

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/test/lab"
)

var (
	size      = flag.Int("gateways", 3, "how many gateways the fleet has")
	goodTrial = flag.String("trial", roomy, "the --trial of the changes that must pass")
	all       = flag.Bool("all", false, "also run the tests that wait for many trials in a row")
)

// slow leaves a test to `make test-rollout`.
func slow(t *testing.T) {
	t.Helper()
	if !*all {
		t.Skip("make test-rollout runs it")
	}
}

// The tests mostly wait for trials, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

func TestGoodChangesReachEveryGatewayAndBadOnesOnlyTheFirstStage(t *testing.T) {
	slow(t)
	t.Parallel()
	const version = "1.1.0+works"
	f := startFleet(t, *size)
	f.publish(version)
	// The first in the list are offline, and must not be what the first stage waits for.
	offline := f.sites[:max(1, *size/10)]
	for _, s := range offline {
		s.cut(true)
	}
	online := *size - len(offline)
	f.awaitOnline(online)
	first := max(1, *size/16)
	stages := fmt.Sprintf("%d,50%%", first)
	start := func(trial string, args ...string) {
		f.must(append([]string{"rollout", "start", "--select", "all", "--stages", stages, "--trial", trial}, args...)...)
	}

	bad := strings.Replace(siteTemplate, "<% pump %>", "tcp://"+lab.FreeAddress(t), 1)
	start(doomed, "--template", f.template(bad))
	f.await(1, "a trial", func(d rollout.Detail) bool { return d.Trying+d.Failed > 0 })
	f.killHub()
	halted := f.awaitState(1, rollout.Halted, 0)
	for name, standing := range halted.Sites {
		if standing.State == rollout.Failed && !strings.Contains(standing.Reason, "pump") {
			t.Errorf("%s has failed because %s", name, standing.Reason)
		}
	}

	f.awaitOnline(online)
	start(*goodTrial, "--template", f.template(withRule("site: <% number %>")), "--software", version)
	for _, current := range []int{0, first, online / 2} {
		f.await(2, "more progress", func(d rollout.Detail) bool {
			return d.Done >= current && d.Trying > 0 || d.State != rollout.Running
		})
		f.killHub()
	}
	f.awaitState(2, rollout.Waiting, online)
	for _, s := range offline {
		if v := s.versions(t); v.Config != "local" || v.Version != lab.PackagedVersion {
			t.Fatalf("%s was to be offline, and runs %+v", s.name, v)
		}
		s.cut(false)
	}
	f.awaitState(2, rollout.Done, *size)

	touched := 0
	readings := int64(0)
	for _, s := range f.sites {
		records := f.hubs[0].Consume(hub.Subject(s.name, "*"))
		s.polls.AwaitAll(t, "meter", "n", records)
		readings += s.polls.Load()
		if v := s.versions(t); v.Version != version || v.Config != "remote" {
			t.Errorf("%s runs %+v", s.name, v)
		}
		hasItsNumber := func(r lab.Record) bool { return fmt.Sprint(r.Values["site"].Int()) == s.variables["number"] }
		if !slices.ContainsFunc(records(), hasItsNumber) {
			t.Errorf("no reading of %s has its own number", s.name)
		}
		configs := trials(records(), "config")
		updates := trials(records(), "update")
		if configs < 1 || configs > 2 || updates != 1 {
			t.Errorf("%s has tried %d configs and %d updates", s.name, configs, updates)
		}
		touched += configs - 1
	}
	if touched < 1 || touched > first || touched != halted.Failed {
		t.Errorf("%d gateways have tried the bad config and %d are listed as failed; the first stage has %d",
			touched, halted.Failed, first)
	}
	t.Logf("%d gateways, %d offline, 4 hubs killed: %d tried the bad config; none of %d readings was lost",
		*size, len(offline), touched, readings)
}

func TestBadReleaseTouchesOnlyTheFirstStage(t *testing.T) {
	t.Parallel()
	f := startFleet(t, *size)
	f.mustFail("tidegate_1.2.0+crash_ARCH", "rollout", "start", "--select", "all", "--software", "1.2.0+crash")
	f.publish("1.2.0+crash")
	f.must("rollout", "start", "--select", "all", "--software", "1.2.0+crash")
	var restarted []*site
	detail := f.await(1, "the halt", func(d rollout.Detail) bool {
		for _, s := range f.sites {
			if s.Exited() { // as a supervisor would
				s.Start()
				restarted = append(restarted, s)
				f.killHub()
			}
		}
		return d.State == rollout.Halted
	})
	if len(restarted) != 1 || detail.Failed != 1 || detail.Trying != 0 {
		t.Fatalf("%d gateways have crashed: %+v", len(restarted), detail)
	}
	wantText(t, detail.Sites[restarted[0].name].Reason, "rolled back")
	for _, s := range f.sites {
		s.polls.AwaitAll(t, "meter", "n", f.hubs[0].Consume(hub.Subject(s.name, "*")))
		v := s.versions(t)
		if v.Version != lab.PackagedVersion || s != restarted[0] && v.Update.State != "idle" {
			t.Errorf("%s runs %s, with the update %+v", s.name, v.Version, v.Update)
		}
	}
}
