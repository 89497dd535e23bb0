package sunspec

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers/modbus"
	"tidegate/importers/convert"
)

func definition(t testing.TB, id int) *Definition {
	d, err := ReadDefinition(fmt.Sprintf("testdata/model_%d.json", id))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// addresses lists a profile's points as name@address, or gives the error.
func addresses(result *convert.Profile, err error) string {
	if err != nil {
		return err.Error()
	}
	var points []string
	for _, match := range regexp.MustCompile(`(\w+): \{holding: (\d+)`).FindAllStringSubmatch(string(result.YAML), -1) {
		points = append(points, match[1]+"@"+match[2])
	}
	return strings.Join(points, " ")
}

func wantParts(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in\n%s", part, got)
		}
	}
}

func TestAProfileRequiresItsHeaderAndMayLackAnyPoint(t *testing.T) {
	result, err := FromFiles([]*Definition{definition(t, 64001)}, []int{100}, nil, Options{Name: "m", Writable: true})
	if err != nil {
		t.Fatal(err)
	}
	want := strings.ReplaceAll(`profiles:
  m:
    points:
      # Model 64001
      model_64001: {holding: 100, valid: {min: 64001, max: 64001}, send: attribute, requires: [model_64001_length]}
      model_64001_length: {holding: 101, valid: {min: 11, max: 12}, send: never, requires: model_64001}
      W: {holding: 102, type: int16, exponent_from: W_SF, no_value: 0x8000, unit: W, ...
      W_SF: {holding: 103, type: int16, no_value: 0x8000, send: never, ...
      VA: {holding: 104, type: int16, exponent_from: VA_SF, no_value: 0x8000, ...
      VA_SF: {holding: 105, type: int16, no_value: 0x8000, send: never, ...
      WH: {holding: 106, type: uint32, scale: 0.1, no_value: 0, rising: true, ...
      Hz: {holding: 108, type: float32, ...
      Opt: {holding: 110, type: string, length: 4, send: attribute, poll: 10m, ...
      Conn: {holding: 112, no_value: 0xFFFF, enum: {0: "OFF", 1: LIVE}, writable: true, ...
`, "...", "optional: true, requires: model_64001}")
	if string(result.YAML) != want {
		t.Errorf("got\n%s", result.YAML)
	}
}

func TestEachCountIsGivenByItself(t *testing.T) {
	for repeats, want := range map[string]string{
		"NCrv=2,NPt=3":             "Crv_1_Pt_3_V@8 Crv_2_ActPt@9 Crv_2_Pt_1_V@10",
		"crv=3,64002.NPt=1":        "Crv_2_Pt_1_V@8 Crv_3_ActPt@9",
		"NPt=9,64002.NPt=1,NCrv=2": "Crv_2_Pt_1_V@8",
		"3":                        "pass --repeat NCrv=N,NPt=N",
		"3,4":                      "gives a count twice",
		"NCrv=2,NPt=3,NPts=3":      "NPts=3 is for no count",
		"NPt=-1":                   "--repeat takes counts",
		"NCrv=65535,NPt=65535":     "more than 20000",
	} {
		wantParts(t, addresses(FromFiles([]*Definition{definition(t, 64002)}, []int{0}, strings.Split(repeats, ","), Options{})),
			want)
	}
	wantParts(t, addresses(FromFiles([]*Definition{definition(t, 64003)}, []int{0}, []string{"2"}, Options{})), "input_2_A@5")
}

func TestWhatFollowsAMissingCountIsLeftOut(t *testing.T) {
	result, err := FromFiles([]*Definition{definition(t, 64002)}, []int{0}, []string{"NCrv=2"}, Options{})
	if got := addresses(result, err); !strings.HasSuffix(got, "V_SF@4 Crv_1_ActPt@5") {
		t.Fatal(got)
	}
	wantParts(t, strings.Join(result.Notes, "\n"), "--repeat NCrv=N,NPt=N")
}

func TestCountsAreRequiredToo(t *testing.T) {
	result, _ := FromFiles([]*Definition{definition(t, 64002)}, []int{0}, []string{"NCrv=2", "NPt=3"}, Options{})
	wantParts(t, string(result.YAML), "requires: [model_64002_length, NPt, NCrv]", "NPt: {holding: 2, valid: {min: 3, max: 3}")
}

func TestModelsThatOverlapAreRefused(t *testing.T) {
	both := []*Definition{definition(t, 64001), definition(t, 64003)}
	wantParts(t, addresses(FromFiles(both, []int{0, 12}, nil, Options{})), "overlaps model 64001")
	wantParts(t, addresses(FromFiles(both, []int{0, 13}, nil, Options{NameByAddress: true})), "W_2@2", "W_15@15")
	wantParts(t, addresses(FromFiles(both, []int{0}, nil, Options{})), "--base")
}

