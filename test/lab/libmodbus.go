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

// LibmodbusClient builds a client on the installed libmodbus, and returns its path. testdata/libmodbus_client.c has its usage.
func LibmodbusClient(t testing.TB) (program string) {
	t.Helper()
	return buildOnLibmodbus(t, "libmodbus_client")
}

func startLibmodbus(t testing.TB, args ...string) {
	t.Helper()
	server := Start(t, exec.Command(buildOnLibmodbus(t, "libmodbus_server"), args...))
	Eventually(t, "libmodbus to start", func() bool { return strings.Contains(server.Output(), "ready") })
}

func buildOnLibmodbus(t testing.TB, name string) (program string) {
	t.Helper()
	flags, err := exec.Command("pkg-config", "--cflags", "--libs", "libmodbus").Output()
	if err != nil {
		t.Fatalf("libmodbus-dev and pkg-config must be installed: %v", err)
	}
	program = filepath.Join(t.TempDir(), name)
	source := filepath.Join(Root(), "test", "lab", "testdata", name+".c")
	args := append([]string{"-O2", "-o", program, source}, strings.Fields(string(flags))...)
	if output, err := exec.Command("cc", args...).CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", name, err, output)
	}
	return program
}
