package serial

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

// plug makes path a new pseudo-terminal, and returns its far end.
func plug(t testing.TB, path string) *os.File {
	t.Helper()
	far, near, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = far.Close()
		_ = near.Close()
	})
	_ = os.Remove(path)
	if err := os.Symlink(near.Name(), path); err != nil {
		t.Fatal(err)
	}
	return far
}

func open(t testing.TB, host *drivers.Host, path, entry string) *drivertest.Device {
	t.Helper()
	return drivertest.Open(t, drivertest.Parse(t, Driver, strings.Replace(entry, "PORT", "port: "+path, 1)), host)
}

func connect(t testing.TB, entry string) (*drivertest.Device, *os.File) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "port")
	far := plug(t, path)
	return open(t, drivertest.Host(t), path, entry), far
}

func awaitOpen(d *drivertest.Device) {
	d.Await("the port to open", func() bool {
		_, _, err := d.Device.(*stream).awaitOpen(context.Background())
		return err == nil
	})
}

// answer replies to each request that ends in CR, and returns those that it has had.
func answer(far *os.File, reply func(request string) string) func() []string {
	var mu sync.Mutex
	var requests []string
	go func() {
		r := bufio.NewReader(far)
		for {
			request, err := r.ReadString('\r')
			if err != nil {
				return
			}
			mu.Lock()
			requests = append(requests, request[:len(request)-1])
			mu.Unlock()
			_, _ = io.WriteString(far, reply(request[:len(request)-1]))
		}
	}()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(requests)
	}
}

func TestEveryFrameComesThroughAPort(t *testing.T) {
	for _, k := range sensors {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			d, far := connect(t, fmt.Sprintf("{serial: {PORT, report: each, %s}, points: {%s}}", k.settings, k.points))
			frames, want := k.stream(t, parseSpec(t, k.settings, k.points), 40)
			awaitOpen(d.Start())
			_, _ = io.WriteString(far, "\n"+strings.Join(frames[:30], "")) // a line end shows where the first begins
			for _, b := range []byte(strings.Join(frames[30:], "")) {
				_, _ = far.Write([]byte{b})
			}
			d.Expect(append([]string{"online"}, want...)...)
		})
	}
}

func TestAPortThatIsMissingSilentOrUnpluggedComesBack(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "port")
	d := open(t, drivertest.Host(t), path, "{serial: {PORT, offline_after: 300ms}, points: {n: {}}}").Start()
	awaitOffline := func(reason string, meanwhile func()) {
		d.Await(reason, func() bool {
			meanwhile()
			return d.Feed.Status().State == drivers.Offline && strings.Contains(d.Feed.Status().LastError, reason)
		})
	}
	awaitReading := func(far *os.File, n int) {
		d.Await("a reading", func() bool {
			_, _ = fmt.Fprintln(far, n)
			return slices.Contains(d.Sent(), fmt.Sprint("n=", n))
		})
	}
	awaitOffline("no such serial port", func() {})
	far := plug(t, path)
	awaitReading(far, 1)
	awaitOffline("nothing received", func() {})
	awaitOffline("no valid frame", func() { _, _ = far.Write([]byte{0xF8}) })
	_ = far.Close()
	awaitReading(plug(t, path), 2)
}

func TestAFastSensorGivesItsLatestValuesOnce(t *testing.T) {
	t.Parallel()
	d, far := connect(t,
		`{poll: 1h, serial: {PORT}, points: {n: {match: 'n=(\d+)'}, id: {match: 'id=(\w+)', as: text, send: attribute}}}`)
	awaitOpen(d.Start())
	_, _ = io.WriteString(far, "\nid=A7 n=1\n")
	d.Expect("online", `attributes id="A7"`, "n=1")
	_, _ = io.WriteString(far, "n=2\nid=A7\nn=3\nthe end\n")
	d.Await("all lines to be read", func() bool { return d.Feed.Status().Rejects == 1 })
	d.Halt()
	if got := d.Sent()[3:]; !slices.Equal(got, []string{"n=3"}) {
		t.Errorf("then came %q", got)
	}
}

func TestTheRestOfALineThatPausedIsNotAValue(t *testing.T) {
	t.Parallel()
	d, far := connect(t, "{serial: {PORT, frame: {timeout: 50ms}}, points: {n: {}}}")
	awaitOpen(d.Start())
	_, _ = io.WriteString(far, "2")
	d.Await("a reject", func() bool { return d.Feed.Status().Rejects == 1 })
	_, _ = io.WriteString(far, "3.5\n24.5\n")
	d.Expect("online", "n=24.5")
}

func TestAReadWithoutRunGathersAWholeFix(t *testing.T) {
	t.Parallel()
	d, far := connect(t, "{serial: {PORT, format: nmea}, points: {speed: {}, altitude: {}}}")
	go func() {
		for err := error(nil); err == nil; time.Sleep(5 * time.Millisecond) {
			_, err = io.WriteString(far,
				nmea("GPVTG,1,T,,M,1.0,N,1.9,K,A")+nmea("GPGGA,1,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,"))
		}
	}()
	if got := d.Now(); got != "speed=1.852 altitude=545.4" || len(d.Sent()) > 0 {
		t.Errorf("got %s, and the feed got %q", got, d.Sent())
	}
}

