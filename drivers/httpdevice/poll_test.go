package httpdevice

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func says(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

// saysRaw sends the bytes as they are, and hangs up.
func saysRaw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, text)
		_ = conn.Close()
	}
}

func open(t *testing.T, format string, args ...any) *drivertest.Device {
	t.Helper()
	return drivertest.Open(t, drivertest.Parse(t, Driver, fmt.Sprintf(format, args...)), drivertest.Host(t))
}

func expectRead(t *testing.T, d *drivertest.Device, want string) {
	t.Helper()
	if got := d.Now(); got != want && (!strings.HasPrefix(got, "error: ") || !strings.Contains(got, "error: "+want)) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestAnswers(t *testing.T) {
	const noLength = "HTTP/1.0 200 OK\r\n\r\n"
	for name, c := range map[string]struct {
		handler                http.HandlerFunc
		settings, points, want string
	}{
		"scaling and validity": {says(`{"m":[{"p":215}],"v":999}`), "",
			`p: {json: "m[0].p", divide: 10}, v: {valid: {min: 0, max: 100}}`, "p=21.5 v=!"},
		"null fails its point":    {says(`{"a":null,"b":2}`), "", "a: {}, b: {}", "a=! b=2"},
		"nan fails its point":     {says(`{"a":nan,"b":2}`), "", "a: {}, b: {}", "a=! b=2"},
		"a missing key":           {says(`{"b":2}`), "", "a: {}, b: {}", "a=! b=2"},
		"an error object":         {says(`{"error":1}`), "", "a: {}", "none of the points"},
		"a byte order mark":       {says("\uFEFF{\"a\":1}"), "", "a: {}", "a=1"},
		"no points":               {says(`{"a":{"b":1}}`), "", "", "a.b=1"},
		"fields and patterns":     {says("7,t=2.5"), "", `a: {field: 1}, b: {match: 't=(\S+)'}`, "a=7 b=2.5"},
		"an error page":           {says("<html>Error 503"), "", `a: {match: '\d+'}`, "the device sent a web page"},
		"a page with values":      {says("<html>T 21<"), "html: true", `a: {match: '\d+'}`, "a=21"},
		"too large":               {says(strings.Repeat("1", 2000)), "max_kib: 1", "a: {}", "the answer is over the limit"},
		"empty":                   {says(""), "", "a: {as: text}", "the device sent nothing"},
		"a bare number":           {says("21.5"), "", "a: {}", "a=21.5"},
		"a number with no length": {saysRaw(noLength + "21"), "", "a: {}", "the answer has no length"},
		"JSON with no length":     {saysRaw(noLength + `{"a":21.5}`), "", "a: {}", "a=21.5"},
		"cut JSON":                {saysRaw(noLength + `{"a":21`), "", `a: {match: '\d+'}`, "not valid JSON"},
		"with its end":            {saysRaw(noLength + "21.5\n"), `end: '\n$'`, "a: {}", "a=21.5"},
		"without its end":         {saysRaw(noLength + "21"), `end: '\n$'`, "a: {}", "the answer does not match"},
		"short of its length": {saysRaw("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n21"), "",
			"a: {}", "the answer was cut short"},
		"a body that hangs": {func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "21")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}, "timeout: 50ms", "a: {}", "no whole answer in time"},
	} {
		t.Run(name, func(t *testing.T) {
			expectRead(t, open(t, "{http: {url: %q, %s}, points: {%s}}", serve(t, c.handler), c.settings, c.points), c.want)
		})
	}
}

func TestRedirectsStayOnTheDevice(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect left the device") })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if to := map[string]string{"/near": "/value", "/far": other, "/loop": "/loop"}[r.URL.Path]; to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			says("1")(w, r)
		}
	})
	for path, want := range map[string]string{"/near": "a=1", "/far": "a redirect was refused", "/loop": "the server answered 302"} {
		expectRead(t, open(t, "{http: {url: %q}, points: {a: {}}}", url+path), want)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	var requests atomic.Int32
	d := open(t, "{http: {url: %q}, points: {a: {}}}", serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "600")
		http.Error(w, "1", http.StatusTooManyRequests)
	}))
	expectRead(t, d, "the server answered 429")
	expectRead(t, d, "the server answered 429")
	if requests.Load() != 1 {
		t.Errorf("%d requests were made", requests.Load())
	}
}

