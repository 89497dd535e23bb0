package conf

import (
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// File is the contents of a file whose path the document gives.
type File []byte

// Path is a file or directory that the document names, relative to itself.
type Path string

// Code is text in which `${...}` is left alone, such as a script.
type Code string

// Size is a number of bytes, written as 512KiB or 1GB.
type Size int64

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

var variable = regexp.MustCompile(`\$?\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// text returns a scalar with `${VAR}` replaced; `$${VAR}` stands for itself.
func (n Node) text(what string) (text string, ok bool) {
	if n.y.Kind != yaml.ScalarNode {
		n.expected(what)
		return "", false
	}
	if !n.mayDecode() {
		return "", false
	}
	if n.IsPlaceholder() {
		return n.keptText()
	}
	if !strings.Contains(n.y.Value, "${") {
		return n.y.Value, true
	}
	ok = true
	return variable.ReplaceAllStringFunc(n.y.Value, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		name := match[2 : len(match)-1]
		if !n.refer(Reference{Env: true, Name: name}) {
			ok = false
			return ""
		}
		value, set := n.readVariable(name)
		if !isPlainWord(name, value) {
			secret.Add(value, match)
		}
		ok = ok && set
		return value
	}), ok
}

var plainWord = regexp.MustCompile(`^[a-z]{1,7}$`)

// isPlainWord reports whether the environment gives a short word, such as "state".
// That is a setting and no secret, and hiding it would garble every message.
func isPlainWord(name, value string) bool {
	return plainWord.MatchString(value) && os.Getenv(name) == value
}

func (n Node) refer(r Reference) bool {
	r.Key = n.key
	if n.doc.Permit != nil && !n.doc.Permit(r) {
		n.Errorf("a remote config may only use `%s` for `%s` if the local file does", r.Name, r.Key)
		return false
	}
	n.doc.references[r] = true
	return true
}

func (n Node) path() (string, bool) {
	name, ok := n.text("a path")
	path := n.doc.path(name)
	return path, ok && n.refer(Reference{Name: path, Path: true})
}

func (n Node) file() ([]byte, bool) {
	name, ok := n.text("a path")
	file := Reference{Name: n.doc.path(name)}
	if !ok || !n.refer(file) {
		return nil, false
	}
	data, err := n.doc.readFile(file)
	if err != nil {
		n.Errorf("`%s`: %v", n.key, err)
		return nil, false
	}
	n.doc.files[placeOf(n.y)] = string(data)
	return data, true
}

// parse reads a scalar with the given function, and reports what was expected if it fails.
func parse[T any](n Node, what string, read func(string) (T, bool)) (value T, ok bool) {
	text, ok := n.text(what)
	if !ok {
		return value, false
	}
	value, ok = read(strings.TrimSpace(text))
	if !ok {
		n.expected(what)
	}
	return value, ok
}

// readNumber takes 010 as ten: manuals pad addresses, and nobody means octal.
func readNumber(s string) (message.Value, bool) {
	if lower := strings.ToLower(s); strings.HasPrefix(lower, "0x") || strings.HasPrefix(lower, "0b") {
		n, err := strconv.ParseUint(s, 0, 64)
		return message.UintValue(n), err == nil
	}
	v, err := message.ParseNumber(s)
	return v, err == nil
}

// ReadBool reads any spelling of true or false that a config may use.
func ReadBool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// ReadDuration reads a duration as Go writes them, or a number of days of 24 hours, such as 30d.
func ReadDuration(s string) (time.Duration, bool) {
	s = strings.ReplaceAll(s, " ", "")
	if days, ok := strings.CutSuffix(s, "d"); ok {
		hours, err := time.ParseDuration(days + "h")
		return 24 * hours, err == nil && hours >= 0 && hours <= math.MaxInt64/24 && strings.Trim(days, "0123456789.") == ""
	}
	d, err := time.ParseDuration(s)
	return d, err == nil && d >= 0
}

func readSize(s string) (Size, bool) {
	n, err := humanize.ParseBytes(s)
	return Size(n), err == nil && n <= math.MaxInt64 && !strings.Contains(s, ",")
}

// literal reads a bool, number or text, as YAML types it.
func (n Node) literal() (message.Value, bool) {
	text, ok := n.text("a single value")
	if ok && n.y.Style == 0 {
		if v, isNumber := readNumber(text); isNumber {
			return v, true
		}
		if n.y.shortTag() == "!!bool" {
			return message.BoolValue(strings.EqualFold(text, "true")), true
		}
	}
	return message.TextValue(text), ok
}

// MaxName is the longest name of a device, point or other entry, in bytes.
const MaxName = 200

// ValidName reports whether text, from a config or from a device, may name something.
func ValidName(name string) bool {
	return name != "" && len(name) <= MaxName && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// CheckName reports whether the entry's key can name something, and records why not.
func (e Entry) CheckName(what string) bool {
	ok := ValidName(e.Name)
	if !ok {
		e.Key.Errorf("a %s name must be 1 to %d bytes long, with no control characters", what, MaxName)
	}
	return ok
}
