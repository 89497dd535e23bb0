package config

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"tidegate/internal/conf"
)

// schemaValidator returns a function that holds YAML against the schema, by a validator that is not ours.
func schemaValidator(t *testing.T) func(text string) error {
	t.Helper()
	asJSON := func(v any) any {
		data, err := json.Marshal(v)
		if err == nil {
			v, err = jsonschema.UnmarshalJSON(bytes.NewReader(data))
		}
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:tidegate", asJSON(Schema())); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("urn:tidegate")
	return func(text string) error {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return err
		}
		return schema.Validate(asJSON(textKeys(document)))
	}
}

// textKeys makes every key text, as editors do.
func textKeys(v any) any {
	switch v := v.(type) {
	case map[any]any:
		keyed := map[string]any{}
		for key, value := range v {
			name, _ := json.Marshal(key)
			keyed[strings.Trim(string(name), `"`)] = value
		}
		return textKeys(keyed)
	case map[string]any:
		for key := range v {
			v[key] = textKeys(v[key])
		}
	case []any:
		for i := range v {
			v[i] = textKeys(v[i])
		}
	}
	return v
}

func TestSchemaTakesEveryExampleAndEveryConfigInTheDocs(t *testing.T) {
	if len(optionalUplinks) > 0 && len(conf.SchemaOf(optionalUplinks[0].Settings).Required) == 0 {
		t.Skip("the examples are for the full build")
	}
	validate := schemaValidator(t)
	seen := 0
	block := regexp.MustCompile("(?s)```yaml\n((?:gateway|profiles|devices|rules|queue|buffer|uplinks|http):.*?)```")
	examples, _ := filepath.Glob("../../packaging/examples/*.yaml")
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, path := range append(examples, pages...) {
		if strings.HasSuffix(path, ".test.yaml") {
			continue
		}
		data, _ := os.ReadFile(path)
		configs := [][]string{{"", string(data)}}
		if strings.HasSuffix(path, ".md") {
			configs = block.FindAllStringSubmatch(string(data), -1)
		}
		for _, match := range configs {
			seen++
			if validate(match[1]) != nil {
				t.Errorf("%s: %v", path, validate(match[1]))
			}
		}
	}
	if seen == 0 {
		t.Error("found no config")
	}
}

func TestSchemaAgreesWithLoad(t *testing.T) {
	t.Setenv("UNIT", "3")
	validate := schemaValidator(t)
	const meter = "devices: {m: {modbus: {url: 'tcp://h', %s}, points: {p: {holding: 1, %s}}}}"
	device := func(settings, point string) string {
		return strings.Replace(strings.Replace(meter, "%s", settings, 1), "%s", point, 1)
	}
	for text, valid := range map[string]bool{
		"":                                       true,
		"devices:\nuplinks:":                     true,
		"buffer: {max_size: 2 GiB, sync: 1m}":    true,
		device("unit: '${UNIT}'", "order: cdab"): true,
		device("timeout: 1.5s", "writable: yes"): true,
		"uplinks: {u: {allow: raw, mqtt: {url: 'mqtt://h', version: 5}}}": true,
		"profiles: {p: {modbus: {unit: 2}}}":                              true,

		"bufer: {}":                    false,
		"buffer: {sync: 5}":            false,
		"buffer: {max_size: lots}":     false,
		device("unit: 300", ""):        false,
		device("", "type: float33"):    false,
		device("", "pull: up"):         false,
		"uplinks: {u: {mqtt: {}}}":     false,
		"rules: {main: [{alarum: 1}]}": false,
	} {
		_, loadErr := Parse("tidegate.yaml", []byte(text), Whole)
		if schemaErr := validate(text); (schemaErr == nil) != valid || (loadErr == nil) != valid {
			t.Errorf("%s\nschema: %v\nload: %v", text, schemaErr, loadErr)
		}
	}
}