func TestAServerGetsOneRequestAtATime(t *testing.T) {
	var busy atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if busy.Add(1) > 1 {
			t.Error("two requests at once")
		}
		time.Sleep(2 * time.Millisecond)
		busy.Add(-1)
		says("1")(w, r)
	})
	host := drivertest.Host(t)
	var reads sync.WaitGroup
	for i := range 8 {
		entry := fmt.Sprintf("{http: {url: %q, max_kib: %d}, points: {a: {}}}", url, i+1)
		d := drivertest.Open(t, drivertest.Parse(t, Driver, entry), host)
		reads.Go(func() { expectRead(t, d, "a=1") })
	}
	reads.Wait()
}

func TestErrorsAndTracesHoldNoQuery(t *testing.T) {
	var trace strings.Builder
	host := drivertest.Host(t)
	host.Trace = &trace
	entry := fmt.Sprintf(`{http: {url: "%s/x?key=hunter2"}}`, serve(t, saysRaw("")))
	shown := drivertest.Open(t, drivertest.Parse(t, Driver, entry), host).Now() + trace.String()
	if !strings.HasPrefix(shown, "error") || !strings.Contains(shown, "> GET") || strings.Contains(shown, "hunter2") {
		t.Error(shown)
	}
}

func TestDigestTakesANewChallengeAndNeverFallsBackToBasic(t *testing.T) {
	var seen []string
	d := open(t, "{http: {url: %q, username: u, password: sesame}, points: {a: {}}}",
		serve(t, func(w http.ResponseWriter, r *http.Request) {
			seen = append(seen, r.Header.Get("Authorization"))
			offer := map[int]string{1: `Digest nonce="A", qop="auth"`, 4: `Digest nonce="B", qop="auth"`, 6: "Basic"}[len(seen)]
			if offer != "" {
				w.Header().Set("WWW-Authenticate", offer)
				w.WriteHeader(http.StatusUnauthorized)
			}
			says("1")(w, r)
		}))
	for _, want := range []string{"a=1", "a=1", "a=1", "the server answered 401"} {
		expectRead(t, d, want)
	}
	if len(seen) != 6 || seen[0] != "" || !strings.Contains(seen[2], "nc=00000002") ||
		!strings.Contains(seen[4], `nonce="B", uri="/", qop=auth, nc=00000001`) {
		t.Errorf("the logins were %q", seen)
	}
}

func TestAnExpiredTokenIsRenewedOnce(t *testing.T) {
	var issued, valid atomic.Int32
	d := open(t, "{http: {url: %q, login: {path: /login, body: 'user=u'}}, points: {a: {}}}",
		serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.PostFormValue("user") == "u":
				_, _ = fmt.Fprintf(w, `{"access_token":"t%d"}`, issued.Add(1))
			case r.Header.Get("Authorization") == fmt.Sprint("Bearer t", valid.Load()):
				says("1")(w, r)
			default:
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
	for _, token := range []int32{1, 1, 2} {
		valid.Store(token)
		expectRead(t, d, "a=1")
	}
	valid.Store(0)
	expectRead(t, d, "the server answered 401")
	if issued.Load() != 3 {
		t.Errorf("%d tokens were fetched", issued.Load())
	}
}

func TestOldAndSelfSignedTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(says("1"))
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10}
	server.StartTLS()
	defer server.Close()
	own := fingerprint(server.Certificate().Raw)
	for settings, want := range map[string]string{
		"fingerprint: " + own:               "protocol version",
		"legacy: true":                      "fingerprint: " + own,
		"legacy: true, fingerprint: " + own: "a=1",
		"legacy: true, fingerprint: " + strings.Repeat("ab", 32): "another fingerprint",
	} {
		if got := open(t, "{http: {url: %q, tls: {%s}}, points: {a: {}}}", server.URL, settings).Now(); !strings.Contains(got, want) {
			t.Errorf("with %s: %s", settings, got)
		}
	}
}

