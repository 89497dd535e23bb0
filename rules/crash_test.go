package rules

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCrashesChangeNothingThatIsSent(t *testing.T) {
	const chain = `main:
- delta: {point: n}
- total: {point: n}
- total: {point: temp, of: value, as: sum}
- write: {point: pump, expr: n}
- alarm: {type: hot, when: {minor: temp > %d, critical: temp > 95}, clear: temp < 30}
- alarm: {type: long, when: temp > 20, hold: 5s, repeat: 2}
- window: {every: %ds, points: {n_delta: sum, temp: [min, mean, count]}}
`
	programs := []*Program{
		mustCompile(t, fmt.Sprintf(chain, 70, 60), polled("a", "b")),
		mustCompile(t, fmt.Sprintf(chain, 80, 60), polled("a", "b")),
		mustCompile(t, fmt.Sprintf(chain, 70, 20), polled("a", "b")),
		mustCompile(t, fmt.Sprintf(chain, 70, 60), polled("a", "b", "c")),
		mustCompile(t, "main: [{total: {point: n}}]", polled("a", "b")),
	}
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 16))
		steady := newLife(programs[0])
		crashing := newLife(programs[0])
		both := func(do func(*life)) {
			do(steady)
			do(crashing)
		}
		counts := map[string]int{"a": 1000, "b": 50}
		for step := range 600 {
			device := []string{"a", "b"}[step%2]
			counts[device] += 1 + r.IntN(5)
			n := counts[device]
			temp := r.IntN(100)
			if r.IntN(60) == 0 {
				n = r.IntN(2) * 1_000_000
			}
			both(func(l *life) { l.read(device, n, temp) })
			switch r.IntN(40) {
			case 0:
				p := programs[r.IntN(len(programs))]
				both(func(l *life) { l.reload(p) })
			case 1, 2:
				both(func(l *life) { l.Acknowledge(device, "hot") })
			case 3, 4, 5, 6:
				crashing.crash()
			case 7:
				crashing.Close()
				crashing.crash()
			}
		}
		both(func(l *life) { l.pass(2 * time.Minute) })
		got := crashing.sent()
		want := steady.sent()
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("seed %d, message %d:\n got %s\nwant %s", seed, i, got[i], want[i])
			}
		}
		if len(got) != len(want) || crashing.standing() != steady.standing() {
			t.Fatalf("seed %d: %d messages and %s, want %d and %s",
				seed, len(got), crashing.standing(), len(want), steady.standing())
		}
		for _, kind := range []string{`"n_delta_sum"`, `"n_total"`, `"state":"cleared"`, `"alarm":"long"`} {
			if !slices.ContainsFunc(want, func(m string) bool { return strings.Contains(m, kind) }) {
				t.Errorf("seed %d never sent %s", seed, kind)
			}
		}
	}
}
