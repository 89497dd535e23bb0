//go:build interop

package interop

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// dialIn acts as a converter in front of a Modbus TCP server until the test ends. It returns the count of its connections.
func dialIn(t *testing.T, gateway, server string) *atomic.Int32 {
	var calls atomic.Int32
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	relay := func(up net.Conn) {
		defer up.Close()
		down, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer down.Close()
		calls.Add(1)
		_, _ = io.WriteString(up, "WELL-01")
		running.Go(func() {
			reply := make([]byte, 300)
			for n, err := down.Read(reply); err == nil; n, err = down.Read(reply) {
				_, _ = fmt.Fprintf(up, "ping%sping", reply[:n])
			}
		})
		_, _ = io.Copy(down, up)
	}
	running.Go(func() {
		for t.Context().Err() == nil {
			if up, err := net.Dial("tcp", gateway); err == nil {
				relay(up)
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	return &calls
}

func TestAConverterThatDialsInOutlastsAReloadAndACrash(t *testing.T) {
	t.Parallel()
	address := lab.FreeAddress(t)
	calls := dialIn(t, address, strings.TrimPrefix(lab.Libmodbus(t), "tcp://"))
	const config = `
devices:
  well:
    modbus: {url: "tcp://%s", timeout: 10s, dial_in: {id: WELL-01, heartbeat: ping}}
    points: {%s: {holding: 1, writable: true}}`
	g := lab.NewGateway(t, config, address, "level").Start()
	expect := func(want string) {
		t.Helper()
		lab.Eventually(t, want, func() bool {
			output, _ := g.CLI("read", "well")
			return strings.Contains(strings.Join(strings.Fields(output), " "), want)
		})
	}
	lab.Must(t, g.Call("write", command.WriteParams{Device: "well", Point: "level", Value: message.IntValue(4321)}, nil))
	expect("level 4321")

	g.Configure(config, address, "depth")
	g.Signal(syscall.SIGHUP)
	expect("depth 4321")
	if calls.Load() != 1 {
		t.Errorf("the converter had to dial %d times", calls.Load())
	}
	g.Kill()
	expect("depth 4321") // with no daemon
	g.Start()
	expect("depth 4321")
}
