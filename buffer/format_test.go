package buffer

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

func anyValue(r *rand.Rand) (v message.Value) {
	switch r.IntN(10) {
	case 0:
		return message.BadValue("timeout")
	case 1:
		return message.BoolValue(r.IntN(2) == 0)
	case 2:
		return message.IntValue([]int64{math.MinInt64, math.MaxInt64, 0, r.Int64()}[r.IntN(4)])
	case 3:
		return message.UintValue(r.Uint64())
	case 4:
		return message.DecimalValue(-r.Int64(), r.IntN(message.MaxPlaces+1))
	case 5:
		return message.Float32Value(math.Float32frombits(r.Uint32()))
	case 6:
		return message.Float64Value(math.Float64frombits(r.Uint64()))
	case 7:
		return message.TextValue(strings.Repeat("é\x00\xff", r.IntN(3)))
	case 8:
		_ = v.UnmarshalJSON([]byte(`{"a":[1,2.50]}`))
	}
	return v
}

func anyMessages(r *rand.Rand) (batch []*message.Message) {
	var seq uint64
	for range 1 + r.IntN(30) {
		seq += 1 + r.Uint64N(1<<r.IntN(40))
		m := &message.Message{
			Schema:  message.NewSchema([]string{message.Telemetry, "alarm"}[r.IntN(2)], []string{"a", "", "c"}[:r.IntN(4)]...),
			Device:  []string{"", "pump"}[r.IntN(2)],
			Lane:    message.Lane(r.IntN(2)),
			Epoch:   message.Epoch(r.Uint32()),
			Seq:     seq,
			Stamp:   clock.Stamp{Unix: int64(r.Uint64()), Mono: int64(r.Uint64()), Boot: r.Uint64(), Unsynced: r.IntN(2) == 0},
			Uplinks: [][]string{nil, {}, {"a", "b"}}[r.IntN(3)],
			Values:  []message.Value{},
		}
		for range m.Schema.Names {
			m.Values = append(m.Values, anyValue(r))
		}
		batch = append(batch, m)
	}
	return batch
}

func TestBlocksGiveBackExactlyWhatWentIn(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 2))
		want := anyMessages(r)
		block := encodeBlock(want)
		if got, err := decodeBlock(block); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v", seed, err)
		}
		block[r.IntN(len(block))] ^= 1 << r.IntN(8)
		if _, err := decodeBlock(block); err == nil {
			t.Fatalf("seed %d: a flipped bit went unnoticed", seed)
		}
	}
}

// FuzzDecodeBlock also gives the input a valid checksum and frame, to get past those.
func FuzzDecodeBlock(f *testing.F) {
	for seed := range uint64(8) {
		block := encodeBlock(anyMessages(rand.New(rand.NewPCG(seed, 3))))
		body, _ := decompressor().DecodeAll(block[1:len(block)-4], nil)
		f.Add(block[:len(block)-4])
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, block := range [][]byte{
			data,
			appendChecksum(slices.Clone(data)),
			appendChecksum(compressor().EncodeAll(data, []byte{format})),
		} {
			messages, err := decodeBlock(block)
			if err != nil {
				continue
			}
			for _, m := range messages {
				m.AppendJSON(nil)
			}
			if again, err := decodeBlock(encodeBlock(messages)); err != nil || len(again) != len(messages) {
				t.Errorf("what was decoded does not encode: %v", err)
			}
		}
	})
}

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
