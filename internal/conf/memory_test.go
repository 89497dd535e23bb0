package conf

import (
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
)

func TestOnlyALargeDocumentOrScarceMemoryMakesTheCollectorRunSooner(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(usualGrowth))
	var large strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&large, "p%d: {holding: %[1]d}\n", i)
	}
	for _, c := range []struct {
		text  string
		limit int64
		want  int
	}{
		{large.String(), 1 << 30, 30},
		{"p: {holding: 0}", 1 << 30, 100},
		{"p: {holding: 0}", 12 << 20, 50},
	} {
		d := Parse("test.yaml", []byte(c.text))
		before := debug.SetMemoryLimit(c.limit)
		d.FitCollector(0)
		debug.SetMemoryLimit(before)
		if got := debug.SetGCPercent(leastGrowth); got != c.want {
			t.Errorf("with %d bytes of YAML the heap may grow by %d%%, want %d%%", len(c.text), got, c.want)
		}
	}
}
