//go:build system

package system

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/test/lab"
)

const canSetup = `for module in can can-raw can-j1939 can-dev vcan sja1000 kvaser_pci; do insmod /$module.ko; done`

// speedDBC is a J1939 file with one signal, which is 621 in speedFrame.
const (
	speedDBC = `BO_ 2364540158 EEC1: 8 Engine
 SG_ EngineSpeed : 24|16@1+ (0.125,0) [0|8031.875] "rpm" Vector__XXX
BA_ "ProtocolType" "J1939";`
	speedFrame = "0CF00400#FFFFFF6813FFFFFF"
)

func TestCAN(t *testing.T) {
	if !inGuest() {
		guest{
			kernel:   os.Getenv("CAN_KERNEL"),
			target:   "test-can",
			setup:    canSetup,
			programs: []string{"ip", "cansend", "candump"},
			hardware: strings.Fields("-object can-bus,id=b -device kvaser_pci,canbus=b -device kvaser_pci,canbus=b"),
		}.boot(t)
		return
	}
	t.Run("signals follow the bus, its link and a reload", testSignals)
	t.Run("long messages from the kernel's J1939", testLongMessages)
	t.Run("writes, permissives and bus-off", testWrites)
	t.Run("commands without the daemon", testCANWithoutDaemon)
	t.Run("a controller's settings", testController)
	t.Run("the kernel filters, and overruns are counted", testOverruns)
}

// shell returns what its commands print.
func shell(t *testing.T, format string, args ...any) string {
	t.Helper()
	// Busybox's shell would prefer its own ip, which knows nothing of CAN.
	script := "ip() { /programs/ip \"$@\"; }; " + fmt.Sprintf(format, args...)
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

const addVirtual = "ip link add vcan0 type vcan; ip link set vcan0 mtu 72 up"

func virtualBus(t *testing.T) {
	shell(t, addVirtual)
	t.Cleanup(func() { shell(t, "ip link delete vcan0") })
}

// repeat has cansend send the frames again and again, until stop or the end of the test.
func repeat(t *testing.T, bus string, frames ...string) (stop func()) {
	const script = `while :; do for frame; do cansend "$0" "$frame" 2>/dev/null; done; sleep 0.2; done`
	return lab.Start(t, exec.Command("sh", append([]string{"-c", script, bus}, frames...)...)).Kill
}

func canGateway(t *testing.T, format string, args ...any) *lab.Gateway {
	g := lab.NewGateway(t, format, args...)
	lab.Must(t, os.WriteFile(filepath.Join(g.Dir, "engine.dbc"), []byte(speedDBC), 0o600))
	return g
}

// awaitOutput runs a command until it prints the text, whether or not it fails.
func awaitOutput(t *testing.T, g *lab.Gateway, text string, args ...string) {
	t.Helper()
	var output string
	defer func() {
		if !strings.Contains(output, text) {
			t.Logf("%v printed %s", args, output)
		}
	}()
	lab.Eventually(t, text, func() bool {
		output, _ = g.CLI(args...)
		return strings.Contains(output, text)
	})
}

func testSignals(t *testing.T) {
	const genset = "devices:\n  genset: {can: {interface: vcan0, dbc: engine.dbc}}\n"
	g := canGateway(t, genset).Start()
	awaitOutput(t, g, "there is no interface vcan0", "status")
	virtualBus(t)
	stop := repeat(t, "vcan0", speedFrame, "123##1"+strings.Repeat("00", 63)+"2A", "123#R")
	awaitValue(t, g, "genset", "EngineSpeed", "621")

	reload(t, g, genset+"  long: {can: {interface: vcan0}, points: {last: {id: 0x123, byte: 63, bits: 8}}}")
	awaitValue(t, g, "long", "last", "42")
	lab.Must(t, os.WriteFile(filepath.Join(g.Dir, "engine.dbc"), []byte(strings.Replace(speedDBC, "0.125", "0.25", 1)), 0o600))
	lab.Must(t, g.Call("reload", nil, nil))
	awaitValue(t, g, "genset", "EngineSpeed", "1242")

	shell(t, "ip link set vcan0 down")
	awaitOutput(t, g, "vcan0 is down", "status")
	shell(t, "ip link set vcan0 up")
	awaitValue(t, g, "long", "last", "42")
	shell(t, "ip link delete vcan0")
	awaitOutput(t, g, "there is no interface vcan0", "read", "long")
	shell(t, addVirtual)
	awaitValue(t, g, "long", "last", "42")

	stop()
	stop = repeat(t, "vcan0", "0CF00400#FFFFFFFFFFFFFFFF")
	awaitOutput(t, g, "not available", "read", "genset")
	stop()
	awaitOutput(t, g, "none of its frames on vcan0", "status")
}

// j1939Socket is a node of the kernel's own J1939 stack.
func j1939Socket(t *testing.T, address uint8) (fd, index int) {
	bus, err := net.InterfaceByName("vcan0")
	lab.Must(t, err)
	fd, err = unix.Socket(unix.AF_CAN, unix.SOCK_DGRAM, unix.CAN_J1939)
	lab.Must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	const noPGN = 0x40000
	lab.Must(t, unix.Bind(fd, &unix.SockaddrCANJ1939{Ifindex: bus.Index, Addr: address, PGN: noPGN}))
	lab.Must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 1))
	return fd, bus.Index
}