// deviceWith has the marker at base, and then the registers. Its other registers are 0.
func deviceWith(base int, registers ...[]uint16) modbus.RegisterReader {
	memory := make([]uint16, 1<<16)
	copy(memory[base:], slices.Concat([]uint16{0x5375, 0x6E53}, slices.Concat(registers...), []uint16{0xFFFF}))
	return func(address, count int) ([]uint16, error) { return memory[address : address+count], nil }
}

var (
	meter  = []uint16{64001, 11, 0x8000, 0, 5, 0x8000, 0, 0, 0x7FC0, 0, 0, 0, 1}
	curves = []uint16{64002, 9, 2, 2, 0, 1, 10, 11, 1, 20, 0xFFFF}
	inputs = []uint16{64003, 5, 7, 0, 1, 0, 2}
)

func fromDevice(t *testing.T, read modbus.RegisterReader, o Options, only ...int) (points, notes string) {
	library, err := OpenLibrary([]string{"testdata"})
	if err != nil {
		t.Fatal(err)
	}
	result, err := FromDevice(read, library, only, o)
	if err == nil {
		notes = strings.Join(result.Notes, "\n")
	}
	return addresses(result, err), notes
}

func TestADeviceGivesItsModelsTheirCountsAndWhatItImplements(t *testing.T) {
	points, notes := fromDevice(t, deviceWith(0, meter, []uint16{64999, 1, 0}, curves, inputs, inputs), Options{})
	const want = "model_64001@2 model_64001_length@3 W@4 W_SF@5 WH@8 Conn@14 " +
		"model_64002@18 model_64002_length@19 NPt@20 NCrv@21 V_SF@22 " +
		"Crv_1_ActPt@23 Crv_1_Pt_1_V@24 Crv_1_Pt_2_V@25 Crv_2_ActPt@26 Crv_2_Pt_1_V@27 " +
		"model_64003@29 model_64003_length@30 W_64003@31 input_1_A@32 input_2_A@34 " +
		"model_64003_2@36 model_64003_length_2@37 W_64003_2@38 input_1_A_64003@39 input_2_A_64003@41"
	if points != want {
		t.Errorf("got  %s\nwant %s", points, want)
	}
	wantParts(t, notes, "not implemented: VA, VA_SF, Hz, Opt", "without a value now: W, WH", "lack of a definition: model 64999")

	points, _ = fromDevice(t, deviceWith(0, meter, curves), Options{All: true}, 64001)
	if !strings.HasSuffix(points, "Hz@10 Opt@12 Conn@14") {
		t.Errorf("with all points of one model: %s", points)
	}
}

func TestEachBaseIsFound(t *testing.T) {
	for _, base := range []int{0, 40000, 50000} {
		points, _ := fromDevice(t, deviceWith(base, inputs), Options{})
		wantParts(t, points, fmt.Sprint("W@", base+4))
	}
	points, _ := fromDevice(t, deviceWith(7, inputs), Options{})
	wantParts(t, points, "no SunSpec marker")
}

func TestAModelThatDoesNotFitItsDefinitionIsLeftOut(t *testing.T) {
	for name, odd := range map[string][]uint16{
		"too short":          {64001, 2, 0, 0},
		"too long":           append([]uint16{64001, 13}, make([]uint16, 13)...),
		"counts that differ": {64002, 9, 1, 2, 0, 1, 10, 11, 1, 20, 21},
		"no count":           {64002, 3, 0xFFFF, 0xFFFF, 0},
		"half a group":       {64003, 2, 7, 0},
	} {
		points, notes := fromDevice(t, deviceWith(0, odd, inputs), Options{})
		if strings.Count(points, "@") != 5 || !strings.Contains(notes, "does not fit its definition") {
			t.Errorf("%s: %s\n%s", name, points, notes)
		}
	}
}

// FuzzDefinition checks that no definition brings the importer down. What it prints has passed the driver's checks.
func FuzzDefinition(f *testing.F) {
	for _, id := range []string{"64001", "64002", "64003"} {
		text, err := os.ReadFile("testdata/model_" + id + ".json")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	read := deviceWith(0, meter, curves, inputs)
	f.Fuzz(func(_ *testing.T, text []byte) {
		if d, err := parseDefinition(text); err == nil {
			_, _ = FromFiles([]*Definition{d}, []int{0}, []string{"2"}, Options{Writable: true})
			_, _ = FromDevice(read, &Library{files: map[uint16]*Definition{d.ID: d}}, nil, Options{})
		}
	})
}
