package payload

import (
	"testing"

	"tidegate/internal/conf"
)

func FuzzPickerAgreesWithTheReaders(f *testing.F) {
	var readers []Reader
	for _, text := range []string{"a", "a.b", "a[1]", "a[0].b", `["é"]`, "$"} {
		var field Field
		if err := field.JSON.UnmarshalText([]byte(text)); err != nil {
			f.Fatal(err)
		}
		readers = append(readers, field.Reader(conf.Parse("test", nil).Root(), Dialect{}, "p", ""))
	}
	readers = append(readers, Field{As: "text"}.Reader(conf.Parse("test", nil).Root(), Dialect{}, "a", ""))
	picker := NewPicker(readers)
	if picker.Pick(&Source{Body: []byte(`{"a":1}`)}) == nil {
		f.Fatal("an object was not picked from")
	}
	for _, seed := range []string{
		` {"a" : [ {"b":-1.5e3} , null ] }`, `{"a":{"b":1},"a":{"1":true}}`, `{"\u00e9":"x\"\\","a":" y "}`,
		`{"z":{"a":1},"a":{"b":1e999}}`, `{"a":21`, `{"a":1.10}`, `{"a":18446744073709551615}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for slot, got := range picker.Pick(&Source{Raw: body, Body: body}) {
			want, _ := readers[slot].Read(&Source{Raw: body, Body: body}, false)
			if got.Kind() != want.Kind() || got.String() != want.String() {
				t.Errorf("%v of %s: got %v, want %v", readers[slot].Selector.JSON, body, got, want)
			}
		}
	})
}
