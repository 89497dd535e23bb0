package httpdevice

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"tidegate/drivers"
	"tidegate/internal/message"
)

func TestWhatAWriteSends(t *testing.T) {
	requests := make(chan string, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.Method + " " + r.RequestURI + " " + string(body)
	})
	for _, c := range []struct {
		point string
		value message.Value
		want  string // empty if the value is refused
	}{
		{`write: "/r?turn={value}", commands: {true: "on", false: "off"}`, message.BoolValue(false), "GET /r?turn=off "},
		{`write: /sp, method: PUT, divide: 10, command: '{"v":{value}}'`, message.Float64Value(2.5), `PUT /sp {"v":25}`},
		{`write: "/t?s={value}", allow: ".*"`, message.TextValue("a&b=/"), "GET /t?s=a%26b%3D%2F "},
		{`write: "/t/{value}/x"`, message.TextValue(".."), ""},
		{`write: /t, command: "s={value}", allow: ".*"`, message.TextValue("a&b=1"), ""},
		{`write: /reset, method: GET`, message.BoolValue(true), "GET /reset "},
		{`write: /reset, method: GET`, message.BoolValue(false), ""},
	} {
		err := open(t, "{http: {url: %q}, points: {p: {writable: true, %s}}}", url, c.point).Write(t.Context(), "p", c.value)
		got := ""
		if len(requests) > 0 {
			got = <-requests
		}
		if got != c.want || errors.Is(err, drivers.ErrInvalidValue) != (c.want == "") {
			t.Errorf("%s sent %q (%v), want %q", c.point, got, err, c.want)
		}
	}
}

const relay = `{http: {url: %q}, points: {on: {}, set: {writable: true, write: "/set?v={value}", %s}}}`

// Each write follows a poll, which leaves the kept connection on which Go would repeat a GET.
func TestAWriteIsSentOnceWhateverTheAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		more    string
		want    error
	}{
		"done":           {says("ok"), "reply: ok", nil},
		"hung up":        {saysRaw(""), "", drivers.ErrOutcomeUnknown},
		"redirected":     {saysRaw("HTTP/1.0 307 x\r\nLocation: /set\r\n\r\n"), "", drivers.ErrOutcomeUnknown},
		"a server error": {saysRaw("HTTP/1.0 503 x\r\nRetry-After: 0\r\n\r\n"), "", drivers.ErrOutcomeUnknown},
		"refused":        {http.NotFound, "", drivers.ErrRefused},
		"another reply":  {says("busy"), "reply: ok", drivers.ErrOutcomeUnknown},
		"a login form":   {says(`<input type="password">`), "", drivers.ErrOutcomeUnknown},
	} {
		var writes atomic.Int32
		d := open(t, relay, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/set" {
				says("1")(w, r)
				return
			}
			writes.Add(1)
			c.handler(w, r)
		}), c.more)
		expectRead(t, d, "on=1")
		if err := d.Write(t.Context(), "set", message.IntValue(1)); !errors.Is(err, c.want) || writes.Load() != 1 {
			t.Errorf("%s: %v, after %d requests", name, err, writes.Load())
		}
	}
}

func TestNothingIsSentPastTheDeadlineOrAgainstAPermissive(t *testing.T) {
	d := open(t, relay, serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the write was sent") }), "")
	d.RefusesOverdue("set", message.IntValue(1))

	// The permissive holds at first, and has ceased to by the time that there is a connection.
	checks := 0
	ctx := drivers.WithTerms(t.Context(), drivers.Terms{Check: func() error {
		checks++
		if checks > 1 {
			return drivers.ErrNotPermitted
		}
		return nil
	}})
	err := d.Write(ctx, "set", message.IntValue(1))
	if !errors.Is(err, drivers.ErrNotPermitted) || errors.Is(err, drivers.ErrOutcomeUnknown) {
		t.Errorf("the write gave %v", err)
	}
}

func TestAWriteGivesTheDevicesAnswer(t *testing.T) {
	for _, c := range []struct {
		handler      http.HandlerFunc
		answer, want string // want is empty if the outcome is unknown
	}{
		{says(`{"t":21.5}`), "{}", `{"t":21.5}`},
		{says(`{"t":21.5}`), "{json: t}", "21.5"},
		{says(`{"busy":true}`), "{json: t}", ""},
		{saysRaw("HTTP/1.0 200 OK\r\n\r\n21"), "{}", ""},
		{saysRaw("HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\n21"), "{}", ""},
	} {
		d := open(t, `{http: {url: %q}, points: {p: {writable: true, write: "/ask/{id}", answer: %s}}}`, serve(t, c.handler), c.answer)
		got, err := d.Device.(drivers.Asker).Ask(t.Context(), "p", message.IntValue(1))
		if c.want == "" && !errors.Is(err, drivers.ErrOutcomeUnknown) || c.want != "" && got.String() != c.want {
			t.Errorf("%s gave %v and %v, want %q", c.answer, got, err, c.want)
		}
	}
}

func TestAnAnswerToAWriteThatIsLongerThanItSaysIsRefused(t *testing.T) {
	const twoBytes = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"
	for _, c := range []struct {
		body, more string
		want       error
	}{
		{"21.5", "answer: {}", drivers.ErrOutcomeUnknown},
		{"21.5", "reply: '^21$'", drivers.ErrOutcomeUnknown},
		{"21.5", "", nil},
		{"21\r\n", "answer: {}", nil},
		{"21", "answer: {}", nil},
	} {
		d := open(t, relay, serve(t, saysRaw(twoBytes+c.body)), c.more)
		got, err := d.Device.(drivers.Asker).Ask(t.Context(), "set", message.IntValue(1))
		switch {
		case !errors.Is(err, c.want):
			t.Errorf("%q with %q gave %v and %v, want %v", c.body, c.more, got, err, c.want)
		case err != nil && !strings.Contains(err.Error(), "longer than its Content-Length"):
			t.Errorf("%q with %q gave %v", c.body, c.more, err)
		case err == nil && c.more != "" && got.String() != "21":
			t.Errorf("%q gave %v", c.body, got)
		}
	}
}
