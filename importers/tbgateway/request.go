package tbgateway

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// requestConnector imports the connector that polls an HTTP server.
func (im *importer) requestConnector(file convert.Object, c connector) {
	file.Require("host")
	host := strings.TrimSuffix(file.Text("host", ""), "/")
	if !strings.Contains(host, "://") {
		host = "http://" + host
	}
	if !file.Bool("SSLVerify", false) && strings.HasPrefix(host, "https") {
		im.Say(convert.Differs, "connector "+c.name, "the server's certificate is checked, which the Python gateway did not do; "+
			"if it is self-signed, `tidegate read` shows the `tls.fingerprint` to add")
	}
	login := basicLogin(file.Object("security"))
	writer := httpWriter{importer: im, host: host, idMark: "${requestId}", reply: "result", targets: map[*device]*httpTarget{}}
	var devices []*device
	for _, mapping := range file.Objects("mapping") {
		target := &httpTarget{url: withHost(host, mapping.Text("url", "")), login: login, headers: headersOf(mapping)}
		if d := im.requestDevice(mapping, target.url, c); d != nil {
			writer.targets[d] = target
			devices = append(devices, d)
		}
	}
	writer.finish(im.requests(file, c), devices)
}

func withHost(host, path string) string {
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return path
	}
	return host + "/" + strings.TrimPrefix(path, "/")
}

func (im *importer) requestDevice(mapping convert.Object, target string, c connector) *device {
	path, _, _ := strings.Cut(mapping.Text("url", ""), "?")
	subject := fmt.Sprintf("request %q", path)
	converter, id, ok := im.fixedJSONDevice(mapping, subject)
	if !ok {
		return nil
	}
	method := strings.ToUpper(mapping.Text("httpMethod", http.MethodGet))
	unpack := mapping.Text("dataUnpackExpression", "")
	root, rooted := lonePath(unpack)
	_, isForm := mapping.Peek("data").(map[string]any)
	_, err := url.Parse(target)
	switch {
	case method != http.MethodGet && method != http.MethodPost:
		im.Say(convert.NotImported, subject, "a poll is a GET or a POST, and this is a %s", method)
	case unpack != "" && !rooted:
		im.Say(convert.NotImported, subject, "its dataUnpackExpression %q is not one path", unpack)
	case isForm && len(mapping.Object("data").Keys()) > 0:
		im.Say(convert.NotImported, subject, "its `data` is an object; write it as text, such as a=1&b=2, and import again")
	case err != nil:
		im.Say(convert.NotImported, subject, "its URL is not valid")
	default:
		d := im.mappedDevice(mapping, id, c, "http")
		im.pollSettings(d, mapping, method, isForm)
		im.mappedPoints(d, converter, im.jsonLayout(root))
		im.noteOnce("request",
			"an answer is one reading; for one that is a list, start each point's `json` with its place, such as [0]")
		im.reportUnused(converter, d.subject(), "")
		im.reportUnused(mapping, d.subject(),
			"`content` was never sent, and redirects are followed if they stay on the host", "content", "allowRedirects")
		return d
	}
	return nil
}

func (im *importer) pollSettings(d *device, mapping convert.Object, method string, isForm bool) {
	if method == http.MethodPost {
		d.link.Set("method", method)
		if !isForm {
			d.link.Set("body", mapping.Text("data", ""))
		}
	}
	d.poll = max(secondsAt(mapping, "scanPeriod", 10*time.Second), d.connector.strategy.pollFloor(), 200*time.Millisecond)
	// The Python gateway's timeout is for each step of a request, and ours for the whole.
	if timeout := 3 * secondsAt(mapping, "timeout", time.Second); timeout > 5*time.Second {
		d.link.Set("timeout", min(timeout, 30*time.Second))
	}
}

// fixedJSONDevice reports whether a mapping is of one device, whose messages are JSON.
func (im *importer) fixedJSONDevice(mapping convert.Object, subject string) (convert.Object, identity, bool) {
	converter, kind := im.converter(mapping, subject, "json")
	if kind == "" {
		return converter, identity{}, false
	}
	id := im.identity(converter, subject)
	if !id.constant() {
		im.Say(convert.NotImported, subject, "its devices are named by %q, and a polled device has a fixed name; "+
			"give each its own URL and mapping, and import again", id.name)
	}
	return converter, id, id.constant()
}
