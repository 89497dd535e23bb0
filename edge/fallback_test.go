package edge

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"tidegate/edge/service/update/slots"
	"tidegate/edge/status"
	"tidegate/edge/trial"
	"tidegate/edge/trial/fallback"
)

// editedSite is a gateway whose uplink has worked at one address, and has been edited to another.
// Neither answers, so the test decides by the times that it gives.
type editedSite struct {
	*Gateway
	t       *testing.T
	path    string
	stop    func()
	working string
	edited  string
}

func silentBroker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return "mqtt://" + listener.Addr().String()
}

func newEditedSite(t *testing.T, newName string) *editedSite {
	t.Setenv("RUNTIME_DIRECTORY", t.TempDir())
	s := &editedSite{t: t, path: filepath.Join(t.TempDir(), "t.yaml"), working: silentBroker(t), edited: silentBroker(t)}
	s.run("plant-7", s.working)
	s.configs.Lock()
	s.configs.store.NoteWorking(s.configs.store.Running().Uplink("cloud"))
	s.configs.Unlock()
	s.stop()
	s.run(newName, s.edited)
	t.Cleanup(s.stop)
	return s
}

func (s *editedSite) run(name, url string) {
	text := fmt.Sprintf("gateway: {name: %s, state_dir: s}\nuplinks: {cloud: {mqtt: {url: %q}}}\n", name, url)
	if err := os.WriteFile(s.path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	g, err := Open(s.path, slog.DiscardHandler, &slots.Process{})
	if err != nil {
		s.t.Fatal(err)
	}
	s.Gateway = g
	ready := make(chan struct{})
	s.stop = start(func(ctx context.Context) { _ = g.Run(ctx, func() { close(ready) }) })
	<-ready
}

func (s *editedSite) failForATrial() {
	s.checkUplinks(time.Now())
	s.checkUplinks(time.Now().Add(trial.DefaultLimit))
}

func (s *editedSite) expectFallback(want bool) {
	s.t.Helper()
	if got := s.uplinks.named("cloud").Digest != s.config.Load().Uplink("cloud").Digest; got != want {
		s.t.Errorf("earlier settings in use: %v, want %v", got, want)
	}
	var snapshot status.Snapshot
	s.reportConfig(&snapshot)
	reported := slices.ContainsFunc(snapshot.Problems, func(p status.Problem) bool { return p.Text == fallback.Text("cloud") })
	if reported != want {
		s.t.Errorf("reported: %v, want %v", reported, want)
	}
}

func TestEditedUplinkThatFailsTakesTurnsWithTheSettingsThatWorked(t *testing.T) {
	s := newEditedSite(t, "plant-7")
	s.checkUplinks(time.Now())
	s.expectFallback(false)
	s.failForATrial()
	s.expectFallback(true)
	s.failForATrial()
	s.expectFallback(false)
}

func TestReloadTriesAnEditedUplinkAgain(t *testing.T) {
	s := newEditedSite(t, "plant-7")
	s.failForATrial()
	s.expectFallback(true)
	if err := s.Reload(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.checkUplinks(time.Now()) // waits for the reload to be applied
	s.expectFallback(false)
}

func TestRenamedGatewayDoesNotLogInAsTheOriginal(t *testing.T) {
	s := newEditedSite(t, "plant-8")
	s.failForATrial()
	s.expectFallback(false)
}
