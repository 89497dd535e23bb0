package payload

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tidegate/internal/message"
)

func flatRow(prefix, body string) string {
	row, ok := (&Source{Body: []byte(body)}).FlatRow(prefix)
	if !ok {
		return "not taken"
	}
	var points []string
	for i, name := range row.Names {
		points = append(points, fmt.Sprintf("%s=%s", name, row.Values[i].AppendJSON(nil)))
	}
	return strings.Join(points, " ")
}

func TestObjectsOfOneOutlineKeepTheirOwnValues(t *testing.T) {
	for _, c := range []struct{ prefix, body, want string }{
		{"", `{"b":1,"a":{"y":2.5,"x":"on"}}`, `a.x="on" a.y=2.5 b=1`},
		{"", `{"b":null,"a":{"y":[1,{"z":"}"}],"x":true}}`, `a.x=true a.y=[1,{"z":"}"}] b=null`},
		{"p", `{"b":1,"a":{"y":2.5,"x":"on"}}`, `p.a.x="on" p.a.y=2.5 p.b=1`},
		{"", `{"b":{"c":1},"a":{"y":2,"x":3}}`, `a.x=3 a.y=2 b.c=1`},
		{"", `{"a":1,"b":2,"a":3}`, `a=3 b=2`},
		{"", `{"a.b":1,"a":{"b":2}}`, "not taken"},
		{"", `{"a":nan}`, "not taken"},
		{"", `{"a":21`, "not taken"},
		{"", `{}`, "not taken"},
	} {
		if got := flatRow(c.prefix, c.body); got != c.want {
			t.Errorf("%s: got %s, want %s", c.body, got, c.want)
		}
	}
}

func TestChangingARowLeavesTheNextAlone(t *testing.T) {
	const body = `{"id":7,"temp":21.5}`
	row, _ := (&Source{Body: []byte(body)}).FlatRow("")
	row.Delete("id")
	if got := flatRow("", body); got != "id=7 temp=21.5" {
		t.Errorf("got %s", got)
	}
}

func TestOutlinesTakeBoundedMemory(t *testing.T) {
	key := strings.Repeat("k", 100)
	for i := range 10_000 {
		flatRow("", fmt.Sprintf(`{"%s%d":1}`, key, i))
	}
	if held := len(namings.known) * len(key); held == 0 || held > maxNamingBytes {
		t.Errorf("%d bytes of keys are remembered", held)
	}
}

func FuzzFlatRowAgreesWithFlatten(f *testing.F) {
	for _, seed := range []string{
		` {"a" : [ {"b":-1.5e3} , null ] , "c" : { } , "d":{"e" :"x:\"{"}} `, `{"a":{"b":1},"a":{"1":true}}`, `{"\u00e9":"x\"\\","":1}`,
		`{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":1}}}}}}}}}`, `{"a:b":"\u0000","c":18446744073709551615,"d":1e999}`,
	} {
		f.Add("", []byte(seed))
		f.Add("p", []byte(seed))
	}
	f.Fuzz(func(t *testing.T, prefix string, body []byte) {
		got, ok := (&Source{Body: body}).FlatRow(prefix)
		if !ok {
			return
		}
		var want Row
		document, err := ParseJSON(body)
		if err == nil {
			err = want.Flatten(prefix, document)
		}
		same := func(a, b message.Value) bool { return a.Kind() == b.Kind() && a.String() == b.String() }
		if err != nil || !slices.Equal(got.Names, want.Names) || !slices.EqualFunc(got.Values, want.Values, same) {
			t.Errorf("%s: got %v, want %v and the error %v", body, got, want, err)
		}
	})
}
