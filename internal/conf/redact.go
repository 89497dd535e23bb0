package conf

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

var (
	secretName = regexp.MustCompile(`(?i)(pas+wor[dt]|passwd|pwd|passphrase|token|secret|community|sas_key|api_?key)$`)
	// A URL's login, whose password may hold a slash, or its query.
	secretInURL = regexp.MustCompile(`://([^/]*@|[^/]*:\S*@|.*\?)`)
)

// redacting lets one caller at a time hold a second tree, so that many cannot exhaust the memory.
var redacting sync.Mutex

// isSecretKey reports whether a key holds a secret, given the key that it lies
// under. It goes by names, since a value that nothing uses is never decoded.
func isSecretKey(parent, key string) bool {
	return secretName.MatchString(key) ||
		parent == "headers" ||
		parent == "provision" && key == "key" ||
		parent == "http" && key == "url" ||
		(parent == "http" || parent == "login") && key == "body"
}

// LooksSecret reports whether a value is a secret by its name, or is a URL that holds one.
func LooksSecret(name, value string) bool {
	return secretName.MatchString(name) || secretInURL.MatchString(value)
}

// Redacted returns a decoded document with placeholders for the secrets that
// are written in it, used or not. Comments are left out, since people keep old passwords in them.
func (d *Document) Redacted() ([]byte, error) {
	redacting.Lock()
	defer redacting.Unlock()
	root, _, err := d.redact()
	if root == nil {
		return nil, err
	}
	return appendYAML(nil, root, "")
}

// Placeholders returns the secret that each placeholder of Redacted stands for.
func (d *Document) Placeholders() (map[string]string, error) {
	redacting.Lock()
	defer redacting.Unlock()
	_, kept, err := d.redact()
	if err != nil {
		return nil, err
	}
	for _, file := range d.includes {
		d.redactIncluded(file, kept)
	}
	return kept, nil
}

func (d *Document) redact() (root *yaml.Node, kept map[string]string, err error) {
	fresh := newDocument(d.name, d.source)
	if !fresh.Root().Reserve(treeBytes(d.source)) {
		return nil, nil, fresh.Err()
	}
	fresh.parse()
	r := redactor{doc: d, byKey: map[*yaml.Node]bool{}, kept: map[string]string{}}
	if fresh.root != nil {
		r.findByKey(fresh.root, "", "")
		r.replace(fresh.root, nil)
	}
	return fresh.root, r.kept, nil
}

// redactor takes the secrets out of a second parse of doc.
type redactor struct {
	doc   *Document
	byKey map[*yaml.Node]bool
	kept  map[string]string
}

// findByKey follows aliases, since a secret's anchor may lie under any key.
func (r *redactor) findByKey(y *yaml.Node, parent, key string) {
	y = resolve(y)
	switch y.Kind {
	case yaml.ScalarNode:
		if isSecretKey(parent, key) && (Node{y: y}).Present() {
			r.byKey[y] = true
		}
	case yaml.SequenceNode:
		for _, item := range y.Content {
			r.findByKey(item, parent, key)
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(y.Content, 2) {
			if pair[0].ShortTag() == "!!merge" {
				r.findByKey(pair[1], parent, key)
			} else {
				r.findByKey(pair[1], key, resolve(pair[0]).Value)
			}
		}
	}
}

func (r *redactor) replace(y *yaml.Node, path []string) {
	y.HeadComment = ""
	y.LineComment = ""
	y.FootComment = ""
	for i, child := range y.Content {
		step := strconv.Itoa(i)
		if y.Kind == yaml.MappingNode {
			step = y.Content[i&^1].Value
		}
		r.replace(child, append(path, step))
	}

	text, decoded := r.doc.secrets[placeOf(y)]
	hidden := decoded || r.byKey[y] || secretInURL.MatchString(y.Value) || Node{y: y}.IsPlaceholder()
	if !hidden || isOneVariable(y.Value) {
		return
	}
	placeholder := placeholderPrefix + strings.Join(path, ".") + ")"
	if !decoded {
		text, decoded = r.unused(y.Value)
	}
	if decoded {
		r.kept[placeholder] = text
	}
	y.Tag = "!!str"
	y.Style = yaml.DoubleQuotedStyle
	y.Value = placeholder
}

// unused returns the secret behind a value that was never decoded. One with a
// variable in it is not known, since that was never looked up.
func (r *redactor) unused(value string) (text string, known bool) {
	if strings.HasPrefix(value, placeholderPrefix) {
		text, known = r.doc.Kept[value]
		return text, known
	}
	return value, !variable.MatchString(value)
}

func isOneVariable(value string) bool {
	return strings.HasPrefix(value, "${") && variable.FindString(value) == value
}
