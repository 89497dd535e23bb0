package registers

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
)

var holding = Options{Addresses: "wire", Table: "holding"}

// outcome is some rows, the points that they give, and a part of the report or the question.
type outcome struct{ rows, points, report string }

func wantOutcomes(t *testing.T, header string, o Options, outcomes []outcome) {
	t.Helper()
	for _, c := range outcomes {
		points, report := imported(header+"\n"+c.rows, o)
		if points != c.points || !strings.Contains(report, c.report) {
			t.Errorf("%s\ngave %q and %q\nwant %q and %q", c.rows, points, report, c.points, c.report)
		}
	}
}

func TestVendorsWaysOfStatingAScale(t *testing.T) {
	for file, want := range map[string]string{
		"unit-divides.csv": `bank_voltage: {holding: 10, divide: 10, unit: "V DC"}
bank_current: {holding: 11, type: int16, divide: 10, unit: "A DC"}
mains_frequency: {holding: 12, divide: 100, unit: Hz}
load_power: {holding: 13, unit: W}`,
		"bare-and-negative-scale.csv": `line_voltage: {holding: 10, scale: 0.1, unit: V}
cos_phi: {holding: 11, type: int16, scale: 0.01}
cos_phi_target: {holding: 12, type: int16, scale: 0.01}
feed_power: {holding: 13, type: int16, scale: -1, unit: W}`,
		"high-and-low-rows.csv": `string_voltage: {holding: 1, scale: 0.1, unit: V}
string_power: {holding: 2, type: uint32, scale: 0.1, unit: W}`,
		"weight-in-a-note.csv": `phase_voltage: {holding: 0, type: int32, divide: 10, unit: Volt}
phase_current: {holding: 2, type: int32, divide: 1000, unit: Ampere}
Power: {holding: 4, type: int32, divide: 10, unit: Watt}`,
	} {
		if got, report := imported(readTestdata(t, file), holding); got != want {
			t.Errorf("%s gave:\n%s\n%s", file, got, report)
		}
	}
}

func TestAScaleOrSignWithoutDigits(t *testing.T) {
	const header = "name;address;type;unit;notes"
	for _, note := range []string{
		"half degrees", "sign is inverted", "ten times the actual value", "Q8 fixed point", "format XXX.X", "unit is mV",
		"in millivolts", "divide by ten", "zehnfacher Wert",
	} {
		wantOutcomes(t, header, holding,
			[]outcome{{"a;0;u16;V;" + note, "a: {holding: 0, unit: V}", "not applied to `a`: `" + note}})
	}
	wantOutcomes(t, header, holding, []outcome{
		{"a;0;u16;V;in Zehntel Volt", "a: {holding: 0, scale: 0.1, unit: V}", ""},
		{"a;0;u16;tenths of V", "a: {holding: 0, scale: 0.1, unit: V}", ""},
		{"a;0;u16;½ °C", "", "may not be a scale"},
		{"a;0;u16;tens of W", "", "may not be a scale"},
	})
	_, report := imported(header+"\nReverse energy;0;u16;Wh;Power factor of the inverter", holding)
	if strings.Contains(report, "not applied") {
		t.Errorf("ordinary words were reported: %s", report)
	}
}

