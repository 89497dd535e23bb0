package e2e

import (
	"fmt"
	"testing"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestTheDashboardsStatisticsDoNotProveANewAddress(t *testing.T) {
	t.Parallel()
	const site = `uplinks: {tb: {allow: [config], thingsboard: {url: "mqtt://%s", token: tok, statistics: 1s, client_id: %s}}}`
	server, address := startThingsBoard(t, tbsim.Options{})
	g := lab.NewGateway(t, site, address, "old").Start()
	tbAwait(t, server, "", "Version", `"3.8.3"`)
	params := map[string]any{"yaml": fmt.Sprintf(site, address, "new"), "new_address": true, "trial_seconds": 6, "tag": "a"}
	lab.Must(t, g.Call("config.set", params, nil))
	awaitCLI(t, g, "call versions", 0, `"state":"(accepted|rolled_back)"`)
	wantOutput(t, g, "call versions", "no command reached uplink tb")
}
