//go:build interop

package interop

import (
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// The meter is libmodbus's server, so a request that passes through has other people's code at both ends.
const servedSite = `
devices:
  meter:
    modbus: {url: "rtu://%s", baud: 19200, timeout: 10s}
    poll: 20ms
    points:
      limit: {holding: 10, writable: true, max: 90}
  station:
    variables: {}
    points:
      setpoint: {initial: 60, max: 90, writable: true}
      big:      {initial: -72623859790382857}
      temp:     {initial: 21.5}
      label:    {initial: line 1}
      pump:     {initial: false, writable: true}
      fan:      {initial: false, writable: true}
modbus_server:
  listen: %s
  serial: {port: %s, baud: 19200}
  timeout: 10s
  units:
    1:
      points:
        - {device: station, point: setpoint, holding: 0, type: float32, writable: true}
        - {device: meter, point: limit, holding: 2, writable: true}
        - {device: station, point: big, input: 0, type: int64, order: CDAB}
        - {device: station, point: temp, input: 4, type: float32, order: CDAB}
        - {device: station, point: label, input: 6, type: string, length: 8}
        - {device: station, point: pump, coil: 0, writable: true}
        - {device: station, point: fan, coil: 1, writable: true}
        - {device: station, point: pump, discrete: 0}
    7: {device: meter, writable: true}
`

func TestOtherClientsReadAndWriteThroughTheModbusServer(t *testing.T) {
	t.Parallel()
	meterPort, bus := lab.NullModem(t)
	lab.LibmodbusRTU(t, meterPort)
	hmiPort, serverPort := lab.NullModem(t)
	address := lab.FreeAddress(t)
	_, tcpPort, _ := net.SplitHostPort(address)
	g := lab.NewGateway(t, servedSite, bus, address, serverPort).Start()
	g.AwaitOutput(t, "serving Modbus RTU")
	libmodbus := lab.LibmodbusClient(t)
	meter := func() (readings, failures int64) {
		d := g.Snapshot().Devices[0]
		return d.Readings, d.Failures
	}

	for _, target := range []string{tcpPort, hmiPort} {
		before, _ := meter()
		useLibmodbus(t, libmodbus, target)
		useMbpoll(t, target)
		if output, err := exec.Command("/usr/bin/python3", "testdata/pymodbus_client.py", target).CombinedOutput(); err != nil {
			t.Errorf("pymodbus on %s: %v\n%s", target, err, output)
		}
		if after, failures := meter(); after == before || failures > 0 {
			t.Errorf("meanwhile the meter had %d readings and %d failures", after-before, failures)
		}
	}
}

func useLibmodbus(t *testing.T, program, target string) {
	ask := func(request string) string {
		output, _ := exec.Command(program, append([]string{target}, strings.Fields(request)...)...).CombinedOutput()
		return strings.TrimSpace(string(output))
	}
	for _, c := range []struct{ request, want string }{
		{"1 write 0 17056 0 41", "ok"}, // 80 as a float, and the meter's limit
		{"1 read 0 2", "17056 0"},
		{"7 read 9 3 50", "0 41 0"},
		{"7 write 10 91", "exception 3"},
		{"7 write 11 1", "exception 2"},
		{"7 write 10 42", "ok"},
		{"1 read 1 1", "exception 2"},
	} {
		if got := ask(c.request); got != c.want {
			t.Errorf("libmodbus on %s, %s: got %q, want %q", target, c.request, got, c.want)
		}
	}
	lab.Eventually(t, "a poll to bring the written value into the map", func() bool { return ask("1 read 2 1") == "42" })
}

func useMbpoll(t *testing.T, target string) {
	link := []string{"-m", "tcp", "-p", target, "127.0.0.1"}
	if strings.HasPrefix(target, "/") {
		link = []string{"-m", "rtu", "-b", "19200", "-P", "none", target}
	}
	for _, c := range []struct{ options, values, want string }{
		{"-a 1 -r 0 -t 4:float -B", "72.5", "Written 1 references"},
		{"-a 1 -r 0 -t 4:float -B", "", "[0]: 72.5"},
		{"-a 1 -r 4 -t 3:float", "", "[4]: 21.5"},
		{"-a 1 -r 0 -t 0", "1 0", "Written 2 references"},
		{"-a 1 -r 0 -t 0 -c 2", "", "[0]: 1 [1]: 0"},
		{"-a 7 -r 10", "55", "Written 1 references"},
		{"-a 7 -r 10", "99", "Illegal data value"},
		{"-a 7 -r 10", "", "[10]: 55"},
	} {
		args := slices.Concat(strings.Fields("-0 -1 -o 10 "+c.options), link, strings.Fields(c.values))
		output, _ := exec.Command("mbpoll", args...).CombinedOutput()
		if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), c.want) {
			t.Errorf("mbpoll %v: no %q in\n%s", args, c.want, output)
		}
	}
}
