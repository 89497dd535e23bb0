package conf

import (
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
)

func TestOnlyALargeDocumentMakesTheCollectorRunSooner(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(usualGrowth))
	var large strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&large, "p%d: {holding: %[1]d}\n", i)
	}
	for _, c := range []struct {
		text string
		want int
	}{{large.String(), leastGrowth}, {"p: {holding: 0}", usualGrowth}} {
		Parse("test.yaml", []byte(c.text)).FitCollector(0)
		if got := debug.SetGCPercent(leastGrowth); got != c.want {
			t.Errorf("with %d bytes of YAML the heap may grow by %d%%, want %d%%", len(c.text), got, c.want)
		}
	}
}
