package config

import (
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/state"
)

const (
	remoteDocument = "remote-config"
	remoteName     = "remote config"
)

// Remote is a config that came from the cloud.
type Remote struct {
	Text    string            `json:"text"`
	Secrets map[string]string `json:"secrets,omitempty"` // what its placeholders stand for
}

// NewRemote returns text as a config whose placeholders stand for the secrets of c.
func (c *Config) NewRemote(text string) (*Remote, error) {
	secrets, err := c.doc.Placeholders()
	maps.DeleteFunc(secrets, func(placeholder, _ string) bool { return !strings.Contains(text, placeholder) })
	return &Remote{text, secrets}, err
}

// Under checks r as a stand-in for the local file. It may not name what that
// does not, move the state directory or allow an uplink more.
func (r *Remote) Under(local *Config) (*Config, error) {
	doc := conf.Parse(local.Path, []byte(r.Text))
	doc.Permit, doc.Kept = local.doc.Names, r.Secrets
	c := decode(local.Path, doc, local.scope, local.StateDir)
	if c.StateDir != local.StateDir {
		doc.Root().Get("gateway").Errorf("a remote config cannot change `state_dir`")
	}
	for _, u := range c.Uplinks {
		for _, p := range u.Allow {
			if own := local.Uplink(u.Name); own == nil || !slices.Contains(own.Allow, p) {
				u.at.Get("allow").Errorf("a remote config may only allow `%s` on uplink `%s` if the local file does", p, u.Name)
			}
		}
	}
	c, err := c.result()
	if problems, ok := errors.AsType[conf.Problems](err); ok {
		relabel(problems)
		return nil, problems
	}
	relabel(c.Warnings)
	return c, nil
}

func relabel(problems conf.Problems) {
	for i := range problems {
		problems[i].File = remoteName
	}
}

// Stored is the remote configs that a gateway holds.
type Stored struct {
	Over     string  `json:"over"`               // identifies the local file that they stand in for
	Accepted *Remote `json:"accepted,omitempty"` // has passed its trial
	OnTrial  bool    `json:"on_trial,omitempty"` // a later one is running, which a restart must forget
}

// LoadStored returns what is stored for the local config c.
func (c *Config) LoadStored() (Stored, error) {
	var s Stored
	err := state.Dir(c.StateDir).Load(remoteDocument, &s)
	return s, err
}

// SaveStored replaces what is stored for the local config c, atomically.
func (c *Config) SaveStored(s Stored) error {
	if s.Accepted == nil && !s.OnTrial {
		return state.Dir(c.StateDir).Remove(remoteDocument)
	}
	s.Over = c.written()
	return state.Dir(c.StateDir).Save(remoteDocument, s)
}

// ErrEdited means that the local file has changed since the remote config was set, and so outranks it.
var ErrEdited = errors.New("the local file has been edited")

// InForce returns the config to run, given the local one. If that is local
// although s holds a remote one, the error says why.
func (s Stored) InForce(local *Config) (*Config, error) {
	if s.Accepted == nil {
		return local, nil
	}
	if !s.StandsFor(local) {
		return local, ErrEdited
	}
	c, err := s.Accepted.Under(local)
	if err != nil {
		return local, err
	}
	return c, nil
}

// StandsFor reports whether s was stored over this very local file.
func (s Stored) StandsFor(local *Config) bool { return s.Over == local.written() }

// written is like Digest, but blind to the variables and files that the config names.
func (c *Config) written() string {
	sum := c.doc.Fresh().Root().Digest()
	return hex.EncodeToString(sum[:])
}
