package rules

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

const (
	// maxAnswer bounds the body of an answer.
	maxAnswer = 1 << 20
	// maxExchanges bounds the messages that wait for each device.
	maxExchanges = 1000
	// slowExchange is the milliseconds after which a request counts as held up, and the readings behind it are stored.
	slowExchange = 1000
)

type httpSettings struct {
	URL     conf.Secret            `yaml:"url,required" doc:"An http or https URL; a template after the host."`
	Method  string                 `yaml:"method" enum:"GET,POST,PUT,PATCH,DELETE" doc:"The method; POST if left out."`
	Headers map[string]conf.Secret `yaml:"headers" doc:"Headers to send; templates."`
	Body    string                 `yaml:"body" enum:"record,values,none" doc:"What to send; the published record if left out."`
	Into    string                 `yaml:"into" doc:"The value that gets the answer."`
	Replace bool                   `yaml:"replace" doc:"Replaces the message's values with the answer."`
	CA      conf.File              `yaml:"ca" doc:"Certificates to trust in place of the system's."`
	Timeout time.Duration          `yaml:"timeout" range:"1ms,1m" doc:"The limit on each try."`
	Burst   int                    `yaml:"burst" range:"1,32" doc:"Requests at once for each device."`
	retrySettings
}

type httpNode struct {
	httpSettings
	url       formula.Template
	headers   map[string]formula.Template
	transport http.RoundTripper    // nil if its instance has a publisher
	check     func(*url.URL) error // if set, refuses a request that no try could make work
}

func parseHTTP(d *draft, at conf.Node) step {
	s := httpSettings{Method: http.MethodPost, Body: "record", Timeout: 10 * time.Second, Burst: 1, retrySettings: retrySettings{Backoff: time.Second}}
	if !at.Decode(&s) {
		return nil
	}
	n := &httpNode{httpSettings: s, url: d.template(at.Get("url"), string(s.URL)), headers: map[string]formula.Template{}}
	base, err := url.Parse(n.url.Texts[0])
	if _, fixed := n.url.Fixed(); err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || !fixed && base.Path == "" && base.RawQuery == "" {
		at.Get("url").Errorf("`url` must start with http:// or https:// and a fixed host; a template can only follow the `/` after it")
		return nil
	}
	for _, e := range at.Get("headers").Entries() {
		n.headers[e.Name] = d.template(e.Value, string(s.Headers[e.Name]))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxConnsPerHost: 32, MaxResponseHeaderBytes: 64 << 10}
	n.transport = transport
	if s.CA != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(s.CA) {
			at.Get("ca").Errorf("`ca` holds no PEM certificate")
		}
	}
	d.opaque = s.Replace
	if s.Into != "" {
		d.makes(at.Get("into"), s.Into)
	}
	d.describe("%s %s", s.Method, base.Host)
	return n
}

// httpLine is one device's requests.
type httpLine struct {
	running int
	began   int64 // when the last request did
	waiting []exchange
}

type exchange struct {
	flight   *flight
	request  *http.Request
	deadline int64 // for its turn
	bytes    int
	slots    []int // of its stored copy, if it has one
}

var errInterrupted = errors.New("the gateway crashed while the message waited")

// start lets the readings that were waiting at a crash go on. Their requests are not made, since one may have been already.
func (n *httpNode) start(w *worker, in *instance) {
	for _, r := range w.restoreHeld(in) {
		w.at(w.now.Mono, in, func(w *worker, _ bool) {
			r.flight.early = true
			w.forgetHeld(r.flight, r.slot)
			w.spawn(r.flight, n.answered(w, r.flight, nil, errInterrupted))
		})
	}
}

func (n *httpNode) run(w *worker, f *flight) outcome {
	line := stateOf[httpLine](f.node, f.device)
	request, err := n.request(w, f)
	if err == nil && n.check != nil {
		err = n.check(request.URL)
	}
	if len(line.waiting) >= maxExchanges {
		err = errLimit(maxExchanges)
	}
	bytes := f.footprint()
	if err == nil {
		err = f.node.reserve(bytes)
	}
	if err != nil {
		return n.answered(w, f, nil, err)
	}
	w.keepPlace(f)
	f.node.waiting.Add(1)
	x := exchange{flight: f, request: request, deadline: w.now.Mono + n.patience().Milliseconds(), bytes: bytes}
	if !f.side && line.running == n.Burst && w.now.Mono-line.began >= slowExchange {
		x.slots = []int{takeSlot(f.node)}
		w.storeHeld(f, x.slots[0], x.deadline, 1)
		// The copy is saved at once, and not when f has had its turn to be buffered.
		if f.Changes != nil {
			w.out = append(w.out, message.Carrier(f.Device, f.Lane, f.Changes))
			f.Changes = nil
		}
	}
	line.waiting = append(line.waiting, x)
	n.serve(w, line)
	return taken
}

// patience is how long a message waits for its turn: as long as its own tries could have taken.
func (n *httpNode) patience() time.Duration {
	patience := n.Timeout
	for try := range n.Retries {
		patience += n.pause(try) + n.Timeout
	}
	return patience
}

