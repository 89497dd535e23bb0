package config

import (
	"errors"
	"maps"
	"slices"

	"tidegate/internal/conf"
)

// goBack gives up the running config for the one before it. Who the gateway is
// stays as it is, since the earlier credentials may have been revoked.
func (s *Store) goBack(copies *good, dying error) {
	switch {
	case s.stored.Accepted != nil:
		s.noteGivenUp(dying)
		s.goBackRemote()
	case len(copies.Earlier) > 0:
		if !s.goBackLocal(copies, dying) {
			return
		}
	default:
		s.log.Error("there is no earlier config to go back to", "reason", dying)
		return
	}
	s.notify(RolledBack, dying.Error())
	s.take(s.choiceFor(s.local))
}

// goBackRemote leaves the newest earlier remote config that still fits, or else none.
func (s *Store) goBackRemote() {
	s.stored.Accepted = nil
	for s.stored.Accepted == nil && len(s.stored.Earlier) > 0 {
		last := len(s.stored.Earlier) - 1
		s.stored.Accepted = s.withRunningLogins(s.stored.Earlier[last])
		s.stored.Earlier = s.stored.Earlier[:last]
	}
}

// withRunningLogins returns nil if r cannot be used.
func (s *Store) withRunningLogins(r *remote) *remote {
	c, err := r.standIn(s.local, nil, s.running.Name, s.stored.Supplied).resultUnder(s.local)
	if err != nil {
		return nil
	}
	text, err := c.rewritten(loginEdits(c, changedLogins(c, s.running)))
	if err != nil {
		return nil
	}
	rewritten := *r
	rewritten.Text = string(text)
	return &rewritten
}

// goBackLocal reports whether it found an earlier local file that can be used.
func (s *Store) goBackLocal(copies *good, dying error) bool {
	for len(copies.Earlier) > 0 {
		last := len(copies.Earlier) - 1
		earlier := copies.Earlier[last]
		copies.Earlier = copies.Earlier[:last]
		local, err := s.withLocalIdentity(earlier)
		if err != nil {
			s.log.Error("an earlier config cannot be used", "problems", err)
			continue
		}
		if s.fault == nil {
			s.fault = dying
			copies.Rejected = &rejection{sumOf(s.local.doc.Source()), dying.Error()}
		}
		s.local = local
		copies.Latest = copyOf(local)
		if earlier.Remote != nil {
			s.stored.Over = local.written
			s.stored.Accepted = s.withRunningLogins(earlier.Remote)
		}
		return true
	}
	return false
}

// withLocalIdentity returns an earlier local config with the name, permissions and credentials of the present one.
func (s *Store) withLocalIdentity(earlier localCopy) (*Config, error) {
	earlier, err := earlier.withLarge(s.local.StateDir)
	if err != nil {
		return nil, err
	}
	credentials, _ := s.local.inputsByKind()
	inputs := conf.Inputs{}
	maps.Copy(inputs, earlier.Inputs)
	maps.Copy(inputs, credentials)
	earlier.Inputs = inputs
	c, err := earlier.parse(s.local.Path, s.local.StateDir)
	if err != nil {
		return nil, err
	}

	// A gateway that keeps dying may still be reached between deaths. One without its uplinks cannot.
	shared := slices.ContainsFunc(c.Uplinks, func(u Uplink) bool { return s.local.Uplink(u.Name) != nil })
	if c.blank || !shared && len(s.local.Uplinks) > 0 {
		return nil, errors.New("it has none of the gateway's uplinks")
	}

	edits := loginEdits(c, changedLogins(c, s.local))
	if name := s.local.givenName; name != "" && name != c.givenName {
		edits = append(edits, conf.Edit{Path: []string{"gateway", "name"}, Values: []string{conf.Literal(name)}})
	}
	for _, u := range c.Uplinks {
		present := s.local.Uplink(u.Name)
		if present == nil || slices.Equal(present.Allow, u.Allow) {
			continue
		}
		edit := conf.Edit{Path: []string{"uplinks", u.Name, "allow"}}
		for _, permission := range present.Allow {
			edit.Values = append(edit.Values, string(permission))
		}
		edits = append(edits, edit)
	}
	earlier.Text, err = c.rewritten(edits)
	if err != nil {
		return nil, err
	}
	return earlier.parse(s.local.Path, s.local.StateDir)
}
