package modbus

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/drivers/modbus/wire"
)

func unusedAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func openDialedIn(t *testing.T, host *drivers.Host, url, dialIn string) *drivertest.Device {
	entry := fmt.Sprintf("modbus: {url: %q, timeout: 20s, retries: 0, dial_in: %s}\npoints: {x: {holding: 0}}", url, dialIn)
	return drivertest.Open(t, drivertest.Parse(t, Driver, entry), host)
}

// dialAs connects as a converter with an id.
func dialAs(d *drivertest.Device, t *testing.T, address, id string) (conn net.Conn) {
	d.Await("the port", func() bool {
		conn, _ = net.Dial("tcp", address)
		return conn != nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, id)
	return conn
}

// answerWith gives every register the same two bytes, and surrounds each reply with heartbeats.
func answerWith(conn net.Conn, register string) {
	request := make([]byte, 64)
	for n, err := conn.Read(request); err == nil; n, err = conn.Read(request) {
		count := int(request[n-1])
		if n == 8 {
			count = int(request[5])
		}
		body := append([]byte{1, 3, byte(2 * count)}, strings.Repeat(register, count)...)
		frame := wire.AppendRTU(nil, body)
		if n != 8 {
			frame = wire.AppendMBAP(nil, wire.Transaction(request), body)
		}
		_, _ = fmt.Fprintf(conn, "hbhb%shb", frame)
	}
}

func TestConvertersAreToldApartAndTheirHeartbeatsPassedOver(t *testing.T) {
	for _, scheme := range []string{"tcp://", "rtu+tcp://"} {
		address := unusedAddress(t)
		host := &drivers.Host{Log: slog.New(slog.DiscardHandler)}
		one := openDialedIn(t, host, scheme+address, "{id: SN1, heartbeat: hb}")
		twelve := openDialedIn(t, host, scheme+address, "{id: SN12, heartbeat: hb}")
		go answerWith(dialAs(one, t, address, "SN12\r\n"), "hb") // a value that looks like the heartbeat
		go answerWith(dialAs(one, t, address, "SN1"), "\x00\x01")
		for range 3 {
			if got := one.Now() + " " + twelve.Now(); got != "x=1 x=26722" {
				t.Fatalf("%s: got %s", scheme, got)
			}
		}
	}
}

func TestAStrangeConverterIsTurnedAwayAndNamed(t *testing.T) {
	for dialIn, want := range map[string]string{
		"{id: SN1}":                     `sent the id "SN13"`,
		"{id: SN13, from: [127.0.0.2]}": "127.0.0.1, which is not in `from`",
	} {
		address := unusedAddress(t)
		d := openDialedIn(t, drivertest.Host(t), "tcp://"+address, dialIn)
		if got, _ := io.ReadAll(dialAs(d, t, address, "SN13")); len(got) > 0 {
			t.Errorf("it was sent %q", got)
		}
		if err := d.Device.(*device).station.Absence(); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", dialIn, err)
		}
	}
}

func TestAReplyThatAConverterKeptThroughARedialIsNoValue(t *testing.T) {
	address := unusedAddress(t)
	d := openDialedIn(t, drivertest.Host(t), "rtu+tcp://"+address, "{id: SN1, heartbeat: hb}")
	first := dialAs(d, t, address, "SN1")
	failed := make(chan string)
	go func() { failed <- d.Now() }()
	_, _ = first.Read(make([]byte, 64))
	second := dialAs(d, t, address, "SN1")
	if got := <-failed; !strings.HasPrefix(got, "error") {
		t.Fatal(got)
	}
	go func() {
		request := make([]byte, 8)
		_, _ = io.ReadFull(second, request)
		_, _ = second.Write(wire.AppendRTU(nil, []byte{1, 3, 2, 0, 99}))
		size := 2 * request[5]
		_, _ = second.Write(wire.AppendRTU(nil, append([]byte{1, 3, size}, make([]byte, size)...)))
		answerWith(second, "\x00\x07")
	}()
	if got := d.Now(); got != "x=7" {
		t.Error(got)
	}
}
