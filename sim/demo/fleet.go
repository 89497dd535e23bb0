package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"tidegate/sim/modbussim"
	"tidegate/sim/relay"
)

// localConfig takes the gateway's name and state directory, and the addresses of its boiler and of the hub.
const localConfig = `gateway: {name: %s, state_dir: %q}
devices:
  boiler:
    modbus: {url: "tcp://%s"}
    poll: 500ms
    points:
      temp: {holding: 2, type: int16, scale: 0.1}
uplinks:
  hub:
    allow: [config]
    grpc: {url: "grpc://%s", token: "${HUB_TOKEN}"}
`

const goodTemplate = `devices:
  boiler:
    modbus: {url: "tcp://<% boiler %>"}
    poll: 500ms
    points:
      temp: {holding: 2, type: int16, scale: 0.1}
rules:
  main:
    - alarm: {type: overheat, when: temp > <% limit %>}
uplinks:
  hub:
    grpc: {url: "grpc://<% hub %>", token: "${HUB_TOKEN}"}
`

// badTemplate passes every check, and cannot work: it asks for a register that the boilers lack, and they do not answer.
var badTemplate = strings.Replace(goodTemplate, "holding: 2,", "holding: 40003,", 1)

const sites = 6

// Fleet is one run of the fleet's demo: a good roll-out, and a bad one that halts.
type Fleet struct {
	Gateway, Hub string // the programs
	Stay         bool   // run on until ctx ends
	Out          io.Writer
}

// fleetRun is a Fleet that is running.
type fleetRun struct {
	Fleet
	dir      string
	page     string
	links    []*relay.Relay // of each site to the hub
	programs sync.WaitGroup
	fail     context.CancelCauseFunc
}

// Run fails unless both roll-outs end as they should. It is no failure for ctx to end.
func (f Fleet) Run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tidegate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	playing, fail := context.WithCancelCause(ctx)
	r := &fleetRun{Fleet: f, dir: dir, fail: fail}
	defer r.programs.Wait()
	defer fail(nil)
	err = r.setUp(playing)
	if err == nil {
		err = r.play(playing)
	}
	if ctx.Err() != nil {
		return nil
	}
	return errors.Join(context.Cause(playing), err)
}

func (r *fleetRun) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := program(ctx, path, args...)
	cmd.Dir = r.dir
	cmd.Env = []string{"TIDEGATE_HUB_STATE_DIR=" + filepath.Join(r.dir, "hub")}
	return cmd
}

// keep runs a daemon until ctx ends.
func (r *fleetRun) keep(ctx context.Context, cmd *exec.Cmd) {
	r.programs.Go(func() {
		if log, err := cmd.CombinedOutput(); ctx.Err() == nil {
			r.fail(fmt.Errorf("%s has ended: %w\n%s", filepath.Base(cmd.Path), err, log))
		}
	})
}

// ask runs a command of the hub, and shows nothing.
func (r *fleetRun) ask(ctx context.Context, args ...string) (string, error) {
	output, err := r.command(ctx, r.Hub, args...).Output()
	return strings.TrimSpace(string(output)), err
}

// show runs a command of the hub as an operator would, and fails unless it prints the wanted text.
func (r *fleetRun) show(ctx context.Context, story, line, want string) error {
	fmt.Fprintf(r.Out, "\n%s\n\n$ tidegate-hub %s\n", story, line)
	var output bytes.Buffer
	cmd := r.command(ctx, r.Hub, strings.Fields(line)...)
	cmd.Stdout = io.MultiWriter(r.Out, &output)
	cmd.Stderr = cmd.Stdout
	err := cmd.Run()
	if !strings.Contains(output.String(), want) {
		return errors.Join(fmt.Errorf("`%s` has not printed %q", line, want), err)
	}
	return nil
}

func (r *fleetRun) awaitOutput(ctx context.Context, text string, count int, args ...string) error {
	return await(ctx, fmt.Sprintf("%q from `%s`", text, args[0]), func() bool {
		time.Sleep(200 * time.Millisecond)
		output, _ := r.ask(ctx, args...)
		return strings.Count(output, text) == count
	})
}

