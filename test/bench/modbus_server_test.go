//go:build bench

package bench

import (
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkModbusServer has libmodbus's client read from the gateway and from libmodbus's own server, by turns.
// The gateway serves 1,000 points, which it polls ten times a second meanwhile. Each request has one point a register.
func BenchmarkModbusServer(b *testing.B) {
	const (
		points = 1000
		reads  = 10_000 // by each client in a turn
	)
	theirs := lab.Libmodbus(b)
	var declared, mapped strings.Builder
	for i := range points {
		fmt.Fprintf(&declared, "      p%d: {holding: %[1]d}\n", i)
		fmt.Fprintf(&mapped, "        - {device: meter, point: p%d, holding: %[1]d}\n", i)
	}
	ours := lab.FreeAddress(b)
	lab.NewGateway(b, "devices:\n  meter:\n    modbus: {url: %q}\n    poll: 100ms\n    points:\n%s"+
		"modbus_server:\n  listen: %s\n  units:\n    1:\n      points:\n%s",
		lab.Libmodbus(b), &declared, ours, &mapped).Start()
	program := lab.LibmodbusClient(b)
	read := func(address string, registers, times int) bool {
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(address, "tcp://"))
		output, err := exec.Command(program, port, "1", "read", "0", strconv.Itoa(registers), strconv.Itoa(times)).Output()
		return err == nil && strings.HasPrefix(string(output), "0")
	}
	lab.Eventually(b, "the first poll", func() bool { return read(ours, 1, 1) })

	for _, c := range []struct{ clients, registers int }{{1, 10}, {1, 125}, {10, 10}, {10, 125}} {
		b.Run(fmt.Sprintf("clients=%d/registers=%d", c.clients, c.registers), func(b *testing.B) {
			turn := func(address string) time.Duration {
				began := time.Now()
				var clients sync.WaitGroup
				for range c.clients {
					clients.Go(func() {
						if !read(address, c.registers, reads) {
							b.Errorf("a read of %s failed", address)
						}
					})
				}
				clients.Wait()
				return time.Since(began)
			}
			var ourTime, theirTime time.Duration
			for b.Loop() {
				ourTime += turn(ours)
				theirTime += turn(theirs)
			}
			total := float64(b.N * c.clients * reads)
			b.ReportMetric(total/ourTime.Seconds(), "reads/s")
			b.ReportMetric(total/theirTime.Seconds(), "libmodbus-reads/s")
			b.ReportMetric(theirTime.Seconds()/ourTime.Seconds(), "ratio")
		})
	}
}
