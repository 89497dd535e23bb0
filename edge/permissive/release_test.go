//go:build !slim

package permissive_test

import (
	"errors"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/edge/config"
)

// newAirHandler has a fan with the given permissive, and a heater that needs the fan to be on.
func newAirHandler(t *testing.T, fan, release string) *plant {
	c, err := config.Parse("site.yaml", []byte(`
devices:
  panel:
    bacnet: {url: "udp://192.0.2.2", device: 1}
    points:
      frost:  {object: "binary-input:1"}
      fan:    {object: "binary-output:1", writable: true, priority: 10, permissive: {`+fan+`}}
      auto:   {releases: fan, writable: true, `+release+`}
      heater: {object: "binary-output:2", writable: true, priority: 10, permissive: {when: fan, safe: false}}`), config.Whole)
	if err != nil {
		t.Fatal(err)
	}
	p := newPlant(t, dryRun)
	p.config = c
	p.start()
	p.reads("panel", "fan", off)
	return p
}

func TestAReleaseOfWhatRunsIsAStop(t *testing.T) {
	p := newAirHandler(t, "min_on: 5m, min_off: 3m", "")
	p.allows("fan", on)
	p.refuses("auto", on, `point "fan" must stay on for 5m0s more`)
	if err := p.gate.Check("panel", p.config.Point("panel", "auto"), on); !errors.Is(err, drivers.ErrNotPermitted) {
		t.Errorf("a check gives %v", err)
	}
	p.pass(5 * time.Minute)
	p.reads("panel", "fan", on)
	p.allows("auto", on)
	p.refuses("fan", on, "must stay off for 3m0s more")
	p.refuses("heater", on, "it has not been read since it was written")
	p.crash()
	p.refuses("fan", on, "must stay off for 3m0s more")

	// The controller's own program has kept it running.
	p.pass(time.Second)
	p.reads("panel", "fan", on)
	p.allows("heater", on)
	p.allows("fan", on)
	p.allows("fan", off)
}

func TestAReleaseOfWhatRestsIsAStart(t *testing.T) {
	p := newAirHandler(t, "min_on: 5m, min_off: 3m, max_starts_per_hour: 2", "")
	p.allows("fan", on)
	p.pass(5 * time.Minute)
	p.allows("fan", off)
	p.refuses("auto", on, "must stay off for 3m0s more")
	p.pass(3 * time.Minute)
	p.allows("auto", on)
	p.refuses("fan", off, "must stay on for 5m0s more")

	// The controller's own program has left it off.
	p.pass(time.Millisecond)
	p.reads("panel", "fan", off)
	p.allows("fan", off)
	p.refuses("auto", on, "has had the 2 starts")
}

func TestAReleaseGoesByItsOwnCondition(t *testing.T) {
	p := newAirHandler(t, "when: '!frost', safe: false, min_on: 5m", "permissive: {when: frost, safe: []}")
	p.reads("panel", "frost", off)
	p.allows("fan", on)
	p.refuses("auto", on, "needs `frost`")
	p.reads("panel", "frost", on)
	p.allows("auto", on)
}

func TestAReleaseThatIsNotSentDoesNotCount(t *testing.T) {
	p := newAirHandler(t, "max_starts_per_hour: 1", "")
	if err := p.send("auto", on, func(func() error) error { return drivers.ErrRefused }); !errors.Is(err, drivers.ErrRefused) {
		t.Fatal(err)
	}
	p.allows("fan", on)
}
