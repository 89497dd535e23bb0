package i2c

import (
	"fmt"
	"testing"

	"periph.io/x/conn/v3/i2c"

	"tidegate/drivers/drivertest"
)

// instant is a bus whose transfers take no time and read zeros.
type instant struct{ i2c.Bus }

func (instant) Tx(uint16, []byte, []byte) error { return nil }

func BenchmarkRead(b *testing.B) {
	drivertest.AtSizes(b, 10, func(b *testing.B, n int) {
		points := drivertest.Points(n, func(i int) string {
			return fmt.Sprintf("register: %d, type: int16, scale: 0.01, checksum: crc8", i)
		})
		s := drivertest.Parse(b, Driver, "{i2c: {address: 0x40}, points: {"+points+"}}").(*spec)
		s.open = func(int) (i2c.BusCloser, error) { return &opening{instant{}}, nil }
		d := drivertest.Open(b, s, drivertest.Host(b))
		for b.Loop() {
			d.MustRead(n)
		}
	})
}
