//go:build system

package browser

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

const plant = `
http: {listen: "127.0.0.1:0"}
devices:
  boiler:
    modbus: {url: %q}
    poll: 250ms
    points:
      temp:     {holding: 0, scale: 0.1, unit: °C}
      return:   {holding: 1, scale: 0.1, unit: °C}
      pressure: {holding: 2, scale: 0.01, unit: bar}
      burner:   {coil: 0, writable: true}
  main-meter:
    modbus: {url: %q}
    poll: 50ms
    points:
      power:     {holding: 0, scale: 0.01, unit: kW}
      voltage:   {holding: 1, scale: 0.1, unit: V}
      current:   {holding: 2, scale: 0.1, unit: A}
      frequency: {holding: 3, scale: 0.01, unit: Hz}
  well-pump:
    modbus: {url: %q, timeout: 500ms}
    poll: 1s
    points:
      flow:  {holding: 0, scale: 0.1, unit: m³/h}
      level: {holding: 1, scale: 0.01, unit: m}
rules:
  main:
    - filter: temp > 0
      for: [boiler]
    - compute: {rise: temp - return}
      for: [boiler]
    - alarm: {type: overheat, when: temp > 85, clear: temp < 80, severity: critical}
      for: [boiler]
      next: {active: cut-burner}
    - compute: {kva: voltage * current / 1000}
      for: [main-meter]
  cut-burner:
    - write: {point: burner, value: false}
uplinks:
  cloud: {mqtt: {url: "mqtt://%s"}}
`

// wander keeps each of a device's first registers moving around a level, unless that has been changed.
func wander(device *modbussim.Device, levels ...int32) []atomic.Int32 {
	held := make([]atomic.Int32, len(levels))
	began := time.Now()
	device.OnRead = func() {
		for i, level := range levels {
			phase := time.Since(began).Seconds()/float64(4+3*i) + float64(level)
			value := float64(level) * (1 + 0.01*math.Sin(phase) + 0.004*rand.Float64())
			if fixed := held[i].Load(); fixed != 0 {
				value = float64(fixed)
			}
			device.Set(uint16(i), uint16(value))
		}
	}
	return held
}

func TestThePageFollowsThePlant(t *testing.T) {
	boiler, boilerURL := lab.Modbus(t)
	meter, meterURL := lab.Modbus(t)
	pump, pumpURL := lab.Modbus(t)
	temp := &wander(boiler, 712, 584, 182)[0]
	wander(meter, 1240, 2304, 538, 4990)
	wander(pump, 146, 812)
	boiler.SetBit(0, true)
	slow := newThrottle(t, lab.Broker(t))
	link := lab.Relay(t, slow.address)
	g := lab.NewGateway(t, plant, boilerURL, meterURL, pumpURL, link.Address()).Start()
	b := open(t, g.Snapshot().Page)

	b.see("#verdict", "Everything is working")
	b.see("#link", "live")
	b.await(`document.querySelector('[data-point=temp] .trace')`)
	if *screenshots != "" {
		time.Sleep(20 * time.Second)
	}
	b.look("working")

	t.Log("a value changes")
	temp.Store(734)
	b.see("[data-point=temp] .value", "73.4°C")
	temp.Store(751)
	b.see("[data-point=temp] .value", "75.1°C")
	b.click("[data-point=pressure] .name")
	b.see("dialog", "in the last")
	if b.text("#change") != "" {
		t.Error("a read-only page offers a change")
	}
	b.press("dialog", "Close")

	t.Log("the link and a device fail")
	link.Cut(true)
	b.see("#verdict", "Uplink cloud has been down")
	pump.Silence(true)
	b.see("[data-device=well-pump] .badge", "offline")
	b.see("#verdict", "Device well-pump has been offline")
	b.see("[data-point=flow] .value", "stale")

	t.Log("an alarm fires")
	temp.Store(873)
	b.see("[data-panel=Alarms]", "overheat")
	b.see("[data-panel=Alarms]", "critical")
	b.see("[data-panel=Alarms]", "temp = 87.3")
	b.see("[data-point=burner] .value", "false")
	b.see("#verdict h2", "1 critical alarm and 2 faults")
	b.see("[data-device=boiler].fault", "Alarm overheat: critical")
	if strings.Contains(b.text("[data-panel=Alarms]"), "Acknowledge") {
		t.Error("a read-only page offers to acknowledge")
	}
	const backlog = `parseInt(document.querySelector('[data-stage=Buffer] .figure').innerText.replaceAll(',', ''))`
	b.await(backlog + ` > 200`)
	b.look("outage")

	t.Log("the backlog drains")
	slow.limit(12_000)
	link.Cut(false)
	b.see("[data-panel=Uplinks]", "Catching up")
	b.await(`document.querySelector('.drain .meter')?.ariaValueNow > 0`)
	b.look("draining")
	slow.limit(math.MaxInt32)
	b.await(backlog + ` < 50 && !document.querySelector('.drain')`)

	t.Log("all recovers")
	pump.Silence(false)
	temp.Store(700)
	b.see("#verdict", "Everything is working")
	foreign := run[[]string](b,
		`performance.getEntriesByType('resource').map(e => e.name).filter(url => !url.startsWith(location.origin))`)
	if len(foreign) > 0 {
		t.Errorf("the page loaded %q", foreign)
	}
	if run[bool](b, `performance.getEntriesByType('resource').some(e => /uplot|chart|trend/.test(e.name))`) {
		t.Error("the charts were loaded with no trend open")
	}
	b.openTab("trends")
	b.see("#trends", "keeps no history")
}