func testLongMessages(t *testing.T) {
	virtualBus(t)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := canGateway(t, `
devices:
  engine:
    can: {interface: vcan0, source: 0, timeout: 1m}
    points:
      vin:  {pgn: 65260, byte: 0, bits: 136, type: string}
      last: {pgn: 0xEF00, byte: 1783, bits: 16}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, broker).Start()
	engine, index := j1939Socket(t, 0)
	j1939Socket(t, 5)
	send := func(pgn uint32, to uint8, data []byte) {
		lab.Must(t, unix.Sendto(engine, data, 0, &unix.SockaddrCANJ1939{Ifindex: index, Addr: to, PGN: pgn}))
	}
	send(65260, 0xFF, []byte("TIDEGATE012345678*"))
	awaitValue(t, g, "engine", "vin", "TIDEGATE012345678")
	send(0xEF00, 5, binary.LittleEndian.AppendUint16(make([]byte, 1783), 4711))
	awaitValue(t, g, "engine", "last", "4711")
	send(65226, 0xFF, []byte("\x04\xFF"+"\x6E\x00\x00\x01"+"\x64\x00\x01\x03"+"\x00\xF0\xE5\x01"))
	cloud.Await("the faults", func(r lab.Record) bool {
		return r.Type == "faults" && r.Values["codes"].Text() == "100/1 110/0 520192/5" && r.Values["warning_lamp"].Bool()
	})
}

// dump starts candump, and returns once it is listening.
func dump(t *testing.T, bus, sender, filter string) *lab.Process {
	p := lab.Start(t, exec.Command("candump", "-L", bus+",7FF:7FF,"+filter))
	lab.Eventually(t, "candump to listen", func() bool {
		shell(t, "cansend %s 7FF#", sender)
		return strings.Contains(p.Output(), "7FF#")
	})
	return p
}

func testWrites(t *testing.T) {
	virtualBus(t)
	seen := dump(t, "vcan0", "vcan0", "310:7FE")
	g := canGateway(t, `
devices:
  charger:
    can: {interface: vcan0, timeout: 1m}
    points:
      ready: {id: 0x300, start: 0, type: bool}
      limit: {id: 0x310, byte: 1, bits: 16, scale: 0.1, frame: "01 00 00 FF", writable: true, permissive: {when: ready}}
      wide:  {id: 0x311, byte: 0, bits: 8, bitrate_switch: true, writable: true}`).Start()
	refused := func(why string, args ...string) {
		t.Helper()
		if output, err := g.CLI(append([]string{"write", "charger"}, args...)...); err == nil || !strings.Contains(output, why) {
			t.Errorf("%v was not refused for %q: %s", args, why, output)
		}
	}
	stop := repeat(t, "vcan0", "300#00")
	awaitValue(t, g, "charger", "ready", "false")
	refused("permi", "limit", "1")
	stop()
	stop = repeat(t, "vcan0", "300#01")
	awaitOutput(t, g, "25.8", "write", "charger", "limit", "25.8")
	refused("does not fit", "limit", "7000")
	stop()

	time.Sleep(time.Second) // for the last cansend, whose frame would show that the bus works
	shell(t, "cansend vcan0 20000040#0000000000000000")
	awaitOutput(t, g, "vcan0 is bus-off", "status")
	refused("bus-off", "wide", "1")
	shell(t, "cansend vcan0 20000100#0000000000000000")
	run(t, g, "write", "charger", "wide", "2")
	seen.AwaitOutput(t, "311##502") // the flags are the bitrate switch, and the kernel's mark of CAN FD
	if output := seen.Output(); strings.Count(output, " 31") != 2 || !strings.Contains(output, "310#010201FF") {
		t.Errorf("the bus carried:\n%s", output)
	}
}

func testCANWithoutDaemon(t *testing.T) {
	virtualBus(t)
	repeat(t, "vcan0", speedFrame)
	g := canGateway(t, `
devices:
  genset:
    can: {interface: vcan0, dbc: engine.dbc, source: 0, address: 0x27}
    points:
      rpm:    {signal: EngineSpeed}
      demand: {pgn: 0, byte: 1, bits: 16, scale: 0.125, writable: true, frame: "C1 00 00 FF FF FF FF FF"}`)
	for command, parts := range map[string][]string{
		"read genset --trace":              {"< vcan0 " + speedFrame, "621", "rpm"},
		"write genset demand 1500 --trace": {"> vcan0 18000027#C1E02EFFFFFFFFFF", "(echo)"},
	} {
		output := run(t, g, strings.Fields(command)...)
		t.Logf("%s:\n%s", command, output)
		for _, part := range parts {
			if !strings.Contains(output, part) {
				t.Errorf("no %q", part)
			}
		}
	}
}

// testController has two emulated SJA1000 controllers on one bus.
func testController(t *testing.T) {
	g := canGateway(t, "devices: {d: {can: {interface: can0}, points: "+
		"{in: {id: 1, byte: 0, bits: 8}, out: {id: 2, byte: 0, bits: 8, writable: true}}}}")
	awaitOutput(t, g, "can0 is down", "doctor")
	shell(t, "ip link set can0 up type can bitrate 250000 listen-only on; ip link set can1 up type can bitrate 250000")
	awaitOutput(t, g, "error-active, 250000 bit/s, listen-only; without `restart-ms`", "doctor")
	repeat(t, "can1", "001#07")
	awaitValue(t, g.Start(), "d", "in", "7")
	awaitOutput(t, g, "can0 is listen-only", "write", "d", "out", "9")

	shell(t, "ip link set can0 down; ip link set can0 up type can bitrate 250000 listen-only off restart-ms 100")
	seen := dump(t, "can1", "can0", "002:7FF")
	awaitValue(t, g, "d", "in", "7")
	run(t, g, "write", "d", "out", "9")
	seen.AwaitOutput(t, "002#09")
}

func testOverruns(t *testing.T) {
	virtualBus(t)
	g := canGateway(t, "devices: {d: {can: {interface: vcan0, timeout: 2s}, points: {p: {id: 1, byte: 0, bits: 8}}}}").Start()
	bus, err := net.InterfaceByName("vcan0")
	lab.Must(t, err)
	fd, err := unix.Socket(unix.AF_CAN, unix.SOCK_RAW, unix.CAN_RAW)
	lab.Must(t, err)
	defer unix.Close(fd)
	lab.Must(t, unix.Bind(fd, &unix.SockaddrCAN{Ifindex: bus.Index}))
	whileStopped := func(id byte, frames int, pause time.Duration) {
		g.Signal(syscall.SIGSTOP)
		defer g.Signal(syscall.SIGCONT)
		for range frames {
			_, err := unix.Write(fd, []byte{id, 0, 0, 0, 1, 0, 0, 0, 99, 0, 0, 0, 0, 0, 0, 0})
			lab.Must(t, err)
		}
		time.Sleep(pause)
	}
	hear := func(value int) {
		defer repeat(t, "vcan0", fmt.Sprintf("001#%02X", value))()
		awaitValue(t, g, "d", "p", fmt.Sprint(value))
	}
	hear(1)
	whileStopped(2, 5000, 0)
	hear(2)
	if output := run(t, g, "status", "--json"); strings.Contains(output, "overran") {
		t.Errorf("frames of another id reached the socket: %s", output)
	}

	whileStopped(1, 5000, 3*time.Second)
	if output, err := g.CLI("read", "d"); err == nil {
		t.Errorf("frames that had waited past their timeout were read: %s", output)
	}
	hear(3)
	awaitOutput(t, g, "the kernel's queue overran", "status", "--json")
}
