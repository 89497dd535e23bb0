package rollout

import (
	"slices"
	"testing"
	"time"

	"tidegate/hub"
)

func (f *simulated) rename(s *simulatedSite, to string) {
	f.t.Helper()
	_, err := f.Issue(f.t.Context(), s.Name)
	must(f.t, err)
	must(f.t, f.Rename(f.t.Context(), s.Name, to))
	must(f.t, s.calls.Unsubscribe())
	f.change(func() { s.Name = to })
	f.connect(s)
}

func TestRenameChangesNoGatewaysDesiredState(t *testing.T) {
	f := simulate(t, 3)
	f.start("all", "common", "100%")
	f.countVerdicts()
	f.start("name=site-00", "special", "100%")
	f.start("name!=site-00|site-01", "rest", "100%")
	f.countVerdicts()
	const before = "common,special | common | common,rest"
	f.wantTrials(before)

	f.rename(f.sites[0], "plant-7")
	f.rename(f.sites[1], "plant-8")
	f.rename(f.sites[2], "site-00")
	f.countVerdicts()
	f.wantTrials(before)
	f.wantProgress(2, "done, 1 of 1 current")

	f.start("name=site-00|plant-8", "later", "100%")
	f.countVerdicts()
	f.wantTrials("common,special | common,later | common,rest,later")
}

func TestRestoreDoesNotSendAgainWhatWasUndoneSinceTheBackup(t *testing.T) {
	old := simulate(t, 2)
	old.start("all", "good", "100%")
	old.countVerdicts()
	old.start("all", "mistake", "1")
	snapshot, err := old.Snapshot(t.Context())
	must(t, err)
	must(t, Undo(t.Context(), old.Fleet, 2))
	old.countVerdicts()

	f := newSimulated(t, slices.Clone(old.sites))
	must(t, PauseAll(snapshot))
	must(t, f.Restore(t.Context(), snapshot, func() error { return nil }))
	f.countVerdicts()
	f.wantTrials("good | good")
	f.wantProgress(1, "replaced")
	f.wantProgress(2, "paused (restored from a backup), 0 of 2 current")

	must(t, Resume(t.Context(), f.Fleet, 2))
	f.countVerdicts()
	f.wantTrials("good,mistake | good,mistake")
}

func TestRestoreKnowsWhoTookARollOutAfterTheBackup(t *testing.T) {
	old := simulate(t, 3)
	old.start("all", "a", "100%")
	old.countVerdicts()
	old.start("all", "b", "1")
	snapshot, err := old.Snapshot(t.Context())
	must(t, err)
	old.countVerdicts()
	old.start("name=site-02", "lost", "1")
	old.countVerdicts()

	f := newSimulated(t, slices.Clone(old.sites))
	must(t, PauseAll(snapshot))
	must(t, f.Restore(t.Context(), snapshot, func() error { return nil }))
	f.countVerdicts()
	f.wantProgress(2, "paused (restored from a backup), 2 of 3 current, 1 drifted")
	must(t, Undo(t.Context(), f.Fleet, 2))
	f.countVerdicts()
	f.wantTrials("a,b,undo | a,b,undo | a,b,lost")

	// This one gets the number that the lost one had.
	f.start("name=site-02", "c", "1")
	f.change(func() { f.sites[2].Since = time.Now() })
	f.countVerdicts()
	f.wantProgress(3, "done, 0 of 1 current, 1 drifted")
}

func TestNewCardGetsTheDesiredStateOfTheGatewayThatItReplaces(t *testing.T) {
	f := simulate(t, 1)
	s := f.sites[0]
	asShipped := s.facts
	f.start("all", "a", "1")
	f.start("all", "1.1.0", "1")
	f.countVerdicts()
	f.change(func() { s.facts = asShipped })
	f.countVerdicts()
	f.wantProgress(1, "done, 0 of 1 current, 1 drifted")

	must(t, Reset(t.Context(), f.Fleet, s.Name))
	f.countVerdicts()
	f.wantTrials("1.1.0,a,1.1.0,a")

	must(t, Reset(t.Context(), f.Fleet, "never-managed"))
	if _, revision, err := hub.Read[site](t.Context(), f.Fleet, siteOf, "never-managed"); revision != 0 || err != nil {
		t.Errorf("an entry was made for a gateway with no roll-out: %v", err)
	}
}
