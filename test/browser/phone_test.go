//go:build system

package browser

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"tidegate/internal/link"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

func TestThreeHundredDevicesOnAPhone(t *testing.T) {
	var config strings.Builder
	config.WriteString("http: {listen: \"127.0.0.1:0\"}\nrules: {main: [{filter: r0 >= 0}]}\nprofiles:\n  room:\n    points:\n")
	for i := range 7 {
		fmt.Fprintf(&config, "      r%d: {holding: %d}\n", i, i)
	}
	config.WriteString("      Verdampfer: {holding: 7}\ndevices:\n")
	devices := make([]*modbussim.Device, 300)
	urls := make([]string, len(devices))
	for i := range devices {
		devices[i], urls[i] = lab.Modbus(t)
		fmt.Fprintf(&config, "  Kühlraum-%03d: {profile: room, poll: 2s, modbus: {url: %q, timeout: 2s}}\n", i, urls[i])
	}
	devices[120].Set(7, 4242)
	g := lab.NewGateway(t, "%s", config.String()).Start()
	b := open(t, g.Snapshot().Page)
	b.resize(phone)
	b.see("[data-stage=Devices] .figure", "300 of 300")

	t.Log("an update is light")
	size := run[[2]int](b, `(e => [e.encodedBodySize, e.decodedBodySize])(
		performance.getEntriesByType('resource').findLast(e => e.name.includes('view.json')))`)
	t.Logf("%d bytes on the wire for %d", size[0], size[1])
	if size[0] > 12_000 {
		t.Error("that is too many")
	}

	t.Log("a card turns red where it is, while others above it grow")
	const card = "[data-device=Kühlraum-150]"
	const top = `document.querySelector('` + card + `').getBoundingClientRect().top`
	run[bool](b, `(scrollBy(0, %s - 150), true)`, top)
	b.see(card, "r5")
	before := run[float64](b, top)
	devices[3].Silence(true)
	devices[150].Silence(true)
	b.see(card+".fault", "offline")
	b.see("[data-device=Kühlraum-003].fault", "offline")
	if after := run[float64](b, top); after < before-2 || after > before+2 {
		t.Errorf("the card moved from %v to %v", before, after)
	}

	t.Log("the search and the tabs stay in reach")
	b.await(`['#find', '#tabs'].map(s => document.querySelector(s).getBoundingClientRect()).every(r => r.top > 0 && r.top < 150)`)
	for _, c := range []struct {
		typed string
		want  int
	}{
		{"kuhl", 300}, {"Kühl m-120", 1}, {"KUEHL", 300}, {"nothing", 0}, {"verdampfer", 300},
		{strings.TrimPrefix(urls[42], "tcp://"), 1}, {"dampf raum-120", 1},
	} {
		b.fill("#find", c.typed)
		b.await(`document.querySelectorAll('.device').length == %d`, c.want)
	}
	b.see("[data-point=Verdampfer]", "4242")
	b.look("found")
	b.fill("#find", "Kühl 120")
	b.see("[data-device=Kühlraum-120]", "r0")
	b.fill("#find", "")
	b.press("#devices-heading", "In trouble")
	b.await(`document.querySelectorAll('.device').length == 2`)
	b.openTab("rules")
	b.await(`(r => r.top > 0 && r.bottom < innerHeight)(document.querySelector('.node').getBoundingClientRect())`)
}

func TestEveryTapCountsAndLongNamesFit(t *testing.T) {
	_, url := lab.Modbus(t)
	long := strings.Repeat("Rücklauftemperatur_", 5)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices:
  plant:
    modbus: {url: %q}
    points: {%s: {holding: 0, unit: °C}, b: {holding: 1}, c: {holding: 2}, d: {holding: 3}, e: {holding: 4},
      f: {holding: 5}, g: {holding: 6}, h: {holding: 7}}
`, url, long).Start()
	b := open(t, g.Snapshot().Page+"#devices")
	b.resize(phone)
	b.click(".point .name")
	b.see("dialog h2", long)
	b.look("long-name")
	b.press("dialog", "Close")
	b.press(".device", "All 8 points")
	b.see("[data-point=h]", "0")
	if run[bool](b, `[...document.querySelectorAll('.point, .point > .name')].some(e =>
		e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1)`) {
		t.Error("text spills out of its row")
	}
}

func TestAnAnswerThatWasHeldUpIsNotLive(t *testing.T) {
	device, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices: {tank: {modbus: {url: %q}, poll: 100ms, points: {level: {holding: 0}}}}
`, url).Start()
	tu := newTunnel(t, g.Snapshot().Page)
	b := open(t, tu.url)
	b.resize(phone)
	b.see("[data-point=level]", "0")
	tu.intercept("/view.json", func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		tu.forward.ServeHTTP(answer, r)
		link.Sleep(r.Context(), 7*time.Second)
		maps.Copy(w.Header(), answer.Header())
		_, _ = io.Copy(w, answer.Body)
	})
	b.see("#link", "not live")
	run[bool](b, `(new MutationObserver(() => window.claimed ||= link.innerText == 'live')
		.observe(link, {subtree: true, characterData: true, childList: true}), true)`)
	device.Set(0, 77)
	b.see("[data-point=level]", "77")
	if run[bool](b, `Boolean(window.claimed)`) {
		t.Error("an old answer was called live")
	}
	tu.mend()
	b.await(`link.innerText == 'live'`)
}

func TestAHiddenPageAsksNothingAndClaimsNothing(t *testing.T) {
	g := lab.NewGateway(t, `http: {listen: "127.0.0.1:0"}`).Start()
	b := open(t, g.Snapshot().Page)
	b.await(`document.title.includes('Working')`)
	// Headless Chromium never hides a tab by itself.
	const setHidden = `(Object.defineProperty(document, 'hidden', {value: %v, configurable: true}),
		document.dispatchEvent(new Event('visibilitychange')), performance.now())`
	hiddenAt := run[float64](b, setHidden, true)
	b.await(`performance.now() > %v + 7000`, hiddenAt)
	if title := run[string](b, `document.title`); title != "lab: Paused while hidden" {
		t.Errorf("the title is %q", title)
	}
	if run[bool](b, `performance.getEntriesByType('resource').some(e => e.initiatorType == 'fetch' && e.startTime > %v)`, hiddenAt) {
		t.Error("a hidden page went on asking")
	}
	run[float64](b, setHidden, false)
	b.await(`document.title.includes('Working')`)
}

func TestWrongPasswordsThroughASharedTunnelLeaveAViewerSignedIn(t *testing.T) {
	g := lab.NewGateway(t, `http: {listen: "127.0.0.1:0", password: %s}`, password).Start()
	page := g.Snapshot().Page
	b := open(t, signedIn(page))
	b.await(`link.innerText == 'live'`)
	lab.Eventually(t, "the address to be locked out", func() bool {
		code, _ := lab.Fetch(t, strings.Replace(page, "//", "//any:wrong@", 1))
		return code == http.StatusTooManyRequests
	})
	if code := run[int](b, `fetch(location.origin + '/view.json').then(answer => answer.status)`); code != http.StatusOK {
		t.Errorf("the viewer got %d", code)
	}
}
