package tbchain

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// takesRequests reports whether a request to a device can get as far as the node.
func (b builder) takesRequests() bool { return b.reached && (b.in.command || b.in.mayBeRequest()) }

func (b builder) rpcRequest() error {
	if b.in.kind == "rpc" && !b.in.guarded && b.links == nil {
		b.note("commands reach devices through the gateway's own checks, with no need of a node")
		b.step("drop", convert.Flow{})
		return nil
	}
	if b.takesRequests() {
		b.commands = true
		b.differs("only methods that neither the gateway nor its uplink has come this way, " +
			"so the nodes before it do not guard `write`")
	}
	if b.links != nil {
		b.differs("the request goes on, not the device's reply")
	}
	b.note("writes `params` to the writable point that `method` names")
	b.end("write", convert.Flow{"point", "{{ method }}", "expr", "params", "always", true}, "success")
	return nil
}

func (b builder) rpcReply() error {
	b.commands = b.commands || b.takesRequests()
	b.end("reply", convert.Flow{}, "success")
	return nil
}

// call adds a node that reaches another host. Until that is allowed, it fails each message as an unreachable host would.
func (b builder) call(kind, host string, settings convert.Map) {
	if !b.Network {
		b.differs("it would call %s, and is off until you import with --allow-network", host)
		b.pass("failure")
		return
	}
	if b.config.Bool("parseToPlainText", false) || b.config.Bool("trimDoubleQuotes", false) {
		b.differs("a message that is a string is sent as JSON, not as plain text")
	}
	b.note("calls %s", host)
	if b.in.retried && b.to("failure") == "drop" {
		settings = append(settings, "retries", 10, "backoff", 5*time.Second)
		b.differs("it tries again 10 times, where the HighPriority queue never gave up")
	}
	b.end(kind, settings, "success")
}

// login returns the user name and password, if any.
func (b builder) login() (username, password string, err error) {
	credentials := b.config.Object("credentials")
	switch kind := credentials.Text("type", "anonymous"); kind {
	case "anonymous":
		return "", "", nil
	case "basic":
		return credentials.Text("username", ""), credentials.Text("password", ""), nil
	default:
		return "", "", fmt.Errorf("its credentials of type %s have no counterpart", kind)
	}
}

// fixedHost returns the host of a URL whose path and query may be a template.
func fixedHost(address string) (string, error) {
	scheme, host, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	_, err := url.Parse(scheme + "://" + host)
	if err != nil || host == "" || strings.Contains(host, "@") {
		return "", errors.New("the host in its URL must be fixed, and without a login")
	}
	return host, nil
}

func (b builder) rest() error {
	address, err := template(b.config.Text("restEndpointUrlPattern", ""))
	if err != nil {
		return err
	}
	host, err := fixedHost(address)
	if err != nil {
		return err
	}
	if b.config.Bool("enableProxy", false) {
		return errors.New("it goes through a proxy")
	}
	var headers convert.Map
	given := b.config.Object("headers")
	for _, name := range given.Keys() {
		value, err := template(given.Text(name, ""))
		if err != nil {
			return err
		}
		if hasPattern(name) {
			return errPattern
		}
		headers.Set(name, value)
	}
	username, password, err := b.login()
	if username != "" {
		headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(username+":"+password)))
	}
	method := b.config.Text("requestMethod", "POST")
	body := "values"
	if b.config.Bool("ignoreRequestBody", false) {
		body = "none"
	}
	settings := convert.Map{"url", address, "method", method, "body", body, "replace", true}
	settings.Set("headers", headers)
	if timeout := b.config.Int("readTimeoutMs", 0, 0, 1<<30); timeout > 0 {
		settings.Set("timeout", time.Duration(timeout)*time.Millisecond)
	}
	b.changes(b.in.kind, true)
	b.call("http", host, settings)
	return err
}

func (b builder) mqtt() error {
	topic, err := template(b.config.Text("topicPattern", ""))
	username, password, loginErr := b.login()
	scheme := "mqtt://"
	if b.config.Bool("ssl", false) {
		scheme = "mqtts://"
	}
	host := net.JoinHostPort(b.config.Text("host", "localhost"), strconv.Itoa(b.config.Int("port", 1883, 1, 65535)))
	settings := convert.Map{
		"url", scheme + host,
		"topic", topic,
	}
	settings.Set("client_id", b.config.Text("clientId", ""))
	settings.Set("username", username)
	settings.Set("password", password)
	if b.config.Bool("retainedMessage", false) {
		settings.Set("retain", true)
	}
	b.call("publish", host, settings)
	return cmp.Or(err, loginErr)
}
