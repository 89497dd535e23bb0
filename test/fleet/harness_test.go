// Package fleet runs the real gateway against the real hub.
package fleet

import (
	"fmt"
	"os"
	"testing"

	"tidegate/test/lab"
)

// namedGateway is lab.NewGateway with another name.
func namedGateway(t testing.TB, name, format string, args ...any) *lab.Gateway {
	g := lab.NewGateway(t, "")
	text := fmt.Sprintf("gateway: {name: %q, state_dir: %q}\n", name, g.StateDir) + fmt.Sprintf(format, args...)
	lab.Must(t, os.WriteFile(g.Config, []byte(text), 0o600))
	return g
}

// awaitGateway waits until the gateway named "lab" answers through the hub.
func awaitGateway(t testing.TB, h *lab.Hub) {
	lab.Eventually(t, "an answer", func() bool { return h.Command("call", "lab", "ping").Run() == nil })
}

// requireOnce fails if two records share an identity.
func requireOnce(t testing.TB, records []lab.Record) map[string]lab.Record {
	t.Helper()
	seen := map[string]lab.Record{}
	for _, r := range records {
		if _, repeat := seen[identity(r)]; repeat {
			t.Fatalf("%s is in the stream twice", identity(r))
		}
		seen[identity(r)] = r
	}
	return seen
}

func identity(r lab.Record) string { return fmt.Sprint(r.Epoch, "/", r.Seq) }
