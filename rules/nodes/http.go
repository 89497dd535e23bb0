package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
	"tidegate/rules/script"
)

// maxConnections bounds the connections of one http node.
const maxConnections = 32

type httpSettings struct {
	URL     conf.Secret            `yaml:"url,required" doc:"An http or https URL; a template after the host."`
	Method  string                 `yaml:"method" enum:"GET,POST,PUT,PATCH,DELETE" doc:"The method; POST if left out."`
	Headers map[string]conf.Secret `yaml:"headers" doc:"Headers to send; templates."`
	Body    string                 `yaml:"body" enum:"record,values,none" doc:"What to send; the published record if left out."`
	Raw     string                 `yaml:"raw" doc:"A body of any text, in place of JSON; a template."`
	Into    string                 `yaml:"into" doc:"The value that gets the answer."`
	Replace bool                   `yaml:"replace" doc:"Replaces the message's values with the answer."`
	End     *regexp.Regexp         `yaml:"end" doc:"Regular expression that only a whole answer matches."`
	CA      conf.File              `yaml:"ca" doc:"Certificates to trust in place of the system's."`
	Timeout time.Duration          `yaml:"timeout" range:"1ms,1m" doc:"The limit on each try."`
	Burst   int                    `yaml:"burst" range:"1,32" doc:"Requests at once for each device."`
	rules.Retry
}

type httpNode struct {
	httpSettings
	url     formula.Template
	headers map[string]formula.Template
	raw     *rawBody // may be nil
	client  *link.HTTP
}

func buildHTTP(b *rules.Builder, at conf.Node) rules.Step {
	s := httpSettings{Method: http.MethodPost, Body: "record", Timeout: 10 * time.Second, Burst: 1}
	s.Backoff = time.Second
	if !at.Decode(&s) {
		return nil
	}
	n := &httpNode{httpSettings: s, url: b.Template(at.Get("url"), string(s.URL)), headers: map[string]formula.Template{}}
	host, ok := fixedHost(n.url)
	if !ok {
		at.Get("url").Errorf("`url` must start with http:// or https:// and a fixed host; " +
			"a template can only follow the `/` after it")
		return nil
	}
	for _, e := range at.Get("headers").Entries() {
		n.headers[e.Name] = b.Template(e.Value, string(s.Headers[e.Name]))
	}
	if s.End != nil && !s.usesAnswer() {
		at.Get("end").Errorf("`end` is about the answer, and needs `into` or `replace`")
	}
	n.raw = buildRawBody(b, at, s)
	trust, ok := link.Trusting(s.CA)
	if !ok {
		at.Get("ca").Errorf("`ca` holds no PEM certificate")
	}
	n.client = link.NewHTTP(link.HTTPOptions{TLS: trust, MaxConns: maxConnections})
	b.MakesAnyValue = s.Replace
	if s.Into != "" {
		b.Makes(at.Get("into"), s.Into)
	}
	b.Describe("%s %s", s.Method, host)
	return newOutbox(n, s.Burst, s.Timeout, s.Retry)
}

// fixedHost returns the host of an http or https URL, unless a message's values could change it.
func fixedHost(target formula.Template) (host string, ok bool) {
	base, err := url.Parse(target.Texts[0])
	if err != nil || base.Hostname() == "" {
		return "", false
	}
	if base.Scheme != "http" && base.Scheme != "https" {
		return "", false
	}
	_, fixed := target.Fixed()
	return base.Host, fixed || base.Path != "" || base.RawQuery != ""
}

func (n *httpNode) prepare(node *rules.Node, msg *rules.Message) (sendFunc, error) {
	request, err := n.request(msg)
	if err != nil {
		return nil, err
	}
	client := n.client
	if peers := node.Peers(); peers != nil {
		client = link.NewHTTP(link.HTTPOptions{Transport: peers})
	}
	do := client.Do
	if n.usesAnswer() {
		do = client.DoForValue
	}
	return func(ctx context.Context) func() rules.Outcome {
		var answer *link.Answer
		err := node.Retry(ctx, n.Retry, func() (again bool, err error) {
			ctx, cancel := context.WithTimeout(ctx, n.Timeout)
			defer cancel()
			answer, err = do(ctx, request)
			if errors.Is(err, context.DeadlineExceeded) {
				err = fmt.Errorf("no whole answer came within the timeout of %v", n.Timeout)
			}
			return answer.TryLater(), err
		})
		if err == nil && n.usesAnswer() {
			err = n.checkWhole(answer)
		}
		return func() rules.Outcome { return n.answered(node, msg, answer, err) }
	}, nil
}

