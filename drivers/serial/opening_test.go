package serial

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/drivers/drivertest"
)

// lag is longer than any adapter holds bytes back, as a sensor's pause or a cellular link's delay is.
const lag = 300 * time.Millisecond

// lines gives a frame a minute to pause, so that a loaded machine does not change what the tests see.
const lines = `frame: {timeout: 1m}, match: '(?P<kg>\S+) kg'`

func sendRestAndWhole(w io.Writer) {
	time.Sleep(lag)
	_, _ = io.WriteString(w, "3.5 kg\n")
	_, _ = io.WriteString(w, "24.5 kg\n")
}

// dialIn starts a device that listens, and returns a connection to it.
func dialIn(t *testing.T, network, settings string) (*drivertest.Device, net.Conn) {
	free := converter(t, func(net.Conn) {})
	_ = free.Close()
	d := openRemote(t, `serial: {port: "%s://%s", dial_in: {}, %s}`, network, free.Addr(), settings).Start()
	if network == "udp" {
		awaitOpen(d)
	}
	var conn net.Conn
	d.Await("the port", func() bool {
		conn, _ = net.Dial(network, free.Addr().String())
		return conn != nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	return d, conn
}

func TestAPortOpenedInAPauseWithinAFrameGivesNoPartOfIt(t *testing.T) {
	t.Parallel()
	d, far := connect(t, "serial: {PORT, "+lines+"}")
	awaitOpen(d.Start())
	sendRestAndWhole(far)
	d.Expect("online", "kg=24.5")
	if rejects := d.Feed.Status().Rejects; rejects != 0 {
		t.Errorf("opening the port gave %d rejects", rejects)
	}
}

func TestTheFirstFrameAfterAQuietStartIsAReading(t *testing.T) {
	t.Parallel()
	d, far := connect(t, "{serial: {PORT, frame: {timeout: 20ms}}, points: {n: {}}}")
	awaitOpen(d.Start())
	time.Sleep(2 * time.Second)
	_, _ = io.WriteString(far, "23.5\n")
	d.Expect("online", "n=23.5")
}

func TestAConverterDialledInMidFrameGivesNoPartOfIt(t *testing.T) {
	t.Parallel()
	l := converter(t, func(conn net.Conn) {
		sendRestAndWhole(conn)
		<-t.Context().Done()
	})
	openRemote(t, `serial: {port: "tcp://%s", %s}`, l.Addr(), lines).Start().Expect("online", "kg=24.5")
}

func TestAConverterToldWhereToSendInMidFrameGivesNoPartOfIt(t *testing.T) {
	t.Parallel()
	device, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	go func() {
		_, gateway, _ := device.ReadFrom(make([]byte, 16))
		_, _ = device.WriteTo([]byte("3.5 kg\n24.5 kg\n"), gateway)
	}()
	openRemote(t, `serial: {port: "udp://%s", setup: hi, %s}`, device.LocalAddr(), lines).Start().Expect("online", "kg=24.5")
}

func TestAConverterThatDialsInInMidFrameGivesNoPartOfIt(t *testing.T) {
	for _, network := range []string{"tcp", "udp"} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			d, conn := dialIn(t, network, lines)
			sendRestAndWhole(conn)
			d.Expect("online", "kg=24.5")
			if rejects := d.Feed.Status().Rejects; rejects != 1 {
				t.Errorf("the dropped frame gave %d rejects", rejects)
			}
		})
	}
}

func TestAHangUpDoesNotEndAConvertersFrame(t *testing.T) {
	t.Parallel()
	d, conn := dialIn(t, "tcp", `frame: {end: ";", silence: 1m}, match: '(?P<n>.+)'`)
	_, _ = io.WriteString(conn, ";24.5;2")
	_ = conn.Close()
	d.Await("a reject", func() bool { return d.Feed.Status().Rejects == 1 })
	if got := d.Sent(); !slices.Equal(got, []string{"online", "n=24.5"}) {
		t.Errorf("got %q", got)
	}
}

func TestTheRestOfAnEarlierReplyIsNotTheFirstAnswer(t *testing.T) {
	t.Parallel()
	l := converter(t, func(conn net.Conn) {
		time.Sleep(lag / 2)
		_, _ = io.WriteString(conn, "3.5 kg\n")
		_, _ = bufio.NewReader(conn).ReadString('\n')
		_, _ = io.WriteString(conn, "24.5 kg\n")
	})
	d := openRemote(t, `serial: {port: "tcp://%s", request: "W\n", timeout: 20s, %s}`, l.Addr(), lines)
	if got := d.Now(); got != "kg=24.5" {
		t.Error(got)
	}
}

func TestARequestOnABusyLineIsNotAnsweredByAPartOfAFrame(t *testing.T) {
	t.Parallel()
	// At 50 baud the line counts as quiet only after most of a second. Every write ends in mid-frame.
	d, far := connect(t, `serial: {PORT, baud: 50, request: "W\r", timeout: 500ms, `+lines+"}")
	go func() {
		for err := error(nil); err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = fmt.Fprint(far, "3.5 kg\n2")
		}
	}()
	var got string
	d.Await("a reading", func() bool {
		got = d.Now()
		return strings.HasPrefix(got, "kg=")
	})
	if got != "kg=23.5" {
		t.Error(got)
	}
}
