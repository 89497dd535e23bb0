package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/test/lab"
)

// numbered repeats a format, with the count so far as its argument.
func numbered(format string, times int) string {
	var text strings.Builder
	for i := range times {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// smallBoard returns a gateway with 64 MiB. The kernel enforces that if TIDEGATE_CGROUP is the directory of such a cgroup.
func smallBoard(t *testing.T, config string) *lab.Gateway {
	g := lab.NewGateway(t, "%s", config)
	g.Cgroup = os.Getenv("TIDEGATE_CGROUP")
	if g.Cgroup == "" {
		g.Env = []string{fmt.Sprint("GOMEMLIMIT=", 64<<20/5*4)}
	}
	return g
}

func wantTooLarge(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "too large for the") {
		t.Fatalf("%s: got %.300v", what, err)
	}
}

// wantSmallPeak allows for the pages of the program, which the kernel takes back when it needs to.
func wantSmallPeak(t *testing.T, g *lab.Gateway) {
	t.Helper()
	g.WantPeakRSS(t, (64+40)<<20)
}

func TestAConfigTooLargeForTheBoardIsRefusedInEveryShape(t *testing.T) {
	_, url := lab.Modbus(t)
	points := func(n int) string { return numbered("      p%d: {holding: %[1]d, type: int16, unit: V}\n", n) }
	device := "  d%d:\n    modbus: {url: \"" + url + "\"}\n"
	units := "  d%d: {modbus: {url: \"" + url + "\", unit: 1-247}, points: {p: {holding: %[1]d}}}\n"
	profile := "profiles:\n  m:\n    points: &p\n" + points(500)
	for name, text := range map[string]string{
		"points":          "devices:\n" + numbered(device+"    points:\n"+points(100), 1000),
		"ranges of units": "devices:\n" + numbered(units, 100),
		"merged points":   profile + "devices:\n" + numbered(device+"    points: {<<: *p}\n", 500),
		"repeated text":   "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 5000) + "]",
		"expressions":     "rules:\n  main:\n  - compute:\n" + numbered("      x%d: "+strings.Repeat("a*2+", 100)+"%[1]d\n", 4000),
		"one list":        "a: [" + strings.Repeat("[1,1,1,1],", 90_000) + "]",
		"comments":        strings.Repeat("#\n\n", 300_000),
		"mistakes":        numbered("k%d: 1\n", 80_000),
	} {
		t.Run(name, func(t *testing.T) {
			g := smallBoard(t, "queue: {high: 100}").Start()
			if len(text) < command.MaxRequest*2/3 {
				wantTooLarge(t, "config.set", g.Call("config.set", map[string]string{"yaml": text}, nil))
			}
			g.Configure("%s", text)
			wantTooLarge(t, "reload", g.Call("reload", nil, nil))
			wantSmallPeak(t, g)

			lab.Must(t, g.Stop())
			g.Start().AwaitOutput(t, "too large for the") // and the last good config runs
			wantSmallPeak(t, g)
		})
	}
}

func TestAConfigThatRunsButIsTooLargeToSendIsRefusedByConfigGet(t *testing.T) {
	g := smallBoard(t, "profiles:\n"+numbered("  p%d: {chain: "+strings.Repeat("x", 10_000)+"}\n", 900)).Start()
	wantTooLarge(t, "config.get", g.Call("config.get", nil, nil))
	lab.Must(t, g.Call("reload", nil, nil))
	wantSmallPeak(t, g)
}
