//go:build system

package browser

import (
	"testing"

	"tidegate/test/lab"
)

// misdrawn lists the arrows that do not run from their own exit to their own target, or that share a line with another.
const misdrawn = `(arrows => arrows.filter(arrow => {
	const {from, relation, to} = arrow.dataset;
	const box = arrow.getBoundingClientRect();
	const [start, end] = arrow.matches('.up') ? [box.bottom, box.top] : [box.top, box.bottom];
	const touches = (y, selector) => (r => y > r.top && y < r.bottom && Math.abs(r.right - box.left) < 2)(
		document.querySelector(selector).getBoundingClientRect());
	const shared = arrows.filter(other => other != arrow).map(other => other.getBoundingClientRect())
		.some(r => Math.abs(r.right - box.right) < 3 && r.top < box.bottom && r.bottom > box.top);
	return shared || box.right > innerWidth || !touches(end, '[data-node="' + to + '"]') ||
		!touches(start, '.exit[data-from="' + from + '"][data-relation="' + relation + '"]');
}).map(arrow => JSON.stringify(arrow.dataset)))([...document.querySelectorAll('.arrow')])`

func TestTheGraphIsTrueAndShowsThePathTaken(t *testing.T) {
	device, url := lab.Modbus(t)
	device.Set(0, 20)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices: {room: {modbus: {url: %q}, poll: 100ms, points: {temp: {holding: 0}, zero: {holding: 1}}}}
rules:
  complain:
    - throttle: 1h
  main:
    - alarm: {type: hot, when: {warning: temp > 70, critical: temp > 85}}
      next: {active: a, cleared: b}
    - alarm: {type: cold, when: temp < 5}
    - compute: {ratio: 1 / zero}
      next: {failure: complain}
  a:
    - switch: {cold: temp < 18, warm: temp > 22}
      next: {cold: b, warm: complain, other: drop}
  b:
    - throttle: 1s
`, url).Start()
	b := open(t, g.Snapshot().Page+"#rules")
	const first, active, cleared = `[data-node="main.1"]`, `[data-relation=active]`, `[data-relation=cleared]`
	b.see(first, "warning when temp > 70, critical when temp > 85")
	b.see(`[data-node="main.3"]`, "failed")
	b.see(`.exit[data-from="main.1"]`+active, "not taken")

	device.Set(0, 90)
	b.see(first+".fault", "critical: 1 alarm active")
	b.see(".exit.taken"+active, "times, just now")
	b.await(`document.querySelector('.arrow.taken%s') && document.querySelector('.arrow%s:not(.taken)')`, active, cleared)
	b.lacks(`[data-node="main.2"]`, "active")
	for _, width := range []int64{phone, desktop} {
		b.resize(width)
		if arrows := run[int](b, `document.querySelectorAll('.arrow').length`); arrows != 5 {
			t.Errorf("there are %d arrows, want 5", arrows)
		}
		if wrong := run[[]string](b, "%s", misdrawn); len(wrong) > 0 {
			t.Errorf("at %d px these arrows mislead: %s", width, wrong)
		}
	}
	b.look("graph")

	device.Set(0, 20)
	b.see(`.exit.taken[data-from="main.1"]`+cleared, "1 time,")
	b.await(`!document.querySelector('.node.fault')`)
}
