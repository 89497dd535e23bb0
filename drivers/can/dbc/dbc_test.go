package dbc

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const clean = `BO_ 2364540158 Heat: 8 E
 SG_ Temp : 0|32@1- (0.5,-40) [0|100] "°C" E

CM_ SG_ 2364540158 Temp "A comment";
SIG_VALTYPE_ 2364540158 Temp : 1;
CM_ "Another";
`

func describe(text string) string {
	file, err := Parse([]byte(text))
	if err != nil {
		return err.Error()
	}
	var b strings.Builder
	for _, m := range file.Messages {
		fmt.Fprintf(&b, "%s %X %v %s %v:", m.Name, m.ID, m.Extended, m.Format, m.Cycle)
		for _, s := range m.Signals {
			fmt.Fprintf(&b, " %s %v float=%v ×%v%+g %s %v %s;",
				s.Name, s.Layout, s.Float, s.Factor, s.Offset.Float(), s.Unit, s.When, s.Problem)
		}
	}
	return b.String()
}

func TestAFileAsPeopleSaveItReadsAsTheCleanOne(t *testing.T) {
	const want = "Heat CF004FE true  0s: Temp {0 32 false} float=true ×0.5-40 °C [] ;"
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	windows, _ := charmap.Windows1252.NewEncoder().String(clean)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":                 clean,
		"Windows-1252":          windows,
		"UTF-16":                wide,
		"a byte order mark":     "\uFEFF" + clean,
		"CRLF":                  edit("\n", "\r\n"),
		"CR":                    edit("\n", "\r"),
		"no extended flag":      edit("BO_ 2364540158", "BO_ 217056510"),
		"no semicolons":         edit(";", ""),
		"spaces":                edit("|", " | ", "@1-", " @ 1 - ", ",", " , ", "Heat:", "Heat\t:"),
		"no spaces":             edit(" : ", ":", " (", "(", " [", "[", "] ", "]"),
		"other numbers":         edit("0.5,-40", "+5E-001,-40.", "100]", "1.8E+400]"),
		"no leading zero":       edit("0.5", ".5"),
		"a lone quote":          edit("A comment", `A 5" pipe`),
		"an escaped quote":      edit("A comment", `A 5\" pipe; or two`),
		"a closing backslash":   edit("A comment", `C:\`),
		"a statement as a text": edit("A comment", "See\nBO_ 1 Old: 8 E\n SG_ Gone : 0|8@1+ (1,0)"),
		"a line comment":        "// it's 5\" long\n" + clean,
		"unknown statements":    clean + "EV_ x: 0 [0|1] \"\" 0 1 DUMMY_NODE_VECTOR0 E;\nVAL_ x 0 \"off\";\nBA_ \"Odd\" BO_ x;",
		"unplaced signals":      "BO_ 3221225472 VECTOR__INDEPENDENT_SIG_MSG: 0 E\n SG_ Spare : 0|8@1+ (1,0)\n" + clean,
	} {
		if got := describe(text); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhatDecidesAValueIsNeverGuessed(t *testing.T) {
	const head = "BO_ 1 A: 8 E\n"
	const rest = " : 8|8@1+ (1,0) [0|0] \"\" E\n"
	for text, want := range map[string]string{
		head + " SG_ B : 0|8@1+ (0,5,0)":                                         "line 2: expected `)`",
		head + " SG_ B : 0|8@2+ (1,0)":                                           "line 2: expected 1+, 1-, 0+ or 0-",
		head + " SG_ B : 0|8@1+ (1,":                                             "line 2: expected the offset",
		head + " SG_ B : 0|8@1+ (1,0) [0|0] \"V E\n SG_ C" + rest + "CM_ \"x\";": "closing quote",
		head + "B0_ 2 C: 8 E\n SG_ D" + rest:                                     "line 3: this SG_ does not follow a BO_",
		"BO_ 0x10 A: 8 E":                                                        "in decimal",
		head + "SG_MUL_VAL_ 1 B M 5;":                                            "expected a range",
		head + " SG_ B m1" + rest:                                                "lacks the multiplexer",
		head + " SG_ X M" + rest + " SG_ Y M" + rest + " SG_ B m1" + rest:        "several multiplexers",
		head + " SG_ X m1M" + rest + "SG_MUL_VAL_ 1 X X 1-1;":                    "select each other",
		head + " SG_ B" + rest + "SIG_VALTYPE_ 1 B : 1;":                         "neither 32 nor 64",
		head + strings.Repeat(" SG_ B"+rest, 5000):                               "a message 4096",
		"PK\x03\x04\x00":                                                         "not a text file",
	} {
		if got := describe(text); !strings.Contains(got, want) {
			t.Errorf("%.200q: got %.200s, want %s", text, got, want)
		}
	}
}

func TestAttributesAndTheirDefaults(t *testing.T) {
	got := describe(`BO_ 1 A: 8 E
		SG_ Short : 0|8@1+ (1,0)
		BO_ 2 B: 8 E
		BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","StandardCAN_FD";
		BA_DEF_DEF_ "VFrameFormat" "StandardCAN"; BA_DEF_DEF_ "GenMsgCycleTime" 100;
		BA_ "VFrameFormat" BO_ 2 1;
		BA_ "GenMsgCycleTime" BO_ 2 0;
		BA_ "SystemSignalLongSymbol" SG_ 1 Short "Longer";`)
	if want := "A 1 false StandardCAN 100ms: Longer {0 8 false} float=false ×1+0  [] ;B 2 false StandardCAN_FD 0s:"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestPutChangesOnlyWhatGetReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		l := Layout{Start: random.IntN(64), Bits: 1 + random.IntN(64), BigEndian: random.IntN(2) == 0}
		data := bytes.Repeat([]byte{byte(random.Uint32())}, l.End())
		before := bytes.Clone(data)
		raw := random.Uint64() >> (64 - l.Bits)
		l.Put(data, raw)
		got := l.Get(data)
		l.Put(data, l.Get(before))
		if got != raw || !bytes.Equal(data, before) {
			t.Fatalf("%+v: put %x, got %x; %x became %x", l, raw, got, before, data)
		}
	}
}

func FuzzParse(f *testing.F) {
	layouts, err := os.ReadFile("../testdata/layouts.dbc")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(layouts)
	f.Add([]byte(clean))
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := Parse(text)
		if err != nil {
			return
		}
		for _, m := range file.Messages {
			for _, s := range m.Signals {
				if s.Problem != "" || s.Bits > 64 {
					continue
				}
				data := bytes.Repeat([]byte{0xFF}, s.End())
				Selects(s.When, data)
				if got := s.Get(data); got != ^uint64(0)>>(64-s.Bits) {
					t.Errorf("%+v reads %x from all ones", s.Layout, got)
				}
			}
		}
	})
}
