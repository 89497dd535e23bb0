package update

import (
	"os"
	"testing"

	"tidegate/test/lab"
)

func TestAVersionOutlastsTheKeyThatFirstSignedIt(t *testing.T) {
	t.Parallel()
	s := newMQTTSite(t, "")
	release := s.Release(next)
	s.wantCLI(true, next+" accepted", "update", release, "--wait")
	// With this, the daemon checks the signature at each start.
	lab.Must(t, os.Chmod(s.StateDir, 0o770))
	second := lab.NewPublisher(t)
	restartWith := func(keys, version, state string) {
		t.Helper()
		lab.Must(t, s.Stop())
		s.Configure("%supdate: {keys: [%s]}\n", s.config, keys)
		s.AwaitUpdate(version, state)
	}

	t.Log("a local file that is bad, or lacks the key, does not cost the slot")
	restartWith("[ {", packaged, "rolled_back")
	restartWith(second.Key, packaged, "rolled_back")
	restartWith(s.Key+", "+second.Key, next, "accepted")

	t.Log("the running release takes a signature by the second key")
	s.wantCLI(true, "already running", "update", second.Publish("again", read(t, release)))
	restartWith(second.Key, next, "accepted")
}
