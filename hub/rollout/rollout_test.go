package rollout

import (
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/hub"
)

func TestEachStageWaitsForItsTrialsAndForAResume(t *testing.T) {
	f := simulate(t, 5)
	f.start("all", "a", "1,50%")
	f.step()
	f.wantTrials("a |  |  |  | ")
	f.endTrials()
	f.step()
	f.wantTrials("a | a | a |  | ")
	f.wantProgress(1, "running stage 2 of 3, 1 of 5 current, 2 trying")

	must(t, Pause(t.Context(), f.Fleet, 1))
	f.countVerdicts()
	f.wantProgress(1, "paused, 3 of 5 current")
	must(t, Resume(t.Context(), f.Fleet, 1))
	f.countVerdicts()
	f.wantTrials("a | a | a | a | a")
	f.wantProgress(1, "done, 5 of 5 current")
}

func TestFirstStageThatIsAllOfflineProvesNothing(t *testing.T) {
	f := simulate(t, 4)
	setOnline := func(online bool) {
		f.change(func() {
			for _, s := range f.sites {
				s.Online = online
			}
		})
	}
	setOnline(false)
	f.start("all", "bad", "1")
	f.countVerdicts()
	f.wantProgress(1, "waiting (4 cannot take it yet), 0 of 4 current")
	setOnline(true)
	f.countVerdicts()
	f.wantTrials("bad |  |  | ")
	f.wantProgress(1, "halted (1 of 1 failed in stage 1), 0 of 4 current, 1 failed")
}

func TestGatewayThatRunsItAlreadyProvesNothing(t *testing.T) {
	f := simulate(t, 4)
	f.sites[0].facts.Version = "1.1.0-bad"
	f.start("all", "1.1.0-bad", "1")
	f.countVerdicts()
	f.wantTrials(" | 1.1.0-bad |  | ")
}

func TestGatewayThatFallsSilentOnTrialHoldsItsStageAndThenHaltsIt(t *testing.T) {
	f := simulate(t, 3)
	f.start("all", "a", "1")
	f.step()
	f.change(func() { f.sites[0].Online = false })
	f.countVerdicts()
	f.wantTrials("a |  | ")

	yesterday := time.Now().Add(-24 * time.Hour)
	f.change(func() { f.sites[0].Since = yesterday })
	must(t, hub.Update(t.Context(), f.Fleet, siteOf, f.sites[0].Name, func(s *site) error {
		s.Config.Attempt.SentAt = yesterday
		return nil
	}))
	f.countVerdicts()
	f.wantProgress(1, "halted (1 of 1 failed in stage 1), 0 of 3 current, 1 failed")
	f.change(func() { f.sites[0].Online = true })
	f.countVerdicts()
	f.wantProgress(1, "halted (1 of 1 failed in stage 1), 1 of 3 current")
}

func TestResumeAfterAHaltBeginsTheStageAgainAndRetryReachesTheFailed(t *testing.T) {
	f := simulate(t, 4)
	f.sites[0].unlucky = true
	f.start("all", "a", "1")
	f.countVerdicts()
	must(t, Resume(t.Context(), f.Fleet, 1))
	f.step()
	f.wantTrials("a | a |  | ")
	f.countVerdicts()
	f.wantProgress(1, "done, 3 of 4 current, 1 failed")

	f.change(func() { f.sites[0].unlucky = false })
	count, err := Retry(t.Context(), f.Fleet, f.gateways(), false)
	if count != 1 || err != nil {
		t.Fatal(count, err)
	}
	f.countVerdicts()
	f.wantTrials("a,a | a | a | a")
}

func TestFailuresWithinTheLimitNeitherHaltNorWidenAStage(t *testing.T) {
	r := &rollout{Spec: DefaultSpec(), Mode: running}
	must(t, r.Stages.Set("10,15"))
	for _, id := range strings.Fields("a b c d e f g h i j") {
		if !r.enter(id, 100) {
			t.Fatal("no place for", id)
		}
	}
	r.fail("a", 100)
	r.fail("a", 100)
	if r.Mode != running || r.enter("k", 100) {
		t.Fatalf("after one failure in ten: %+v", r)
	}
	r.fail("b", 100)
	if r.Mode != halted {
		t.Fatalf("after two failures in ten: %+v", r)
	}

	r = &rollout{Spec: DefaultSpec(), Mode: running}
	must(t, r.MaxFailed.Set("5"))
	r.enter("a", 100)
	r.fail("a", 100)
	if r.Mode != halted {
		t.Fatalf("after a stage in which none passed: %+v", r)
	}
}

func TestBadStagesAreRefused(t *testing.T) {
	for _, text := range []string{"", "0", "1,,5", "5,2", "50%,10%", "101%", "-1", "0.5%", "some"} {
		if new(Stages).Set(text) == nil {
			t.Errorf("%q is taken", text)
		}
	}
}

func TestNewOrRelabelledGatewayGetsTheLatestThatIsNotHalted(t *testing.T) {
	f := simulate(t, 3)
	f.sites[0].Labels = hub.Labels{"region": "north"}
	f.sites[1].Labels = hub.Labels{"region": "south"}
	f.start("region=north", "north", "1")
	f.start("region=south", "south", "1")
	f.countVerdicts()
	f.start("region=north", "bad", "1")
	f.countVerdicts()
	f.change(func() {
		f.sites[1].Labels = hub.Labels{"region": "north"}
		f.sites[2].Labels = hub.Labels{"region": "north"}
	})
	f.countVerdicts()
	f.wantTrials("north,bad | south,north | north")
}

