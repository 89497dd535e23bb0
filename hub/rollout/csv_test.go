package rollout

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	gatewayconfig "tidegate/edge/config"
)

func TestSheetIsReadAsSpreadsheetsSaveIt(t *testing.T) {
	const clean = "gateway,meter_ip,password\nsüd,192.0.2.7,\"a,b;\"\"c\"\"\"\nnord,007,\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
		"gateway\tmeter_ip\tpassword\r\nsüd\t192.0.2.7\t\"a,b;\"\"c\"\"\"\r\nnord\t007\t\r\n")
	for name, text := range map[string]string{
		"clean":        clean,
		"Windows":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"old Mac":      strings.ReplaceAll(clean, "\n", "\r"),
		"Windows-1252": strings.Replace(clean, "ü", "\xfc", 1),
		"UTF-16":       wide,
		"by hand": "sep=;\nOur sites, 2027;;;\n\n" +
			";Meter IP; Gateway ;Password;\n;192.0.2.7; süd ;\"a,b;\"\"c\"\"\";\n;;;;\n;007;nord",
	} {
		rows, err := ReadCSV([]byte(text))
		var got []string
		for _, row := range rows {
			got = append(got, fmt.Sprint(row.Gateway, " ", row.Set))
		}
		if want := `süd map[meter_ip:192.0.2.7 password:a,b;"c"], nord map[meter_ip:007]`; strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestDoubtfulSheetIsRefusedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"a,hunter2\n":                         "no row names the columns",
		"gateway,pin\n":                       "no gateway below",
		"gateway,pin,PIN\na,1,hunter2\n":      "line 1: columns 2 and 3 have the same name",
		"gateway,hunter2!\na,1\n":             "line 1: column 2: a variable's name",
		"gateway,pin\na,1,hunter2\n":          "line 2: column 3 has a value but no name",
		"gateway,pin\na,\"hunter2\nb,2\n":     "line 2: a quote is out of place",
		"gateway,pin\na,1\nb,2\na,hunter2\n":  "lines 2 and 4 are for the same gateway",
		"gateway,pin\n,hunter2\n":             "line 2: it has values but no gateway",
		"gateway,serial\na,1.23457E+11\n":     "line 2: `serial` is a long number that the spreadsheet has rounded",
		"gateway;scale\na;0,5\n":              "line 2: `scale` has a comma between digits",
		"PK\x03\x04\x00\x00gateway,hunter2\n": "save the sheet as CSV",
	} {
		_, err := ReadCSV([]byte(text))
		wantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("a cell is quoted: %v", err)
		}
	}
}

func FuzzReadCSV(f *testing.F) {
	f.Add([]byte("gateway;pin\r\na;\"1\"\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		rows, err := ReadCSV(data)
		if err == nil && (len(rows) == 0 || rows[0].Gateway == "") {
			t.Errorf("got %v", rows)
		}
	})
}

func TestExampleRendersAGoodConfigForEachOfItsSites(t *testing.T) {
	text, err := os.ReadFile("../../packaging/examples/fleet-template.yml")
	must(t, err)
	sheet, err := os.ReadFile("../../packaging/examples/fleet-sites.csv")
	must(t, err)
	rows, err := ReadCSV(sheet)
	must(t, err)
	template := parsed(t, string(text))
	t.Setenv("HUB_TOKEN", "a-token")
	for _, row := range rows {
		values, err := template.values(row.Gateway, row.Set)
		must(t, err)
		rendered, err := template.render(values)
		must(t, err)
		_, err = gatewayconfig.Parse(row.Gateway, []byte(rendered), gatewayconfig.Whole)
		must(t, err)
	}
}
