// Package update replaces the gateway's own program with a signed release, and goes back if that does not work.
//
// A release comes from the command line, a URL or an uplink's server. All three end in one installer, which trusts
// nothing but the keys of the local file. The package slots then starts it, and this service judges its trial.
package update

import (
	"crypto/tls"
	"strings"
	"time"

	"aead.dev/minisign"

	"tidegate/edge/service"
	"tidegate/edge/service/update/release"
	"tidegate/edge/trial"
	"tidegate/internal/conf"
	"tidegate/internal/link"
)

// Key is the service's section in the config, and its part of the status.
const Key = "update"

// Kind is the `update` section.
var Kind = service.Kind{Key: Key, Doc: "Updates of the gateway's own software.", Settings: settings{}, Parse: parse}

type settings struct {
	Keys  []string      `yaml:"keys,required" doc:"The minisign public keys that may sign a release. Only the local file can set them."`
	Trial time.Duration `yaml:"trial" range:"1s,24h" doc:"How long a new version has to show that it works, 5m if left out."`
	CA    conf.File     `yaml:"ca_file" doc:"PEM certificates to trust for downloads, in place of the system's."`
}

// Spec is the checked section.
type Spec struct {
	// Keys is for comparing configs. A release is checked against the local file itself.
	Keys  release.Keys
	trial time.Duration
	tls   *tls.Config
}

func parse(n conf.Node, _ service.Site) service.Spec {
	s := settings{Trial: trial.DefaultLimit}
	if !n.Present() || !n.Decode(&s) {
		return nil
	}
	keys := ParseKeys(n)
	if len(keys) == 0 {
		return nil
	}
	return &Spec{Keys: keys, trial: s.Trial, tls: link.TLS{CA: s.CA}.Config(n)}
}

// ParseKeys reads the keys of an `update` section, and records problems in it.
func ParseKeys(section conf.Node) (keys release.Keys) {
	for _, item := range section.Get("keys").Items() {
		var text string
		if !item.Decode(&text) {
			continue
		}
		var key minisign.PublicKey
		switch {
		case item.HasVariable():
			item.Errorf("write the key itself here: it is no secret, and a variable can be set from outside this file")
		case key.UnmarshalText([]byte(strings.TrimSpace(text))) != nil:
			item.Errorf("expected a minisign public key, which is the line that starts with RW in minisign.pub")
		default:
			keys = append(keys, key)
		}
	}
	return keys
}
