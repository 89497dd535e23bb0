package telegram

import (
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tidegate/internal/message"
)

// libmbusRecord is a record of a .norm.xml file.
type libmbusRecord struct {
	Function, Unit, Quantity, Value string
	StorageNumber, Tariff, Device   int
}

type libmbusFrame struct {
	ID           string          `xml:"SlaveInformation>Id"`
	Manufacturer string          `xml:"SlaveInformation>Manufacturer"`
	Records      []libmbusRecord `xml:"DataRecord"`
}

// TestSamplesGiveTheValuesOfLibmbus needs MBUS_SAMPLES to name a folder like test/test-frames of libmbus.
func TestSamplesGiveTheValuesOfLibmbus(t *testing.T) {
	dir := os.Getenv("MBUS_SAMPLES")
	if dir == "" {
		t.Skip("MBUS_SAMPLES is not set")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.hex"))
	if len(files) == 0 {
		t.Fatalf("%s has no .hex files", dir)
	}
	agreed := 0
	for _, file := range files {
		agreed += checkSample(t, strings.TrimSuffix(file, ".hex"))
	}
	t.Logf("%d records of %d frames agree", agreed, len(files))
}

func checkSample(t *testing.T, path string) (agreed int) {
	sample := filepath.Base(path)
	got, err := Decode(fromHex(t, readFile(t, path+".hex")))
	want := readLibmbus(t, path+".norm.xml")
	if err != nil || len(got.Records) != len(want.Records) {
		t.Errorf("%s: %d records and error %v, want %d", sample, len(got.Records), err, len(want.Records))
		return 0
	}
	if strings.TrimLeft(got.Identity.ID(), "0") != strings.TrimLeft(want.ID, "0") ||
		got.Identity.Manufacturer() != strings.TrimPrefix(want.Manufacturer, "@@@") {
		t.Errorf("%s: from %v, want %s %s", sample, got.Identity, want.ID, want.Manufacturer)
	}
	for i, record := range got.Records {
		theirs := want.Records[i]
		same := theirs.sameValue(record.Value) && theirs.sameMeaning(record.Name)
		right, differs := differences[fmt.Sprint(sample, " ", i)]
		switch {
		case theirs.Function == "Value during error state":
			t.Logf("%s %d: error state, which libmbus gives as %s", sample, i, theirs.Value)
			if record.Value.Kind() != message.Bad {
				t.Errorf("%s %d: got %s in an error state", sample, i, show(record))
			}
		case differs && (same || show(record) != right):
			t.Errorf("%s %d: got %s, want %s, unlike libmbus", sample, i, show(record), right)
		case !differs && !same:
			t.Errorf("%s %d: got %s, libmbus has %+v", sample, i, show(record), theirs)
		case same:
			agreed++
		}
	}
	return agreed
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func readLibmbus(t *testing.T, path string) (frame libmbusFrame) {
	decoder := xml.NewDecoder(strings.NewReader(readFile(t, path)))
	// The files declare ISO 8859-1, and hold UTF-8.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	if err := decoder.Decode(&frame); err != nil {
		t.Fatal(path, err)
	}
	frame.Records = slices.DeleteFunc(frame.Records, func(r libmbusRecord) bool { return r.isMakerData() && r.Value == "" })
	return frame
}

func (r libmbusRecord) isMakerData() bool {
	return r.Function == "Manufacturer specific" || r.Function == "More records follow"
}

func (r libmbusRecord) sameValue(v message.Value) bool {
	if !v.IsNumber() {
		want := strings.TrimSuffix(strings.TrimSpace(r.Value), "Z")
		return v.Good() && (v.Text() == want || v.Text() == strings.ReplaceAll(want, " ", ""))
	}
	want, err := strconv.ParseFloat(r.Value, 64)
	switch r.Unit { // libmbus leaves the counters of a fixed telegram in the meter's units
	case "kWh":
		want *= 1000
	case "l":
		want /= 1000
	}
	// It prints six decimals, and among them the noise of a float32.
	tolerance := 5.1e-7
	if want != math.Trunc(want) && math.Abs(want) > 1 {
		tolerance += 6e-8 * math.Abs(want)
	}
	return err == nil && math.Abs(v.Float()-want) <= tolerance
}

func (r libmbusRecord) sameMeaning(name string) bool {
	if r.isMakerData() {
		return name == "maker_data"
	}
	place := map[string]string{"Maximum value": "_max", "Minimum value": "_min"}[r.Function]
	for i, number := range []int{r.StorageNumber, r.Tariff, r.Device} {
		if number != 0 {
			place += fmt.Sprint([]string{"_storage", "_tariff", "_subunit"}[i], number)
		}
	}
	quantity, renamed := map[string]string{
		"Time point (date)": "date", "Time point (date & time)": "time", "H.C.A.": "heat_cost_units",
		"Fabrication No": "fabrication_number", "(Enhanced) Identification": "identification", "Model / Version": "model",
		"Parameter set identification": "parameter_set", "Manufacturer specific": "raw", "Reserved": "raw",
	}[r.Quantity]
	if !renamed && r.Unit == "-" {
		quantity = "custom_" + nameOf(r.Quantity)
	} else if !renamed {
		quantity = strings.ReplaceAll(strings.ToLower(r.Quantity), " ", "_")
	}
	unit := strings.NewReplacer("^3", "³", "-", "", "Units for H.C.A.", "", "Reserved", "", "kWh", "Wh").Replace(r.Unit)
	if r.Unit == "l" {
		unit = "m³"
	}
	rest, placed := strings.CutSuffix(name, place)
	misplaced := slices.ContainsFunc([]string{"_max", "_min", "_storage", "_tariff", "_subunit"}, func(word string) bool {
		return strings.Contains(rest, word)
	})
	return placed && !misplaced && strings.HasPrefix(name, quantity) && Unit(name) == unit
}
