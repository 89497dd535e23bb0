//go:build interop

package interop

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestReleasesThatTheStockMinisignHasSignedAreInstalled(t *testing.T) {
	t.Parallel()
	publisher := lab.NewPublisher(t)
	minisign := func(args ...string) {
		t.Helper()
		cmd := exec.Command("minisign", args...)
		cmd.Dir = publisher.Dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("minisign %v: %v\n%s", args, err, output)
		}
	}
	var keys []string
	for _, name := range []string{"old", "new"} {
		minisign("-G", "-W", "-p", name+".pub", "-s", name+".key")
		text, err := os.ReadFile(publisher.Dir + "/" + name + ".pub")
		lab.Must(t, err)
		keys = append(keys, strings.Split(string(text), "\n")[1])
	}
	g := lab.NewGateway(t, "buffer: {max_size: 16MiB}\nupdate: {keys: [%s], trial: 1s}", strings.Join(keys, ", "))
	g.Program = lab.Packaged(t)
	g.Start()
	for _, c := range []struct {
		version string
		flags   []string
	}{
		{"1.1.0+works", []string{"-s", "old.key"}},
		{"1.2.0+works", []string{"-s", "new.key", "-l", "-t", "a legacy signature"}},
	} {
		path := publisher.Release(c.version)
		minisign(append(c.flags, "-Sm", path)...)
		data, err := os.ReadFile(path)
		lab.Must(t, err)
		lab.Must(t, os.WriteFile(path, append(data, 0), 0o755))
		if output, err := g.CLI("update", path); err == nil || !strings.Contains(output, "does not match its signature") {
			t.Fatalf("a changed file gave %v: %s", err, output)
		}
		lab.Must(t, os.WriteFile(path, data, 0o755))
		if output, err := g.CLI("update", path, "--wait"); err != nil || !strings.Contains(output, c.version+" accepted") {
			t.Fatalf("%v: %s", err, output)
		}
	}
}
