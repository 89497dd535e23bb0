package config

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"tidegate/internal/conf"
)

// addressKeys say which gateway an uplink speaks as, and where it takes commands.
var addressKeys = []string{"client_id", "prefix", "topics.request", "topics.response", "provision.name"}

// loginKeys are the settings of an uplink by which the gateway reaches its server
// and is known there. Each may be written with `_file` after it instead.
var loginKeys = append([]string{
	"url", "fallback", "preset", "username", "password", "token", "sas_key",
	"tls.ca", "tls.cert", "tls.key", "tls.server_name", "tls.alpn",
	"provision.key", "provision.secret", "provision.credentials",
}, addressKeys...)

// setting is one of loginKeys as a config has it. The zero setting is one that is left out.
type setting struct {
	InFile bool     `json:"in_file,omitempty"`
	Values []string `json:"values,omitempty"` // as they would be written
	// Sum is equal for settings that come to the same, whether by a variable, a file or the text itself.
	Sum string `json:"sum,omitempty"`
}

func (c *Config) readLogin(settings conf.Node) map[string]setting {
	find := func(key string) conf.Node {
		n := settings
		for step := range strings.SplitSeq(key, ".") {
			n = n.Get(step)
		}
		return n
	}
	login := map[string]setting{}
	for _, key := range loginKeys {
		if n := find(key); n.Present() {
			login[key] = c.readSetting(n, false)
		} else if n := find(key + "_file"); n.Present() {
			login[key] = c.readSetting(n, true)
		}
	}
	return login
}

func (c *Config) readSetting(n conf.Node, inFile bool) setting {
	s := setting{InFile: inFile}
	var meanings []string
	for _, item := range n.Items() {
		if item.IsMapping() || item.IsList() {
			continue // the uplink has reported it
		}
		var written conf.Code
		item.Decode(&written)
		meaning := string(written)
		switch {
		case item.IsPlaceholder():
			written = conf.Code(conf.Literal(meaning))
		case inFile:
			var contents conf.File
			item.Decode(&contents)
			meaning = strings.TrimRight(string(contents), "\r\n")
		default:
			item.Decode(&meaning)
		}
		s.Values = append(s.Values, string(written))
		meanings = append(meanings, meaning)
	}
	s.Sum = sumOfTexts(meanings)
	return s
}

func sumOfTexts(texts []string) string { return sumOf(fmt.Appendf(nil, "%q", texts)) }

func sumOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// edits returns what gives an uplink the setting.
func (s setting) edits(u *Uplink, key string) []conf.Edit {
	path := func(key string) []string {
		return append([]string{"uplinks", u.Name, u.Kind}, strings.Split(key, ".")...)
	}
	used := key
	unused := key + "_file"
	if s.InFile {
		used, unused = unused, used
	}
	return []conf.Edit{{Path: path(used), Values: s.Values}, {Path: path(unused)}}
}

// login is a setting that a remote config has changed. It stays in force when
// that config is discarded, until the local file changes the same setting.
type login struct {
	Uplink string  `json:"uplink"`
	Kind   string  `json:"kind"`
	Server string  `json:"server"` // the sum of the local uplink's URL, by which it is found if it is renamed
	Key    string  `json:"key"`
	Over   string  `json:"over"` // the sum of the local file's setting
	To     setting `json:"to"`
}

// changedLogins returns the settings in which the uplinks of to differ from the same uplinks of from.
func changedLogins(from, to *Config) (logins []login) {
	for _, own := range from.Uplinks {
		other := to.Uplink(own.Name)
		if other == nil || other.Kind != own.Kind {
			continue
		}
		for _, key := range loginKeys {
			was := own.login[key]
			is := other.login[key]
			if was.Sum != is.Sum {
				logins = append(logins, login{own.Name, own.Kind, own.login["url"].Sum, key, was.Sum, is})
			}
		}
	}
	return logins
}

// uplinkIn returns the uplink of c that l is about, or nil.
func (l login) uplinkIn(c *Config) *Uplink {
	u := c.Uplink(l.Uplink)
	if u == nil {
		i := slices.IndexFunc(c.Uplinks, func(u Uplink) bool { return u.login["url"].Sum == l.Server })
		if i < 0 {
			return nil
		}
		u = &c.Uplinks[i]
	}
	if u.Kind != l.Kind {
		return nil
	}
	return u
}

// loginEdits returns what puts logins into c's text, leaving out those whose setting c has changed since.
func loginEdits(c *Config, logins []login) (edits []conf.Edit) {
	for _, l := range logins {
		if u := l.uplinkIn(c); u != nil && u.login[l.Key].Sum == l.Over {
			edits = append(edits, l.To.edits(u, l.Key)...)
		}
	}
	return edits
}

// rewritten returns c's text with edits made.
func (c *Config) rewritten(edits []conf.Edit) ([]byte, error) {
	return conf.Rewrite(c.Path, c.doc.Source(), edits)
}
