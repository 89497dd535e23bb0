package registers

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"tidegate/importers/convert"
)

// imported returns the points, one to a line, and the notes; or the error in place of both.
func imported(text string, o Options) (points, notes string) {
	result, err := Import([]File{{"map.csv", []byte(text)}}, o)
	if err != nil {
		return "", err.Error()
	}
	points = strings.TrimPrefix(string(result.YAML), "profiles:\n  map:\n    points:\n")
	return strings.TrimSpace(strings.ReplaceAll(points, "      ", "")), strings.Join(result.Notes, "\n")
}

const clean = `Name,Address,Table,Type,Scale,Unit
Flow temperature,0,input,INT16,0.1,°C
Energy,10,input,U32,0.001,kWh
Setpoint,1299,holding,uint16,1,%
`

const cleanPoints = `flow_temperature: {input: 0, type: int16, scale: 0.1, unit: "°C"}
Energy: {input: 10, type: uint32, scale: 0.001, unit: kWh}
Setpoint: {holding: 1299, unit: "%"}`

func TestFilesAsPeopleSaveThemGiveTheSameProfile(t *testing.T) {
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	windows, _ := charmap.Windows1252.NewEncoder().String(clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(swap(",", "\t", "\n", "\r\n"))
	for name, text := range map[string]string{
		"clean":                         clean,
		"Windows-1252":                  windows,
		"UTF-16 with tabs":              utf16,
		"byte-order mark":               "\uFEFF" + clean,
		"CR":                            swap("\n", "\r"),
		"semicolons and decimal commas": "sep=;\n" + swap(",", ";", ".", ","),
		"title and empty rows": "Heat meter: address list, type 2,,,,,\n\n,,,,,\n" +
			swap("kWh\n", "kWh\n,,,,,\n\nSettings,,,,,\n"),
		"padding and quotes":            swap(",10,", `, "10" ,`, ",0.1,", ",\u00A00.1 ,", "Name", " NAME "),
		"full-width characters":         swap("0.1", "０.１", "input", "ｉｎｐｕｔ"),
		"UTF-8 after much ASCII":        strings.Repeat("Title", 400) + "\n" + clean,
		"Windows-1252 after much ASCII": strings.Repeat("Title", 400) + "\n" + windows,
		"a footer":                      clean + "Total,1309,,,,\n",
		"trailing delimiters":           swap("C\n", "C,\n", "h\n", "h,\n", "%\n", "%,\n"),
		"repeated header":               swap("Setpoint", "Name,Address,Table,Type,Scale,Unit\nSetpoint"),
		"hex":                           swap(",0,", ",0x0000,", ",10,", ",000AH,", "1299", "0x513"),
		"hex by header":                 swap("Address", "Address (hex)", ",10,", ",A,", "1299", "513"),
		"register numbers":              swap(",0,", ",30001,", ",10,", ",30011,", "1299", "41300"),
		"six digits and no table": swap("Table,", "", ",0,input",
			",300001", ",10,input", ",300011", "1299,holding", "401300"),
		"spreadsheet numbers":          swap(",0,", ",0.0,", "1299", `"1,299"`, "0.001", "1.00E-03", ",1,", ",1.00,"),
		"function codes":               swap("Table", "FC", "input", "0x04", "holding", "03/06/16"),
		"Modicon prefixes":             swap("input", "3xxxx", "holding", "4xxxx"),
		"Modicon prefixes among words": swap("input", "Input (3X)", "holding", "4x register"),
		"scale in the unit":            swap("Scale,", "", "0.1,", "0.1 ", "0.001,", "0.001", ",1,", ","),
		"tables as headings": swap("Table,Type,Scale,Unit\n", "Type,Scale,Unit\nInput registers\n",
			"Setpoint", "Holding registers\nSetpoint", "input,", "", "holding,", ""),
	} {
		if got, notes := imported(text, Options{}); got != cleanPoints {
			t.Errorf("%s:\n%s\n%s", name, got, notes)
		}
	}
}

func TestWhatIsAmbiguousNamesItsFlag(t *testing.T) {
	wire := Options{Addresses: "wire", Table: "holding"}
	with := func(change func(*Options)) Options {
		o := wire
		change(&o)
		return o
	}
	columns := func(c ...string) Options { return with(func(o *Options) { o.Columns = c }) }
	for _, c := range []struct {
		text, flag string
		settled    Options
		want       string
	}{
		{"name,address\na,40001", "--addresses register", Options{Addresses: "register"}, "a: {holding: 0}"},
		{"name,address\na,40001", "--addresses wire", wire, "a: {holding: 40001}"},
		{"name,address,table\na,5,coil", "--addresses from-1", Options{Addresses: "from-1"}, "a: {coil: 4}"},
		{
			"name,address,table\na,0000,coil\nb,0010,coil",
			"--addresses hex",
			Options{Addresses: "hex"},
			"a: {coil: 0}\nb: {coil: 16}",
		},
		{"name,address,table\na,0,coil\nb,1F,coil", "--addresses hex", Options{Addresses: "hex"}, "a: {coil: 0}\nb: {coil: 31}"},
		{"name,address\na,0", "--table", wire, "a: {holding: 0}"},
		{
			"name,address,register\na,0,1",
			"--column address=2 or --column address=3",
			columns("address=Register"),
			"a: {holding: 1}",
		},
		{"name,address,offset\na,0,0\nb,1,1", "--column offset=none", columns("offset=none"), "a: {holding: 0}\nb: {holding: 1}"},
		{"name,address,offset\na,0,40", "--column offset=3", columns("offset=3"), "a: {holding: 0, offset: 40}"},
		{"name,address,register type\na,0,4", "--column table=3", columns("table=3"), "a: {input: 0}"},
		{
			"name,address,type\na,0,u16[4]",
			"--type 'u16[4]=",
			with(func(o *Options) { o.Types = []string{"u16[4]=uint64"} }),
			"a: {holding: 0, type: uint64}",
		},
		{"a,7,int16", "--column address=NUMBER", columns("name=1", "address=2", "type=3"), "a: {holding: 7, type: int16}"},
		{"name,address,gain\na,0,10", "divisor=3", columns("divisor=gain"), "a: {holding: 0, divide: 10}"},
		{"name,address,scale\na,0,-2", "exponent=3", columns("exponent=3"), "a: {holding: 0, scale: 0.01}"},
		{
			"name;address;multiplier\na;0;1,500",
			"--decimal",
			with(func(o *Options) { o.Decimal = "comma" }),
			"a: {holding: 0, scale: 1.5}",
		},
		{
			"name;address;multiplier\na;0;1.500",
			"--decimal",
			with(func(o *Options) { o.Decimal = "comma" }),
			"a: {holding: 0, scale: 1500}",
		},
		{
			"name,address,type\na,0,T2",
			"--type 'T2=",
			with(func(o *Options) { o.Types = []string{"t2=int32:CDAB*0.1"} }),
			"a: {holding: 0, type: int32, order: CDAB, scale: 0.1}",
		},
		{
			"name,address,type\na,0,INT",
			"--type 'INT=",
			with(func(o *Options) { o.Types = []string{"INT=int16"} }),
			"a: {holding: 0, type: int16}",
		},
		{
			"name,address,type\na,0,string[8]",
			"--strings",
			with(func(o *Options) { o.Strings = "registers" }),
			"a: {holding: 0, type: string, length: 16}",
		},
		{
			"name,address,type,endian\na,0,float,little",
			"--order",
			with(func(o *Options) { o.Order = "cdab" }),
			"a: {holding: 0, type: float32, order: CDAB}",
		},
		{
			"name,address,type\na,0x1,byte\nb,0x1.b8,byte",
			"--b8",
			with(func(o *Options) { o.B8 = "high" }),
			"a: {holding: 1, type: uint8, byte: low}\nb: {holding: 1, type: uint8, byte: high}",
		},
	} {
		if got, why := imported(c.text, Options{}); got != "" || !strings.Contains(why, c.flag) {
			t.Errorf("%q gave %q and %q, want a mention of %s", c.text, got, why, c.flag)
		}
		if got, why := imported(c.text, c.settled); got != c.want {
			t.Errorf("%q, once settled, gave %q and %q, want %q", c.text, got, why, c.want)
		}
	}
}

func TestRows(t *testing.T) {
	const header = "name,wire address,type,words,multiplier,unit,access,min\nok,999\n"
	for _, c := range []struct{ rows, want, note string }{
		{"a,0x10~0x11,uint", "a: {holding: 16, type: uint32}", ""},
		{"a,0,ASCII,4", "a: {holding: 0, type: string, length: 8}", ""},
		{"a,0.b3,bit", "a: {holding: 0, bit: 3}", ""},
		{"a,0,,,1/10,,,-40", "a: {holding: 0, type: int16, divide: 10}", "rows with no type"},
		{"a,0,u16,,,0=Off;1=On", `a: {holding: 0, enum: {0: "Off", 1: "On"}}`, ""},
		{"a,0,u16,,,1/min,R/W", `a: {holding: 0, unit: "1/min"}`, "pass --writable"},
		{"x y,0\nx-y,1", "x_y_0: {holding: 0}\nx_y_1: {holding: 1}", ""},
		{`"1: {a}, #",0,u16,,,${HOME}`, `_1_a: {holding: 0, unit: "$${HOME}"}`, ""},
		{"a,0,u32\nb,1", "a: {holding: 0, type: uint32}\nb: {holding: 1}", "`b` overlaps `a`"},
		{`2" valve,0`, "_2_valve: {holding: 0}", ""},
		{"Reserved,0", "", ""},
		{"e\u0301,0", "é: {holding: 0}", ""},
		{"a,4.01E+04", "", "may have lost digits"},
		{"a,1.20E+01", "a: {holding: 12}", ""},
		{"Total,46", "", "a sum of the rows above"},
		{"a,zero", "", "map.csv:3: left out `a`: its address is not a number"},
		{"a,65535,u32", "", "runs past the last address"},
		{"a,0,u32,1", "", "does not take 2 bytes"},
		{"a,0,u16,,0.1,0.01V", "", "two scales"},
		{"a,0,u16,,,10 mV", "a: {holding: 0, scale: 10, unit: mV}", ""},
		{"a,0,u16,,,0.5 m3/h", `a: {holding: 0, scale: 0.5, unit: "m3/h"}`, ""},
		{"a,0,u16,,,10^-2 V", "a: {holding: 0, scale: 0.01, unit: V}", ""},
		{"a,0,u16,,,10³ Wh", "", "may not be a scale"},
		{"a,0,u16,,,1e-3 kWh", "a: {holding: 0, scale: 0.001, unit: kWh}", ""},
		{"a,0,u16,,,4 to 20 mA", "", "may not be a scale"},
		{"a,0,u16,,,16 bit", "", "may not be a scale"},
		{"a,0,bitfield16,,,0=Hot;1=Dry", "a: {holding: 0}", ""},
		{"a,0,u16,,#N/A", "", "the spreadsheet's error #N/A"},
		{"a,0,u16,,see note", "", "is not a number"},
		{"a,0,u16,1,0,1,V,R,0", "", "do not line up"},
	} {
		got, notes := imported(header+c.rows, Options{Table: "holding"})
		got = strings.TrimSpace(strings.TrimPrefix(got, "ok: {holding: 999}"))
		if got != c.want || !strings.Contains(notes, c.note) {
			t.Errorf("%q gave %q and %q, want %q and %q", c.rows, got, notes, c.want, c.note)
		}
	}
	if got, _ := imported("name,address,fc,r/w\na,0,3,RW\nb,1,4,RW\nc,2,3,R",
		Options{Writable: true}); got != "a: {holding: 0, writable: true}\nb: {input: 1}\nc: {holding: 2}" {
		t.Errorf("with --writable: %s", got)
	}
	if got, notes := imported("device,m,1\npoll,input_register,0,2,BE_LE\nref,volts,6,float32,r,V,0.5",
		Options{}); got != "volts: {input: 6, type: float32, order: CDAB, scale: 0.5, unit: V}" {
		t.Errorf("modpoll: %s %s", got, notes)
	}
}

func TestUnusableFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "empty",
		"\xd0\xcf\x11\xe0\x00": "save the sheet as CSV",
		"name,address":         "no rows",
		"device,m,1\npoll,coil,0,1\nref,a,0,bool\nrfe,b,1,bool":          "not `rfe`",
		strings.Repeat(",", maxLine+1):                                   "limit of 64 KiB",
		"name,address,table\n\"a,0,coil\nb,1,coil\nc,2,coil\n":           "quote is not closed",
		"name,address,table\n" + strings.Repeat("a,0,coil\n", maxRows+1): "more than 40000 rows",
	} {
		if got, why := imported(text, Options{}); got != "" || !strings.Contains(why, want) {
			t.Errorf("%.40q gave %q and %q, want %q", text, got, why, want)
		}
	}
}

