package serial

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

func openRemote(t *testing.T, format string, args ...any) *drivertest.Device {
	return drivertest.Open(t, drivertest.Parse(t, Driver, fmt.Sprintf(format, args...)), drivertest.Host(t))
}

// converter serves each connection to a loopback port in turn, and then hangs up.
func converter(t *testing.T, serve func(net.Conn)) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			serve(conn)
			_ = conn.Close()
		}
	}()
	return l
}

func TestAFrameCutByAReconnectIsNeverJoinedToTheNext(t *testing.T) {
	l := converter(t, func(conn net.Conn) {
		_, _ = bufio.NewReader(conn).ReadString('\n')
		_, _ = io.WriteString(conn, "12.5 kg\n99")
	})
	d := openRemote(t, `serial: {port: "tcp://%s", setup: "go\n", whole_frames: true, match: '(?P<kg>\S+) kg'}`, l.Addr()).Start()
	d.Expect("online", "kg=12.5", "offline", "online", "kg=12.5")
}

func TestACommandOverTCPIsSentOnceAndNeverLate(t *testing.T) {
	var commands atomic.Int32
	l := converter(t, func(conn net.Conn) {
		if line, _ := bufio.NewReader(conn).ReadString('\n'); line == "W\n" {
			_, _ = io.WriteString(conn, "7 kg\n")
		} else if line != "" {
			commands.Add(1)
		}
	})
	d := openRemote(t, `
serial: {port: "tcp://%s", request: "W\n", timeout: 300ms}
points:
  tare: {writable: true, command: "T{value}\n", reply: OK}
  kg: {match: '(\S+) kg'}`, l.Addr())
	d.RefusesOverdue("tare", message.IntValue(1))
	if err := d.Write(t.Context(), "tare", message.IntValue(1)); !errors.Is(err, drivers.ErrOutcomeUnknown) {
		t.Errorf("a command that was not answered gave %v", err)
	}
	d.Await("a reading", func() bool { return d.Now() == "kg=7" })
	if commands.Load() != 1 {
		t.Errorf("%d commands were sent", commands.Load())
	}
}

func TestADeviceIsAskedOverUDP(t *testing.T) {
	device, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	go func() {
		_, asker, _ := device.ReadFrom(make([]byte, 16))
		_, _ = device.WriteTo([]byte("3 kg"), asker)
	}()
	d := openRemote(t, `serial: {port: "udp://%s", request: W, timeout: 20s, frame: {silence: 1m}, match: '(?P<kg>\S+) kg'}`,
		device.LocalAddr())
	if got := d.Now(); got != "kg=3" {
		t.Error(got)
	}
}

func TestEachCallOrDatagramOfADeviceThatDialsInIsAReading(t *testing.T) {
	for _, network := range []string{"tcp", "udp"} {
		free := converter(t, func(net.Conn) {})
		_ = free.Close()
		d := openRemote(t, `serial: {port: "%s://%s", dial_in: {}, whole_frames: true, frame: {silence: 1m}, match: '(?P<n>\d+)'}`,
			network, free.Addr()).Start()
		send := func(text string) {
			if conn, err := net.Dial(network, free.Addr().String()); err == nil {
				_, _ = io.WriteString(conn, text)
				_ = conn.Close()
			}
		}
		d.Await("the port", func() bool {
			send("0")
			return len(d.Sent()) > 0
		})
		send("12")
		send("13")
		d.Await("the readings", func() bool { return slices.Contains(d.Sent(), "n=13") })
		got := slices.DeleteFunc(d.Sent(), func(text string) bool { return text == "n=0" })
		if !slices.Equal(got, []string{"online", "n=12", "n=13"}) {
			t.Errorf("%s: got %q", network, got)
		}
	}
}

func TestBadNetworkPortsAreRefused(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		`serial: {port: "tcp://127.0.0.1", format: json}`:                              "tcp://host:port",
		`serial: {port: "rfc2217://127.0.0.1:1", format: json}`:                        "tcp://host:port",
		`serial: {port: /dev/ttyS0, dial_in: {}, format: json}`:                        "needs a `port`",
		`serial: {port: "tcp://0.0.0.0:4001", dial_in: {}, format: json}`:              "list those that may connect",
		`serial: {port: "tcp://0.0.0.0:4001", dial_in: {from: [scale]}, format: json}`: "neither an IP address",
	})
}

func TestBytesThatAConnectionLostAreNeverCalledSent(t *testing.T) {
	l := converter(t, func(net.Conn) { <-t.Context().Done() })
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	s := &socket{systemConn: conn.(systemConn)}
	_ = s.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
	written, _ := s.Write(make([]byte, 32<<20)) // more than the other end has room for
	_ = s.Close()
	if written > 0 && s.Unsent() == 0 {
		t.Error("nothing is said to be unsent")
	}
}