func TestMistakes(t *testing.T) {
	const device = `{http: {url: "http://127.0.0.1"}, points: {a: {writable: true, %s}}}`
	drivertest.Refuses(t, Driver, map[string]string{
		"{http: {}}":                                     "needs a `url`",
		"{http: {push: {listen: ':1'}}}":                 "token",
		"{http: {push: {listen: '1', token: abc}}}":      "an address and a port",
		fmt.Sprintf(device, ""):                          "needs `write`",
		fmt.Sprintf(device, "write: '//{value}/'"):       "leads away",
		fmt.Sprintf(device, "write: '/x?v={value:.1f}'"): "takes only {value}",
	})
}

func TestErrorsNameTheirCause(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	const packed = ok + "Content-Encoding: gzip\r\nContent-Length: "
	for answer, want := range map[string]string{
		"":                                 "the server hung up without an answer",
		ok + "Content-Length: 4\r\n":       "the server hung up in the middle of the answer's headers",
		ok + "Content-Length: 4\r\n\r\n21": "the answer was cut short",
		ok + "Transfer-Encoding: chunked\r\n\r\n": "the answer was cut short",
		packed + "40\r\n\r\n\x1f":                 "the answer was cut short",
		ok + "Content-Encoding: gzip\r\n\r\n":     "the answer was cut short",
		ok + "Transfer-Encoding : chunked\r\n\r\n1\r\n7\r\n0\r\n\r\n": "the answer's end cannot be found, since its header " +
			"`Transfer-Encoding` has a space before the colon",
	} {
		d := open(t, relay, serve(t, saysRaw(answer)), "answer: {}")
		if _, err := d.Read(t.Context()); err == nil || err.Error() != want {
			t.Errorf("reading %q gave %v, want %s", answer, err, want)
		}
		if err := d.Write(t.Context(), "set", message.IntValue(1)); err == nil || err.Error() != "outcome unknown: "+want {
			t.Errorf("writing with %q gave %v, want %s", answer, err, want)
		}
	}
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := open(t, "{http: {url: %q, timeout: 50ms}}", silent).Read(t.Context())
	if !errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "context") {
		t.Errorf("a silent server gave %v", err)
	}
	expectRead(t, open(t, "{http: {url: %q}}", serve(t, says(`{"a":2`))), "not valid JSON: it ends too soon")
}

func TestALengthWithASpaceBeforeItsColonIsNotNeededIfTheServerHangsUp(t *testing.T) {
	const answer = "HTTP/1.1 200 OK\r\nContent-Length : 7\r\n\r\n" + `{"a":1}`
	expectRead(t, open(t, "{http: {url: %q}}", serve(t, saysRaw(answer))), "a=1")
}

func TestAnInterruptedRequestSaysSo(t *testing.T) {
	for want, request := range map[string]func(context.Context, *drivertest.Device) error{
		"": func(ctx context.Context, d *drivertest.Device) error {
			_, err := d.Read(ctx)
			return err
		},
		"outcome unknown: ": func(ctx context.Context, d *drivertest.Device) error {
			return d.Write(ctx, "set", message.IntValue(1))
		},
	} {
		const interrupted = "interrupted by a stop, a reload or the caller"
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		d := open(t, relay, serve(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
		}), "")
		if err := request(ctx, d); !errors.Is(err, context.Canceled) || err.Error() != want+interrupted {
			t.Errorf("while waiting for the answer: %v", err)
		}
		if err := request(ctx, d); !errors.Is(err, context.Canceled) || !strings.HasSuffix(err.Error(), interrupted) {
			t.Errorf("before the request: %v", err)
		}
	}
}

func TestAServerThatHangsUpDuringTheHandshake(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Must(t, err)
	defer socket.Close()
	go func() {
		if conn, err := socket.Accept(); err == nil {
			_ = conn.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	expectRead(t, open(t, `{http: {url: "https://%s"}}`, socket.Addr()), "TLS: the server hung up during the handshake")
}
