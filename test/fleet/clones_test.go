package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"tidegate/test/lab"
)

func TestTwoClonesThatRunAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	token := h.CLI("token", "issue", "lab")
	records := h.Consume("tidegate.lab.telemetry")
	const uplink = `uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 0s}}}`
	original := lab.NewGateway(t, uplink, h.Address, token, ca.File).Start()
	lab.Must(t, original.Stop())
	_ = os.Remove(filepath.Join(original.StateDir, "admin.sock"))

	polls := map[string]*lab.Polls{}
	for _, name := range []string{"a", "b"} {
		device, url := lab.Modbus(t)
		polls[name] = lab.CountPolls(device, 0)
		clone := lab.NewGateway(t, "devices: {%s: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}}}}\n"+uplink,
			name, url, h.Address, token, ca.File)
		lab.Must(t, os.CopyFS(clone.StateDir, os.DirFS(original.StateDir)))
		clone.Start()
	}
	for name, p := range polls {
		p.AwaitMore(t, 50)
		p.AwaitAll(t, name, "n", records)
	}
	requireOnce(t, records())
}