func TestDriftStaysUntilItIsOverwritten(t *testing.T) {
	f := simulate(t, 2)
	f.start("all", "a", "100%")
	f.countVerdicts()
	f.change(func() { f.sites[0].facts.Tag = "" })
	f.start("all", "b", "100%")
	f.countVerdicts()
	f.wantTrials("a | a,b")
	f.wantProgress(2, "done, 1 of 2 current, 1 drifted")
	_, err := Retry(t.Context(), f.Fleet, f.gateways(), true)
	must(t, err)
	f.countVerdicts()
	f.change(func() { f.sites[0].facts.Tag = "" })
	f.countVerdicts()
	f.wantTrials("a,b | a,b")
}

func TestRollbackAfterTheTrialHaltsToo(t *testing.T) {
	f := simulate(t, 3)
	f.start("all", "a", "1,2")
	f.step()
	f.endTrials()
	f.step()
	f.change(func() {
		f.sites[0].facts.Tag = ""
		f.sites[0].facts.Tried.State = "rolled_back"
	})
	f.countVerdicts()
	f.wantProgress(1, "halted (1 of 2 failed in stage 2), 1 of 3 current, 1 failed")
}

func TestUndoEndsTrialsAndWaitsForOfflineGateways(t *testing.T) {
	f := simulate(t, 4)
	f.start("all", "a", "100%")
	f.countVerdicts()
	f.start("all", "b", "2,3")
	f.step()
	f.endTrials()
	f.step()
	f.change(func() { f.sites[0].Online = false })
	must(t, Undo(t.Context(), f.Fleet, 2))
	f.step()
	f.countVerdicts()
	f.wantTrials("a,b | a,b,undo | a,b | a")
	f.wantProgress(2, "undone (1 not gone back yet)")
	f.change(func() { f.sites[0].Online = true })
	f.countVerdicts()
	f.wantTrials("a,b,undo | a,b,undo | a,b | a")
	f.wantProgress(1, "done, 4 of 4 current")
}

func TestUndoOfSoftwareWaitsForTheEarlierRelease(t *testing.T) {
	f := simulate(t, 1)
	f.start("all", "1.1.0", "1")
	f.countVerdicts()
	must(t, Undo(t.Context(), f.Fleet, 1))
	f.countVerdicts()
	if reason := f.overview().Sites["site-00"].Reason; !strings.Contains(reason, "tidegate_1.0.0_arm64") {
		t.Error(reason)
	}
	f.addRelease("1.0.0")
	f.countVerdicts()
	f.wantTrials("1.1.0,1.0.0")
	f.wantProgress(1, "undone")
}

func TestGatewayThatCannotTakeItHoldsNoPlaceAndCatchesUp(t *testing.T) {
	f := simulate(t, 3)
	f.sites[0].facts.Allow = nil
	setVariable := func(s *simulatedSite) {
		_, err := EditVariables(t.Context(), f.Fleet, []Edit{{Gateway: s.Name, Set: Variables{"v": s.Name[5:]}}})
		must(t, err)
	}
	setVariable(f.sites[0])
	setVariable(f.sites[2])
	f.start("all", "a<% v %>", "1")
	f.countVerdicts()
	f.wantProgress(1, "waiting (2 cannot take it yet), 1 of 3 current")
	f.change(func() { f.sites[0].facts.Allow = []command.Permission{command.Config} })
	setVariable(f.sites[1])
	f.countVerdicts()
	f.wantTrials(`"a00" | "a01" | "a02"`)
}

// Two hubs work at once, and each dies after a random write: to the registry, or to a gateway.
func TestNothingIsTriedTwiceOrOutOfTurnWhereverHubsDie(t *testing.T) {
	for what, want := range map[string]struct {
		trials   int
		progress string
	}{
		"good":      {5, "done, 5 of 5 current"},
		"1.1.0":     {5, "done, 5 of 5 current"},
		"bad":       {2, "halted"},
		"1.1.0-bad": {2, "halted"},
	} {
		t.Run(what, func(t *testing.T) {
			f := simulate(t, 5)
			f.start("all", what, "2,3")
			random := rand.New(rand.NewPCG(1, uint64(len(what))))
			// The hubs live longer in each round. How far a number of writes gets them depends on how the client joins those.
			for round := 0; round < 60 || !strings.Contains(f.trials(), what); round++ {
				if round == 300 {
					t.Fatal("the hubs that died have done nothing")
				}
				var hubs sync.WaitGroup
				for range 2 {
					writes := 1 + random.IntN(6+round/3)
					hubs.Go(func() { f.mortalRound(writes) })
				}
				hubs.Wait()
				if round%3 == 0 {
					f.endTrials()
				}
			}
			f.countVerdicts()
			trials := f.trials()
			count := strings.Count(trials, what)
			progress := f.overview().Rollouts[0].String()
			if count > want.trials || strings.Contains(trials, ",") || !strings.HasPrefix(progress, want.progress) {
				t.Errorf("the roll-out is %q, and the gateways have tried %q", progress, trials)
			}
		})
	}
}
