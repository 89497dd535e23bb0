// Tidegate-demo runs the real gateway against a simulated plant and an embedded broker, all on loopback.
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
	flag.StringVar(&d.Gateway, "gateway", filepath.Join(filepath.Dir(self), "tidegate"), "the tidegate `program` to run")
	flag.DurationVar(&d.Period, "period", time.Second, "time between readings, which sets the pace of the demo")
	flag.BoolVar(&d.Stay, "stay", false, "keep running at the end, for the status page")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := d.Run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tidegate-demo:", err)
		os.Exit(1)
	}
}
