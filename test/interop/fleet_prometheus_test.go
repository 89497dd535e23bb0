//go:build interop

package interop

import (
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestPrometheusTakesTheFleetsMetricsAndAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", "testdata/fleet-alerts-test.yml")

	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	h.CLI("token", "issue", `a "quoted" \ name °`)
	_, device := lab.Modbus(t)
	lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 50ms, points: {n: {holding: 0}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}}
`, device, h.Address, h.CLI("token", "issue", "lab"), ca.File).Start()
	var page string
	lab.Eventually(t, "a report", func() bool {
		_, page = lab.Fetch(t, "http://"+h.Metrics+"/metrics")
		return strings.Contains(page, `tidegate_hub_gateway_reading_age_seconds{gateway="lab"}`)
	})
	promtool(t, page, "check", "metrics")
}
