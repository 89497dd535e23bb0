package config

import (
	"fmt"

	"tidegate/internal/conf"
)

// choice is the config that would run, given a local one and what came from the cloud.
type choice struct {
	config *Config
	name   string
	// Why the accepted remote config, and the credentials from the cloud, are not in it.
	remoteErr      error
	credentialsErr error
}

// choiceFor changes nothing.
func (s *Store) choiceFor(local *Config) choice {
	c := choice{name: s.name.or(local)}
	if s.stored.Accepted != nil {
		c.config, c.remoteErr = s.stored.acceptedUnder(local, s.running, c.name)
		if c.remoteErr == nil {
			return c
		}
	}
	c.config, c.credentialsErr = s.stored.renewed(local, s.running, c.name)
	if c.credentialsErr != nil {
		c.config = local
	}
	return c
}

// checkMemory refuses a reload that would take what came from the cloud out of force for lack of memory.
func (s *Store) checkMemory(c choice) error {
	switch {
	case s.IsRemote() && conf.LacksMemory(c.remoteErr):
		return c.remoteErr
	case conf.LacksMemory(c.credentialsErr):
		return c.credentialsErr
	}
	return nil
}

// take makes a choice for s.local the running config, and gives up what can never run again.
func (s *Store) take(c choice) {
	if s.stored.OnTrial {
		s.stored.OnTrial = false
		s.notify(RolledBack, errCutShort.Error())
	}
	s.endUnjudgedTrial()

	s.postponed = nil
	if conf.LacksMemory(c.remoteErr) {
		s.postponed = c.remoteErr
		s.notify(Faulty, "the remote config is kept, but the local file runs in its place: "+c.remoteErr.Error())
	} else if c.remoteErr != nil {
		s.notify(Discarded, c.remoteErr.Error())
		s.stored.Accepted = nil
		s.stored.Earlier = nil
	}
	if c.credentialsErr != nil {
		s.notify(Discarded,
			"the credentials that came from the cloud do not fit the local file, and are not in use: "+c.credentialsErr.Error())
	}

	s.name = s.name.after(s.local, c.name)
	s.running = c.config
	if c.name != s.local.Name {
		text := fmt.Sprintf("warning: the gateway keeps the name `%s`; give `gateway.name` another to change it", c.name)
		s.running.Warnings = append(s.running.Warnings, conf.Problem{File: s.local.Path, Text: text})
	}
}
