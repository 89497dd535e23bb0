package formula

import (
	"context"
	"errors"
	"strings"
	"testing"

	"tidegate/internal/message"
)

func TestLoopsAndLongValuesAreCostly(t *testing.T) {
	m := message.NewEvent(message.Telemetry, "", message.Normal,
		message.TextField("short", "auto"), message.TextField("long", strings.Repeat("x", longText+1)))
	for source, want := range map[string]bool{
		"n * 1.8 + 32 > 5":       false,
		"n in 1..1000000":        false,
		`short matches "a.*"`:    false,
		`long matches "a.*"`:     true,
		"sum(1..n)":              true,
		"any(list, # > 1)":       true,
		"sum(list, # * 2)":       true,
		`$env["lo" + "ng"]`:      true,
		"repeat(short, n) == ''": true,
	} {
		f, err := Compile(source)
		if err != nil || f.Costly(m) != want {
			t.Errorf("%s: want %v (%v)", source, want, err)
		}
	}
}

func TestNoStepOfAnExpressionIsEndless(t *testing.T) {
	for source, want := range map[string]string{
		"len(uniq(1..900000))":                   "at most 2000 items",
		"len(reduce(1..60, #acc + #acc, 'x'))":   "over the limit of 8 MiB",
		"uniq([1, 2, 1])":                        "[1,2]",
		"map(filter(params.list, # < 9), # * 2)": "[2,4]",
	} {
		if got := evaluate(source); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", source, got)
		}
	}
}

func TestAnEvaluationEndsWithItsContext(t *testing.T) {
	f, err := Compile("$meta.zone != '' && (let ns = 1..5000; count(ns, count(ns, count(ns, # > 0) > 0) > 0) > 0)")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	scope := sample()
	scope.Metadata = func() map[string]string {
		cancel()
		return map[string]string{"zone": "7"}
	}
	pool := NewPool()
	if _, _, err := pool.Eval(ctx, f, scope); !errors.Is(err, context.Canceled) || len(pool.cores)+len(pool.long) > 0 {
		t.Errorf("got %v, with %d cores and %d places taken", err, len(pool.cores), len(pool.long))
	}
}
