package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"

	"tidegate/edge/admin"
	"tidegate/sim/modbussim"
)

// Gateway is a config file and state directory, and the daemon that runs on them.
type Gateway struct {
	*Process
	Dir, Config, StateDir string
	Env                   []string // added to the daemon's and commands' environment
	Program               string   // if set, the tidegate to run
	Cgroup                string   // if set, the directory of a cgroup that the daemon starts in

	t testing.TB
}

// NewGateway writes a config for a gateway named "lab", as Configure does.
func NewGateway(t testing.TB, format string, args ...any) *Gateway {
	t.Helper()
	dir := t.TempDir()
	g := &Gateway{t: t, Dir: dir, Config: filepath.Join(dir, "tidegate.yaml"), StateDir: filepath.Join(dir, "state")}
	g.Configure(format, args...)
	return g
}

// Configure replaces the config with a `gateway` section and the formatted text.
func (g *Gateway) Configure(format string, args ...any) {
	g.t.Helper()
	text := fmt.Sprintf("gateway: {name: lab, state_dir: %q}\n", g.StateDir) + fmt.Sprintf(format, args...)
	Must(g.t, renameio.WriteFile(g.Config, []byte(text), 0o600))
}

// Command returns a tidegate command on the gateway's config.
func (g *Gateway) Command(args ...string) *exec.Cmd {
	g.t.Helper()
	program := g.Program
	if program == "" {
		program = Build(g.t, "tidegate")
	}
	cmd := exec.Command(program, append([]string{"-c", g.Config}, args...)...)
	cmd.Env = append(os.Environ(), "RUNTIME_DIRECTORY="+g.Dir)
	cmd.Env = append(cmd.Env, g.Env...)
	return cmd
}

// CLI runs a command and returns what it printed.
func (g *Gateway) CLI(args ...string) (string, error) {
	g.t.Helper()
	output, err := g.Command(args...).CombinedOutput()
	return string(output), err
}

// Start starts the daemon and waits until it answers.
func (g *Gateway) Start() *Gateway {
	g.t.Helper()
	cmd := g.Command("run")
	if g.Cgroup != "" {
		cmd.Path = "/bin/sh"
		cmd.Args = append([]string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, g.Cgroup}, cmd.Args...)
	}
	g.Process = Start(g.t, cmd)
	Eventually(g.t, "the gateway to start", func() bool {
		if g.Exited() {
			g.t.Fatal("the gateway ended at its start")
		}
		return g.Call("ping", nil, nil) == nil
	})
	return g
}

// Call runs a command over the admin socket.
func (g *Gateway) Call(method string, params, result any) error {
	return admin.Client{StateDir: g.StateDir}.Call(g.t.Context(), method, params, result)
}

// Modbus starts a simulated Modbus TCP device, and returns it with its URL.
func Modbus(t testing.TB) (_ *modbussim.Device, url string) {
	t.Helper()
	device := &modbussim.Device{}
	listener := Listen(t)
	go device.ServeTCP(listener)
	return device, "tcp://" + listener.Addr().String()
}
