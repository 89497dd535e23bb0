//go:build !slim

package opcua

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
)

func valuesAsRead() map[string]any {
	return map[string]any{
		`[[1,2],[3,4]]`:          [][]int32{{1, 2}, {3, 4}},
		`[1.5,null]`:             []float64{1.5, math.NaN()},
		`[1,2]`:                  ua.ByteArray{1, 2},
		`"0102"`:                 []byte{1, 2},
		`["a","b"]`:              []string{"a", "b"},
		`"Stop"`:                 ua.NewLocalizedText("Stop"),
		`"2030-01-31T12:00:00Z"`: time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC),
		`"BadNodeIdUnknown"`:     ua.StatusBadNodeIDUnknown,
		`null`:                   float32(math.Inf(1)),
	}
}

func TestEachTypeHasItsJSON(t *testing.T) {
	for want, content := range valuesAsRead() {
		v := new(point).decode(&ua.DataValue{Value: ua.MustVariant(content)})
		if got := string(v.AppendJSON(nil)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzAnyValueFromAServerGivesValidJSON(f *testing.F) {
	for _, content := range valuesAsRead() {
		f.Add(must((&ua.DataValue{EncodingMask: ua.DataValueValue, Value: ua.MustVariant(content)}).Encode()))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		var result ua.DataValue
		if _, err := result.Decode(wire); err != nil {
			return
		}
		for _, p := range []*point{{}, {index: new(1)}} {
			if text := p.decode(&result).AppendJSON(nil); !json.Valid(text) {
				t.Errorf("got %q", text)
			}
		}
	})
}
