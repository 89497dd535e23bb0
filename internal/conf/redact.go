package conf

import (
	"io"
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
	return secretName.MatchString(name) || holdsSecretURL(value)
}

func holdsSecretURL(text string) bool {
	return strings.Contains(text, "://") && secretInURL.MatchString(text)
}

// Redacted returns a decoded document with placeholders for the secrets that
// are written in it, used or not. Comments are left out, since people keep old passwords in them.
func (d *Document) Redacted() ([]byte, error) {
	redacting.Lock()
	defer redacting.Unlock()
	fresh, err := d.again()
	if err != nil || fresh.root == nil {
		return nil, err
	}
	d.redact(fresh.root, map[string]string{})
	root := fresh.root
	fresh.root = nil // so that the tree can go before the text is joined
	return fresh.asYAML(root)
}

// WriteRedacted writes what Redacted returns, and needs no memory for the text.
func (d *Document) WriteRedacted(w io.Writer) error {
	redacting.Lock()
	defer redacting.Unlock()
	fresh, err := d.again()
	if err != nil || fresh.root == nil {
		return err
	}
	d.redact(fresh.root, map[string]string{})
	return writeYAML(w, fresh.root, "")
}

// Placeholders returns the secret that each placeholder of Redacted stands for.
func (d *Document) Placeholders() (map[string]string, error) {
	redacting.Lock()
	defer redacting.Unlock()
	fresh, err := d.again()
	if err != nil {
		return nil, err
	}
	kept := map[string]string{}
	d.redact(fresh.root, kept)
	for _, file := range d.includes {
		if _, err := d.redactIncluded(file, kept); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// redact moves the secrets of a second parse, if it has a root, into kept.
func (d *Document) redact(root *value, kept map[string]string) {
	if root != nil {
		r := redactor{doc: d, byKey: map[*value]bool{}, kept: kept}
		r.findByKey(root, "", "")
		r.replace(root, make([]string, 0, maxDepth))
	}
}

// redactor takes the secrets out of a second parse of doc.
type redactor struct {
	doc   *Document
	byKey map[*value]bool
	kept  map[string]string
}

// findByKey follows aliases, since a secret's anchor may lie under any key.
func (r *redactor) findByKey(y *value, parent, key string) {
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
			if pair[0].shortTag() == "!!merge" {
				r.findByKey(pair[1], parent, key)
			} else {
				r.findByKey(pair[1], key, resolve(pair[0]).Value)
			}
		}
	}
}

func (r *redactor) replace(y *value, path []string) {
	for i, child := range y.Content {
		var step string
		if y.Kind == yaml.MappingNode {
			step = y.Content[i&^1].Value
		} else {
			step = strconv.Itoa(i)
		}
		r.replace(child, append(path, step))
	}

	text, decoded := r.doc.secrets[placeOf(y)]
	hidden := decoded || r.byKey[y] || holdsSecretURL(y.Value) || Node{y: y}.IsPlaceholder()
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
	y.body = &body{form: new(quoted(y.Anchor)), Value: placeholder, Content: y.Content}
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
