package lab

import (
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Libmodbus starts a Modbus TCP server built on the installed libmodbus, and
// returns its URL. It takes any number of clients, and has addresses 0 to 999,
// all zero. Its input registers and discrete inputs show its holding registers
// and coils. It needs cc, pkg-config and libmodbus-dev.
func Libmodbus(t testing.TB) (url string) {
	t.Helper()
	address := FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	startLibmodbus(t, "tcp", port)
	return "tcp://" + address
}

// LibmodbusRTU starts the same server as unit 1 on a serial port.
func LibmodbusRTU(t testing.TB, port string) {
	t.Helper()
	startLibmodbus(t, "rtu", port)
}

func startLibmodbus(t testing.TB, args ...string) {
	t.Helper()
	flags, err := exec.Command("pkg-config", "--cflags", "--libs", "libmodbus").Output()
	if err != nil {
		t.Fatalf("libmodbus-dev and pkg-config must be installed: %v", err)
	}
	program := filepath.Join(t.TempDir(), "libmodbus")
	source := filepath.Join(Root(), "test", "lab", "testdata", "libmodbus_server.c")
	if output, err := exec.Command("cc",
		append([]string{"-o", program, source}, strings.Fields(string(flags))...)...).CombinedOutput(); err != nil {
		t.Fatalf("build the libmodbus server: %v\n%s", err, output)
	}
	server := Start(t, exec.Command(program, args...))
	Eventually(t, "libmodbus to start", func() bool { return strings.Contains(server.Output(), "ready") })
}