func TestANumberInAUnit(t *testing.T) {
	const header = "name;address;type;unit;range"
	wantOutcomes(t, header, holding, []outcome{
		{"a;0;u16;10V", "", "--in-unit multiply or --in-unit divide"},
		{"a;0;u16;100", "", "--in-unit"},
		{"a;0;u16;10V;0-65535", "", "--in-unit"},
		{"a;0;u16;V*10", "", "--times multiply or --times divide"},
		{"a;0;u16;°C (x10)", "", "--times"},
		{"a;0;u16;10V;0 to 999.9", "a: {holding: 0, divide: 10, unit: V}", ""},
		{"a;0;u16;10W;0 to 600000", "a: {holding: 0, scale: 10, unit: W}", ""},
		{"a;0;s16;0.1W;-327680 to 327670", "a: {holding: 0, type: int16, scale: 10, unit: W}", ""},
		{"a;0;u16;-10Ah;0 to -6553.6", "a: {holding: 0, divide: -10, unit: Ah}", ""},
		{"a;0;u16;V*10;0 to 6553.5", "a: {holding: 0, divide: 10, unit: V}", ""},
		{"a;0;u16;10V;0 to 6553.5\nb;1;u16;100A", "a: {holding: 0, divide: 10, unit: V}\nb: {holding: 1, divide: 100, unit: A}",
			"as other rows show"},
		{"a;0;u16;10V;0 to 6553.5\nb;1;u16;0.1A", "", "line 3: the number in `0.1A`"},
		{"a;0;u16;0.1V\nb;1;u16;10W", "a: {holding: 0, scale: 0.1, unit: V}\nb: {holding: 1, scale: 10, unit: W}",
			"as the sheet's fractions do"},
		{"a;0;u16;0.1W\nb;1;u16;10V\nc;2;u16;10A", "", "--in-unit"},
		{"a;0;u16;V x 0.1", "a: {holding: 0, scale: 0.1, unit: V}", ""},
		{"a;0;u16;°C/10", `a: {holding: 0, scale: 0.1, unit: "°C"}`, ""},
		{"a;0;u16;1/10 °C", `a: {holding: 0, divide: 10, unit: "°C"}`, ""},
		{"a;0;u16;A (0.01)", "a: {holding: 0, scale: 0.01, unit: A}", ""},
		{"a;0;u16;25uS", "a: {holding: 0, scale: 25, unit: uS}", ""},
		{"a;0;u16;0.1W/m^2", `a: {holding: 0, scale: 0.1, unit: "W/m^2"}`, ""},
		{"a;0;u16;l/100km", `a: {holding: 0, unit: "l/100km"}`, ""},
		{"a;0;u16;0-100%", `a: {holding: 0, unit: "%"}`, ""},
		{"a;0;u16;0xFFFF: no error", "a: {holding: 0}", "not applied"},
		{"a;0;u16;01.c", "", "may not be a scale"},
		{"a;0;u16;0.1V/0.01Hz", "", "may not be a scale"},
		{"a;0;u16;2 hours, so that 0x500 = 2560 hours", "", "may not be a scale"},
	})
	divide := holding
	divide.InUnit = "divide"
	divide.Times = "multiply"
	wantOutcomes(t, header, divide, []outcome{
		{"a;0;u16;10V\nb;1;u16;Wh x10", "a: {holding: 0, divide: 10, unit: V}\nb: {holding: 1, scale: 10, unit: Wh}", ""},
	})
}

func TestAScaleIsHeldAgainstItsRange(t *testing.T) {
	wantOutcomes(t, "name;address;type;multiplier;range", holding, []outcome{
		{"a;0;u16;0.1;0 to 6553.5", "a: {holding: 0, scale: 0.1}", ""},
		{"a;0;u16;0.1;0~65535", "a: {holding: 0, scale: 0.1}", ""},
		{"a;0;u16;10;0 to 6553.5", "", "shows a scale of 0.1, but its row gives 10"},
		{"a;0;u16;1;0 to 655.35", "", "shows a scale of 0.01, but its row gives 1"},
		{"a;0;u16;;0 to 655.35", "a: {holding: 0, scale: 0.01}", "scaled as a name, a note or a range says"},
		{"a;0;u16;;50~350 (5,0~35,0 m3/h)", `a: {holding: 0, scale: 0.1, unit: "m3/h"}`, ""},
		{"a;0;u16;;0~255 (0’00~2’55 MPa)", "", "gives two ranges"},
		{"a;0;u16;;0..99.9", "", "does not fit a uint16 with a scale of 1"},
		{"a;0;u16;0.1;-40...80", "", "does not fit"},
		{"a;0;u16;;0 - 100000", "", "does not fit"},
		{"a;0;u16;;0.0-100.0", "a: {holding: 0}", "not applied to `a`: `0.0-100.0`"},
		{"a;0;u16;;0-65.535", "a: {holding: 0}", "not applied to `a`: `0-65.535`"},
		{"a;0;;;-80~100 °C", `a: {holding: 0, type: int16, unit: "°C"}`, ""},
		{"a;0;;;±100", "a: {holding: 0, type: int16}", ""},
		{"a;0;float;;-0.5 to 99.9", "a: {holding: 0, type: float32}", ""},
	})
	wantOutcomes(t, "name;address;type;gain;min;max", holding, []outcome{
		{"a;0;s16;10;-3276.8;3276.7\nb;1;u16;100", "a: {holding: 0, type: int16, divide: 10}\nb: {holding: 1, divide: 100}", ""},
		{"a;0;s16;10;-100;100", "", "--column multiplier=4"},
		{"a;0;;;-40°C;80°C", "a: {holding: 0, type: int16}", ""},
	})
	unchecked := holding
	unchecked.Columns = []string{"range=none"}
	wantOutcomes(t, "name;address;type;values", unchecked, []outcome{{"a;0;u16;0 - 100000", "a: {holding: 0}", ""}})
}

