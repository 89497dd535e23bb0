//go:build system

package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"tidegate/hub"
	"tidegate/hub/overview"
	"tidegate/hub/page"
	"tidegate/hub/rollout"
	"tidegate/internal/health"
	"tidegate/internal/web"
	"tidegate/test/lab"
)

func TestTheFleetPageFollowsARealGatewayAndHub(t *testing.T) {
	const markup = "<img src=x onerror=alert(1)>"
	ca := lab.NewAuthority(t)
	address := lab.FreeAddress(t)
	h := lab.NewHub(t, ca, "", "--page", address).Start()
	b := open(t, "http://"+address)
	b.see("#gateways", "There are no gateways yet")
	b.look("fleet-empty")

	t.Log("a gateway that waits for approval is counted until it has an answer")
	card := lab.NewGateway(t, `uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}}`,
		h.Address, h.CLI("enrol", "issue", "--count", "1"), ca.File).Start()
	b.see("#waiting", "1 gateway waits for approval")
	h.CLI("enrol", "reject", "--all")
	b.await(`document.getElementById('waiting').hidden`)
	lab.Must(t, card.Stop())

	token := h.CLI("token", "issue", "lab")
	const row = "[data-gateway=lab]"
	b.see(row, "never seen")
	device, url := lab.Modbus(t)
	config := func(poll string) string {
		return fmt.Sprintf(`
devices: {%q: {modbus: {url: %q, timeout: 200ms}, poll: %s, points: {n: {holding: 0}}}}
uplinks: {hub: {allow: [config], grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}}
`, markup, url, poll, h.Address, token, ca.File)
	}
	g := lab.NewGateway(t, "%s", config("200ms")).Start()
	b.see(row, "recent")

	t.Log("a roll-out reaches it, and a local edit is drift")
	template := filepath.Join(t.TempDir(), "site.yaml")
	lab.Must(t, os.WriteFile(template, []byte(config("150ms")), 0o600))
	h.CLI("rollout", "start", "--select", "all", "--template", template, "--trial", "4s")
	b.openTab("rollouts")
	b.see(`[data-rollout="1"]`, "1 current")
	g.Configure("%s", config("100ms"))
	lab.Must(t, g.Call("reload", nil, nil))
	b.see(`[data-rollout="1"]`, "1 drifted")
	b.openTab("gateways")
	b.see(row, "drift")
	if list := h.CLI("gateways"); !strings.Contains(list, " drift ") {
		t.Error(list)
	}
	if view := lab.PageOrNothing("http://" + address + "/view.json?gateway=lab"); strings.Contains(view, token) {
		t.Errorf("the template's secret is in %s", view)
	}

	t.Log("a device's name stays text, in the list and the detail")
	device.Silence(true)
	b.see(row, "Device "+markup+" has been offline")
	b.click(row + " .name")
	b.see("#detail", markup)
	b.see("#detail", "1 of 1")
	b.await(`document.images.length == 1 && document.title == 'Fleet: 1 at fault'`)

	t.Log("the health of a gateway that has gone is marked as old")
	g.Kill()
	b.see("#detail", "Offline for")
	b.see("#detail .old", markup)
	b.press("#detail", "Close")
	b.see(row+" .status", "offline")
	b.lacks(row, "1 of 1")

	t.Log("a page whose hub has gone says so, in the detail too")
	b.click(row + " .name")
	h.Kill()
	b.see("#detail", "No connection to the hub")
	b.await(`document.body.matches('.stale') && document.title == 'Fleet: Not live'`)
	h.Start()
	b.see("#link", "live")
	b.await(`!document.body.matches('.stale')`)
}

