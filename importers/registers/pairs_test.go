package registers

import "testing"

func TestAValueSpreadOverRows(t *testing.T) {
	const header = "name;address;type;unit;range;notes"
	wantOutcomes(t, header, holding, []outcome{
		{"E H;0;;0.1kWh\nE L;1;;0.1kWh", "E: {holding: 0, type: uint32, scale: 0.1, unit: kWh}", "joined"},
		{"E_L;0;u16;W;0-65535\nE_H;1;s16;W", "E: {holding: 0, type: int32, order: CDAB, unit: W}", ""},
		{"E L;1;;W\nE H;0;;W", "E: {holding: 0, type: uint32, unit: W}", ""},
		{"Count high word;0;u16\nCount low word;1;u16", "Count: {holding: 0, type: uint32}", ""},
		{"Count (LSW);0;u16\nCount (MSW);1;u16", "Count: {holding: 0, type: uint32, order: CDAB}", ""},
		{"Count bits 31-16;0\nCount bits 15-0;1", "Count: {holding: 0, type: uint32}", ""},
		{"Count;0;u16;;;High 16 bits\n;1;u16;;;Low 16 bits", "Count: {holding: 0, type: uint32}", ""},
		{"F high word;0;float\nF low word;1;float", "F: {holding: 0, type: float32}", ""},
		{"Limit high;0;u16;V\nLimit low;1;u16;V", "limit_high: {holding: 0, unit: V}\nlimit_low: {holding: 1, unit: V}",
			"taken as two values"},
		{"High side;0\nLow side;1", "high_side: {holding: 0}\nlow_side: {holding: 1}", "taken as two values"},
		{"Vac high;0;u16;V\nVac low;1;u16;V", "", "--pairs join or --pairs apart"},
		{"CountHi;0;u16\nCountLo;1;u16", "", "--pairs"},
		{"E high word;0;u16\nE low word;9;u16", "", "one part of a wider value"},
		{"E H;0;u16;Wh\nE M;1;u16;Wh\nE L;2;u16;Wh", "", "left out `E M`"},
		{"E H;0;u16;kWh\nE L;1;u16;Wh", "", "the unit `kWh` and the other `Wh`"},
		{"E H;0;u16;Wh\nE L;1;u16;Wh;0-9999", "", "mod10k32"},
		{"E high byte;0;u8\nE low byte;1;u8", "", "which a uint8 cannot be"},
		{"Clock;0;u16;;;high byte hour, low byte minute", "Clock: {holding: 0}", "not applied"},
		{"E;0;u32;Wh\n;1\nP;2;u16", "E: {holding: 0, type: uint32, unit: Wh}\nP: {holding: 2}", ""},
		{"E;0;u32;Wh\nE;1;u32;Wh", "E: {holding: 0, type: uint32, unit: Wh}", ""},
		{"E;0;u16\nE;1;u16", "E_0: {holding: 0}\nE_1: {holding: 1}", "perhaps part of its value"},
		{"T;0;s16\n;;;0.1 K", "T: {holding: 0, type: int16, scale: 0.1, unit: K}", ""},
		{"Mode;0;u16;0=Off\n;;;1=On", `Mode: {holding: 0, enum: {0: "Off", 1: "On"}}`, ""},
		{"T;0;u16\n;5", "T: {holding: 0}", "it has no name, type or unit"},
	})
	const doubtful = "Vac high;0;u16;V\nVac low;1;u16;V"
	o := holding
	o.Pairs = "apart"
	wantOutcomes(t, header, o, []outcome{{doubtful, "vac_high: {holding: 0, unit: V}\nvac_low: {holding: 1, unit: V}", ""}})
	o.Pairs = "join"
	o.Order = "CDAB" // the rows' own order counts
	wantOutcomes(t, header, o, []outcome{{doubtful, "Vac: {holding: 0, type: uint32, unit: V}", ""}})
}

func TestOtherMarksOfAValuesParts(t *testing.T) {
	const header = "name;address;type;unit"
	const joined = "E: {holding: 0, type: uint32, unit: Wh}"
	join := holding
	join.Pairs = "join"
	for _, marks := range []struct{ high, low string }{
		{" upper", " lower"},
		{"_upper", "_lower"},
		{"_high", "_low"},
		{" MSR", " LSR"},
		{" HW", " LW"},
		{"[31:16]", "[15:0]"},
		{" (most significant)", " (least significant)"},
	} {
		rows := "E" + marks.high + ";0;u16;Wh\nE" + marks.low + ";1;u16;Wh"
		wantOutcomes(t, header, holding, []outcome{{rows, "", "--pairs join or --pairs apart"}})
		wantOutcomes(t, header, join, []outcome{{rows, joined, "joined"}})
	}
	wantOutcomes(t, header, holding, []outcome{
		{"E oberes Wort;0;u16;Wh\nE unteres Wort;1;u16;Wh", joined, "joined"},
		{"High word of E;0;u16;Wh\nLow word of E;1;u16;Wh", joined, "joined"},
		{"V upper limit;0\nV lower limit;1", "v_upper_limit: {holding: 0}\nv_lower_limit: {holding: 1}", "taken as two values"},
		{"E (1/2);0\nE (2/2);1", "e_1_2: {holding: 0}\ne_2_2: {holding: 1}", "not applied to `E (1/2)`"},
		{"E decimal part;0", "e_decimal_part: {holding: 0}", "not applied"},
	})
}

func TestFieldsOfBits(t *testing.T) {
	wantOutcomes(t, "name;address;type;bit;unit", holding, []outcome{
		{"a;0;4bit\nb;0.b4;4bit", "a: {holding: 0, bit: 0, bits: 4}\nb: {holding: 0, bit: 4, bits: 4}", ""},
		{"a;0;u16;8-11", "a: {holding: 0, bit: 8, bits: 4}", ""},
		{"a;0;BIT02", "a: {holding: 0, bit: 2}", ""},
		{"a;0;;;Bit5", "a: {holding: 0, bit: 5}", ""},
		{"a;0;4bit;;Bit0~4", "", "does not agree"},
		{"a;0;4bit", "", "does not say which bits"},
	})
}
