package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"tidegate/internal/conf"
	"tidegate/internal/secret"
)

const (
	// maxConfig bounds a template and a site's config, as JSON, so that each fits a message of NATS.
	maxConfig = 900 << 10
	// gatewayVariable is the gateway's name on the hub.
	gatewayVariable = "gateway"
	namePattern     = `[\pL_][\pL\pN_-]*`
)

var (
	// marker matches <%% (which stands for <%), a variable, or else a <% that begins neither.
	marker = regexp.MustCompile(`<%%|<% *(` + namePattern + `) *%>|<%`)
	// bare matches the values that keep their type where the template has no quotes. None has a meaning to YAML's syntax.
	bare = regexp.MustCompile(`^([-+]?\.?[0-9][0-9A-Za-z.+-]*|true|True|TRUE|false|False|FALSE)$`)
)

// Template is a gateway's config in which <% name %> stands for a site's variable.
// Variables are put into the parsed YAML, so no value can change its structure.
type Template struct {
	Name string

	text  string
	names []string // of its variables, sorted
	open  []string // those that are used outside secret settings
}

// ParseTemplate checks the YAML and its variables. No error quotes the text, which may hold secrets.
func ParseTemplate(name string, text []byte) (*Template, error) {
	t := &Template{Name: name, text: string(text)}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%s is not UTF-8; save the file in that encoding", name)
	}
	if err := checkSize(name, t.text); err != nil {
		return nil, err
	}
	doc := conf.Parse(name, text)
	if err := doc.Err(); err != nil {
		return nil, err
	}
	if !doc.Root().IsMapping() {
		return nil, fmt.Errorf("%s must be a gateway's config, with sections such as `devices` and `uplinks`", name)
	}
	redacted, err := doc.Redacted()
	if err != nil {
		return nil, err
	}
	// The path in a secret's placeholder can hold a variable too, but only one that is in a key, and so open.
	for _, match := range marker.FindAllStringSubmatch(string(redacted), -1) {
		t.open = append(t.open, VariableName(match[1]))
	}
	if err := t.findVariables(); err != nil {
		return nil, err
	}
	return t, nil
}

func checkSize(name, text string) error {
	if encoded, _ := json.Marshal(text); len(encoded) > maxConfig {
		return fmt.Errorf("%s is over the limit of %d KiB", name, maxConfig>>10)
	}
	return nil
}

func (t *Template) findVariables() error {
	root, err := parseYAML(t.text)
	if err != nil {
		return err
	}
	var problems conf.Problems
	walk(root, false, func(y *yaml.Node, _ bool) {
		for _, match := range marker.FindAllStringSubmatch(y.Value, -1) {
			name := VariableName(match[1])
			problem := conf.Problem{File: t.Name, Line: y.Line, Column: y.Column}
			switch {
			case match[0] == "<%":
				problem.Text = "write a variable as <% name %>, and a <% that is meant as text as <%%"
				problems = append(problems, problem)
			case name == "" || slices.Contains(t.names, name):
			case conf.LooksSecret(name, "") && slices.Contains(t.open, name):
				problem.Text = fmt.Sprintf("`%s` is a secret by its name, and is used in a setting that the gateway shows; "+
					"use it only for such as a `password` or `token`, or rename it", name)
				problems = append(problems, problem)
			default:
				t.names = append(t.names, name)
			}
		}
	})
	slices.Sort(t.names)
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// key names the template in the registry. It is never shown, since a weak secret could be guessed from it.
func (t *Template) key() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(t.text))) }

