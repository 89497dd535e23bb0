//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/importers/convert"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// To check the published models, set SUNSPEC_MODELS to the json folder of github.com/sunspec/models.
func TestSunSpecImportsAgreeWithPymodbus(t *testing.T) {
	t.Parallel()
	models, err := filepath.Abs(cmp.Or(os.Getenv("SUNSPEC_MODELS"), "../../importers/sunspec/testdata"))
	lab.Must(t, err)
	for _, base := range []string{"0", "40000", "50000"} {
		t.Run(base, func(t *testing.T) {
			address := lab.FreeAddress(t)
			_, port, _ := net.SplitHostPort(address)
			path := filepath.Join(t.TempDir(), "expected.json")
			lab.Start(t, exec.Command("/usr/bin/python3", "testdata/pymodbus_sunspec.py", port, base, models, path))
			lab.AwaitPort(t, address)
			var expected map[string]map[string]message.Value
			data, err := os.ReadFile(path)
			lab.Must(t, err)
			lab.Must(t, json.Unmarshal(data, &expected))
			if len(expected) == 0 {
				t.Fatal("there are no models in", models)
			}
			points := 0
			for model, values := range expected {
				compareSunSpecModel(t, "tcp://"+address, models, model, values)
				points += len(values)
			}
			t.Logf("compared %d points of %d models", points, len(expected))
		})
	}
}

func compareSunSpecModel(t *testing.T, url, folder, model string, want map[string]message.Value) {
	g := lab.NewGateway(t, "")
	var notes strings.Builder
	importer := g.Command("import", "sunspec", url, folder, "--only", model, "--timeout", "20s")
	importer.Stderr = &notes
	profile, err := importer.Output()
	if err != nil {
		t.Errorf("model %s: %s", model, &notes)
		return
	}
	g.Configure("%sdevices: {pv: {profile: inverter, modbus: {url: %q, timeout: 20s}}}", profile, url)
	output, err := g.Command("read", "pv", "--json").Output()
	lab.Must(t, err)
	var got struct {
		Values map[string]message.Value
		Errors map[string]string
	}
	lab.Must(t, json.Unmarshal(output, &got))
	for name, value := range want {
		if read := got.Values[convert.Identifier(name)]; !read.Equal(value) {
			t.Errorf("model %s: %s is %v, want %v", model, name, read, value)
		}
	}
	const header = 2
	if len(got.Values) != len(want)+header || len(got.Errors) > 0 {
		t.Errorf("model %s: %d values, want %d; errors %v", model, len(got.Values)-header, len(want), got.Errors)
	}
}
