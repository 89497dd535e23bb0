package tbchain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/edge/config"
	"tidegate/importers/convert"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/test/lab"
)

// tbNode is a node of an exported chain. Its configuration is a JSON object, or empty.
type tbNode struct{ class, title, config string }

// tbLink joins two nodes, which it gives by their indexes.
type tbLink struct {
	from  int
	label string
	to    int
}

// export is a chain as ThingsBoard exports it. It starts at node 0, unless that is a generator.
func export(name string, links []tbLink, nodes ...tbNode) string {
	var items, connections []string
	for _, n := range nodes {
		item := fmt.Sprintf(`{"type": "%sx.%s", "name": %q, "configuration": %s}`,
			ownClasses, n.class, n.title, cmp.Or(n.config, "{}"))
		items = append(items, item)
	}
	for _, l := range links {
		connections = append(connections, fmt.Sprintf(`{"fromIndex": %d, "toIndex": %d, "type": %q}`, l.from, l.to, l.label))
	}
	first := "0"
	if nodes[0].class == "TbMsgGeneratorNode" {
		first = "null"
	}
	return fmt.Sprintf(`{"ruleChain": {"name": %q}, "metadata": {"firstNodeIndex": %s, "nodes": [%s], "connections": [%s]}}`,
		name, first, strings.Join(items, ","), strings.Join(connections, ","))
}

func js(class, source string) tbNode {
	return tbNode{class: class, config: `{"jsScript": ` + literal(source) + `}`}
}

var save = tbNode{class: "TbMsgTimeseriesNode", title: "save"}

// site runs imported chains on a simulated clock, and lists what they send, write and call.
type site struct {
	*rules.Simulation
	t        *testing.T
	report   string
	faithful bool
	seen     []string
}

func importFiles(t testing.TB, o Options, files ...string) (yaml, report string, faithful bool, _ error) {
	var parsed []convert.Object
	for i, text := range files {
		file, err := convert.Parse(fmt.Sprint(i, ".json"), []byte(text))
		lab.Must(t, err)
		parsed = append(parsed, file)
	}
	result, err := importChains(parsed, o)
	if err != nil {
		return "", "", false, err
	}
	text, err := result.YAML()
	lab.Must(t, err)
	for _, line := range result.Report {
		report += strings.Join(strings.Fields(line.String()), " ") + "\n"
	}
	return string(text), report, result.Faithful(), nil
}

func run(t *testing.T, o Options, files ...string) *site {
	t.Helper()
	yaml, report, faithful, err := importFiles(t, o, files...)
	lab.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(yaml, report)
		}
	})
	_, err = config.Parse("alone.yaml", []byte(yaml), config.Whole)
	lab.Must(t, err)
	c, err := config.Parse("site.yaml", []byte(yaml+`
profiles: {meter: {}}
devices:
  a: {profile: meter, modbus: {url: "tcp://localhost"}, points: {t: {holding: 0}, ON: {coil: 0, writable: true}}}
  b: {modbus: {url: "tcp://localhost", unit: 2}, points: {t: {holding: 0}}}`), config.Whole)
	lab.Must(t, err)
	s := &site{t: t, report: report, faithful: faithful}
	s.Simulation = rules.Simulate(c.Rules, rules.Host{
		Log:   slog.New(slog.DiscardHandler),
		Emit:  s.emit,
		Write: s.write,
	}, time.UnixMilli(1000), s)
	return s
}

func (s *site) emit(batch []*message.Message) {
	for _, m := range batch {
		values, _ := m.AppendValues(nil)
		if m.Schema.Type == "alarm" {
			values = fmt.Appendf(nil, "%v %v %v %v", m.Get("alarm"), m.Get("state"), m.Get("severity"), m.Get("details"))
		}
		s.seen = append(s.seen,
			strings.TrimSuffix(fmt.Sprintf("%s %s %s @%d", m.Schema.Type, m.Device, values, m.Stamp.Unix), " @1000"))
	}
}

func (s *site) write(_ context.Context, _, device, point string, v message.Value) error {
	s.seen = append(s.seen, fmt.Sprintf("write %s %s %v", device, point, v))
	return nil
}

func (s *site) Publish(host, topic string, payload []byte) error {
	s.seen = append(s.seen, fmt.Sprintf("PUBLISH %s %s %s", host, topic, payload))
	return nil
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	s.seen = append(s.seen, fmt.Sprintf("%s %s %s %s", r.Method, r.URL, r.Header.Get("Authorization"), body))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"answer":42}`))}, nil
}

// event is a message to feed. Its values are a JSON object.
type event struct{ kind, device, values string }

func (s *site) feed(events ...event) *site {
	for _, e := range events {
		var values map[string]message.Value
		lab.Must(s.t, json.Unmarshal([]byte(e.values), &values))
		var fields []message.Field
		for _, name := range slices.Sorted(maps.Keys(values)) {
			fields = append(fields, message.Field{Name: name, Value: values[name]})
		}
		s.Feed(message.NewEvent(e.kind, e.device, message.Normal, fields...))
	}
	return s
}

func (s *site) want(lines ...string) *site {
	s.t.Helper()
	slices.Sort(s.seen)
	if !slices.Equal(s.seen, slices.Sorted(slices.Values(lines))) {
		s.t.Errorf("got %q\nwant %q", s.seen, lines)
	}
	s.seen = nil
	return s
}

func (s *site) says(faithful bool, parts ...string) *site {
	s.t.Helper()
	if s.faithful != faithful || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s.report, part) }) {
		s.t.Errorf("faithful: %v; want %q in the report", s.faithful, parts)
	}
	return s
}
