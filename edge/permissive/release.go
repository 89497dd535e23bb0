package permissive

import (
	"context"

	"tidegate/drivers"
	"tidegate/rules/formula"
)

// newRelease is what a release does to the point that it releases.
func newRelease(device string, released *drivers.Point) *write {
	return &write{Point: formula.Point{Device: device, Name: released.Name}, point: released, isRelease: true}
}

// releasing returns a sender that also passes the gate as a write to the released point.
func (g *Gate) releasing(ctx context.Context, release *write, send sender) sender {
	if !release.point.Permissive.LimitsSwitching() && !g.site.Load().reads(release.Name) {
		return send
	}
	return func(recheck func() error) error {
		return g.write(ctx, release, func(func() error) error { return send(recheck) })
	}
}

// checkRelease takes a release as a stop of what runs, and otherwise as a start. It need not meet the released
// point's condition, since losing that is often the reason to release. The point that releases has a condition of its own.
func (g *Gate) checkRelease(w *write) error {
	if !w.point.Permissive.LimitsSwitching() {
		return nil
	}
	c := g.cycleOf(w.Point, w.point)
	g.observe(c)
	if c.position != on {
		return c.mayStart(w, g.env.Now().Mono)
	}
	if g.checkWhen(&write{Point: w.Point, point: w.point, value: stopped(w.point)}) != nil {
		return nil
	}
	return c.mayStop(w, g.env.Now().Mono)
}
