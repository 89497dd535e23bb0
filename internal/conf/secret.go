package conf

import (
	"encoding"
	"log/slog"
	"regexp"
	"strings"
	"sync"

	"tidegate/internal/secret"
)

const placeholderPrefix = "(secret "

// Secret is text that is never printed. A key of this type can also be given
// as `<key>_file`, the path of a file that holds it.
type Secret string

func (Secret) String() string { return "(secret)" }

// LogValue keeps the secret out of logs.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

func (n Node) secret() Secret {
	text, _ := n.text("text")
	n.doc.secrets[placeOf(n.y)] = text
	// A variable that gives a plain word has not been hidden as such.
	if !strings.Contains(n.y.Value, "${") || isOneVariable(n.y.Value) {
		hide(text)
	}
	return Secret(text)
}

// hide keeps the value of a secret key out of all output.
func hide(text string) {
	secret.Add(text, Secret(text).String())
}

// IsPlaceholder reports whether n stands for a value that Redacted has hidden.
func (n Node) IsPlaceholder() bool { return strings.HasPrefix(n.y.Value, placeholderPrefix) }

// keptText returns what the placeholder n stands for, which it does only under the same key.
func (n Node) keptText() (string, bool) {
	kept, ok := n.doc.Kept[n.y.Value]
	if !ok || !strings.Contains(strings.Replace(n.y.Value, ")", ".", 1), "."+n.key+".") {
		n.Errorf("`%s` is a placeholder for a secret that this gateway does not hold; give the secret itself", n.key)
		return "", false
	}
	return kept, true
}

// secretInCode matches a quoted text that is given to a secret's name or compared with one, and an HTTP login.
// Its first or second group is the secret.
var secretInCode = sync.OnceValue(func() *regexp.Regexp {
	const (
		quotes = "\"'`"
		name   = `(?:pas+wor[dt]|passwd|pwd|passphrase|token|secret|(?:api|access|private|auth)[_-]?key|authorization)`
		named  = name + `\w*[` + quotes + `\]]*\s*(?::|[=!]?==?)\s*[` + quotes + `]([^\n` + quotes + `]{4,})`
		login  = `[` + quotes + `](?:bearer|basic) ([\w+/.=-]{8,})[` + quotes + `]`
	)
	return regexp.MustCompile(`(?i)` + named + `|` + login)
})

// code keeps the whole of a script, an expression or a command secret if it shows that it holds one.
func (n Node) code() Code {
	n.checkMemory() // compiled code takes many times its text
	if !n.mayDecode() {
		return ""
	}
	text := n.y.Value
	if n.IsPlaceholder() {
		text, _ = n.keptText()
	}
	if !strings.ContainsAny(text, "\"'`") {
		return Code(text)
	}
	for _, match := range secretInCode().FindAllStringSubmatch(text, -1) {
		found := strings.TrimSpace(match[1] + match[2])
		isScheme := strings.EqualFold(found, "bearer") || strings.EqualFold(found, "basic")
		if !isScheme && !strings.HasPrefix(found, "{") {
			n.doc.secrets[placeOf(n.y)] = text
			hide(found)
		}
	}
	return Code(text)
}

// decodeText keeps a URL secret if it has a query, which is where services put their tokens.
func (n Node) decodeText(into encoding.TextUnmarshaler) {
	text, ok := n.text("text")
	if !ok {
		return
	}
	if _, query, ok := strings.Cut(text, "?"); ok && strings.Contains(text, "://") {
		n.doc.secrets[placeOf(n.y)] = text
		hide(query)
	}
	if err := into.UnmarshalText([]byte(text)); err != nil {
		n.Errorf("`%s`: %v", n.key, err)
	}
}

// misreadSecret reports a secret that YAML has taken for something else, without repeating any of it.
func misreadSecret(e Entry, next []Entry) bool {
	y := e.Value.y
	split := len(next) > 0 && next[0].Key.Line() == e.Key.Line() && !next[0].Value.Present()
	if !split && (y.Anchor == "" || y.Value != "") {
		return false
	}
	e.Value.Errorf("put the value of `%s` in quotes: YAML gives a meaning to characters such as `,` and `&`", e.Name)
	return true
}
