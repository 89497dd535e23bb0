package pattern

import (
	"slices"
	"testing"
)

func TestWhatFitsAPattern(t *testing.T) {
	names := []string{"meter-1", "meter-1/a", "meter-12", "kw[1]", "kw1", "l/min"}
	for pattern, want := range map[string][]string{
		"meter-1":   {"meter-1"},
		"meter-?":   {"meter-1"},
		"*-1":       {"meter-1"},
		"meter-*":   {"meter-1", "meter-1/a", "meter-12"},
		"meter-1/*": {"meter-1/a"},
		"kw[1]":     {"kw[1]", "kw1"},
		"kw[":       nil,
		"*":         names,
	} {
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !Fits(pattern, name) })
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}

func TestAnEntryTakesWhatItDiscoversButNoDeclaredDevice(t *testing.T) {
	declared := func(name string) bool { return slices.Contains([]string{"hall", "hall/pump", "hall/rooms"}, name) }
	names := []string{"hall", "hall/7", "hall/7/a", "hall/pump", "hall/rooms", "hall/rooms/1", "hallway"}
	for pattern, want := range map[string][]string{
		"hall":       {"hall", "hall/7", "hall/7/a"},
		"*all":       {"hall", "hall/7", "hall/7/a"},
		"hall/pump":  {"hall/pump"},
		"hall/rooms": {"hall/rooms", "hall/rooms/1"},
		"hall/*":     {"hall/7", "hall/7/a", "hall/pump", "hall/rooms", "hall/rooms/1"},
		"*":          names,
	} {
		leftOut := func(name string) bool { return !TakesDevice([]string{pattern}, name, declared) }
		if got := slices.DeleteFunc(slices.Clone(names), leftOut); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}
