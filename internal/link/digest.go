package link

import (
	"cmp"
	"crypto/md5" //nolint:gosec // RFC 7616 names it, and most devices offer nothing else.
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Digest answers one challenge of HTTP digest authentication (RFC 7616), any number of times.
// It is not safe for concurrent use.
type Digest struct {
	params    map[string]string
	algorithm string // in capitals, without -SESS
	session   bool
	cnonce    string
	count     uint32
}

var errDigestKind = errors.New("the server asks for a kind of digest login that is not supported")

// NewDigest takes the strongest digest challenge of a 401 answer. It returns nil if there is none.
func NewDigest(header http.Header) (*Digest, error) {
	var best *Digest
	offered := digestChallenges(strings.Join(header.Values("WWW-Authenticate"), ","))
	for _, params := range offered {
		d := &Digest{params: params, cnonce: rand.Text()}
		d.algorithm, d.session = strings.CutSuffix(strings.ToUpper(cmp.Or(params["algorithm"], "MD5")), "-SESS")
		protections := strings.Fields(strings.ReplaceAll(cmp.Or(params["qop"], "auth"), ",", " "))
		if d.hash("") != "" && slices.Contains(protections, "auth") && (best == nil || best.algorithm == "MD5") {
			best = d
		}
	}
	if best == nil && len(offered) > 0 {
		return nil, errDigestKind
	}
	return best, nil
}

// digestChallenges returns the parameters of each Digest challenge among those of any scheme.
func digestChallenges(text string) (challenges []map[string]string) {
	params := map[string]string{}
	for {
		text = strings.TrimLeft(text, " \t,")
		end := strings.IndexAny(text, " \t,=")
		if end < 0 {
			return challenges
		}
		name := strings.ToLower(text[:end])
		rest, isParam := strings.CutPrefix(strings.TrimLeft(text[end:], " \t"), "=")
		if isParam {
			params[name], text = cutParamValue(strings.TrimLeft(rest, " \t"))
			continue
		}
		text = rest
		params = map[string]string{}
		if name == "digest" {
			challenges = append(challenges, params)
		}
	}
}

func cutParamValue(text string) (value, rest string) {
	if !strings.HasPrefix(text, `"`) {
		value, rest, _ = strings.Cut(text, ",")
		return strings.TrimSpace(value), rest
	}
	var unquoted []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return string(unquoted), text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return string(unquoted), ""
}

// hash is empty for an unknown algorithm.
func (d *Digest) hash(parts ...string) string {
	data := []byte(strings.Join(parts, ":"))
	switch d.algorithm {
	case "MD5":
		return fmt.Sprintf("%x", md5.Sum(data)) //nolint:gosec // See the import.
	case "SHA-256":
		return fmt.Sprintf("%x", sha256.Sum256(data))
	case "SHA-512-256":
		return fmt.Sprintf("%x", sha512.Sum512_256(data))
	}
	return ""
}

// Authorization returns the header for one request. Each counts as a further use of the server's nonce.
func (d *Digest) Authorization(username, password, method, uri string) string {
	realm := d.params["realm"]
	nonce := d.params["nonce"]
	key := d.hash(username, realm, password)
	if d.session {
		key = d.hash(key, nonce, d.cnonce)
	}
	header := fmt.Sprintf("Digest username=%s, realm=%s, nonce=%s, uri=%s",
		quoted(username), quoted(realm), quoted(nonce), quoted(uri))
	if algorithm := d.params["algorithm"]; algorithm != "" {
		header += ", algorithm=" + algorithm
	}
	if opaque, given := d.params["opaque"]; given {
		header += ", opaque=" + quoted(opaque)
	}
	if d.params["qop"] == "" {
		return header + ", response=" + quoted(d.hash(key, nonce, d.hash(method, uri)))
	}
	d.count++
	count := fmt.Sprintf("%08x", d.count)
	response := d.hash(key, nonce, count, d.cnonce, "auth", d.hash(method, uri))
	return header + fmt.Sprintf(", qop=auth, nc=%s, cnonce=%s, response=%s", count, quoted(d.cnonce), quoted(response))
}

func quoted(text string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), `"`, `\"`) + `"`
}
