package tbgateway

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"tidegate/importers/convert"
)

type httpLogin struct{ username, password string }

func basicLogin(security convert.Object) httpLogin {
	if !strings.EqualFold(security.Text("type", ""), "basic") {
		return httpLogin{}
	}
	return httpLogin{username: security.Text("username", ""), password: security.Text("password", "")}
}

func headersOf(o convert.Object) map[string]string {
	given := o.Object("httpHeaders")
	headers := map[string]string{}
	for _, name := range given.Keys() {
		headers[http.CanonicalHeaderKey(name)] = given.Text(name, "")
	}
	return headers
}

// httpTarget is what all the requests to one device share. For a device that pushes, its first write decides.
type httpTarget struct {
	url     string
	login   httpLogin
	headers map[string]string
}

// httpWriter imports the writes of a request or REST connector.
type httpWriter struct {
	*importer
	host    string // of a request connector
	idMark  string // what stands for the id of a call
	reply   string // the form of the answers to calls
	targets map[*device]*httpTarget
}

// finish gives the devices their writes and their server's settings, and keeps them.
func (h httpWriter) finish(requests convert.Object, devices []*device) {
	h.downlinks(requests, devices, dialect{deviceFilter: "^(?:%s)$", layout: h.layout})
	for _, d := range devices {
		target := h.targets[d]
		var link, headers convert.Flow
		link.Set("url", target.url)
		if target.login != (httpLogin{}) {
			link = append(link, "auth", "basic", "username", target.login.username, "password", target.login.password)
		}
		for _, name := range slices.Sorted(maps.Keys(target.headers)) {
			headers.Set(name, target.headers[name])
		}
		link.Set("headers", headers)
		d.link = append(link, d.link...)
		d.reply = h.reply
		h.keep(d)
	}
}

func (h httpWriter) layout(w downlink) (convert.Flow, error) {
	if w.Has("converter") {
		return nil, errors.New("its converter is Python code")
	}
	method := strings.ToUpper(w.Text(w.First("httpMethod", "HTTPMethod"), http.MethodGet))
	if !slices.Contains([]string{"GET", "POST", "PUT", "PATCH", "DELETE"}, method) {
		return nil, fmt.Errorf("a write cannot be a %s", method)
	}
	inURL := places{value: "{value}", device: url.PathEscape(w.device.name), idMark: h.idMark}
	address, err := w.expand(w.Text("requestUrlExpression", ""), inURL)
	if err != nil {
		return nil, err
	}
	inBody := places{value: "{value}", device: w.device.name}
	body, err := w.expand(w.Text(w.First("requestValueExpression", "valueExpression"), ""), inBody)
	if err != nil {
		return nil, err
	}
	inPath := strings.Contains(address, "{value}")
	switch {
	case method == http.MethodGet && !inPath && strings.Contains(body, "{value}"):
		return nil, errors.New("it sends its value in the body of a GET, which has none; " +
			"make it a POST, or put the value in the URL")
	case method != http.MethodGet && inPath && body != "":
		return nil, errors.New("it has a value in its URL, and a body too")
	case method != http.MethodGet && !inPath && body == "":
		return nil, errors.New("it has no value in its URL, and no body")
	case strings.HasPrefix(body, "{'"):
		return nil, errors.New("its body is a Python literal; write it as JSON, and import again")
	}
	answer := convert.Flow{}
	if expression := w.Text("responseValueExpression", ""); expression != "" && h.host != "" {
		answer = jsonPlace(expression, "")
		if answer == nil {
			return nil, errors.New("its responseValueExpression is not made of plain JSON paths")
		}
		answer.Set("as", "text")
	}
	path, err := h.path(w, address)
	if err != nil {
		return nil, err
	}
	h.Say(convert.Differs, w.subject(), "it writes a bool as true or false, and is never tried again")
	layout := convert.Flow{"write", path, "method", method}
	if w.isRPC {
		layout = append(layout, "answer", answer)
	}
	if method == http.MethodGet || inPath {
		return layout, nil
	}
	if body == "{value}" {
		body = "{value:json}"
	}
	return append(layout, commandLayout(body)...), nil
}

// path returns the path of a write, if its server, login and headers can be those of its device.
func (h httpWriter) path(w downlink, address string) (path string, _ error) {
	address = withHost(h.host, address)
	to, err := url.Parse(address)
	if err != nil || to.Host == "" || to.User != nil || strings.ContainsAny(address, " #") {
		return "", errors.New("its requestUrlExpression is not a whole, plain URL")
	}
	origin := to.Scheme + "://" + to.Host
	target := *h.targets[w.device]
	headers := headersOf(w.Object)
	login := target.login
	if h.host == "" {
		security := w.Object.Object("security")
		if strings.EqualFold(security.Text("type", ""), "cert") {
			return "", errors.New("it logs in with a certificate; add the point by hand, with `tls.cert_file`")
		}
		login = basicLogin(security)
	}
	if target.url == "" {
		target = httpTarget{url: origin + "/", login: login, headers: headers}
	}
	if !strings.HasPrefix(target.url, origin+"/") || login != target.login {
		return "", errors.New("its server or login is not that of the device's other requests")
	}
	for name, value := range headers {
		if own, has := target.headers[name]; own != value && (has || name != "Content-Type") {
			return "", fmt.Errorf("its header %s is not that of the device's other requests", name)
		}
	}
	maps.Copy(target.headers, headers)
	*h.targets[w.device] = target
	return "/" + strings.TrimPrefix(strings.TrimPrefix(address, origin), "/"), nil
}
