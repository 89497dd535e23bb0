// Tidegate-demo runs the real gateway against a simulated plant and an embedded broker, all on loopback.
// With -fleet it runs several gateways and the real hub.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"tidegate/sim/demo"
)

func main() {
	self, _ := os.Executable()
	d := demo.Demo{Out: os.Stdout}
	f := demo.Fleet{Out: os.Stdout}
	flag.StringVar(&d.Gateway, "gateway", filepath.Join(filepath.Dir(self), "tidegate"), "the tidegate `program` to run")
	flag.DurationVar(&d.Period, "period", time.Second, "time between readings, which sets the pace of the demo")
	flag.BoolVar(&d.Stay, "stay", false, "keep running at the end, for the status page")
	fleet := flag.Bool("fleet", false, "show a fleet, with a good roll-out and a bad one")
	flag.StringVar(&f.Hub, "hub", filepath.Join(filepath.Dir(self), "tidegate-hub"), "the tidegate-hub `program` for -fleet")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	run := d.Run
	if *fleet {
		f.Gateway = d.Gateway
		f.Stay = d.Stay
		run = f.Run
	}
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tidegate-demo:", err)
		os.Exit(1)
	}
}
