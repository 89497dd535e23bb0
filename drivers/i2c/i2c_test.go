package i2c

import (
	"errors"
	"strings"
	"testing"

	"periph.io/x/conn/v3/i2c"
	"periph.io/x/conn/v3/i2c/i2ctest"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

type opening struct{ i2c.Bus }

func (opening) Close() error { return nil }

// play opens a device on a bus that expects exactly these transfers, and fails any other.
func play(t *testing.T, s drivers.Spec, transfers ...i2ctest.IO) *drivertest.Device {
	bus := &i2ctest.Playback{Ops: transfers, DontPanic: true}
	s.(*spec).open = func(int) (i2c.BusCloser, error) { return &opening{bus}, nil }
	t.Cleanup(func() {
		if err := bus.Close(); err != nil {
			t.Error(err)
		}
	})
	return drivertest.Open(t, s, drivertest.Host(t))
}

func tx(address uint16, write, read string) i2ctest.IO {
	return i2ctest.IO{Addr: address, W: []byte(write), R: []byte(read)}
}

func exampleProfile(t *testing.T, name string) drivers.Spec {
	data, err := conf.ReadFile("../../packaging/examples/i2c.yaml")
	doc := conf.Parse("i2c.yaml", data)
	profile := doc.Root().Get("profiles").Get(name)
	s := parse(&drivers.Declaration{At: profile, Settings: profile.Get("i2c"), Points: profile.Get("points")})
	if err = errors.Join(err, doc.Err()); err != nil {
		t.Fatal(err)
	}
	return s
}

// 0x92 is the datasheet's CRC of 0xBEEF.
func TestTheSHT3xProfile(t *testing.T) {
	measure := tx(0x44, "\x24\x00", "")
	d := play(t, exampleProfile(t, "sht3x"), measure, tx(0x44, "", "\x66\x66\x93\xff\xff\xac"),
		measure, tx(0x44, "", "\xbe\xef\x92\xbe\xee\x92"))
	if got := d.Now(); got != "temp=25 humidity=100" {
		t.Error(got)
	}
	if got := d.Now(); !strings.HasPrefix(got, "temp=85.523") || !strings.HasSuffix(got, "humidity=!") {
		t.Error(got)
	}
}

func TestTheINA219Profile(t *testing.T) {
	d := play(t, exampleProfile(t, "ina219"), tx(0x40, "\x01", "\xf0\x60"), tx(0x40, "\x02", "\x5d\x9a"))
	if got := d.Now(); got != "current=-0.4 voltage=11.98" {
		t.Error(got)
	}
}

func TestWritesKeepOtherBitsAndSetupFollowsAFailure(t *testing.T) {
	s := drivertest.Parse(t, Driver, `
i2c: {address: 0x20, setup: [{write: [0x00, 0xF0]}]}
points:
  relay: {register: 0x14, type: uint8, bit: 1, writable: true}
  all:   {register: 0x14, type: uint8, writable: true}`)
	setup := tx(0x20, "\x00\xf0", "")
	d := play(t, s, setup, tx(0x20, "\x14", "\x05"), tx(0x20, "\x14\x07", ""), setup, tx(0x20, "\x14", "\x07"))
	if err := d.Write(t.Context(), "all", message.IntValue(256)); !errors.Is(err, drivers.ErrInvalidValue) {
		t.Errorf("writing 256 gave %v", err)
	}
	d.RefusesOverdue("all", message.IntValue(1))
	if err := d.Write(t.Context(), "relay", message.BoolValue(true)); err != nil {
		t.Error(err)
	}
	if err := d.Write(t.Context(), "all", message.IntValue(0)); !errors.Is(err, drivers.ErrOutcomeUnknown) {
		t.Errorf("a write that failed on the bus gave %v", err)
	}
	if got := d.Now(); got != "relay=true all=7" {
		t.Error(got)
	}
}

func TestAMissingBusIsOffline(t *testing.T) {
	d := drivertest.Open(t, drivertest.Parse(t, Driver, "{i2c: {bus: 1023, address: 0x48}, points: {t: {}}}"),
		drivertest.Host(t)).Start()
	d.Expect("offline")
	if got := d.Feed.Status().LastError; !strings.Contains(got, "no /dev/i2c-1023") {
		t.Error(got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		"{i2c: {address: 0x90}, points: {t: {}}}":                       "from 0x08 to 0x77",
		"{i2c: {address: 0x48}}":                                        "needs `points`",
		"{i2c: {address: 0x48}, points: {t: {register: 0x2400}}}":       "not a byte",
		"{i2c: {address: 0x20}, points: {t: {bit: 0, writable: true}}}": "only be written in a `register`",
	})
}

func TestAFailedTransferSaysWhatToCheck(t *testing.T) {
	d := play(t, drivertest.Parse(t, Driver, "{i2c: {address: 0x48}, points: {t: {}}}"))
	_, err := d.Read(t.Context())
	cause, advice := hint.ForDevice(err)
	if !strings.Contains(cause, "0x48 on bus 1") || !strings.Contains(advice, "the wiring and the address") {
		t.Errorf("got %q, with the advice %q", cause, advice)
	}
}