func (r *fleetRun) setUp(ctx context.Context) error {
	hub, err := freeAddress()
	if err != nil {
		return err
	}
	r.page, err = freeAddress()
	if err != nil {
		return err
	}
	r.keep(ctx, r.command(ctx, r.Hub, "run", "--listen", hub, "--nats-port", "0", "--page", r.page))
	if err := r.awaitOutput(ctx, "[]", 1, "gateways", "--json"); err != nil {
		return err
	}
	sheet := "gateway,boiler,hub,limit\n"
	for i := range sites {
		name := fmt.Sprint("plant-", i+1)
		boiler, err := r.startSite(ctx, name, hub)
		if err != nil {
			return err
		}
		sheet += fmt.Sprintf("%s,%s,%s,%d\n", name, boiler, r.links[i].Address(), 95+i)
	}
	for name, text := range map[string]string{"sites.csv": sheet, "good.yaml": goodTemplate, "bad.yaml": badTemplate} {
		if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return r.awaitHealthy(ctx)
}

func (r *fleetRun) awaitHealthy(ctx context.Context) error {
	return r.awaitOutput(ctx, `"devices":1,"devices_offline":0`, sites, "gateways", "--json")
}

// startSite returns the address of the site's boiler.
func (r *fleetRun) startSite(ctx context.Context, name, hub string) (string, error) {
	token, err := r.ask(ctx, "token", "issue", name)
	if err != nil {
		return "", err
	}
	cellular, err := relay.Start(hub)
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, cellular.Close)
	r.links = append(r.links, cellular)
	plant, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = plant.Close() })
	boiler := newBoiler()
	boiler.Refuse = ignoreUnknownRegisters
	r.programs.Go(func() { boiler.ServeTCP(plant) })

	dir := filepath.Join(r.dir, name)
	path := filepath.Join(dir, "tidegate.yaml")
	text := fmt.Appendf(nil, localConfig, name, filepath.Join(dir, "state"), plant.Addr(), cellular.Address())
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(path, text, 0o600)); err != nil {
		return "", err
	}
	gateway := r.command(ctx, r.Gateway, "run", "-c", path)
	gateway.Env = append(gateway.Env, "RUNTIME_DIRECTORY="+dir, "HUB_TOKEN="+token)
	r.keep(ctx, gateway)
	return plant.Addr().String(), nil
}

func ignoreUnknownRegisters(_ byte, address, _ uint16) byte {
	if address > 4 {
		return modbussim.Ignore
	}
	return 0
}

func (r *fleetRun) play(ctx context.Context) error {
	fmt.Fprintf(r.Out, "%d real gateways each poll a simulated boiler, and report to a real hub.\nFleet page: http://%s/\n",
		sites, r.page)
	if err := r.playGood(ctx); err != nil {
		return err
	}
	err := r.show(ctx, "The next template has a wrong register, which no check can know. One gateway tries it, and goes back.",
		"rollout start --select all --template bad.yaml --trial 3s --wait", "halted (1 of 1 failed in stage 1)")
	if err != nil {
		return err
	}
	if err := r.awaitHealthy(ctx); err != nil {
		return err
	}
	if err := r.show(ctx, "The others were never touched, and every site works.", "gateways", "plant-1"); err != nil {
		return err
	}
	if r.Stay {
		fmt.Fprintf(r.Out, "\nThe fleet page stays up at http://%s/ until you press Ctrl-C. For more commands:\n"+
			"%s --state-dir %s rollout list\n", r.page, r.Hub, filepath.Join(r.dir, "hub"))
		<-ctx.Done()
	}
	return nil
}

func (r *fleetRun) playGood(ctx context.Context) error {
	err := r.show(ctx, "A spreadsheet gives each site its own values.", "vars import sites.csv", "changed the variables")
	if err != nil {
		return err
	}
	err = r.show(ctx, "A template adds an alarm, with each site's limit. A dry run shows what it would do to one of them.",
		"rollout start --select name=plant-1 --template good.yaml --dry-run", "temp > 95")
	if err != nil {
		return err
	}
	away := r.links[sites-1]
	away.Cut(true)
	if err := r.awaitOutput(ctx, `"online":false`, 1, "gateways", "--json"); err != nil {
		return err
	}
	err = r.show(ctx, "The last site loses its link. The others take the config in stages, each with a trial of its own.",
		"rollout start --select all --template good.yaml --stages 1 --trial 8s --wait",
		fmt.Sprintf("%d of %d current", sites-1, sites))
	if err != nil {
		return err
	}
	away.Cut(false)
	if err := r.awaitOutput(ctx, `"state":"waiting","reason":"1 `, 0, "rollout", "list", "--json"); err != nil {
		return err
	}
	return r.show(ctx, "Its link returns, and it catches up by itself.", "rollout wait 1", "done")
}
