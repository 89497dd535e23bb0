package httpdevice

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/internal/link"
	"tidegate/test/lab"
)

func TestPushes(t *testing.T) {
	const token = "0123456789ab"
	address := lab.FreeAddress(t)
	d := open(t, "{http: {max_kib: 1, push: {listen: %q, token: %s}}, points: {a: {divide: 10}, b: {}}}", address, token).Start()
	lab.AwaitPort(t, address)
	push := func(path, body string) int {
		answer, err := http.Post("http://"+address+path, formType, strings.NewReader(body))
		if err != nil {
			t.Error(err)
			return 0
		}
		_ = answer.Body.Close()
		return answer.StatusCode
	}
	const good = "/d?token=" + token
	for _, c := range []struct {
		path, body string
		want       int
	}{
		{"/d", `{"a":1}`, http.StatusUnauthorized},
		{good + "x", `{"a":1}`, http.StatusUnauthorized},
		{"/other?token=" + token, `{"a":1}`, http.StatusNotFound},
		{good, `{"a":1`, http.StatusBadRequest},
		{good, "a=1&a=2", http.StatusBadRequest},
		{good, strings.Repeat(" ", 2000), http.StatusRequestEntityTooLarge},
	} {
		if got := push(c.path, c.body); got != c.want {
			t.Errorf("%s %.20s: answered %d, want %d", c.path, c.body, got, c.want)
		}
	}
	if status := d.Feed.Status(); status.Readings != 0 || status.Rejects != 5 {
		t.Fatalf("%d readings and %d rejects", status.Readings, status.Rejects)
	}

	for i, c := range [][2]string{{good, `{"a":215}`}, {good, "a=5&b=007"}, {good + "&b=2", ""}} {
		status := make(chan int)
		go func() { status <- push(c[0], c[1]) }()
		d.Await("the reading", func() bool { return len(d.Messages()) == i+2 })
		d.Messages()[i+1].Settle()
		if got := <-status; got != http.StatusOK {
			t.Errorf("%q: answered %d", c, got)
		}
	}
	d.Expect("online", "a=21.5", `a=0.5 b="007"`, "b=2")
	expectRead(t, d, "b=2")
}

func TestADeviceThatStopsPushingGoesOffline(t *testing.T) {
	d := open(t, "{http: {push: {listen: %q, token: 0123456789ab, offline_after: 100ms}}}", lab.FreeAddress(t)).Start()
	d.Await("offline", func() bool { return d.Feed.Status().State == drivers.Offline })
	if reason := d.Feed.Status().LastError; !strings.Contains(reason, "pushed nothing") {
		t.Error(reason)
	}
}

func TestPushesThatNameTheirDevices(t *testing.T) {
	d := open(t, "{http: {push: {listen: %q, token: 0123456789ab, device: id}}, points: {v: {}}}", lab.FreeAddress(t))
	push := func(body string) error { return d.Device.(*device).takePush([]byte(body), nil) }
	lab.Must(t, push(`{"id":"a","v":1}`))
	lab.Must(t, push(`{"id":7,"v":2}`))
	d.Expect("online", "d/a online", "d/a v=1", "d/7 online", "d/7 v=2")
	if push(`{"v":3}`) == nil {
		t.Error("a push with no id was taken")
	}
	for i := 2; i <= maxSenders; i++ {
		if err := push(fmt.Sprintf(`{"id":"n%d","v":1}`, i)); (err != nil) != (i == maxSenders) {
			t.Fatalf("device %d: %v", i+1, err)
		}
	}
}

// pushRaw sends the bytes in one piece, ends its side of the connection, and returns the whole answer.
func pushRaw(t *testing.T, address, text string) string {
	conn, err := net.Dial("tcp", address)
	lab.Must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, text)
	lab.Must(t, err)
	lab.Must(t, conn.(*net.TCPConn).CloseWrite())
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func pushHead(length int) string {
	return fmt.Sprintf("POST /d?token=0123456789ab HTTP/1.1\r\nHost: g\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", formType, length)
}

func TestAPushIsTakenOnlyAtItsTrueLength(t *testing.T) {
	address := lab.FreeAddress(t)
	d := open(t, "{http: {push: {listen: %q, token: 0123456789ab}}, points: {a: {}}}", address).Start()
	lab.AwaitPort(t, address)
	const tooLong = "it is longer than its Content-Length says"
	for _, c := range []struct{ push, refusal string }{
		{pushHead(2) + "21.5", tooLong},
		{pushHead(4) + "a=21.5", tooLong},
		{strings.ReplaceAll(pushHead(4), "\r", "") + "a=21.5", tooLong},
		{pushHead(9) + "a=21", "it was cut short"},
		{pushHead(5) + "a=1.5", ""},
		{pushHead(5) + "a=2.5\r\n", ""},
		{pushHead(9) + `{"a":3.5}x`, ""},
	} {
		answer := pushRaw(t, address, c.push)
		if strings.HasPrefix(answer, "HTTP/1.1 400") != (c.refusal != "") || !strings.Contains(answer, c.refusal) {
			t.Errorf("%q was answered with %q", c.push, answer)
		}
	}
	d.Expect("online", "a=1.5", "a=2.5", "a=3.5")
}

func TestTheRestOfAPushIsAwaitedOnlyAfterAnOpenValue(t *testing.T) {
	const delay = link.LengthWait / 2
	for _, c := range []struct {
		body, later string
		refused     bool
		took        time.Duration
	}{
		{"a=21", ".5", true, delay},
		{"a=21", "\r\n", false, delay},
		{"a=21", "", false, link.LengthWait},
		{"a=21\n", "", false, 0},
		{`{"a":21}`, "", false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			sender, receiver := net.Pipe()
			defer sender.Close()
			conn := newPushConn(receiver)
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = io.WriteString(sender, pushHead(len(c.body))+c.body)
			synctest.Wait()
			later := time.AfterFunc(delay, func() { _, _ = io.WriteString(sender, c.later) })
			defer later.Stop()
			r := httptest.NewRequestWithContext(withConn(t.Context(), conn), http.MethodPost, "/d", strings.NewReader(c.body))
			began := time.Now()
			refused := isLongerThanStated(r, []byte(c.body))
			if took := time.Since(began); refused != c.refused || took != c.took {
				t.Errorf("%q and then %q: refused is %v after %v", c.body, c.later, refused, took)
			}
		})
	}
}
