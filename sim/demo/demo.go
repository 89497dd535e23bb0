// Package demo shows the gateway at work: readings, a cut link, the backlog arriving whole, a command, a trend and a setpoint.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
	"tidegate/sim/broker"
	"tidegate/sim/relay"
)

const patience = time.Minute

// Demo is one run.
type Demo struct {
	Gateway string // the tidegate program
	Period  time.Duration
	Stay    bool // run on until ctx ends
	Out     io.Writer
}

// Run fails if a reading is lost. It is no failure for ctx to end.
func (d Demo) Run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tidegate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	mqtt, err := broker.Start(filepath.Join(dir, "broker"))
	if err != nil {
		return err
	}
	defer mqtt.Close()
	cellular, err := relay.Start(mqtt.Address)
	if err != nil {
		return err
	}
	defer cellular.Close()
	plant, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer plant.Close()
	boiler := newBoiler()
	go boiler.ServeTCP(plant)
	cloud, err := subscribe(ctx, mqtt.Address, d.Out)
	if err != nil {
		return err
	}
	defer cloud.conn.Abort()
	page, err := newPage()
	if err != nil {
		return err
	}

	playing, end := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		ended <- d.runGateway(playing, dir, plant.Addr().String(), cellular.Address(), page)
		end()
	}()
	err = d.play(playing, boiler, cellular, cloud, page)
	if playing.Err() != nil {
		err = nil
	}
	end()
	return errors.Join(err, <-ended)
}

// program returns a command that is stopped in the orderly way when ctx ends.
func program(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	// In a group of its own, Ctrl-C does not reach it before the demo has ended.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// runGateway runs the gateway until ctx ends.
func (d Demo) runGateway(ctx context.Context, dir, plant, broker string, page page) error {
	path := filepath.Join(dir, "tidegate.yaml")
	text := fmt.Appendf(nil, config, filepath.Join(dir, "state"), d.Period, plant, broker, page.address, page.password)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return err
	}
	fmt.Fprintf(d.Out, "A simulated boiler is polled over Modbus TCP by the real gateway, which publishes to an MQTT broker.\n"+
		"Status page:  http://%s/ (any user name, password %s)\nCommand line: %s status -c %s\n\nThis is what a subscriber sees:\n",
		page.address, page.password, d.Gateway, path)
	gateway := program(ctx, d.Gateway, "run", "-c", path)
	gateway.Env = append(os.Environ(), "RUNTIME_DIRECTORY="+dir)
	if log, err := gateway.CombinedOutput(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the gateway: %w\n%s", err, log)
	}
	return nil
}

func (d Demo) play(ctx context.Context, boiler *boiler, cellular *relay.Relay, cloud *cloud, page page) error {
	if err := await(ctx, "the first readings", cloud.reached(4)); err != nil {
		return err
	}
	fmt.Fprintln(d.Out, "\nThe link is cut. Polling and rules go on, and the buffer keeps the results.")
	cellular.Cut(true)
	until := boiler.count() + 6
	if err := await(ctx, "polls during the outage", func() bool { return boiler.count() >= until }); err != nil {
		return err
	}
	fmt.Fprintln(d.Out, "\nThe link is back. The alarm comes first, then the backlog in order:")
	cellular.Cut(false)
	if err := await(ctx, "the backlog", cloud.reached(until+2)); err != nil {
		return err
	}
	fmt.Fprintln(d.Out, "\nThe cloud turns the boiler down:")
	expires := ""
	if now := clock.Now(); !now.Unsynced { // a gateway whose clock is not set refuses a command that has it
		expires = fmt.Sprintf(`,"expires":%d`, now.Unix+10_000)
	}
	request := `{"id":"a1","method":"write","params":{"device":"boiler","point":"setpoint","value":60}` + expires + "}"
	publication := mqttconn.Publication{Topic: "tidegate/demo/rpc/request", Payload: []byte(request)}
	if err := cloud.conn.PublishWait(ctx, publication); err != nil {
		return err
	}
	if err := await(ctx, "the answer", cloud.locked(func() bool { return cloud.answered })); err != nil {
		return err
	}
	if err := await(ctx, "the last readings", cloud.reached(boiler.count()+3)); err != nil {
		return err
	}
	polls, missing := cloud.finish()
	if missing > 0 {
		return fmt.Errorf("%d of %d readings did not arrive in order", missing, polls)
	}
	fmt.Fprintf(d.Out, "\nAll %d readings arrived, in order.\n", polls)
	if err := page.show(ctx, d.Out, boiler); err != nil {
		return err
	}
	if d.Stay {
		fmt.Fprintln(d.Out, "The status page stays up until you press Ctrl-C.")
		<-ctx.Done()
	}
	return nil
}

func await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		if !link.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("gave up waiting for %s", what)
		}
	}
	return nil
}
