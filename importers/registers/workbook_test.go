package registers

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

// testdata/workbooks.py writes the workbooks with openpyxl and XlsxWriter.
func readTestdata(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func withSheets(names ...string) Options { return Options{Sheets: names} }

func TestAWorkbookGivesWhatItsCellsMean(t *testing.T) {
	const want = `as_text: {input: 0, type: int16, scale: 0.1, unit: V}
rounded_by_format: {input: 1, scale: 0.001, unit: A}
like_a_thousand: {input: 2, scale: 1.234}
unit_in_format: {input: 3, scale: 0.01, unit: bar}
percent: {input: 4, scale: 0.1, unit: "%"}
merged_a: {input: 5, type: int16, scale: 0.1, unit: K}
merged_b: {input: 6, type: int16, scale: 0.1, unit: K}
two_registers: {input: 7, type: uint32}
hidden: {input: 9}
rich_text: {input: 10, scale: 0.1, unit: Hz}
range_as_date: {input: 11}`
	for _, name := range []string{"openpyxl.xlsx", "xlsxwriter.xlsx"} {
		got, report := imported(readTestdata(t, name), withSheets("input registers"))
		if got != want {
			t.Errorf("%s gave:\n%s\n%s", name, got, report)
		}
		for _, part := range []string{
			"hidden or struck out in the workbook: `hidden, line 13`",
			"not applied to `range as date`: `date 2025-01-10`",
			"left out `formula`: its address is a formula with no saved result",
			"the comments on its cells were not read",
		} {
			if !strings.Contains(report, part) {
				t.Errorf("%s: no %q in:\n%s", name, part, report)
			}
		}
	}
}

func TestChoosingASheet(t *testing.T) {
	book := readTestdata(t, "xlsxwriter.xlsx")
	if got, why := imported(book, Options{}); got != "" ||
		!strings.Contains(why, "`About`, `Input registers`, `Holding registers`") {
		t.Errorf("with two maps: %q and %q", got, why)
	}
	if _, why := imported(book, withSheets("Coils")); !strings.Contains(why, "no such sheet") {
		t.Errorf("with a wrong name: %s", why)
	}
	got, report := imported(book, withSheets("3"))
	if got != "first: {holding: 0}\nsaved_formula: {holding: 1}" ||
		!strings.Contains(report, "not read: `About`, `Input registers`") {
		t.Errorf("by number: %q and %q", got, report)
	}
	if got, _ := imported(book, withSheets("2", "3")); strings.Count(got, "\n") != 12 {
		t.Errorf("both sheets gave:\n%s", got)
	}
	if got, report := imported(readTestdata(t, "openpyxl.xlsx"), Options{}); !strings.HasPrefix(got, "as_text:") {
		t.Errorf("with one map: %q and %q", got, report)
	}
}

// withRows is a workbook whose map has other rows. So do any further sheets, which are given by their files.
func withRows(t testing.TB, rows string, further ...string) string {
	t.Helper()
	book := readTestdata(t, "openpyxl.xlsx")
	from, err := zip.NewReader(strings.NewReader(book), int64(len(book)))
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	to := zip.NewWriter(&out)
	for _, part := range from.File {
		if part.Name != "xl/worksheets/sheet2.xml" && !slices.Contains(further, part.Name) {
			err = to.Copy(part)
		} else if w, _ := to.Create(part.Name); w != nil {
			_, err = io.WriteString(w, `<worksheet `+
				`xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><dimension ref="A1:A1"/>`+
				"<sheetData>"+rows+"</sheetData></worksheet>")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := to.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

const twoRows = `<row r="1"><c r="A1" t="inlineStr"><is><t>Name</t></is></c><c r="B1" t="inlineStr"><is><t>Address</t></is></c></row>
<row r="2"><c r="A2" t="inlineStr"><is><t>a</t></is></c><c r="B2"><v>0</v></c></row>`

func TestASheetIsReadPastTheSizeThatItDeclares(t *testing.T) {
	rows := twoRows + `<row r="3" spans="1:2000000000"/>`
	if got, report := imported(withRows(t, rows), Options{}); got != "a: {input: 0}" {
		t.Errorf("got %q and %q", got, report)
	}
}

func TestHugeAndDamagedWorkbooksAreRefused(t *testing.T) {
	var wide strings.Builder
	for i := range 300 {
		fmt.Fprintf(&wide, `<row r="%d"><c r="XFD%[1]d"><v>1</v></c></row>`, i+1)
	}
	whole := withRows(t, twoRows)
	for name, c := range map[string]struct{ book, want string }{
		"padding":          {withRows(t, strings.Repeat(" ", 16<<20)), "limit of 16 MiB"},
		"many cells":       {withRows(t, "<row>"+strings.Repeat("<c/>", 400_000)+"</row>"), "too many cells"},
		"far columns":      {withRows(t, wide.String()), "too many cells"},
		"a far row":        {withRows(t, `<row r="1"><c r="A2000000000"><v>1</v></c></row>`), "too many cells"},
		"a missing string": {withRows(t, `<row r="1"><c r="A1" t="s"><v>9999</v></c></row>`), "cannot be read"},
		"broken XML":       {withRows(t, twoRows+"<row"), "cannot be read"},
		"cut short":        {whole[:len(whole)/2], "damaged or cut short"},
	} {
		if got, why := imported(c.book, Options{}); got != "" || !strings.Contains(why, c.want) || strings.Contains(why, "\n") {
			t.Errorf("%s gave %q and %.300q, want %q", name, got, why, c.want)
		}
	}
}

func FuzzWorkbook(f *testing.F) {
	f.Add(twoRows)
	f.Add(twoRows +
		`<row r="3" spans="1:3"><c r="B3" s="1"><f>B2+1</f><v>1</v></c></row></sheetData>` +
		`<mergeCells><mergeCell ref="A2:A3"/></mergeCells><sheetData>`)
	f.Fuzz(func(t *testing.T, rows string) { wantUsable(t, withRows(t, rows)) })
}

func TestAFormatAddsToAText(t *testing.T) {
	for format, want := range map[string]string{
		``:                  "1A",
		`@`:                 "1A",
		`"0x"@`:             "0x1A",
		`0;-0;0;@\h`:        "1Ah",
		`"0x"0`:             "1A",
		`0.0" a@b.example"`: "1A",
	} {
		if got := showText("1A", format); got != want {
			t.Errorf("with %s: got %q, want %q", format, got, want)
		}
	}
}

func TestAFormatAddsToANumber(t *testing.T) {
	for format, want := range map[string]string{
		``:                   "1500",
		`#,##0.00`:           "1500",
		`"0x"@`:              "0x1500",
		`\0\x00000`:          "0x01500",
		`0,"kW"`:             "1.5kW",
		`0.0 [$kWh]`:         "1500 kWh",
		`0\ [$V-409];[Red]0`: "1500 V",
		`[Blue]0" A"_)`:      "1500 A",
		`0\ %`:               "150000 %",
		`0" %"`:              "1500 %",
	} {
		if got := showNumber(1500, format); got != want {
			t.Errorf("with %s: got %q, want %q", format, got, want)
		}
	}
}

func TestAZeroThatWasNeverWorkedOutIsNoAddress(t *testing.T) {
	// The workbook asks to be worked out again when it is opened.
	rows := twoRows + `<row><c t="inlineStr"><is><t>b</t></is></c><c><f>B2+1</f><v>1</v></c></row>
		<row><c t="inlineStr"><is><t>c</t></is></c><c><f>B3+1</f><v>0</v></c></row>`
	got, report := imported(withRows(t, rows), Options{})
	if got != "a: {input: 0}\nb: {input: 1}" || !strings.Contains(report, "left out `c`: its address is a formula with no saved result") {
		t.Errorf("got %q and %q", got, report)
	}
}

func TestANameAndAddressOnTwoSheetsAreReported(t *testing.T) {
	book := withRows(t, twoRows, "xl/worksheets/sheet1.xml")
	got, report := imported(book, Options{Sheets: []string{"1", "2"}, Table: "holding"})
	if !strings.HasPrefix(got, "a_0: {") || !strings.Contains(got, "\na_0_2: {") {
		t.Errorf("got:\n%s\n%s", got, report)
	}
	for _, part := range []string{
		"renamed with their address, since the name is repeated: `a_0`",
		"map.csv[Input registers]:2: renamed `a` to `a_0_2`, since `a_0` is taken too",
	} {
		if !strings.Contains(report, part) {
			t.Errorf("no %q in:\n%s", part, report)
		}
	}
}
