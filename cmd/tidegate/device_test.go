package main

import "testing"

func TestANumberKeepsItsSpellingForAPointThatTakesText(t *testing.T) {
	for _, c := range []struct {
		typed     string
		takesText bool
		want      string // as JSON
	}{
		{"0012", true, `"0012"`},
		{"1.50", true, `"1.50"`},
		{"+4930", true, `"+4930"`},
		{"1e3", true, `"1e3"`},
		{`"007"`, true, `"007"`},
		{"0012", false, "12"},
		{"1.50", false, "1.5"},
		{"true", false, "true"},
		{"auto", false, `"auto"`},
	} {
		v, err := typedValue(c.typed, func() (bool, error) { return c.takesText, nil })
		if got := string(v.AppendJSON(nil)); got != c.want || err != nil {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}
