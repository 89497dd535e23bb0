package config

import (
	"errors"
	"maps"
	"slices"

	"tidegate/internal/conf"
	"tidegate/internal/state"
)

const (
	remoteDocument = "remote-config"
	remoteName     = "remote config"
	// storedFormat is absent from the first format, which has no credentials, and whose config may rename the gateway.
	storedFormat = 2
	// maxEarlier is how many configs of each kind are kept to go back to.
	maxEarlier = 3
)

// remote is a config that came from the cloud.
type remote struct {
	Text    string            `json:"text"`
	Secrets map[string]string `json:"secrets,omitempty"` // what its placeholders stand for
	Files   supplies          `json:"files,omitempty"`   // what came with it, other than credentials
	Tag     string            `json:"tag,omitempty"`
	// Replaced is set if the config has a tag, and took the place of the local file.
	Replaced *replaced `json:"replaced,omitempty"`
}

// replaced is what was in force over the local file. The file itself may be large, and an edit of it discards the remote config.
type replaced struct {
	Logins []login `json:"logins,omitempty"`
}

// stored is all that a gateway holds from the cloud. It is one file, so that it changes as a whole.
type stored struct {
	Format   int       `json:"format,omitempty"`
	Over     string    `json:"over"`               // identifies the local file that the configs stand in for
	Accepted *remote   `json:"accepted,omitempty"` // has passed its trial
	Earlier  []*remote `json:"earlier,omitempty"`  // were accepted before it, oldest first
	OnTrial  bool      `json:"on_trial,omitempty"` // a later change is running, which a restart must forget

	// These outlast the configs.
	Supplied supplies `json:"supplied,omitempty"`
	Logins   []login  `json:"logins,omitempty"`
	NewKey   *newKey  `json:"new_key,omitempty"`
}

func loadStored(dir string) (stored, error) {
	var s stored
	if err := state.Dir(dir).Load(remoteDocument, &s); err != nil {
		return stored{}, err
	}
	return s, nil
}

func (s stored) save(dir string) error {
	if s.Accepted == nil && !s.OnTrial && len(s.Supplied) == 0 && len(s.Logins) == 0 && s.NewKey == nil {
		return state.Dir(dir).Remove(remoteDocument)
	}
	s.Format = storedFormat
	return state.Dir(dir).Save(remoteDocument, s)
}

// standIn decodes a config that runs in place of the local file. It has the
// given name, and the local file's state directory and permissions, and may
// read only what that reads or what was supplied. Call result on it. running may be nil.
func (r *remote) standIn(local, running *Config, name string, supplied supplies) *Config {
	supplied = joined(supplied, r.Files).current(local)
	text := local.doc.Source() // which new credentials leave as it is, so that it need not be held twice
	if r.Text != string(text) {
		text = []byte(r.Text)
	}
	doc := conf.Parse(local.Path, text)
	doc.Kept = r.Secrets
	doc.Permit = func(r conf.Reference) bool { return local.doc.Names(r) || supplied.permit(r) }
	doc.Given = maps.Clone(local.doc.Inputs())
	maps.Copy(doc.Given, supplied.inputs())

	own := gatewaySettings{Name: name, StateDir: conf.Path(local.StateDir)}
	c := decode(local.Path, doc, local.scope, own, inMemory{running: running, local: local})
	if absolute(c.StateDir) != absolute(local.StateDir) {
		doc.Root().Get("gateway").Errorf("a remote config cannot change `state_dir`")
	}
	if local.scope == Whole {
		c.keepUpdateKeys(local)
	}
	return c
}

// resultUnder is result for a stand-in.
func (c *Config) resultUnder(local *Config) (*Config, error) {
	for i := range c.Uplinks {
		u := &c.Uplinks[i]
		u.Allow = nil
		if own := local.Uplink(u.Name); own != nil {
			u.Allow = own.Allow
		}
	}
	c, err := c.result()
	if problems, ok := errors.AsType[conf.Problems](err); ok {
		relabel(problems, local.Path)
		return nil, problems
	}
	relabel(c.Warnings, local.Path)
	return c, nil
}

// relabel names the remote config in place of the local file. Problems in included files keep their names.
func relabel(problems conf.Problems, localPath string) {
	for i := range problems {
		if problems[i].File == localPath {
			problems[i].File = remoteName
		}
	}
}

var errEdited = errors.New("the local file has been edited")

// acceptedUnder returns the remote config, or why it no longer stands in for the local one.
func (s stored) acceptedUnder(local, running *Config, name string) (*Config, error) {
	if s.Over != local.written {
		return nil, errEdited
	}
	return s.Accepted.standIn(local, running, name, s.Supplied).resultUnder(local)
}

// localText returns the local file with logins put in.
func localText(local *Config, logins []login) (*remote, error) {
	text, err := local.rewritten(loginEdits(local, logins))
	return &remote{Text: string(text)}, err
}

// renewed returns the local config with the name and credentials that are in force over it.
func (s stored) renewed(local, running *Config, name string) (*Config, error) {
	if name == local.Name && len(s.Supplied) == 0 && len(s.Logins) == 0 {
		return local, nil
	}
	r, err := localText(local, s.Logins)
	if err != nil {
		return nil, err
	}
	c, err := r.standIn(local, running, name, s.Supplied).resultUnder(local)
	if err != nil {
		return nil, err
	}
	c.Warnings = slices.Clone(local.Warnings) // which have the file's own line numbers
	return c, nil
}

// InForce returns what a daemon would run given the local config, for a command that works without one.
func InForce(local *Config) (c *Config, isRemote bool) {
	s, _ := loadStored(local.StateDir)
	name := loadGood(local.StateDir, local.Path).Name.or(local)
	if s.Accepted != nil {
		if c, err := s.acceptedUnder(local, nil, name); err == nil {
			return c, true
		}
	}
	if c, err := s.renewed(local, nil, name); err == nil {
		return c, false
	}
	return local, false
}

// pushed returns list with item at its end, and without what is then too old to keep.
func pushed[T any](list []T, item T) []T {
	list = append(slices.Clone(list), item)
	return list[max(0, len(list)-maxEarlier):]
}
