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
	for i := range 50_000 {
		fmt.Fprintf(&large, "p%d: {holding: %[1]d}\n", i)
	}
	for _, c := range []struct {
		text string
		want int
	}{{large.String(), largeGrowth}, {"p: {holding: 0}", usualGrowth}} {
		Parse("test.yaml", []byte(c.text)).FitCollector()
		if got := debug.SetGCPercent(largeGrowth); got != c.want {
			t.Errorf("with %d bytes of YAML the heap may grow by %d%%, want %d%%", len(c.text), got, c.want)
		}
	}
}
