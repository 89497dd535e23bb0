package onewire

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/drivers/checksum"
	"tidegate/drivers/drivertest"
)

// file is w1_slave for the first eight bytes of a scratchpad.
func file(digits string) string {
	pad, _ := hex.DecodeString(digits)
	crc, _ := checksum.Named("crc8-maxim")
	pad = crc.Append(pad, pad)
	return fmt.Sprintf("% x : crc=%02x YES\n% x t=0\n", pad, pad[8], pad)
}

// The temperatures are those of the datasheets' tables.
func TestScratchpads(t *testing.T) {
	for _, c := range []struct{ family, text, want string }{
		{"28", file("91014b467fff0f10"), "25.0625"},
		{"28", file("5eff4b467fff0210"), "-10.125"},
		{"28", file("90fc4b467fff1010"), "-55"},
		{"28", file("97014b461fff0f10"), "25"}, // at nine bits
		{"28", "50 05 4b 46 7f ff 0c 10 1c : crc=1c YES\n", "power-on value"},
		{"28", file("50054b467fff1010"), "85"},
		{"28", file("ff074b467fff0110"), "outside"},
		{"28", file("0000000000000000"), "only zeros"},
		{"28", strings.Replace(file("91014b467fff0f10"), "91", "92", 1), "bad CRC"},
		{"28", "", "did not answer"},
		{"10", file("32004b46ffff0b10"), "25.0625"},
		{"10", file("ffff4b46ffff0410"), "-0.5"},
		{"10", file("aa004b46ffff0c10"), "power-on value"},
	} {
		v, err := decode(c.family+"-000000000001", []byte(c.text))
		if got := fmt.Sprint(v, err); v.Good() && v.String() != c.want || !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestSensorsComeAndGo(t *testing.T) {
	const a, b = "28-00000000000a", "28-00000000000b"
	dir := t.TempDir()
	for _, id := range []string{a, b, "w1_bus_master1", "00-800000000000"} {
		_ = os.Mkdir(filepath.Join(dir, id), 0o700)
		_ = os.WriteFile(filepath.Join(dir, id, "w1_slave"), []byte(file("40014b467fff1010")), 0o600)
	}
	open := func(points string) *drivertest.Device {
		return drivertest.Open(t,
			drivertest.Parse(t, Driver, fmt.Sprintf("{onewire: {dir: %q}, points: {%s}}", dir, points)), drivertest.Host(t))
	}
	all := open("")
	named := open("f: {id: 28-00000000000A, scale: 1.8, offset: 32}")
	for _, step := range []struct{ remove, all, named string }{
		{"none", a + "=20 " + b + "=20", "f=68"},
		{a, a + "=! " + b + "=20", "error: " + a + " is not on the 1-Wire bus"},
	} {
		_ = os.RemoveAll(filepath.Join(dir, step.remove))
		if all.Now() != step.all || named.Now() != step.named {
			t.Errorf("got %q and %q, want %q and %q", all.Now(), named.Now(), step.all, step.named)
		}
	}
	drivertest.Refuses(t, Driver, map[string]string{"points: {t: {id: ../../../etc}}": "must be a thermometer's"})
}

func TestDoctorLooksAtTheBus(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "w1")
	check := Driver.Needs(drivertest.Parse(t, Driver, fmt.Sprintf("onewire: {dir: %q}", dir))).Checks[0]
	for _, step := range []struct{ want, thenAdd string }{
		{"there is no " + dir, "w1_bus_master1"},
		{"there is no thermometer on the 1-Wire bus", "28-00000000000a"},
		{"it has 1 thermometer", ""},
	} {
		found, err := check.Run(t.Context())
		if err != nil {
			found = err.Error()
		}
		if !strings.HasPrefix(found, step.want) {
			t.Errorf("got %q, want %q", found, step.want)
		}
		_ = os.MkdirAll(filepath.Join(dir, step.thenAdd), 0o700)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(file("91014b467fff0f10"))
	f.Fuzz(func(t *testing.T, text string) {
		if v, _ := decode("28", []byte(text)); v.Float() < -55 || v.Float() > 125 {
			t.Fatalf("got %v", v)
		}
	})
}

// BenchmarkRead leaves out the time that real sensors take to convert.
func BenchmarkRead(b *testing.B) {
	drivertest.AtSizes(b, 8, func(b *testing.B, n int) {
		dir := b.TempDir()
		for i := range n {
			sensor := filepath.Join(dir, fmt.Sprintf("28-%012x", i))
			_ = os.Mkdir(sensor, 0o700)
			_ = os.WriteFile(filepath.Join(sensor, "w1_slave"), []byte(file("91014b467fff0f10")), 0o600)
		}
		d := drivertest.Open(b, drivertest.Parse(b, Driver, fmt.Sprintf("onewire: {dir: %q}", dir)), drivertest.Host(b))
		for b.Loop() {
			d.MustRead(n)
		}
	})
}

func TestTheGatewayKnowsTheDefaultPoll(t *testing.T) {
	if d, _ := drivertest.Declare(Driver, "onewire: {}"); d.Poll != 10*time.Second {
		t.Errorf("values would go stale as if they came every %v", d.Poll)
	}
}
