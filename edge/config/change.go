package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidegate/edge/command"
	"tidegate/internal/conf"
)

// Change is what a caller asks for: a config, credentials, or both.
type Change struct {
	YAML    *string           // nil leaves the text as it is
	Secrets map[string]string // values of variables, by name
	Files   map[string]string // contents of files, by their names in the config
	// NewAddress says that the caller means to change where the gateway takes commands.
	NewAddress bool
	Uplink     string // the one that it came by, if any
	Tag        string // the sender's name for the change, by which it can ask what became of it
}

// Candidate is a change that has passed its checks, and is yet to be tried.
type Candidate struct {
	Config *Config
	// Readdressed lists the uplinks that take commands at a new address.
	Readdressed []string
	// Same says that it changes nothing.
	Same bool

	tag    string
	stored stored
}

// Check returns what a change would run. It changes nothing.
func (s *Store) Check(change Change) (*Candidate, error) {
	r, err := s.textFor(change)
	if err != nil {
		return nil, err
	}
	return s.checkText(r, change)
}

func (s *Store) checkText(r *remote, change Change) (_ *Candidate, err error) {
	fresh := s.suppliesOf(change)
	next := &Candidate{tag: change.Tag, stored: s.stored}
	if key := s.stored.NewKey; key != nil && key.certifiedBy(change.Files) {
		fresh[key.Input] = supply{Value: key.PEM, Keys: []string{keyFile}}
		next.stored.NewKey = nil
	}
	for input := range fresh {
		delete(r.Files, input)
	}

	c := r.standIn(s.local, s.running, s.running.Name, joined(s.stored.Supplied, fresh))
	if c.doc.Err() == nil {
		s.checkIdentity(c, change.Uplink)
		next.Readdressed = s.checkAddresses(c, change.NewAddress)
	}
	next.Config, err = c.resultUnder(s.local)
	if err != nil {
		return nil, err
	}
	if err := s.sortSupplies(next, r, fresh, change.YAML != nil); err != nil {
		return nil, err
	}
	next.Same = c.Digest == s.running.Digest && len(change.Secrets) == 0 && s.postponed == nil

	if change.YAML != nil {
		if s.stored.Accepted != nil {
			next.stored.Earlier = pushed(s.stored.Earlier, s.stored.Accepted)
		}
		next.stored.Accepted = r
		next.stored.Over = s.local.written
	}
	// Those of an uplink that the config leaves out are kept for the local file's sake.
	others := slices.DeleteFunc(slices.Clone(s.stored.Logins), func(l login) bool {
		u := l.uplinkIn(s.local)
		return u != nil && c.Uplink(u.Name) != nil
	})
	next.stored.Logins = append(others, changedLogins(s.local, c)...)
	return next, nil
}

// textFor returns the config that a change would run, with the files of the one in force.
func (s *Store) textFor(change Change) (*remote, error) {
	if change.YAML == nil && s.stored.Accepted == nil {
		return localText(s.local, s.stored.Logins)
	}
	r := &remote{}
	if s.stored.Accepted != nil {
		*r = *s.stored.Accepted
		r.Files = maps.Clone(r.Files)
	}
	if change.YAML == nil {
		return r, nil
	}
	secrets, err := s.running.doc.Placeholders()
	if err != nil {
		return nil, err
	}
	texts := append(slices.Collect(maps.Values(change.Files)), *change.YAML)
	for _, file := range r.Files {
		texts = append(texts, string(file.Value))
	}
	maps.DeleteFunc(secrets, func(placeholder, _ string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, placeholder) })
	})
	r.Text = *change.YAML
	r.Secrets = secrets
	r.Tag = change.Tag
	r.Replaced = nil
	if change.Tag != "" && s.stored.Accepted == nil {
		r.Replaced = &replaced{Logins: s.stored.Logins}
	}
	return r, nil
}

func (s *Store) suppliesOf(change Change) supplies {
	fresh := supplies{}
	for name, value := range change.Secrets {
		input := conf.Reference{Env: true, Name: name}.Input()
		fresh[input] = supply{Value: []byte(strings.TrimRight(value, "\r\n"))}
	}
	for name, contents := range change.Files {
		fresh[s.local.doc.File(name).Input()] = supply{Value: []byte(strings.TrimPrefix(contents, "\ufeff"))}
	}
	return fresh
}