func TestSensorsShareAPortByTurns(t *testing.T) {
	t.Parallel()
	host := drivertest.Host(t)
	path := filepath.Join(t.TempDir(), "port")
	answer(plug(t, path), func(request string) string { return request + "\r" + ">" + request[1:] + "\r\n" })
	var reading sync.WaitGroup
	for unit, echo := range []bool{false, true, false} {
		d := open(t, host, path,
			fmt.Sprintf(`{serial: {PORT, timeout: 20s, echo: %v, request: "#%d\r"}, `+
				`points: {n: {match: '^.(\d)', as: text}, whole: {as: text}}}`, echo, unit))
		reading.Go(func() {
			for range 10 {
				got := d.Now()
				want := fmt.Sprintf(`n="%d" whole=">%[1]d"`, unit)
				if got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
		})
	}
	reading.Wait()
}

func TestALateReplyIsNotTakenForTheNext(t *testing.T) {
	t.Parallel()
	d, far := connect(t,
		`{serial: {PORT, timeout: 1s, setup: "INIT\r"}, points: {volts: {request: "V?\r"}, amps: {request: "A?\r"}}}`)
	requests := answer(far, func(request string) string {
		if request == "V?" {
			time.Sleep(1100 * time.Millisecond)
		}
		return map[string]string{"V?": "230\n", "A?": "5\n"}[request]
	})
	// On a starved machine the reply may be seen as on time; it must never be the amps.
	if got := d.Now(); got != "volts=! amps=5" && got != "volts=230 amps=5" {
		t.Errorf("got %s after the requests %q", got, requests())
	}
	if got := requests(); got[0] != "INIT" {
		t.Errorf("the requests were %q", got)
	}
}

func TestWritesSayWhatBecameOfThem(t *testing.T) {
	for name, request := range map[string]string{"stream": "", "asked": `request: "R\r"`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, far := connect(t,
				`{serial: {PORT, timeout: 20s, `+request+
					`}, points: {n: {}, sp: {writable: true, command: "SET {value:.1f}\r", reply: '^(OK|SET)', refusal: ERR}}}`)
			requests := answer(far, func(request string) string {
				return request + "\r" + map[string]string{"SET 1.0": "17\nOK\n", "SET 2.0": "ERR 4\n"}[request]
			})
			for _, c := range []struct {
				value    message.Value
				patience time.Duration
				want     error
			}{
				{message.IntValue(1), time.Minute, nil},
				{message.IntValue(2), time.Minute, drivers.ErrRefused},
				{message.DecimalValue(125, 2), time.Minute, drivers.ErrInvalidValue},
				{message.TextValue("1\rRESET"), time.Minute, drivers.ErrInvalidValue},
				{message.IntValue(4), 0, context.DeadlineExceeded},
				{message.IntValue(3), time.Second, drivers.ErrOutcomeUnknown}, // only its echo comes
			} {
				ctx, cancel := context.WithTimeout(t.Context(), c.patience)
				if err := d.Write(ctx, "sp", c.value); !errors.Is(err, c.want) {
					t.Errorf("writing %v: got %v, want %v", c.value, err, c.want)
				}
				cancel()
			}
			if got := requests(); !slices.Equal(got, []string{"SET 1.0", "SET 2.0", "SET 3.0"}) {
				t.Errorf("the sensor got %q", got)
			}
		})
	}
}

// The request and reply are those of the MH-Z19's datasheet.
func TestABinaryRequestGetsItsChecksum(t *testing.T) {
	t.Parallel()
	d, far := connect(t, `
serial: {PORT, timeout: 20s, request: [0xFF, 1, 0x86, 0, 0, 0, 0, 0, "{checksum}"], frame: {start: [0xFF, 0x86],
  length: 9, checksum: {type: lrc8, from: 1}}}
points: {co2: {at: 2}}`)
	go func() {
		request := make([]byte, 9)
		_, _ = io.ReadFull(far, request)
		if string(request) == "\xff\x01\x86\x00\x00\x00\x00\x00\x79" {
			_, _ = io.WriteString(far, "\x00\xff\xff\x86\x02\x60\x47\x00\x00\x00\xd1")
		}
	}()
	if got := d.Now(); got != "co2=608" {
		t.Error(got)
	}
}

func TestAnOverdueWriteIsNotSent(t *testing.T) {
	for _, request := range []string{"", `request: "R\r"`} {
		d, _ := connect(t, `{serial: {PORT, `+request+`}, points: {n: {}, sp: {writable: true, command: "SET {value}\r"}}}`)
		d.RefusesOverdue("sp", message.IntValue(1))
	}
}

func TestAWriteGivesTheDevicesAnswer(t *testing.T) {
	for name, readings := range map[string]string{"stream": "n: {}, ", "asked": `n: {request: "R\r"}, `, "only written": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, far := connect(t, `{serial: {PORT, timeout: 20s}, points: {`+readings+
				`sp: {writable: true, command: "SET {value}\r", reply: '^OK', refusal: '^ERR', `+
				`answer: {match: 'OK (.*)', as: number}}}}`)
			answer(far, func(request string) string {
				return "17\n" +
					map[string]string{"SET 1": "OK 1.5\n", "SET 2": "ERR 4\n", "SET 3": "OK busy\n", "SET 4": "OK 0\n"}[request]
			})
			for i, want := range []outcome{
				{answer: message.DecimalValue(15, 1)},
				{err: drivers.ErrRefused},
				{err: drivers.ErrOutcomeUnknown},
				{answer: message.IntValue(0)},
			} {
				got, err := d.Device.(drivers.Asker).Ask(t.Context(), "sp", message.IntValue(int64(i+1)))
				if !errors.Is(err, want.err) || !got.Equal(want.answer) {
					t.Errorf("writing %d: got %v and %v, want %v", i+1, got, err, want)
				}
			}
		})
	}
}
