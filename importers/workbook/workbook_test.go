package workbook

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
)

// The register importer's tests read workbooks that other programs wrote. These cover what those programs do not write.

// parts are what differs between the workbooks of these tests.
type parts struct {
	properties, sheets, strings, styles, rows, merges string
}

func (p parts) zip(t testing.TB) []byte {
	t.Helper()
	sheets := cmp.Or(p.sheets, `<sheet name="Map" r:id="map"/>`)
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, content := range map[string]string{
		"_rels/.rels":     `<Relationships><Relationship Type="x/officeDocument" Target="xl/workbook.xml"/></Relationships>`,
		"xl/workbook.xml": `<workbook xmlns:r="x">` + p.properties + `<sheets>` + sheets + `</sheets></workbook>`,
		"xl/_rels/workbook.xml.rels": `<Relationships>
			<Relationship Id="map" Type="x/worksheet" Target="/xl/worksheets/map.xml"/>
			<Relationship Id="chart" Type="x/chartsheet" Target="chartsheets/chart.xml"/>
			<Relationship Id="a" Type="x/sharedStrings" Target="sharedStrings.xml"/>
			<Relationship Id="b" Type="x/styles" Target="styles.xml"/></Relationships>`,
		"xl/SharedStrings.xml":  `<sst>` + p.strings + `</sst>`,
		`xl\styles.xml`:         "\uFEFF<styleSheet>" + p.styles + `</styleSheet>`,
		"xl/worksheets/map.xml": `<worksheet><sheetData>` + p.rows + `</sheetData><mergeCells>` + p.merges + `</mergeCells></worksheet>`,
	} {
		part, err := archive.Create(name)
		if err == nil {
			_, err = io.WriteString(part, content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func (p parts) read(t *testing.T) *Book {
	t.Helper()
	book, err := Read(p.zip(t))
	if err != nil {
		t.Fatal(err)
	}
	return book
}

func TestWhatACellHolds(t *testing.T) {
	p := parts{
		strings: `<si><r><t>0.</t></r><r><t>1</t></r><rPh><t>how it is said</t></rPh></si>
			<si><t>a_x000D_b _x005F_x000D_ pos_x_y</t></si>`,
		styles: `<fonts><font/><font><strike/></font><font><strike val="0"/></font></fonts>
			<cellXfs><xf/><xf fontId="1"/><xf fontId="2"/><xf numFmtId="16"/></cellXfs>`,
	}
	for source, want := range map[string]Cell{
		`<c t="s"><v>0</v></c>`:                    {Value: "0.1"},
		`<c t="s"><v>1</v></c>`:                    {Value: "a\rb _x000D_ pos_x_y"},
		`<c t="b"><v>1</v></c>`:                    {Value: "TRUE"},
		`<c t="b"><v>0</v></c>`:                    {Value: "FALSE"},
		`<c t="e"><f>1/0</f><v>#DIV/0!</v></c>`:    {Value: "#DIV/0!", Formula: true},
		`<c><f t="shared" si="0"/></c>`:            {Kind: Number, Formula: true},
		`<c t="d"><v>2025-01-10T00:00:00Z</v></c>`: {Kind: Date, Value: "2025-01-10"},
		`<c s="3"><v>45667.75</v></c>`:             {Kind: Date, Value: "2025-01-10"},
		`<c s="1"><v>7</v></c>`:                    {Kind: Number, Value: "7", Struck: true},
		`<c s="2"><v>7</v></c>`:                    {Kind: Number, Value: "7"},
		`<c r="AB1" s="99"><v> 1E-3 </v></c>`:      {Kind: Number, Value: "1E-3", Column: 27},
	} {
		p.rows = "<row>" + source + "</row>"
		if got := p.read(t).Sheets[0].Rows[0].Cells[0]; got != want {
			t.Errorf("%s gave %+v, want %+v", source, got, want)
		}
	}
}

func TestPartsOfATextDoNotRunIntoOneNumber(t *testing.T) {
	const (
		plain  = `<r><rPr/><t>%s</t></r>`
		struck = `<r><rPr><strike/></rPr><t>%s</t></r>`
		raised = `<r><rPr><vertAlign val="superscript"/></rPr><t>%s</t></r>`
		asCell = `<r><t>%s</t></r>` // the cell's font is struck out
	)
	for runs, want := range map[string]Cell{
		plain + raised:  {Value: "10⁻³"},
		struck + plain:  {Value: "-3", Struck: true},
		plain + struck:  {Value: "10", Struck: true},
		asCell + plain:  {Value: "-3", Struck: true},
		asCell + struck: {Value: "10-3", Struck: true},
	} {
		book := parts{
			strings: "<si>" + fmt.Sprintf(runs, "10", "-3") + "</si>",
			styles:  `<fonts><font><strike/></font></fonts><cellXfs><xf/></cellXfs>`,
			rows:    `<row><c t="s"><v>0</v></c></row>`,
		}.read(t)
		if got := book.Sheets[0].Rows[0].Cells[0]; got != want {
			t.Errorf("%s gave %+v, want %+v", runs, got, want)
		}
	}
}

func TestWhichFormatsMakeADate(t *testing.T) {
	for format, want := range map[string]string{
		`d\-mmm`:            "2029-01-11",
		`[$-409]M/D`:        "2029-01-11",
		`[h]`:               "2029-01-11",
		`General`:           "45667",
		`0" ms"`:            "45667",
		`0\m\s`:             "45667",
		`0_m`:               "45667",
		`0.0E+00;[Red]-0`:   "45667",
		`#,##0\ [$zł. MDL]`: "45667",
	} {
		book := parts{
			properties: `<workbookPr date1904="1"/>`,
			styles:     `<numFmts><numFmt numFmtId="164" formatCode='` + format + `'/></numFmts><cellXfs><xf numFmtId="164"/></cellXfs>`,
			rows:       `<row><c><v>45667</v></c></row>`,
		}.read(t)
		if got := book.Sheets[0].Rows[0].Cells[0].Value; got != want {
			t.Errorf("%s gave %s, want %s", format, got, want)
		}
	}
}

func TestRowsAndCellsWithNoNumberFollowTheOneBefore(t *testing.T) {
	got := parts{
		sheets: `<sheet name="Chart" r:id="chart"/><sheet name="Map" state="veryHidden" r:id="map"/>`,
		rows:   `<row r="4"><c r="B4"/></row><row hidden="true"><c r="B5"/><c><v>1</v></c></row>`,
		merges: `<mergeCell ref="C5:D7"/><mergeCell ref="A1"/>`,
	}.read(t).Sheets
	cell := Cell{Column: 2, Kind: Number, Value: "1", LastRow: 7}
	want := []Sheet{{Name: "Chart"}, {Name: "Map", Hidden: true, Rows: []Row{{Number: 5, Hidden: true, Cells: []Cell{cell}}}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatIsRefused(t *testing.T) {
	const sheet = `<sheet name="Map" r:id="map"/>`
	megabyte := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		book parts
		want string
	}{
		"many sheets":           {parts{sheets: strings.Repeat(sheet, 257)}, "too many"},
		"one part, many times":  {parts{sheets: strings.Repeat(sheet, 17), rows: megabyte}, "limit of 16 MiB"},
		"a sheet with no part":  {parts{sheets: `<sheet name="Map" r:id="other"/>`}, "lacks its part"},
		"rows out of order":     {parts{rows: `<row r="2"/><row r="2"/>`}, "row 2 follows row 2"},
		"a column past the end": {parts{rows: `<row><c r="ZZZZZZZZZZZZZZZZ1"/></row>`}, "too many"},
		"a bad merge":           {parts{merges: `<mergeCell ref="A:B"/>`}, `"A" cannot be read`},
		"one text, many times": {parts{
			strings: "<si><t>" + megabyte + "</t></si>",
			rows:    strings.Repeat(`<row><c t="s"><v>0</v></c></row>`, 17),
		}, "too many"},
	} {
		if _, err := Read(c.book.zip(t)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %q", name, err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`<si><t>a_x0041_</t></si>`,
		`<numFmts><numFmt numFmtId="164" formatCode="d"/></numFmts><fonts><font><strike/></font></fonts><cellXfs><xf numFmtId="164"/></cellXfs>`,
		`<row r="2"><c r="B2" t="s"><v>0</v></c><c s="0"><f/><v>1</v></c></row>`,
		`<mergeCell ref="B2:B3"/>`)
	f.Fuzz(func(t *testing.T, texts, styles, rows, merges string) {
		book, err := Read(parts{strings: texts, styles: styles, rows: rows, merges: merges}.zip(t))
		if err != nil {
			return
		}
		last := 0
		for _, row := range book.Sheets[0].Rows {
			if row.Number <= last || len(row.Cells) == 0 {
				t.Fatalf("after row %d came %+v", last, row)
			}
			last = row.Number
		}
	})
}
