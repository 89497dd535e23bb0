package hub

import (
	"strings"
	"testing"
)

func TestSelectionsPickByLabelAndRefuseSlips(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	for name, labels := range map[string]string{"a": "region=north,tier=test", "b": "region=north", "c d": "region=süd"} {
		must(s.Issue(ctx, name))
		must(0, s.Label(ctx, []Gateway{{Name: name}}, must(ParseLabels([]string{labels})), nil))
	}
	for text, want := range map[string]string{
		"all":                          "[a] [b] [c d]",
		"region=north":                 "[a] [b]",
		" region = north , tier!=test": "[b]",
		"tier!=test":                   "[b] [c d]",
		"region=east|süd":              "[c d]",
		"name=a|c d":                   "[a] [c d]",
		"teir!=test":                   `no gateway has a label "teir"`,
		"tier!=tset":                   "no gateway has the label tier=tset",
		"name!=A":                      `no gateway is named "A"`,
		"name=a|e":                     `no gateway is named "e"`,
		"region=North":                 `no gateway matches "region=North"`,
		"":                             `"" is not a condition`,
		"north":                        `"north" is not a condition`,
		"region=north,":                `"" is not a condition`,
		"region!=":                     `"" cannot be a label's`,
		"region==north":                `"=north" cannot be a label's`,
		"region=north tier=test":       `"north tier=test" cannot be a label's`,
	} {
		selection, err := ParseSelection(text)
		var picked []Gateway
		if err == nil {
			picked, err = s.Select(ctx, selection)
		}
		var names []string
		for _, g := range picked {
			names = append(names, "["+g.Name+"]")
		}
		if got := strings.Join(names, " "); got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q: got %q and %v, want %s", text, got, err, want)
		}
	}
	if (Selection{}).Matches(Gateway{Name: "a"}) {
		t.Error("no selection picks a gateway")
	}
}

func FuzzSelection(f *testing.F) {
	f.Add("region=north|east, tier!=test")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := ParseSelection(text)
		if err != nil {
			return
		}
		var again Selection
		err = again.UnmarshalText(must(first.MarshalText()))
		if err != nil || again.IsZero() || len(again.terms) != len(first.terms) {
			t.Errorf("%q came back as %+v, %v", text, again, err)
		}
	})
}