func (s *httpSettings) usesAnswer() bool { return s.Into != "" || s.Replace }

// checkWhole refuses an answer that may have been cut short, as from 21.5 to 21.
func (n *httpNode) checkWhole(answer *link.Answer) error {
	switch {
	case n.End != nil && !n.End.Match(answer.Body):
		return errors.New("the answer does not match `end`, so it may have been cut short")
	case n.End == nil && answer.EndedByClose && link.EndsInAWord(answer.Body):
		return errors.New("the answer has no length, so it cannot be told from one that was cut short; " +
			"set `end` to a pattern that only a whole answer matches")
	}
	return nil
}

func (n *httpNode) unsent(node *rules.Node, msg *rules.Message, err error) rules.Outcome {
	return n.answered(node, msg, nil, err)
}

func (n *httpNode) request(msg *rules.Message) (*http.Request, error) {
	target, err := msg.Expand(n.url, link.Escape)
	if err != nil {
		return nil, err
	}
	var body []byte
	contentType := "application/json"
	switch {
	case n.Method == http.MethodGet || n.Method == http.MethodDelete:
	case n.raw != nil:
		text, err := msg.Expand(n.raw.template, n.raw.escape)
		if err != nil {
			return nil, err
		}
		body = []byte(text)
		contentType = "text/plain; charset=utf-8"
	case n.Body == "record":
		body = msg.AppendJSON(nil)
	case n.Body == "values":
		body = valuesJSON(msg)
	}
	request, err := link.NewRequest(n.Method, target, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	if n.Method == http.MethodGet && !n.usesAnswer() {
		// It is made for its effect, and on a kept connection the transport may send a GET twice.
		request.Header.Set("Connection", "close")
	}
	for name, t := range n.headers {
		text, err := msg.Expand(t, nil)
		if err != nil {
			return nil, err
		}
		request.Header.Set(name, text)
	}
	return request, nil
}

// setStatus puts the status of an answer in the metadata, as ThingsBoard's nodes do.
func setStatus(msg *rules.Message, code int) {
	reason := http.StatusText(code)
	status := strings.ToUpper(strings.ReplaceAll(reason, " ", "_"))
	msg.SetMetadata("status", status, "statusCode", strconv.Itoa(code), "statusReason", reason)
}

// answered gives msg what came of its request.
func (n *httpNode) answered(node *rules.Node, msg *rules.Message, a *link.Answer, err error) rules.Outcome {
	var v message.Value
	if a != nil {
		var pairs []string
		for name, values := range a.Header {
			pairs = append(pairs, name, strings.Join(values, ", "))
		}
		msg.SetMetadata(pairs...)
		setStatus(msg, a.Code)
		if len(a.Body) > 0 && v.UnmarshalJSON(a.Body) != nil {
			v = message.TextValue(strings.ToValidUTF8(string(a.Body), "\uFFFD"))
		}
	}
	if err == nil && n.Replace {
		fields := fieldsOf(v)
		err = checkFields(fields)
		if err == nil {
			before := msg.Schema
			fill(msg, msg.Schema.Type, fields)
			msg.NoteAdded(before)
		}
	}
	if err != nil {
		v = message.BadValue(err.Error())
	}
	if n.Into != "" {
		msg.Set(n.Into, v)
	}
	if n.Replace {
		return failedToConvert(node, msg, err)
	}
	return rules.Failed(err)
}

// fieldsOf returns the members of a JSON object. Anything else is a whole body.
func fieldsOf(v message.Value) (fields []message.Field) {
	var members map[string]message.Value
	if v.Good() && (v.Kind() != message.JSON || json.Unmarshal([]byte(v.Text()), &members) != nil) {
		return []message.Field{{Name: script.WholeBody, Value: v}}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		fields = append(fields, message.Field{Name: name, Value: members[name]})
	}
	return fields
}
