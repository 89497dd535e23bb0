package converttest

import (
	"testing"

	"go.yaml.in/yaml/v4"

	"tidegate/edge/config"
	"tidegate/importers/convert"
	"tidegate/test/lab"
)

// Fuzz checks that whatever an importer prints is YAML on which check can pass a verdict.
// It stays in memory, since writing a file takes far longer than importing it.
func Fuzz(f *testing.F, importer func(convert.Object) (*convert.Result, error)) {
	f.Fuzz(func(t *testing.T, source string) {
		file, err := convert.Parse("in.json", []byte(source))
		if err != nil {
			return
		}
		result, err := importer(file)
		if err != nil {
			return
		}
		text, err := result.YAML()
		lab.Must(t, err)
		if _, err := config.Parse("out.yaml", text, config.Whole); err != nil {
			if err := yaml.Unmarshal(text, new(yaml.Node)); err != nil {
				t.Fatalf("%v in\n%s", err, text)
			}
		}
	})
}
