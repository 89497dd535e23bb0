package link

import (
	"encoding/base64"
	"net/http"
	"strings"
	"unicode"

	"tidegate/internal/conf"
	"tidegate/internal/secret"
)

// Login is the keys by which an HTTP client says who it is. Embed it.
type Login struct {
	Username string                 `yaml:"username" doc:"User name, for basic authentication."`
	Password conf.Secret            `yaml:"password" doc:"Password, for basic authentication."`
	Token    conf.Secret            `yaml:"token" doc:"A token, which is sent in the Authorization header."`
	Headers  map[string]conf.Secret `yaml:"headers" doc:"Further headers, such as an API key."`
}

// Header returns the headers for every request, and records problems at n. scheme goes before the token: Bearer, as a rule.
func (l Login) Header(n conf.Node, scheme string) http.Header {
	header := http.Header{}
	for _, e := range n.Get("headers").Entries() {
		if e.Name == "" || strings.ContainsFunc(e.Name, notInHeaderName) {
			e.Key.Errorf("`%.60s` cannot be the name of a header", e.Name)
		}
		header.Set(e.Name, headerValue(e.Value, l.Headers[e.Name]))
	}
	var logins []string
	if l.Username != "" || l.Password != "" {
		encoded := base64.StdEncoding.EncodeToString([]byte(l.Username + ":" + string(l.Password)))
		secret.Add(encoded, l.Password.String())
		logins = append(logins, "Basic "+encoded)
	}
	if l.Token != "" {
		logins = append(logins, scheme+" "+headerValue(n.Get("token"), l.Token))
	}
	for _, login := range logins {
		header.Add("Authorization", login)
	}
	if len(header.Values("Authorization")) > 1 {
		n.Errorf("give only one login: `username` and `password`, `token`, or an Authorization header")
	}
	if strings.Contains(l.Username, ":") {
		n.Get("username").Errorf("`username` cannot hold `:`, which is what parts it from the password")
	}
	return header
}

func notInHeaderName(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

func headerValue(at conf.Node, value conf.Secret) string {
	text := strings.TrimSpace(string(value))
	if strings.ContainsFunc(text, unicode.IsControl) {
		at.Errorf("this goes into a header, so it must be one line with no control characters")
	}
	return text
}