// values picks from a site's variables those that the template uses.
func (t *Template) values(gateway string, all Variables) (Variables, error) {
	used := Variables{}
	var missing []string
	for _, name := range t.names {
		value, found := all[name]
		switch {
		case name == gatewayVariable:
			used[name] = gateway
		case found && slices.Contains(t.open, name) && len(conf.VariablesIn(value)) > 0:
			// Most settings would need it escaped, but a script, an expression or a command would keep the escape.
			return nil, fmt.Errorf("its variable `%s` holds a ${NAME}, which only a password or another secret may; "+
				"write the gateway's own variables in the template", name)
		case found:
			used[name] = value
		default:
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("it has no variable `%s`; give it one with `vars set` or `vars import`",
			strings.Join(missing, "`, `"))
	}
	return used, nil
}

// render returns a site's config, without comments.
func (t *Template) render(values Variables) (string, error) {
	root, err := parseYAML(t.text)
	if err != nil {
		return "", err
	}
	var problems []error
	walk(root, false, func(y *yaml.Node, isKey bool) {
		y.HeadComment = ""
		y.LineComment = ""
		y.FootComment = ""
		if y.Kind != yaml.ScalarNode || !strings.Contains(y.Value, "<%") {
			return
		}
		ok := fill(y, values, isKey)
		if !ok {
			problems = append(problems, fmt.Errorf("%s:%d:%d: a variable and the text beside it would be read together "+
				"as a ${NAME} of the gateway", t.Name, y.Line, y.Column))
		}
	})
	if len(problems) > 0 {
		return "", errors.Join(problems...)
	}
	text, err := dumpYAML(root)
	return text, cmp.Or(err, checkSize("its config", text))
}

// fill replaces the variables in a scalar. It reports false if that would make or break a ${NAME}.
func fill(y *yaml.Node, values Variables, isKey bool) bool {
	var parts []string
	end := 0
	for _, at := range marker.FindAllStringSubmatchIndex(y.Value, -1) {
		value := "<%"
		if at[2] >= 0 {
			value = values[VariableName(y.Value[at[2]:at[3]])]
		}
		if !isKey {
			value = conf.Literal(value)
		}
		parts = append(parts, y.Value[end:at[0]], value)
		end = at[1]
	}
	parts = append(parts, y.Value[end:])
	y.Value = strings.Join(parts, "")
	if y.Style == 0 && bare.MatchString(y.Value) {
		y.Tag = ""
	} else {
		y.Tag = "!!str"
		y.Style = yaml.DoubleQuotedStyle
	}
	var apart []string
	for _, part := range parts {
		apart = append(apart, conf.VariablesIn(part)...)
	}
	return isKey || slices.Equal(apart, conf.VariablesIn(y.Value))
}

// explain makes what a check or a trial has said of a site's config fit to show.
// It gives places in the template instead of in that config, and hides the secrets.
func (t *Template) explain(values Variables, said string) string {
	rendered, err := t.render(values)
	if err != nil {
		return err.Error()
	}
	written, _ := conf.Parse(t.Name, []byte(rendered)).Placeholders()
	secrets := slices.Collect(maps.Values(written))
	for name, value := range values {
		if name != gatewayVariable && !t.shows(name, value) {
			secrets = append(secrets, value)
		}
	}
	for _, value := range secrets {
		secret.Add(value, conf.Secret(value).String())
	}
	return secret.Hide(t.relocate(rendered, said))
}

// shows reports whether a variable's value can be read in a config that the template makes.
func (t *Template) shows(name, value string) bool {
	return slices.Contains(t.open, name) && !conf.LooksSecret(name, value)
}

var placeInConfig = regexp.MustCompile(`remote config(:\d+:\d+)?:`)

// relocate relies on a rendered config having the template's nodes, in the same order.
func (t *Template) relocate(rendered, said string) string {
	from := placesIn(rendered)
	to := placesIn(t.text)
	return placeInConfig.ReplaceAllStringFunc(said, func(match string) string {
		i := slices.Index(from, strings.TrimPrefix(match, "remote config"))
		if i < 0 || len(from) != len(to) {
			return t.Name + ":"
		}
		return t.Name + to[i]
	})
}

func placesIn(text string) (places []string) {
	root, err := parseYAML(text)
	if err != nil {
		return nil
	}
	walk(root, false, func(y *yaml.Node, _ bool) { places = append(places, fmt.Sprintf(":%d:%d:", y.Line, y.Column)) })
	return places
}

// parseYAML returns the first document that holds a mapping. The library's errors can quote a secret, so they are dropped.
func parseYAML(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var file yaml.Node
		if decoder.Decode(&file) != nil {
			return nil, errors.New("the config is not valid YAML")
		}
		if len(file.Content) > 0 && file.Content[0].Kind == yaml.MappingNode {
			return file.Content[0], nil
		}
	}
}

func dumpYAML(root *yaml.Node) (string, error) {
	text, err := yaml.Dump(root, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		return "", errors.New("the config cannot be written as YAML")
	}
	return string(text), nil
}

// walk visits every node in the order of the text, and does not follow aliases.
func walk(y *yaml.Node, isKey bool, visit func(y *yaml.Node, isKey bool)) {
	visit(y, isKey)
	for i, child := range y.Content {
		walk(child, y.Kind == yaml.MappingNode && i%2 == 0, visit)
	}
}
