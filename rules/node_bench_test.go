package rules

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"tidegate/internal/message"
)

// nodeChains has a chain for each kind of node. One that needs another is timed with it.
var nodeChains = map[string]string{
	"filter":      `main: [{filter: p0 > 0 && p2 < 1e6}]`,
	"switch":      `main: [{switch: {low: p0 < 0, high: p0 >= 0}, next: {low: buffer, high: buffer}}]`,
	"compute":     `main: [{compute: {f: p1 * 1.8 + 32}}]`,
	"rename":      `main: [{rename: {p0: first}}]`,
	"remove":      `main: [{remove: [p0]}]`,
	"keep":        `main: [{keep: [p0, p1]}]`,
	"set":         `main: [{set: {metadata: {level: "{{ p0 }}"}}}]`,
	"lookup":      `main: [{lookup: {last: {point: p0, default: 0}}}]`,
	"deadband":    `main: [{deadband: {by: 0.5}}]`,
	"on_change":   `main: [{on_change: {}}]`,
	"throttle":    `main: [{throttle: 1s}]`,
	"window":      `main: [{window: {every: 1m, points: {p0: [min, max], p1: mean, p2: [sum, last]}}}]`,
	"collect":     `main: [{collect: {period: 1s, keep: last}}]`,
	"delta":       `main: [{delta: {point: p0, signed: true}}]`,
	"rate":        `main: [{rate: {point: p0, signed: true}}]`,
	"total":       `main: [{total: {point: p2, of: integral}}]`,
	"intervals":   `main: [{intervals: {point: p0, every: 15m, signed: true}}]`,
	"alarm":       `main: [{alarm: {type: hot, when: p0 > 505, clear: p0 < 495}}]`,
	"stale":       `main: [{stale: {after: 1m}}]`,
	"stuck":       `main: [{stuck: {points: [p0], after: 1h}}]`,
	"raise_alarm": `main: [{raise_alarm: {type: hot}}]`,
	"clear_alarm": `main: [{clear_alarm: {type: hot}}]`,
	"ack_alarm":   `main: [{alarm: {type: hot, when: p0 > 505}}, {ack_alarm: {type: hot}}]`,
	"write":       `main: [{write: {point: p0, expr: p3, always: true}}]`,
	"http":        `main: [{http: {url: "http://127.0.0.1/hook"}}]`,
	"publish":     `main: [{publish: {url: "mqtt://127.0.0.1", topic: "site/{{ $device }}"}}]`,
	"log":         `main: [{log: "level {{ p0 }}"}]`,
	"lane":        `main: [{lane: high}]`,
	"uplinks":     `main: [{uplinks: [cloud]}]`,
	"drop":        `main: [{drop: {}}]`,
	"pass":        `main: [{pass: {}}]`,
	"send":        `main: [{send: {}}]`,
	"fork":        `{main: [{fork: [side]}], side: [{pass: {}}]}`,
	"call":        `{main: [{call: inner}], inner: [{pass: {}}]}`,
	"return":      `{main: [{call: inner}], inner: [{return: success}]}`,
	"delay":       `main: [{delay: 1s}]`,
	"timer":       `tick: [{timer: 100ms}, {pass: {}}]`,
	"rpc":         `asked: [{rpc: boost}, {pass: {}}]`,
	"reply":       `asked: [{rpc: boost}, {reply: {result: 1 + 1}}]`,
	"script":      `main: [{script: "msg.f = msg.p1 * 1.8 + 32; return {msg: msg};"}]`,
}

type alwaysOK struct{}

func (alwaysOK) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Status: "200 OK", Body: http.NoBody}, nil
}

func (alwaysOK) Publish(string, string, []byte) error { return nil }

// Each operation is one reading and 100 ms of simulated time, in which devices and servers answer at once.
func BenchmarkNode(b *testing.B) {
	names := mustCompile(b, "", Site{}).kindNames
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(maps.Keys(nodeChains))) {
		b.Fatal("each kind of node needs a chain")
	}
	for _, kind := range names {
		for _, points := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/points=%d", kind, points), func(b *testing.B) { benchNode(b, nodeChains[kind], points) })
		}
	}
}

func BenchmarkScript(b *testing.B) {
	for _, c := range [][2]string{
		{"metadata", "msg.f = msg.p1 * 1.8 + 32; return {msg: msg, metadata: metadata, msgType: msgType};"},
		{"state", "state.last = [msg.p0, msg.p1]; return {};"},
		{"every-value", "var sum = 0; for (var k in msg) sum += msg[k]; msg.sum = sum; return {msg: msg};"},
		{"stringify", "return {msg: {text: JSON.stringify(msg)}};"},
	} {
		b.Run(c[0], func(b *testing.B) { benchNode(b, fmt.Sprintf("main: [{script: %q}]", c[1]), 100) })
	}
}

func benchNode(b *testing.B, chains string, points int) {
	site := benchSite(1, points)
	rows := benchRows(points)
	host := (&recorder{}).host()
	site.Uplinks = []string{"cloud"}
	host.Emit = func([]*message.Message) {}
	s := Simulate(mustCompile(b, chains, site), host, time.Now(), alwaysOK{})
	defer s.Close()
	schema := message.NewSchema(message.Telemetry, site.Devices[0].Points...)
	request := Request{Method: "boost"}
	for i := 0; b.Loop(); i++ {
		s.Feed(&message.Message{Schema: schema, Device: "d0", Values: rows[i%len(rows)]})
		if s.Answers(request) {
			s.Ask(request, func(message.Value, error) {})
		}
		s.Advance(s.Now().Unix + 100)
	}
	wantWork(b, s.Engine)
}
