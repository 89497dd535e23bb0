package formula

import (
	"slices"
	"strings"
	"testing"

	"tidegate/internal/message"
)

func TestAnExpressionReadsPointsOfNamedDevices(t *testing.T) {
	site := map[Point]message.Value{
		{"tank", "level"}:         message.DecimalValue(215, 1),
		{"boiler-1", "flow temp"}: message.BadValue("the device is offline"),
		{"station", "mode"}:       message.TextValue("auto"),
	}
	for source, want := range map[string]string{
		`$devices.tank.level + $devices.tank.level / 10`:             "23.65",
		`$devices.station.mode == "auto" && $devices.tank.level > 9`: "true",
		`$devices["boiler-1"]["flow temp"] > 1`:                      "`flow temp` of `boiler-1` is bad: the device is offline",
		`$devices["boiler-1"]["flow temp"] ?? 7`:                     "7",
		`good($devices["boiler-1"]["flow temp"])`:                    "false",
		`$devices.tank.volume`:                                       "`volume` of `tank` is bad: there is no value",
	} {
		f, err := Compile(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		scope := Scope{Message: message.NewEvent(message.Telemetry, "d", message.Normal)}
		for _, p := range f.Points {
			scope.Points = append(scope.Points, site[p])
		}
		v, err := new(Machine).Eval(f, scope)
		got := v.String()
		if err != nil {
			got = err.Error()
		}
		if got != want || len(f.Names) > 0 {
			t.Errorf("%s gave %s and reads %q of the message, want %s", source, got, f.Names, want)
		}
	}
}

func TestAComparisonWithAnotherDevicesPointIsListed(t *testing.T) {
	f, err := Compile(`$devices.station.mode in ["auto"]`)
	if err != nil || !slices.Equal(f.Matches, []Match{{Device: "station", Name: "mode", Text: "auto"}}) {
		t.Errorf("got %v, %v", f, err)
	}
}

func TestAReferenceNeedsAFixedDeviceAndPoint(t *testing.T) {
	for _, source := range []string{`$devices`, `$devices.tank > 1`, `$devices[name].level`, `$devices.tank[name]`} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), "needs a device and a point") {
			t.Errorf("%s: got %v", source, err)
		}
	}
}
