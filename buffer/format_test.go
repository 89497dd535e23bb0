package buffer

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/internal/message"
)

func export(t *testing.T, stateDir string, setAside bool, as func(*bufio.Writer) func(*message.Message) error) string {
	t.Helper()
	view, err := Inspect(stateDir)
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	out := bufio.NewWriter(&text)
	if damaged, err := view.Each(setAside, as(out)); damaged > 0 || err != nil || out.Flush() != nil {
		t.Fatalf("%d damaged: %v", damaged, err)
	}
	return text.String()
}

// The fixture is a state directory after a power cut. It must never be written again.
func TestFormat1StillOpens(t *testing.T) {
	s := newSite(t, "cloud", "other")
	s.powerOff()
	s.must(os.RemoveAll(s.stateDir))
	s.clock.Boot = 99
	s.must(os.CopyFS(s.stateDir, os.DirFS("testdata/format1")))
	want, _ := os.ReadFile(filepath.Join(s.stateDir, "backlog.jsonl"))
	if got := export(t, s.stateDir, false, JSONLines); got != string(want) {
		t.Errorf("exported\n%s", got)
	}
	if got := export(t, s.stateDir, true, JSONLines); !strings.Contains(got, `"refused":true`) {
		t.Errorf("set aside: %s", got)
	}
	s.open()
	var got []byte
	for _, lane := range message.Lanes {
		for _, m := range s.receive("cloud", lane) {
			got = append(m.AppendJSON(got), '\n')
		}
	}
	if !bytes.Equal(got, want) {
		t.Errorf("delivered\n%s", got)
	}
}

func TestCSVCellsStayText(t *testing.T) {
	s := newSite(t, "cloud")
	texts := []string{"=1+2", " @SUM(A1)", "-2", "007", "a;=1", "\x1b[2Jok", "say \"hi\",\nbye", "plain"}
	fields := []message.Field{
		{Name: "=n", Value: message.DecimalValue(-25, 1)},
		{Name: "gone", Value: message.BadValue("+late")},
		{Name: "absent"},
	}
	for i, text := range texts {
		fields = append(fields, message.TextField(string(rune('a'+i)), text))
	}
	m := message.NewEvent("note", "=cmd()", message.Normal, fields...)
	m.Stamp = s.clock
	s.Append([]*message.Message{m})
	s.must(s.Close())
	rows, err := csv.NewReader(strings.NewReader(export(t, s.stateDir, false, CSV))).ReadAll()
	s.must(err)
	var got []string
	for _, row := range rows[1:] {
		got = append(got, strings.Join(row[6:], "|"))
		if row[0] != "2027-01-15T08:00:00.000Z" || row[5] != "'=cmd()" {
			t.Errorf("row %q", row)
		}
	}
	want := []string{
		"'=n|-2.5|",
		"gone||'+late",
		"a|'=1+2|",
		"b|' @SUM(A1)|",
		"c|'-2|",
		"d|'007|",
		"e|a;'=1|",
		"f|\uFFFD[2Jok|",
		"g|say \"hi\",\nbye|",
		"h|plain|",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