// Whichever way a unit's number is meant, a range that spans the type gives the true scale.
func TestARangeSettlesAnyPowerOfTen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	types := []struct {
		name      string
		low, high int64
	}{{"uint16", 0, 65535}, {"int16", -32768, 32767}, {"uint32", 0, 1<<32 - 1}, {"int32", -1 << 31, 1<<31 - 1}}
	for range 200 {
		kind := types[random.IntN(len(types))]
		exponent := []int{-4, -3, -2, -1, 1, 2}[random.IntN(6)]
		scale := tenToThe(exponent)
		written := tenToThe(exponent * (1 - 2*random.IntN(2)))
		end := func(raw int64) string { return printNumber(new(big.Rat).Mul(big.NewRat(raw, 1), scale)) }
		text := fmt.Sprintf("name,address,type,unit,range\na,0,%s,%sV,%s to %s", kind.name, printNumber(written), end(kind.low),
			end(kind.high))
		o := holding
		o.Decimal = "point"
		got, report := imported(text, o)
		if !strings.Contains(got, "scale: "+printNumber(scale)+",") &&
			!strings.Contains(got, "divide: "+printNumber(tenToThe(-exponent))+",") {
			t.Fatalf("%s\ngave %s %s", text, got, report)
		}
	}
}

func TestANumberInANote(t *testing.T) {
	wantOutcomes(t, "name;address;type;unit;notes", holding, []outcome{
		{"a;0;u16;;Value weight: Hz*10", "a: {holding: 0, divide: 10, unit: Hz}", ""},
		{"a;0;u16;V;Divide the value by 100", "a: {holding: 0, divide: 100, unit: V}", ""},
		{"a;0;u16;V;multiply by 0,5", "a: {holding: 0, scale: 0.5, unit: V}", ""},
		{"a;0;u16;;in 0.1 °C", `a: {holding: 0, scale: 0.1, unit: "°C"}`, ""},
		{"a;0;u16;;LSB = 0.25 A", "a: {holding: 0, scale: 0.25, unit: A}", ""},
		{"a;0;u16;;0.01 bar/bit", "a: {holding: 0, scale: 0.01, unit: bar}", ""},
		{"a;0;u16;K;Tenths of a degree", "a: {holding: 0, scale: 0.1, unit: K}", ""},
		{"a;0;u16;K;2 decimal places", "a: {holding: 0, scale: 0.01, unit: K}", ""},
		{"a;0;u16;K;e.g. 490 = 49.0", "a: {holding: 0, scale: 0.1, unit: K}", ""},
		{"a;0;u16;K;x10 (450 = 45.0)", "a: {holding: 0, divide: 10, unit: K}", ""},
		{"Flow (0.1 l);0;u16", "flow_0_1_l: {holding: 0, scale: 0.1, unit: l}", ""},
		{"a;0;u16;K;The value is multiplied by 10", "", "--times"},
		{"a;0;u16;K;Factor 100", "", "--times"},
		{"a x10;0;u16", "", "--times"},
		{"a;0;u16;0.1K;resolution 0.01", "", "two scales"},
		{"a;0;u16;0.1K;1200 is 20.0", "", "makes that 120.00"},
		{"a;0;u16;K;Offset: -40", "", "speaks of an offset"},
		{"a;0;float;V;resolution 0.1", "a: {holding: 0, type: float32, unit: V}", "not applied to `a`: `resolution 0.1`"},
		{"a;0;u16;;0x8000 if broken\nb;1;u16;;0x8000 if broken", "a: {holding: 0}\nb: {holding: 1}",
			"`0x8000 if broken`; likewise on line 3"},
		{"a;0;u16;;1 = 0.5 s, 2 = 1.5 s", "a: {holding: 0}", "not applied"},
		{"a;0;u16;;BCD", "a: {holding: 0}", "not applied to `a`: `BCD`"},
		{"a;0;u16;;Two's complement", "a: {holding: 0}", "not applied"},
		{"a;0;u16;;low byte first", "a: {holding: 0}", "not applied"},
		{"a;0;;;resolution 0.1 signed", "a: {holding: 0, type: int16, scale: 0.1}", ""},
		{"Coils\na;0;;;0 = on, 1 = off", "a: {coil: 0}", "not applied to `a`"},
		{"a;0;;;Signed", "a: {holding: 0, type: int16}", ""},
		{"a;0;;;Negative sequence", "a: {holding: 0}", ""},
		{"a;0;u32;;Low word first", "a: {holding: 0, type: uint32, order: CDAB}", ""},
		{"a;0;u32;;little endian", "", "--order"},
		{"a;0;u16\nAll temperatures are in 0.1 °C", "a: {holding: 0}", "map.csv:3: not applied to any point"},
		{"Wide values come low word first\na;0;u32", "", "line 2 speaks of the order"},
	})
	const counting = "name;address;type;description;notes\nBoiler 2;0;u16;Flow of PV1, circuit 3;Read only"
	if _, report := imported(counting, holding); report != "" {
		t.Errorf("numbers that only count things were reported: %s", report)
	}
}