// escape makes text safe in both a path and a query.
func escape(text string) string {
	if strings.Trim(text, ".") == "" {
		return strings.ReplaceAll(text, ".", "%2E")
	}
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}

func (n *httpNode) request(w *worker, f *flight) (*http.Request, error) {
	target, err := w.machine.Expand(n.url, w.scope(f), escape)
	if err != nil {
		return nil, err
	}
	var body []byte
	switch {
	case n.Method == http.MethodGet || n.Method == http.MethodDelete:
	case n.Body == "record":
		body = f.AppendJSON(nil)
	case n.Body == "values":
		body = f.body()
	}
	request, err := http.NewRequest(n.Method, target, bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, t := range n.headers {
		text, err := w.machine.Expand(t, w.scope(f), nil)
		if err != nil {
			return nil, err
		}
		request.Header.Set(name, text)
	}
	return request, nil
}

// withoutURL keeps a token in the URL out of logs and status.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

func (n *httpNode) serve(w *worker, line *httpLine) {
	for line.running < n.Burst && len(line.waiting) > 0 {
		x := line.waiting[0]
		line.waiting = slices.Delete(line.waiting, 0, 1)
		if w.now.Mono >= x.deadline {
			n.end(w, x, nil, errExpired)
			continue
		}
		line.running++
		line.began = w.now.Mono
		e := w.Engine
		publisher, _ := x.flight.node.own.(*publisher)
		e.launch(func(ctx context.Context) func(*worker) {
			a, err := n.exchange(ctx, e, x.request, publisher)
			return func(w *worker) {
				line.running--
				n.end(w, x, a, err)
				n.serve(w, line)
				w.runSpawned(0)
			}
		})
	}
}

// exchange makes a request, with its retries. p is nil unless it is a publication.
func (n *httpNode) exchange(ctx context.Context, e *Engine, request *http.Request, p *publisher) (a *answer, err error) {
	transport := n.transport
	pauses := ctx
	if p != nil {
		transport = p
		pauses = p.retired
	}
	if e.sim != nil {
		transport = e.sim.transport
	}
	err = e.retry(pauses, n.retrySettings, func() (_ bool, err error) {
		a, err = n.try(ctx, transport, request)
		return a == nil || a.code >= 500 || a.code == http.StatusRequestTimeout || a.code == http.StatusTooManyRequests, err
	})
	return a, err
}

// end lets an exchange's message go on.
func (n *httpNode) end(w *worker, x exchange, a *answer, err error) {
	x.flight.node.waiting.Add(-1)
	x.flight.node.held -= x.bytes
	if x.slots != nil {
		w.forgetHeld(x.flight, x.slots...)
	}
	w.spawn(x.flight, n.answered(w, x.flight, a, err))
}

type answer struct {
	code   int
	header http.Header
	body   []byte
}

func (n *httpNode) try(ctx context.Context, transport http.RoundTripper, request *http.Request) (*answer, error) {
	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	request = request.Clone(ctx)
	request.Body, _ = request.GetBody()
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	a := &answer{code: response.StatusCode, header: response.Header}
	a.body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case a.code/100 != 2:
		err = fmt.Errorf("the server answered %d %s", a.code, http.StatusText(a.code))
	case len(a.body) > maxAnswer:
		err = fmt.Errorf("the answer is over the limit of %d bytes", maxAnswer)
	}
	return a, err
}

// answered gives f what came of its request.
func (n *httpNode) answered(w *worker, f *flight, a *answer, err error) outcome {
	var v message.Value
	if a != nil {
		var pairs []string
		for name, values := range a.header {
			pairs = append(pairs, name, strings.Join(values, ", "))
		}
		reason := http.StatusText(a.code)
		f.setMeta(append(pairs, "status", strings.ToUpper(strings.ReplaceAll(reason, " ", "_")), "statusCode", strconv.Itoa(a.code), "statusReason", reason)...)
		if len(a.body) > 0 && v.UnmarshalJSON(a.body) != nil {
			v = message.TextValue(strings.ToValidUTF8(string(a.body), "\uFFFD"))
		}
	}
	if err == nil && n.Replace {
		fields := fieldsOf(v)
		if err = checkFields(fields); err == nil {
			f.fill(f.Schema.Type, fields)
		}
	}
	if err != nil {
		v = message.BadValue(err.Error())
	}
	if n.Into != "" {
		w.set(f, n.Into, v)
	}
	if n.Replace {
		return f.unconverted(err)
	}
	return failed(err)
}

// fieldsOf returns the members of a JSON object. Anything else is a whole body.
func fieldsOf(v message.Value) (fields []message.Field) {
	var members map[string]message.Value
	if v.Good() && (v.Kind() != message.JSON || json.Unmarshal([]byte(v.Text()), &members) != nil) {
		return []message.Field{{Name: wholeBody, Value: v}}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		fields = append(fields, message.Field{Name: name, Value: members[name]})
	}
	return fields
}
