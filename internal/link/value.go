package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"unicode"
)

// DoForValue is Do for an answer whose body becomes a value. One that is longer than it says is an error.
// The request comes from NewRequest, and ctx must have a deadline.
//
// Go's transport cannot look past the end of an answer. So each request has a connection of its own,
// which no Meter counts, unless the last answer showed its own end, as a JSON object does.
func (c *HTTP) DoForValue(ctx context.Context, request *http.Request) (*Answer, error) {
	send := c.doAndCheckLength
	if c.selfEnding.Load() || !c.isDirect(request) {
		send = c.Do
	}
	answer, err := send(ctx, request)
	if answer != nil && answer.Code/100 == 2 && len(answer.Body) > 0 {
		c.selfEnding.Store(!answer.mayGoOn())
	}
	return answer, err
}

// isDirect reports whether the request's host can be dialled as it is written. The transport encodes a name such as bücher.example.
func (c *HTTP) isDirect(request *http.Request) bool {
	if strings.ContainsFunc(request.URL.Host, func(r rune) bool { return r > unicode.MaxASCII }) {
		return false
	}
	proxy, err := http.ProxyFromEnvironment(request)
	return c.options.Transport == nil && proxy == nil && err == nil
}

func (c *HTTP) doAndCheckLength(ctx context.Context, request *http.Request) (*Answer, error) {
	select {
	case c.places <- struct{}{}:
		defer func() { <-c.places }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w, err := asWrite(request)
	if err != nil {
		return nil, err
	}
	config := cmp.Or(c.options.TLS, new(tls.Config))
	return NewPoller(URL{*request.URL}, config, c.maxAnswer).Write(ctx, w)
}

// asWrite leaves the request fit to be sent again.
func asWrite(request *http.Request) (Write, error) {
	request = request.Clone(context.Background())
	if user := request.URL.User; user != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	reader, err := request.GetBody()
	if err != nil {
		return Write{}, err
	}
	body, err := io.ReadAll(reader)
	return Write{Method: request.Method, URL: request.URL, Header: request.Header, Body: body, UsesAnswer: true}, err
}
