package config

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"tidegate/edge/command"
	"tidegate/edge/service"
	"tidegate/edge/service/update"
	"tidegate/edge/service/update/release"
	"tidegate/edge/service/update/slots"
	"tidegate/internal/conf"
	"tidegate/internal/state"
)

// UpdateKeys reads `update.keys` from the local file as it is now. A release is checked against these and no others,
// so no remote config, supplied variable or stored copy of an earlier file has a say in them.
func UpdateKeys(path string) (release.Keys, error) {
	if isPipe(path) {
		return nil, errors.New("updates need a config that is a regular file")
	}
	text, err := conf.ReadFile(path)
	if err != nil {
		return nil, err
	}
	doc := conf.Parse(path, text)
	keys := update.ParseKeys(doc.Root().Get(update.Key))
	if err := doc.Err(); err != nil {
		return nil, fmt.Errorf("cannot read `update.keys` from the local file: %w", err)
	}
	if len(keys) == 0 {
		return nil, release.ErrNoKeys
	}
	return keys, nil
}

// Launcher returns the launcher for the gateway that runs on a file, however bad that file is. It reports false if there is none.
func Launcher(path string) (slots.Launcher, bool) {
	if isPipe(path) {
		return slots.Launcher{}, false
	}
	launcher := slots.Launcher{StateDir: notedStateDir(path), Keys: func() (release.Keys, error) { return ownKeys(path) }}
	if located, err := readGatewaySection(path); err == nil && (launcher.StateDir == "" || !located.blank) {
		launcher.StateDir = located.StateDir
	}
	return launcher, launcher.StateDir != ""
}

// ownKeys is UpdateKeys for choosing what this user runs, which a file of somebody else's must not do.
func ownKeys(path string) (release.Keys, error) {
	info, _ := os.Stat(path)
	if !slots.OnlyWritableBy(info, 0) && !slots.OnlyWritableBy(info, os.Geteuid()) {
		return nil, fmt.Errorf("another user can change the keys in %s", path)
	}
	return UpdateKeys(path)
}

func isUpdate(c service.Configured) bool { return c.Key == update.Key }

func (c *Config) updateKeys() release.Keys {
	if i := slices.IndexFunc(c.Services, isUpdate); i >= 0 {
		return c.Services[i].Spec.(*update.Spec).Keys
	}
	return nil
}

// Sum identifies the local file together with all that the cloud has put over it.
func Sum(path, stateDir string) string {
	return Fingerprint(path) + Fingerprint(state.Dir(stateDir).Path(remoteDocument))
}

// MayUpdate reports whether updates are on, and an uplink is allowed to ask for them.
func (c *Config) MayUpdate(uplink string) bool {
	u := c.Uplink(uplink)
	return u != nil && slices.Contains(u.Allow, command.Update) && len(c.updateKeys()) > 0
}

// keepUpdateKeys gives a stand-in the local file's `update` section if it has none, and records a problem if it has other keys.
func (c *Config) keepUpdateKeys(local *Config) {
	section := c.doc.Root().Get(update.Key)
	if section.Present() && !c.updateKeys().Equal(local.updateKeys()) {
		section.Errorf("only the local file can set `update.keys`; leave the section out, or give it the same keys")
	}
	if i := slices.IndexFunc(local.Services, isUpdate); i >= 0 && !section.Present() {
		c.Services = append(c.Services, local.Services[i])
	}
}

// CheckInForce returns why a daemon of this version would not run the config that is in force, with its credentials.
func CheckInForce(path string) error {
	local, err := Load(path, Whole)
	if err != nil {
		return err
	}
	s, err := loadStored(local.StateDir)
	if err != nil {
		return err
	}
	name := loadGood(local.StateDir, local.Path).Name.or(local)
	if s.Accepted != nil {
		_, err = s.acceptedUnder(local, nil, name)
		return err
	}
	_, err = s.renewed(local, nil, name)
	return err
}
