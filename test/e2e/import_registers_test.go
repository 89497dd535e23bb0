package e2e

import (
	"path/filepath"
	"testing"

	"tidegate/test/lab"
)

func TestImportedMapsReadTrueValues(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file      string
		first     uint16
		registers []uint16
		want      string
	}{
		{"unit-divides.csv", 10, []uint16{532, 0xFFF6, 5001, 7}, "bank_voltage 53.2"},
		{"bare-and-negative-scale.csv", 10, []uint16{2301, 98, 99, 1500}, "cos_phi 0.98 cos_phi_target 0.99 feed_power -1500"},
		{"high-and-low-rows.csv", 1, []uint16{3000, 0, 24500}, "string_power 2450"},
		{"weight-in-a-note.csv", 0, []uint16{0, 2301, 0, 1500, 1, 4464}, "Power 7000"},
		{"openpyxl.xlsx", 0, []uint16{0xFFF1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, "as_text -1.5"},
	} {
		device, url := lab.Modbus(t)
		device.Set(c.first, c.registers...)
		g := lab.NewGateway(t, "")
		path, err := filepath.Abs("../../importers/registers/testdata/" + c.file)
		lab.Must(t, err)
		importer := g.Command("import", "registers", path, "--addresses", "wire", "--table", "holding", "--name", "map")
		profile, err := importer.Output()
		lab.Must(t, err)
		g.Configure("%sdevices: {m: {profile: map, modbus: {url: %q, timeout: 20s}}}", profile, url)
		wantOutput(t, g, "read m", c.want)
	}
}