func TestThePageShowsThatItsConnectionIsLost(t *testing.T) {
	g := lab.NewGateway(t, `http: {listen: %q, password: "pass word"}`, lab.FreeAddress(t)).Start()
	b := open(t, strings.Replace(g.Snapshot().Page, "//", "//any:pass%20word@", 1))
	b.see("#verdict", "No device is configured")

	lab.Must(t, g.Stop())
	b.see("#lost", "No connection to the gateway")
	b.see("#link", "not live")
	b.look("lost")
	g.Start()
	b.await(`lost.hidden && !document.body.classList.contains('stale')`)

	// A frozen gateway, like a dead link, gives no error to notice.
	g.Signal(syscall.SIGSTOP)
	b.see("#lost", "is not answering")
	g.Signal(syscall.SIGCONT)
	b.await(`lost.hidden`)

	background := `getComputedStyle(document.body).backgroundColor`
	was := run[string](b, "%s", background)
	b.click("#theme")
	b.await("%s != %q", background, was)
}

func TestNamesStayTextAndNumbersExact(t *testing.T) {
	device, url := lab.Modbus(t)
	device.Set(0, 0xFFFF, 0xFFFF, 0xFFFF, 0xFFFF)
	const name, point = `<img src=x onerror="alert(1)">&amp;`, `</span><b id=injected>`
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices:
  %q: {modbus: {url: %q}, points: {%q: {holding: 0, type: uint64, unit: "<i>"}, %s: {holding: 4},
    nan: {holding: 0, type: float32}}}
`, name, url, point, strings.Repeat("long", 50)).Start()
	b := open(t, g.Snapshot().Page)
	b.see(".device h3", name)
	b.see(".point .name", point)
	b.see(".point .value", "18446744073709551615<i>")
	b.see("[data-point=nan]", "not a finite number")
	if run[bool](b, `Boolean(document.querySelector('main img, #injected'))`) {
		t.Error("a name became markup")
	}
	b.look("names")
}

// The figures are for reading, since the time that a frame takes depends on the machine.
func TestALargeSiteDrawsOnlyWhatIsInView(t *testing.T) {
	var config strings.Builder
	config.WriteString("http: {listen: \"127.0.0.1:0\"}\nprofiles:\n  meter:\n    points:\n")
	for i := range 100 {
		fmt.Fprintf(&config, "      r%d: {holding: %d, unit: V}\n", i, i)
	}
	config.WriteString("devices:\n")
	var last *modbussim.Device
	for i := range 200 {
		device, url := lab.Modbus(t)
		wander(device, 1000, 2000, 3000, 4000, 5000, 6000)
		fmt.Fprintf(&config, "  meter-%03d: {profile: meter, modbus: {url: %q, timeout: 30s}}\n", i, url)
		last = device
	}
	g := lab.NewGateway(t, "%suplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}", config.String(), lab.Broker(t)).Start()
	b := open(t, g.Snapshot().Page)
	b.see("[data-stage=Devices]", "20,000 points")
	b.see("[data-stage=Devices] .figure", "200 of 200")

	last.Set(99, 4242)
	b.do(chromedp.ScrollIntoView(chromedp.CSS("[data-device=meter-199]")))
	b.see("[data-device=meter-199] [data-point=r5]", "V")
	b.click("[data-device=meter-199] .foot button")
	b.see("[data-device=meter-199] [data-point=r99] .value", "4242")
	b.await(`document.querySelector('[data-device=meter-199] [data-point=r99] .trace')`)
	if drawn := run[int](b, `document.querySelectorAll('.point').length`); drawn > 400 {
		t.Errorf("%d points are drawn for one screen", drawn)
	}
	t.Log(run[string](b, `new Promise(done => {
		const gaps = [];
		let before = performance.now();
		requestAnimationFrame(function frame() {
			const now = performance.now();
			gaps.push(now - before);
			before = now;
			if (gaps.reduce((a, b) => a + b) < 5000) return requestAnimationFrame(frame);
			gaps.sort((a, b) => a - b);
			const answer = performance.getEntriesByType('resource').at(-1);
			done('frames over 5 s of updates: median ' + gaps[gaps.length >> 1].toFixed(0) +
				' ms, longest ' + gaps.at(-1).toFixed(0) +
				' ms; the last update was ' + answer.encodedBodySize + ' bytes in ' + answer.duration.toFixed(0) + ' ms');
		});
	})`))

	b.do(chromedp.SendKeys(chromedp.CSS("#find"), "r-19"))
	b.await(`document.querySelectorAll('.device').length == 10`)
	b.look("large")
}
