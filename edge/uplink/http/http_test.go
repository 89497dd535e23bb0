package http

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/buffer"
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

func parsed(text string) (*spec, error) {
	doc := conf.Parse("test.yaml", []byte("{"+text+"}"))
	return parse(doc.Root(), &uplink.Site{Gateway: "plant"}).(*spec), doc.Err()
}

// request is what a server got, with its body decompressed.
type request struct {
	*http.Request
	body    string
	gzipped bool
}

type server struct {
	*httptest.Server
	mu    sync.Mutex
	all   []request
	taken []request
}

// serve starts a server that answers with the status that judge gives.
func serve(t *testing.T, judge func(r request, answer http.Header) int) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := request{Request: r, gzipped: r.Header.Get("Content-Encoding") == "gzip"}
		reader := r.Body
		if got.gzipped {
			reader, _ = gzip.NewReader(r.Body)
		}
		body, _ := io.ReadAll(reader)
		got.body = string(body)
		s.mu.Lock()
		defer s.mu.Unlock()
		code := judge(got, w.Header())
		s.all = append(s.all, got)
		if code/100 == 2 {
			s.taken = append(s.taken, got)
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(s.Close)
	return s
}

func takeAll(request, http.Header) int { return http.StatusNoContent }

// numbers lists the readings that the server has taken.
func (s *server) numbers() (numbers []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.taken {
		for _, match := range regexp.MustCompile(`\bn"?[:=](\d+)`).FindAllStringSubmatch(r.body, -1) {
			n, _ := strconv.Atoi(match[1])
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func readings(count int) (batch []*message.Message) {
	for n := range count {
		batch = append(batch, message.NewEvent(message.Telemetry, "d", message.Normal, message.IntField("n", int64(n))))
	}
	return batch
}

// deliver runs an uplink until a backlog of that many readings is gone, and returns how many messages it set aside.
func deliver(t *testing.T, settings string, count int) (setAside int64) {
	s, err := parsed(settings + ", linger: 0s")
	lab.Must(t, err)
	dir := t.TempDir()
	t.Setenv("RUNTIME_DIRECTORY", dir)
	log := slog.New(slog.DiscardHandler)
	b, err := buffer.Open(dir, buffer.Defaults, []string{"cloud"}, log)
	lab.Must(t, err)
	defer b.Close()
	b.Append(readings(count))

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { b.Run(ctx) })
	delivery := uplink.New(s, uplink.Env{Gateway: "plant", Name: "cloud", Log: log, Store: b.Records()}, b.Cursor("cloud"))
	running.Go(func() { delivery.Run(ctx) })
	lab.Eventually(t, "the backlog to go", func() bool { return b.Stats().Backlog["cloud"] == 0 })
	return b.Stats().SetAside
}

func dial(t *testing.T, settings string) uplink.Conn {
	s, err := parsed(settings)
	lab.Must(t, err)
	c, err := s.Open(uplink.Env{Gateway: "plant", Meter: &link.Meter{}}).Dial(t.Context(), s.URL)
	lab.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

func sendOnce(t *testing.T, settings string, batch ...*message.Message) error {
	return send(t, dial(t, settings), batch...)
}

// send returns the answer to one Send.
func send(t *testing.T, c uplink.Conn, batch ...*message.Message) error {
	answer := make(chan error, 1)
	_, err := c.Send(t.Context(), batch, 100_000, func(err error) { answer <- err })
	lab.Must(t, err)
	return <-answer
}

func expectAllBut(t *testing.T, s *server, count int, missing func(n int) bool) {
	t.Helper()
	got := s.numbers()
	for n := range count {
		if missing != nil && missing(n) {
			continue
		}
		if len(got) == 0 || got[0] != n {
			t.Fatalf("reading %d was due, and %v came", n, got[:min(len(got), 3)])
		}
		got = got[1:]
	}
	if len(got) > 0 {
		t.Errorf("%d more came", len(got))
	}
}

func TestTheStatusTellsLaterFromNever(t *testing.T) {
	for code, never := range map[int]bool{
		400: true, 409: true, 413: true, 422: true,
		301: false, 401: false, 403: false, 404: false, 405: false, 408: false, 415: false, 429: false, 500: false, 503: false,
	} {
		s := serve(t, func(request, http.Header) int { return code })
		refusal, ok := errors.AsType[*uplink.Refusal](sendOnce(t, "url: '"+s.URL+"'", readings(1)...))
		if !ok || refusal.Permanent != never || !strings.Contains(refusal.Reason, strconv.Itoa(code)) {
			t.Errorf("%d: %+v", code, refusal)
		}
	}
}

func TestRetryAfterIsReadByTheServersClock(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"120":                           2 * time.Minute,
		"Sat, 01 Jan 2000 00:00:30 GMT": 30 * time.Second,
		"9999999":                       longestWait,
		"-1":                            0,
	} {
		s := serve(t, func(_ request, answer http.Header) int {
			answer.Set("Date", "Sat, 01 Jan 2000 00:00:00 GMT")
			answer.Set("Retry-After", header)
			return http.StatusServiceUnavailable
		})
		refusal, ok := errors.AsType[*uplink.Refusal](sendOnce(t, "url: '"+s.URL+"'", readings(1)...))
		if !ok || refusal.After != want {
			t.Errorf("%s: %+v", header, refusal)
		}
	}
}

func TestBatchesAreHalvedUntilTheServerTakesThem(t *testing.T) {
	s := serve(t, func(r request, _ http.Header) int {
		if len(r.body) > 3000 {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	if aside := deliver(t, "url: '"+s.URL+"'", 500); aside != 0 {
		t.Errorf("%d were set aside", aside)
	}
	expectAllBut(t, s, 500, nil)
	if first := s.taken[0]; !first.gzipped || first.Header.Get("Tidegate-Gateway") != "plant" {
		t.Error(first.Header)
	}
}

func TestOneBadLineCostsOnlyItself(t *testing.T) {
	s := serve(t, func(r request, _ http.Header) int {
		if strings.Contains(r.body, " n=137 ") {
			return http.StatusUnprocessableEntity
		}
		return http.StatusNoContent
	})
	if aside := deliver(t, "url: '"+s.URL+"/write?db=a', format: influx", 500); aside != 1 {
		t.Errorf("%d were set aside", aside)
	}
	expectAllBut(t, s, 500, func(n int) bool { return n == 137 })
}

func TestARowOfBadLinesIsNotSentOverAndOver(t *testing.T) {
	old := regexp.MustCompile(` n=\d\d? `)
	lines := 0
	s := serve(t, func(r request, _ http.Header) int {
		lines += strings.Count(r.body, "\n")
		if old.MatchString(r.body) {
			return http.StatusBadRequest
		}
		return http.StatusNoContent
	})
	deliver(t, "url: '"+s.URL+"/write?db=a', format: influx", 500)
	expectAllBut(t, s, 500, func(n int) bool { return n < 100 })
	if lines > 2000 {
		t.Errorf("%d lines were sent", lines)
	}
}

func TestAServerThatCannotTakeGzipLosesNothing(t *testing.T) {
	for _, code := range []int{400, 415, 500} {
		s := serve(t, func(r request, _ http.Header) int {
			if r.gzipped {
				return code
			}
			return http.StatusOK
		})
		deliver(t, "url: '"+s.URL+"', max_message_size: 2kB", 200)
		expectAllBut(t, s, 200, nil)
		if refused := len(s.all) - len(s.taken); refused != 1 {
			t.Errorf("%d: %d requests were refused", code, refused)
		}
	}
}

func TestAFailingServerGivesWayToItsFallback(t *testing.T) {
	failing := serve(t, func(request, http.Header) int { return http.StatusBadGateway })
	s := serve(t, takeAll)
	deliver(t, "url: '"+failing.URL+"', fallback: '"+s.URL+"'", 50)
	expectAllBut(t, s, 50, nil)
}

func TestLoginsBecomeHeaders(t *testing.T) {
	for settings, want := range map[string]string{
		"username: Aladdin, password: open sesame": "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==",
		"token: t0ken":                        "Bearer t0ken",
		"token: t0ken, format: influx":        "Token t0ken",
		"headers: {authorization: Splunk 12}": "Splunk 12",
	} {
		s := serve(t, takeAll)
		lab.Must(t, sendOnce(t, "url: '"+s.URL+"/write?db=a', "+settings, readings(1)...))
		if got := s.taken[0].Header.Get("Authorization"); got != want {
			t.Errorf("%s: %s", settings, got)
		}
	}
}

func TestAValueStaysWithinItsPlaceInThePath(t *testing.T) {
	s := serve(t, takeAll)
	settings := "url: '" + s.URL + `/v1/?key=1', method: put, shape: {path: "/d/{{ s }}/x?s={{ s }}", body: {s: "{{ s }}"}}`
	reading := func(text string) *message.Message {
		return message.NewEvent(message.Telemetry, "d", message.Normal, message.TextField("s", text))
	}
	lab.Must(t, sendOnce(t, settings, reading("../a?b&c=#")))
	const want = `PUT /v1/d/..%2Fa%3Fb%26c%3D%23/x?key=1&s=..%2Fa%3Fb%26c%3D%23 {"s":"../a?b&c=#"}`
	if r := s.taken[0]; r.Method+" "+r.RequestURI+" "+r.body != want {
		t.Error(r.Method, r.RequestURI, r.body)
	}
	if refusal, ok := errors.AsType[*uplink.Refusal](sendOnce(t, settings, reading(".."))); !ok || !refusal.Permanent {
		t.Error(refusal)
	}
}

func TestMistakesInTheSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"url: 'mqtt://h'":                                              "must start with",
		"url: 'http://h/{{ $device }}'":                                "braces",
		"url: 'http://h:8086', format: influx":                         "needs InfluxDB's path",
		"url: 'http://h/write', format: influx":                        "needs the database",
		"url: 'http://h/api/v2/write?org=o', format: influx":           "needs the bucket",
		"url: 'http://h/write?db=a', format: influx, shape: {body: 1}": "only one",
		"url: 'http://h/write?db=a', format: influx, tags: {time: a}":  "cannot be a tag",
		"url: 'http://h', tags: {a: b}":                                "needs `format: influx`",
		"url: 'http://h', token: a, username: b":                       "only one login",
		"url: 'http://h', headers: {'X Key': a}":                       "name of a header",
		`url: 'http://h', token: "a\nb"`:                               "one line",
		"url: 'http://h', shape: {topic: a, body: 1}":                  "takes a `path`",
		"url: 'http://h', shape: {path: 'http://other/a', body: 1}":    "must be a path",
	} {
		if _, err := parsed(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAServerThatKeepsRefusingIsTriedWithOneMessage(t *testing.T) {
	s := serve(t, func(request, http.Header) int { return http.StatusUnauthorized })
	c := dial(t, "url: '"+s.URL+"'")
	for range refusalsToTest + 1 {
		_ = send(t, c, readings(100)...)
	}
	if got := strings.Count(s.all[refusalsToTest].body, `"n"`); got != 1 {
		t.Errorf("the last try had %d messages", got)
	}
}

func TestAServerThatRefusesEverythingIsDoubted(t *testing.T) {
	for _, format := range []string{"format: json", "format: influx", `shape: {body: {n: "{{ n }}"}}`} {
		for _, broken := range []bool{true, false} {
			requests := 0
			s := serve(t, func(r request, _ http.Header) int {
				requests++
				if requests > 1 && broken || strings.Contains(r.body, "77777777777777") {
					return http.StatusBadRequest
				}
				return http.StatusOK
			})
			c := dial(t, "url: '"+s.URL+"/write?db=a', "+format)
			lab.Must(t, send(t, c, readings(1)...))
			for i := range 10 {
				bad := message.NewEvent(message.Telemetry, "d", message.Normal, message.IntField("n", 77777777777777))
				refusal, ok := errors.AsType[*uplink.Refusal](send(t, c, bad))
				if !ok || !refusal.Permanent || refusal.Doubtful != (broken && i >= refusalsBelieved) {
					t.Errorf("%s, broken %t, message %d: %#v", format, broken, i, refusal)
				}
			}
		}
	}
}

func TestASendHasNoMoreRequestsThanTheBudgetCanPayFor(t *testing.T) {
	s := serve(t, takeAll)
	spec, err := parsed("url: '" + s.URL + `', shape: {path: "/{{ n }}", body: {n: "{{ n }}"}, batch: true}`)
	lab.Must(t, err)
	env := uplink.Env{Meter: &link.Meter{}, Spare: func(message.Lane) int64 { return 5 * requestBytes }}
	c, err := spec.Open(env).Dial(t.Context(), spec.URL)
	lab.Must(t, err)
	defer c.Close()
	lab.Must(t, send(t, c, readings(100)...))
	expectAllBut(t, s, 5, nil)
}

func TestALineBreakInTextIsSentOnlyToTheInfluxDBThatAllowsIt(t *testing.T) {
	for path, want := range map[string]string{
		"/write?db=a":            "s=\"a\r\nb\"",
		"/api/v2/write?bucket=a": `s="a\\r\\nb"`,
		"/api/v3/write_lp?db=a":  `s="a\\r\\nb"`,
	} {
		s := serve(t, takeAll)
		reading := message.NewEvent(message.Telemetry, "d", message.Normal, message.TextField("s", "a\r\nb"))
		lab.Must(t, sendOnce(t, "url: '"+s.URL+path+"', format: influx", reading))
		if !strings.Contains(s.taken[0].body, want) {
			t.Errorf("%s: %q", path, s.taken[0].body)
		}
	}
}

// The copy of each answer is late: it comes once the next request has arrived, just ahead of the real answer.
func TestACopyOfAnAnswerIsNotTakenForAnAcknowledgement(t *testing.T) {
	const taken = "HTTP/1.1 204 No Content\r\n\r\n"
	const refused = "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, stream, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		previous := ""
		for r != nil {
			body, _ := io.ReadAll(io.LimitReader(stream, r.ContentLength))
			answer := taken
			if strings.Contains(string(body), `"n":1`) {
				answer = refused
			}
			_, _ = io.WriteString(conn, previous+answer)
			previous = answer
			r, _ = http.ReadRequest(stream.Reader)
		}
	}))
	defer s.Close()
	c := dial(t, "url: "+s.URL)
	for n, m := range readings(4) {
		err := send(t, c, m)
		if _, isRefusal := errors.AsType[*uplink.Refusal](err); isRefusal != (n == 1) || (err == nil) == isRefusal {
			t.Errorf("batch %d gave %v", n, err)
		}
	}
}
