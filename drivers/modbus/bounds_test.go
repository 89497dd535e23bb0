package modbus

import (
	"errors"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

func TestRoundingNeverTakesAWritePastItsBounds(t *testing.T) {
	points, _ := drivertest.Parse(t, Driver, `
modbus: {url: "tcp://127.0.0.1"}
points: {speed: {holding: 0, scale: 10, round: 0, writable: true, min: 12, max: 95}}`).Points()
	for value, want := range map[int64]error{12: drivers.ErrInvalidValue, 15: nil, 94: nil, 95: drivers.ErrInvalidValue} {
		if err := points[0].Admit(message.IntValue(value)); !errors.Is(err, want) {
			t.Errorf("writing %d: got %v, want %v", value, err, want)
		}
	}
}

func TestARenewalStopsIfANewScaleWouldTakeItPastItsBounds(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		d := s.open("",
			"limit: {holding: 0, exponent_from: sf, round: 0, writable: true, max: 95, renew: 5s}, sf: {holding: 1, type: int16}")
		d.start()
		d.wantWrite("limit", "95", nil)
		u.Set(1, 1)
		time.Sleep(time.Minute)
		if u.Writes() != 1 || len(d.taken("renewal_stopped")) != 1 {
			s.Errorf("%d writes left %d × 10 in the register", u.Writes(), u.Get(0))
		}
	}, overTCP)
}
