package conf

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// describe lists all that is known of each node, with its place.
func describe(out *strings.Builder, v *value) {
	fmt.Fprintf(out, "%d:%d %d %d %s %q &%s %d", v.Line, v.Column, v.Kind, v.Style, v.Tag, v.Value, v.Anchor, len(v.Content))
	if v.Alias != nil {
		fmt.Fprintf(out, " *%d:%d", v.Alias.Line, v.Alias.Column)
	}
	out.WriteString("\n")
	for _, child := range v.Content {
		describe(out, child)
	}
}

func parsedInPieces(text string, size int) (tree string, err error) {
	doc := newDocument("x.yaml", []byte(text))
	doc.parse(doc.Root(), size)
	var out strings.Builder
	if doc.root != nil {
		describe(&out, doc.root)
	}
	return out.String(), doc.Err()
}

// fromLibrary copies the library's own tree, with the aliases that it resolved.
func fromLibrary(y *yaml.Node) *value {
	b := &body{form: &form{Kind: y.Kind, Style: y.Style, Tag: y.Tag, Anchor: y.Anchor}, Value: y.Value}
	if y.Alias != nil {
		b.Alias = &value{Line: int32(y.Alias.Line), Column: int32(y.Alias.Column)}
	}
	for _, child := range y.Content {
		b.Content = append(b.Content, fromLibrary(child))
	}
	return &value{body: b, Line: int32(y.Line), Column: int32(y.Column)}
}

func checkPieces(t *testing.T, text string, sizes ...int) {
	t.Helper()
	want, wantErr := parsedInPieces(text, len(text))
	if want != "" {
		var file yaml.Node
		var own strings.Builder
		if yaml.Load([]byte(text), &file) == nil {
			describe(&own, fromLibrary(file.Content[0]))
			want = own.String()
		}
	}
	for _, size := range sizes {
		if got, err := parsedInPieces(text, size); got != want || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Fatalf("in pieces of %d bytes, %q\ngives %v\n%s\nwant %v\n%s", size, text, err, got, wantErr, want)
		}
	}
}

var awkwardTexts = []string{
	`---
# a { in a comment
gateway: {name: "süd {1}", state_dir: /x}
profiles:
   meter: &meter
      poll: 1s
      points: {a: {holding: 1}, "b}": {holding: 2, unit: °C},
         c: {holding: 3, names: [x,
           y]}, d: , e}
devices:
  d{unit}:
    <<: *meter
    script: |+
      if (a) {
        b: 1
      }

    quoted: "one
      two: 2
      three"
    plain: one
      two
    &k key: &v 1
    ? explicit
    : deep:
        er: *v
    ? # why
      other
    : 2
    empty:
    tagged: !!map
      a: 1
      b: &v 2
  list:
  - a: 1
    b: *v
  - [c, {d: *k }]
last: >-
  end
...
`,
	`{"a": {"ü": {"x": 1, "y": [1, {"z": "}"}]}, "c": {"x": "1", "y": null}, ? d
 : 1}, "e": {}, "f": {"g": {"h": true}}}`,
	"\ufeffa:\r\n  b: 1\r\n  c:\r\n    d: 2\r\n    e: 3\r\nf: 4\r\n",
	"a:\r  b: 1\n  c: 2\n  d: \"\u2028\"\ne: 3\n",
	"%TAG !e! tag:yaml.org,2002:\n---\na: 1\nb: 2\nc: !e!str 3\n",
	"a: &x 1\nb: 2\nc: 3\n---\nd: *x\n",
	"a: 1\nb: 2\nc: 3\n---\nd: 4\n",
	"a: 1\nb: 2\nc: *x\nd: &x 4\n",
	"a: 1\nb: {c: 1,5, d:2}\ne: !running\nf: 1\n",
	"a: 1\nb:\n  c: 2\n\td: 3\n",
	"a: 1\nb: 2\nc: &loop {d: *loop }\ne: 1\n",
	"a: 1\nb: 2\nc: 3\nd: \xb0C\ne: 1\n",
}

func TestATextMeansTheSameWhereverItIsCut(t *testing.T) {
	for _, text := range awkwardTexts {
		var sizes []int
		for size := 1; size <= len(text); size++ {
			sizes = append(sizes, size)
		}
		checkPieces(t, text, sizes...)
	}
}

func TestAMistakeIsReportedTheSameWhereverTheTextIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	const marks = " \n\t:,{}[]\"'#-&*|?"
	for range 300 {
		text := awkwardTexts[random.IntN(2)]
		at := random.IntN(len(text))
		text = text[:at] + string(marks[random.IntN(len(marks))]) + text[at+random.IntN(2):]
		checkPieces(t, strings.ToValidUTF8(text, "?"), 1, 1+random.IntN(100))
	}
}

func TestTheLibraryIsGivenOnlyASmallPartOfALargeText(t *testing.T) {
	devices := map[string]any{}
	for d := range 5 {
		points := map[string]any{}
		for p := range 100 {
			points[fmt.Sprint("p", p)] = map[string]any{"holding": p, "unit": "°C"}
		}
		devices[fmt.Sprint("d", d)] = map[string]any{"points": points}
	}
	file := map[string]any{"devices": devices}
	block, _ := yaml.Dump(file)
	flow, _ := yaml.Dump(file, yaml.WithFlowSimpleCollections())
	oneLine, _ := json.Marshal(file)
	indented, _ := json.MarshalIndent(file, "", "\t")
	for name, text := range map[string][]byte{"block": block, "flow": flow, "JSON": oneLine, "indented JSON": indented} {
		p := newParser(newDocument("x.yaml", nil).Root(), text)
		for len(p.rest) > 500 {
			if !p.takePiece(400) {
				t.Fatalf("%s cannot be cut after line %d", name, p.line)
			}
		}
		checkPieces(t, string(text), 400)
	}
}

func FuzzPieces(f *testing.F) {
	for _, text := range awkwardTexts {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		// The library reads ahead, so which of two mistakes it meets first may depend on the cut.
		want, wantErr := parsedInPieces(text, len(text))
		got, err := parsedInPieces(text, 1+int(size))
		if got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q gives %v\n%s\nwant %v\n%s", text, err, got, wantErr, want)
		}
	})
}