// madeUpFleet has 10,000 gateways, a few of them in each kind of trouble, and three roll-outs.
func madeUpFleet() *overview.Fleet {
	now := time.Now()
	sites := map[string]rollout.Standing{}
	list := make([]hub.Gateway, 10_000)
	for i := range list {
		g := &list[i]
		g.Name = fmt.Sprintf("%s-%04d", []string{"Kühlhaus", "plant", "pumpstation", "solar"}[i/2500], i)
		g.Labels = hub.Labels{"region": []string{"north", "south", "east"}[i%3], "tier": "prod"}
		g.Whereabouts = hub.Whereabouts{
			Online:  true,
			Since:   now.Add(-time.Duration(i+9) * time.Minute),
			Hub:     "hub-1-k3f9qa",
			Address: "192.0.2.7:40112",
			Version: "1.4.0",
		}
		g.Health = &hub.Health{Current: true, Reported: now.Add(-time.Minute), Report: health.Report{
			Verdict:       health.OK,
			LastReading:   now.Add(-time.Minute),
			Devices:       12,
			ConfigVersion: "9c41e07b",
			ConfigOrigin:  health.Remote,
		}}
		sites[g.Name] = rollout.Standing{State: "current", Config: 1}
	}
	trouble := func(i int, verdict health.Verdict, problem string) *hub.Health {
		h := list[i].Health
		h.Verdict = verdict
		h.Problem = problem
		h.Problems = 1
		return h
	}
	dead := trouble(120, health.Fault,
		"Device compressor-2 has been offline for 2h 14m: dial tcp 192.0.2.41:502: no route to host")
	dead.DevicesOffline = 2
	dead.Problems = 3
	full := trouble(5200, health.Fault, "The buffer is full, and its oldest messages are being dropped")
	full.Backlog = 1_204_311
	full.LastReading = now.Add(-3 * time.Hour)
	trouble(2600, health.Warning, "Alarm overheat is active on boiler (critical)").Alarms = 1
	trouble(2601, health.Warning, "A remote config is on trial, and may be rolled back").ConfigOrigin = health.Trial
	trouble(7700, health.Warning, "The clock is not set, so timestamps may be wrong").Current = false
	list[7700].Online = false
	list[7700].Health.Reported = list[7700].Since
	list[7700].Health.LastReading = list[7700].Since
	list[9000].Health = nil
	list[9999] = hub.Gateway{Name: "solar-with-a-name-that-goes-on-and-on-and-on-for-rather-longer-than-a-phone-is-wide"}
	delete(sites, "solar-9999")
	sites["plant-2601"] = rollout.Standing{State: "trying", Config: 3}
	sites["plant-2700"] = rollout.Standing{State: "failed", Config: 3, Reason: "rolled back: device boiler has not reported"}
	sites["plant-2800"] = rollout.Standing{State: "drift", Config: 1, Reason: "its local file was edited"}
	started := now.Add(-20 * time.Minute)
	return overview.Join(now, list, rollout.Overview{Sites: sites, Rollouts: []rollout.Summary{
		{
			ID: 3, Selection: "region=north", Template: "site.yaml", State: "running", Started: started,
			Stage: 2, Stages: 3, Total: 3334, Done: 1200, Trying: 400, Waiting: 1733, Failed: 1,
		},
		{
			ID: 2, Selection: "all", Version: "1.5.0", State: "halted", Reason: "4 of 10 gateways rolled back", Started: started,
			Stage: 1, Stages: 3, Total: 10_000, Done: 6, Waiting: 9990, Failed: 4,
		},
		{ID: 1, Selection: "all", Template: "site.yaml", State: "done", Started: started, Total: 10_000, Done: 9999, Drifted: 1},
	}})
}

func TestTenThousandGatewaysOnADesktopAndAPhone(t *testing.T) {
	fleet := madeUpFleet()
	var unreadable atomic.Bool
	server := httptest.NewServer(web.Guard(web.Access{}, page.Handler(func(context.Context) (*overview.Fleet, error) {
		if unreadable.Load() {
			return nil, errors.New("no leader")
		}
		return fleet, nil
	})))
	t.Cleanup(server.Close)
	b := open(t, server.URL)
	lists := func(first string, rows int) {
		t.Helper()
		b.await(`(r => r.length == %d && r[0].dataset.gateway == %q)(document.querySelectorAll('tbody tr'))`, rows, first)
	}

	t.Log("the worst come first, and an update is light")
	lists("Kühlhaus-0120", 50)
	b.see("[data-show=ok]", "9,993")
	b.see(`[data-rollout="3"]`, "1,200 current")
	b.see(`[data-rollout="2"]`, "4 of 10 gateways rolled back")
	size := run[int](b, `performance.getEntriesByType('resource').findLast(e => e.name.includes('view.json')).encodedBodySize`)
	if size > 6000 {
		t.Errorf("it takes %d bytes on the wire", size)
	}
	b.look("fleet")
	b.press(".pager", "Next")
	b.see(".pager", "51 to 100 of 10,000")

	t.Log("a count, a label and the search each narrow the list")
	b.click("[data-show=offline]")
	lists("solar-7700", 1)
	b.click("[data-show=all]")
	b.press("[data-gateway=pumpstation-5200]", "region=south")
	b.see("#gateways .heading", "3,333 OF 10,000")
	b.await(`document.querySelector('#find').value == 'region=south'`)
	b.fill("#find", "region=")
	b.see("#gateways", "cannot be a label's key or value")
	b.resize(phone)
	b.fill("#find", "kuehl 0120")
	lists("Kühlhaus-0120", 1)
	b.see("tbody", "2 of 12")

	t.Log("a detail has an address of its own, and Back leaves it")
	b.click("tbody tr")
	b.see("#detail", "And 2 more problems")
	b.see("#detail", "9c41e07b")
	b.look("fleet-detail")
	run[bool](b, `(history.back(), true)`)
	b.await(`!document.querySelector('#detail').open && document.querySelector('#find').value == 'kuehl 0120'`)
	run[bool](b, `(location.hash = '#gateways?gateway=solar-7700', true)`)
	b.see("#detail .old", "The clock is not set")
	b.lacks("#detail", "recent")
	b.look("fleet-detail-offline")
	b.do(chromedp.KeyEvent("\x1b"))
	b.await(`!document.querySelector('#detail').open && location.hash == '#gateways'`)

	t.Log("a roll-out leads to its gateways")
	b.openTab("rollouts")
	b.see(`[data-rollout="1"]`, "1 drifted")
	b.look("fleet-rollouts")
	b.press(`[data-rollout="3"]`, "Its gateways")
	lists("plant-2601", 2)
	b.see("[data-gateway=plant-2700]", "failed")

	t.Log("a hub that cannot read the fleet does not leave the page looking live")
	unreadable.Store(true)
	b.see("#lost", "no leader")
	b.await(`document.body.matches('.stale')`)
}