// checkIdentity records what would make c another gateway, widen its permissions or put it out of reach.
func (s *Store) checkIdentity(c *Config, cameBy string) {
	root := c.doc.Root()
	if name := c.givenName; name != "" && name != c.Name && name != s.local.givenName {
		root.Get("gateway").Get("name").Errorf(
			"this config is for the gateway `%s`, and this gateway is `%s`; only the local file can rename it", name, c.Name)
	}
	for _, u := range c.Uplinks {
		var allowed []command.Permission
		if own := s.local.Uplink(u.Name); own != nil {
			allowed = own.Allow
		}
		for _, p := range u.Allow {
			if !slices.Contains(allowed, p) {
				u.at.Get("allow").Errorf("a remote config may only allow `%s` on uplink `%s` if the local file does", p, u.Name)
			}
		}
		if u.at.Get("allow").Present() && len(u.Allow) < len(allowed) {
			u.at.Get("allow").Warnf("uplink `%s` keeps the `allow` of the local file", u.Name)
		}
	}
	for _, u := range s.running.Uplinks {
		switch {
		case c.Uplink(u.Name) != nil:
		case u.Name == cameBy:
			root.Errorf("the config must keep uplink `%s`, which it came by, since its trial depends on that", u.Name)
		case cameBy == "" && slices.Contains(u.Allow, command.Config):
			root.Errorf("the config must keep uplink `%s`, by which the gateway takes configs; remove it in the local file",
				u.Name)
		}
	}
}

// checkAddresses returns the uplinks that take commands in a new way. Unless that is
// meant, it is a problem: such a config is usually another site's, whose commands this one would carry out.
func (s *Store) checkAddresses(c *Config, meant bool) (readdressed []string) {
	for _, u := range c.Uplinks {
		was := s.running.Uplink(u.Name)
		if was == nil {
			continue
		}
		key := changedAddress(was, &u)
		if key == "" {
			continue
		}
		if !meant {
			u.at.Errorf("`%s` of uplink `%s` says which gateway this is; to change it, send `new_address: true` with the config",
				key, u.Name)
		}
		if slices.Contains(was.Allow, command.Config) {
			readdressed = append(readdressed, u.Name)
		}
	}
	return readdressed
}

// changedAddress returns the key by which an uplink would take commands in another way, or "" if there is none.
func changedAddress(was, is *Uplink) string {
	if was.Kind != is.Kind {
		return is.Kind
	}
	for _, key := range addressKeys {
		if was.login[key].Sum != is.login[key].Sum {
			return key
		}
	}
	return ""
}

// sortSupplies stores what has come among the credentials or with the config r, and drops what is no longer used.
func (s *Store) sortSupplies(next *Candidate, r *remote, fresh supplies, withConfig bool) error {
	c := next.Config
	supplied := s.stored.Supplied.current(s.local)
	maps.DeleteFunc(supplied, func(input string, _ supply) bool {
		return c.inputSum(input) == "" && s.local.inputSum(input) == ""
	})
	r.Files = r.Files.current(s.local)
	maps.DeleteFunc(r.Files, func(input string, _ supply) bool { return c.inputSum(input) == "" })

	var problems []error
	for _, input := range slices.Sorted(maps.Keys(fresh)) {
		item := fresh[input]
		item.Keys = c.keysUsing(input)
		item.Over = map[string]string{input: s.local.inputSum(input)}
		for other := range fresh {
			if isHalfOfPair(item.Keys) && isHalfOfPair(c.keysUsing(other)) {
				item.Over[other] = s.local.inputSum(other)
			}
		}
		switch {
		case len(item.Keys) == 0:
			problems = append(problems, fmt.Errorf("the config does not use %.200s%s", input, c.suggestInput(input)))
		case isCredential(input, item.Value, item.Keys):
			supplied[input] = item
		case withConfig:
			r.Files[input] = item
		default:
			problems = append(problems, fmt.Errorf("%s is no credential; send it with `config.set`", input))
		}
	}
	next.stored.Supplied = supplied
	return errors.Join(problems...)
}

func (c *Config) suggestInput(input string) string {
	return conf.Suggest(input, slices.Sorted(maps.Keys(c.doc.Inputs())))
}

// BeginTrial notes on disk that a candidate is about to run. The candidate itself
// is not there until it is accepted, so any restart brings back what ran before.
func (s *Store) BeginTrial() error {
	marked := s.stored
	marked.OnTrial = true
	if err := marked.save(s.local.StateDir); err != nil {
		return err
	}
	s.stored = marked
	return nil
}

// Accept makes a candidate the running config. It is on disk when Accept returns nil.
func (s *Store) Accept(c *Candidate) error {
	if err := s.replace(c.stored); err != nil {
		return err
	}
	s.running = c.Config
	s.postponed = nil
	s.noteAccepted(c)
	return nil
}

func (s *Store) replace(next stored) error {
	if err := next.save(s.local.StateDir); err != nil {
		return err
	}
	s.stored = next
	s.saveCopies(loadGood(s.local.StateDir, s.local.Path))
	return nil
}

// EndTrial forgets a candidate.
func (s *Store) EndTrial() {
	s.stored.OnTrial = false
	s.keep()
}
