//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

func monitoringExample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(lab.Root(), "packaging", "examples", name))
	lab.Must(t, err)
	return data
}

func TestPrometheusAlertRulesFireOnlyOnTrouble(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", "testdata/alerts-test.yml")
}

func TestPrometheusScrapesWhatTheDashboardAndAlertsAskFor(t *testing.T) {
	t.Parallel()
	_, device := lab.Modbus(t)
	address := lab.FreeAddress(t)
	g := lab.NewGateway(t, `
http: {listen: %q, password: secret}
devices:
  'a "quoted" \ name °': {modbus: {url: %q}, poll: 50ms, points: {temp: {holding: 0}}}
rules: {main: [{alarm: {type: cold, when: temp < 5, severity: critical}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, address, device, lab.Broker(t)).Start()
	lab.Eventually(t, "the alarm", func() bool { return len(g.Snapshot().Alarms) > 0 })

	_, page := lab.Fetch(t, "http://any:secret@"+address+"/metrics")
	promtool(t, page, "check", "metrics")
	for _, name := range regexp.MustCompile(`tidegate_\w+`).FindAllString(string(monitoringExample(t, "status-alerts.yml")), -1) {
		// That one is there only while the buffer grows.
		if !strings.Contains(page, "# TYPE "+name+" ") && name != "tidegate_buffer_until_full_seconds" {
			t.Errorf("an alert rule uses %s, which is not served", name)
		}
	}

	hasData := startPrometheus(t, address)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	lab.Must(t, json.Unmarshal(monitoringExample(t, "status-grafana.json"), &dashboard))
	queries := []string{`tidegate_device_up{device="a \"quoted\" \\ name °"} == 1`}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$gateway", ".+", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	if len(queries) < 20 {
		t.Fatalf("found only the queries %q", queries)
	}
	for _, query := range queries {
		lab.Eventually(t, "data for "+query, func() bool { return hasData(query) })
	}
}

// startPrometheus scrapes target, and returns a function that reports whether a query has a result.
func startPrometheus(t *testing.T, target string) func(query string) bool {
	dir := t.TempDir()
	address := lab.FreeAddress(t)
	config := fmt.Sprintf(`scrape_configs: [{job_name: tidegate, scrape_interval: 1s, basic_auth: {username: any, `+
		`password: secret}, static_configs: [{targets: [%q]}]}]`, target)
	lab.Must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	lab.Start(t, exec.Command("prometheus", "--config.file", filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path", dir, "--web.listen-address", address))
	lab.AwaitPort(t, address)
	return func(query string) bool {
		code, body := lab.Fetch(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query))
		if code == http.StatusBadRequest {
			t.Fatalf("%s: %s", query, body)
		}
		return strings.Contains(body, `"value":[`)
	}
}