// wantUsable checks that whatever is printed is a profile that the driver takes whole.
func wantUsable(t *testing.T, text string) {
	o := Options{
		Addresses: "wire",
		Table:     "holding",
		Strings:   "bytes",
		InUnit:    "divide",
		Times:     "divide",
		Pairs:     "join",
		Writable:  true,
	}
	if points, _ := imported(text, o); points != "" {
		if _, err := convert.CheckPoints(strings.Split(points, "\n")...); err != nil {
			t.Fatalf("%v in\n%s", err, points)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(clean)
	f.Add("name;register;type;size;bit;unit;values\na;0x1~0x2.b3;string[2];2;1;0,1V;0=a,1=b")
	f.Add("name;address;type;scale;unit;range;notes\na H;1;u16;1/3;V*10;0~30 (0,0~3,0);10 = 1.0\n" +
		"a L;2;4bit;10;Bit1;±0;divide by 3")
	f.Fuzz(wantUsable)
}

func BenchmarkImport(b *testing.B) {
	for _, rows := range []int{500, 5000} {
		b.Run(fmt.Sprint(rows, " rows"), func(b *testing.B) {
			text := []byte("Description;Register;Format;Resolution;Unit;R/W\n")
			for i := range rows {
				text = fmt.Appendf(text, "Value %d;0x%X;%s;0,1;V;R\n", i%400, 2*i, []string{"U16", "S32", "FLOAT"}[i%3])
			}
			for b.Loop() {
				result, err := Import([]File{{"map.csv", text}}, Options{Table: "input"})
				if err != nil || result.Points != rows {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestAFileMayEndInItsOnlyUnusualCharacter(t *testing.T) {
	for _, unit := range []string{"m³", "m\xb3"} {
		if got, _ := imported("name,address,table,unit\na,0,input,"+unit, Options{}); got != `a: {input: 0, unit: "m³"}` {
			t.Errorf("%q gave %s", unit, got)
		}
	}
}

func TestOnlyAHeadingAboutATableNamesOne(t *testing.T) {
	for heading, want := range map[string]string{
		"Cooling coil":           "input",
		"Holding torque":         "input",
		"Digital input settings": "input",
		"Coils":                  "coil",
		"# Coils (read/write)":   "coil",
		"2. Holding registers":   "holding",
		"Settings (FC 03)":       "holding",
		"Settings 4xxxx":         "holding",
	} {
		if got, notes := imported("name,address\nInput registers\n"+heading+"\na,0", Options{}); got != "a: {"+want+": 0}" {
			t.Errorf("after %q: %s %s", heading, got, notes)
		}
	}
}

func TestAModiconPrefixIsNoFunctionCode(t *testing.T) {
	got, notes := imported("name,address,table\na,0,0xxxx\nb,0,1xxxx\nc,0,0x\nd,1,0x02\ne,0,FC03 (4x)", Options{})
	if want := "a: {coil: 0}\nb: {discrete: 0}\nc: {coil: 0}\nd: {discrete: 1}\ne: {holding: 0}"; got != want {
		t.Errorf("got:\n%s\n%s", got, notes)
	}
}

func TestAWholeScaleIsAmbiguousWithATimesSignToo(t *testing.T) {
	const text = "name,address,table,scale\na,0,input,x10"
	if got, notes := imported(text, Options{}); !strings.Contains(notes, "--column multiplier=4") {
		t.Errorf("nothing was asked:\n%s\n%s", got, notes)
	}
	if got, notes := imported(text, Options{Columns: []string{"divisor=4"}}); got != "a: {input: 0, divide: 10}" {
		t.Errorf("got:\n%s\n%s", got, notes)
	}
}
