package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"tidegate/edge/uplink"
	"tidegate/internal/calendar"
	"tidegate/internal/conf"
	"tidegate/internal/state"
)

const workingDocument = "working-uplinks"

// workingUplink is the settings with which an uplink last delivered.
type workingUplink struct {
	Gateway string            `json:"gateway"`        // a card that is cloned and renamed must not log in as the original
	Zone    string            `json:"zone,omitempty"` // of the times in a shape
	Digest  string            `json:"digest"`
	Text    string            `json:"text"`
	Inputs  conf.Inputs       `json:"inputs,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"` // what its placeholders stand for
}

// workingUplinks returns those of the running config's uplinks, by name, and forgets the rest.
func (s *Store) workingUplinks() map[string]workingUplink {
	if s.working == nil {
		s.working = map[string]workingUplink{}
		if err := state.Dir(s.local.StateDir).Load(workingDocument, &s.working); err != nil {
			s.log.Error("cannot read the settings with which the uplinks last worked", "error", err)
		}
	}
	before := len(s.working)
	maps.DeleteFunc(s.working, func(name string, w workingUplink) bool {
		return s.running.Uplink(name) == nil || w.Gateway != s.running.Name
	})
	if len(s.working) != before {
		s.saveWorking()
	}
	return s.working
}

func (s *Store) saveWorking() {
	if err := state.Dir(s.local.StateDir).Save(workingDocument, s.working); err != nil {
		s.log.Error("cannot keep the settings with which the uplinks work", "error", err)
	}
}

// NoteWorking records that an uplink of the running config has delivered. It writes only if its settings are new.
func (s *Store) NoteWorking(u *Uplink) {
	working := s.workingUplinks()
	digest := fmt.Sprintf("%x", u.Digest)
	if working[u.Name].Digest == digest {
		return
	}
	w, err := s.running.copyUplink(u.Name)
	if err != nil {
		s.log.Error("cannot copy the settings with which an uplink works", "uplink", u.Name, "error", err)
	}
	w.Gateway = s.running.Name
	w.Digest = digest
	working[u.Name] = w
	s.saveWorking()
}

// LastWorking returns an uplink of the running config as it was when it last delivered.
// It returns nil if it never has, or if its settings are still the same.
func (s *Store) LastWorking(u *Uplink) *Uplink {
	w := s.workingUplinks()[u.Name]
	if w.Text == "" || w.Digest == fmt.Sprintf("%x", u.Digest) {
		return nil
	}
	c, err := w.parse(s.local.Path)
	if err != nil {
		s.log.Error("the settings with which an uplink last worked cannot be used", "uplink", u.Name, "problems", err)
		return nil
	}
	earlier := c.Uplinks[0]
	earlier.Allow = u.Allow
	return &earlier
}

// copyUplink returns an uplink's text, with only the variables, files and secrets that it uses.
func (c *Config) copyUplink(name string) (workingUplink, error) {
	text, err := c.doc.Excerpt("uplinks", name)
	if err != nil {
		return workingUplink{}, err
	}
	w := workingUplink{Gateway: c.Name, Text: string(text), Inputs: c.doc.Inputs(), Secrets: maps.Clone(c.doc.Kept)}
	w.Zone = c.Zone.String()
	alone, err := w.parse(c.Path)
	if err != nil {
		return workingUplink{}, err
	}
	w.Inputs = alone.storableInputs()
	maps.DeleteFunc(w.Secrets, func(placeholder, _ string) bool { return !strings.Contains(w.Text, placeholder) })
	return w, nil
}

// parse returns a config that holds only the uplink.
func (w workingUplink) parse(path string) (*Config, error) {
	doc := conf.Parse(path, []byte(w.Text))
	doc.Given = w.Inputs
	doc.Kept = w.Secrets
	var zone calendar.Zone
	if err := zone.UnmarshalText([]byte(cmp.Or(w.Zone, "Local"))); err != nil {
		return nil, err
	}
	c := &Config{Path: path, Name: w.Gateway, Zone: zone.Location, doc: doc}
	for _, e := range doc.Root().Entries() {
		c.decodeUplink(e, &uplink.Site{Gateway: c.Name, Zone: zone.Location, Alone: true})
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	if len(c.Uplinks) != 1 {
		return nil, errors.New("the copy does not hold one uplink")
	}
	return c, nil
}
