package modbus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
)

func TestAGuestsWriteIsTurnedIntoWritesOfPoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, overTCP)
		d := s.open("retries: 0", `limit: {holding: 0, type: int16, scale: 0.1, round: 0, writable: true},
			wide: {holding: 1, type: uint32, writable: true}, fixed: {holding: 3},
			run: {holding: 4, bit: 1, writable: true}, word: {holding: 5, writable: true},
			alias: {holding: 5, bit: 0, writable: true},
			power: {holding: 6, exponent_from: sf, writable: true}, sf: {holding: 7, type: int16},
			mode: {holding: 8, enum: {0: stop, 1: auto}, writable: true}`)
		unit := s.unit(1)
		unit.Set(4, 0x8000)
		unit.Set(7, 0xFFFF)
		for _, c := range []struct {
			address  int
			contents []uint16
			want     string
			err      error
		}{
			{0, []uint16{0xFF27, 1, 2}, "[{limit -21.7 false} {wide 65538 false}]", nil},
			{4, []uint16{0x8002}, "[{run true false}]", nil},
			{5, []uint16{3}, "[{word 3 false} {alias true true}]", nil},
			{6, []uint16{15}, "[{power 1.5 false}]", nil},
			{8, []uint16{1}, "[{mode auto false}]", nil},
			{8, []uint16{2}, "", drivers.ErrInvalidValue},
			{1, []uint16{1}, "", drivers.ErrNotWritable},
			{2, []uint16{1}, "", drivers.ErrNotWritable},
			{1, []uint16{1, 2, 3}, "", drivers.ErrNotWritable},
			{4, []uint16{0x0002}, "", drivers.ErrNotWritable},
			{99, []uint16{1}, "", drivers.ErrNotWritable},
		} {
			writes, err := d.Interpret(t.Context(), Holding, c.address, c.contents)
			if !errors.Is(err, c.err) || err == nil && fmt.Sprint(writes) != c.want {
				t.Errorf("%v at %d gave %v, %v; want %s, %v", c.contents, c.address, writes, err, c.want, c.err)
			}
		}
	})
}

func TestGuestsTogetherTakeAtMostHalfOfABus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, overTCP)
		s.unit(1).OnRead = func() { time.Sleep(100 * time.Millisecond) }
		d := s.open("retries: 0", "a: {holding: 0}")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var guests sync.WaitGroup
		for range 16 {
			guests.Go(func() {
				for ctx.Err() == nil {
					_, _ = d.ReadAsGuest(ctx, Holding, 0, 1)
				}
			})
		}
		guests.Wait()
		if share := d.BusUse().Busy.Seconds() / 60; share < 0.45 || share > 0.51 {
			t.Errorf("guests had %.0f%% of the bus", 100*share)
		}
	})
}
