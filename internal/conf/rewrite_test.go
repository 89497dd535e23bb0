package conf

import (
	"reflect"
	"testing"

	"go.yaml.in/yaml/v4"
)

func TestAnEditChangesOnlyItsOwnPlace(t *testing.T) {
	set := func(path ...string) Edit { return Edit{Path: path, Values: []string{"new"}} }
	for _, c := range []struct {
		text string
		edit Edit
		want string
	}{
		{"a: {k: old, l: 1}", set("a", "k"), "a: {k: new, l: 1}"},
		{"a: {l: 1}", set("a", "tls", "k"), "a: {l: 1, tls: {k: new}}"},
		{"", set("a"), "a: new"},
		{"a: {l: 1, tls: {k: old}}", Edit{Path: []string{"a", "tls", "k"}}, "a: {l: 1}"},
		{"a: {l: 1}", Edit{Path: []string{"a", "k"}, Values: []string{"x", "007"}}, "a: {l: 1, k: [x, '007']}"},
		{"a: &m {k: old}\nb: *m", set("a", "k"), "a: {k: new}\nb: {k: old}"},
		{"a: &m {k: old}\nb: *m", set("b", "k"), "a: {k: old}\nb: {k: new}"},
		{"a: {k: &v old}\nb: *v\nc: *v", set("a", "k"), "a: {k: new}\nb: old\nc: old"},
		{"a: &m {k: old, l: &v 1}\nb: {<<: *m}\nc: *v", Edit{Path: []string{"b", "k"}}, "a: {k: old, l: 1}\nb: {l: 1}\nc: 1"},
	} {
		text, err := Rewrite("site.yaml", []byte(c.text), []Edit{c.edit})
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		if err := yaml.Unmarshal(text, &got); err != nil {
			t.Errorf("%q gave %q: %v", c.text, text, err)
		}
		if err := yaml.Unmarshal([]byte(c.want), &want); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %q, want %q", c.text, text, c.want)
		}
	}
}