func TestAColumnWithAnUnknownHeaderIsAskedAboutIfItCouldChangeAValue(t *testing.T) {
	for _, text := range []string{
		"name;address;type;Mnożnik\na;0;u16;0,1\nb;1;u16;1",
		"name;address;type;Presentation\na;0;u16;0,01°C",
		"name;address;type;Conversion\na;0;u16;y = 2x + 5",
		"name;address;unit;Size of variable\na;0;V;2",
	} {
		if got, why := imported(text, holding); got != "" || !strings.Contains(why, "--column unused=4") {
			t.Errorf("%q gave %q and %q", text, got, why)
		}
		o := holding
		o.Columns = []string{"unused=4"}
		if got, report := imported(text, o); !strings.HasPrefix(got, "a: {holding: 0") || !strings.Contains(report, "not used") {
			t.Errorf("%q, once settled, gave %q and %q", text, got, report)
		}
	}
	for header, want := range map[string]outcome{
		"Default":           {"a;0;u16;0.1", "a: {holding: 0}", "not used: `Default`"},
		"Decimals":          {"a;0;u16;2", "a: {holding: 0, scale: 0.01}", ""},
		"Division factor":   {"a;0;u16;60", "a: {holding: 0, divide: 60}", ""},
		"Multiplier (10^n)": {"a;0;u16;-1", "a: {holding: 0, scale: 0.1}", ""},
		"Multiplier":        {"a;0;u16;-2", "", "exponent=4"},
		"Resolution":        {"a;0;u16;0.1 V", "a: {holding: 0, scale: 0.1, unit: V}", ""},
		"End address":       {"a;0;u16;3", "", "does not take 8 bytes"},
	} {
		wantOutcomes(t, "name;address;type;"+header, holding, []outcome{want})
	}
}
