// Package provision gives a gateway its first config: a starter to edit, or
// one that was dropped on the boot partition.
//
// A dropped config replaces the installed one only if it is valid, and its
// secrets are erased only once they are safely installed. After a power cut at
// any step, the next boot finishes the job.
package provision

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tidegate/edge/config"
	"tidegate/internal/conf"
)

// BootDirs is where boards and PCs mount the partition that any computer can write.
var BootDirs = []string{"/boot/firmware", "/boot/efi", "/efi", "/boot"}

// Drop is a config on a boot partition.
type Drop struct {
	Dir    string
	config file
	files  map[string]file // what comes with it, by its path relative to the config

	volatile func(dir string) bool
}

type file struct {
	source string
	data   []byte
	secret bool
}

// Outcome is what became of a Drop.
type Outcome struct {
	Config *config.Config // nil unless it was installed
	Erased []string
	Err    error // why it was not installed, or why its secrets are still there
}

// Find returns the first of dirs that holds a config, or nil.
func Find(dirs []string) *Drop {
	for _, dir := range dirs {
		dir, _ = filepath.Abs(dir)
		f, err := readNamed(dir, "tidegate")
		if f.halfErased() {
			_ = erase(f.source, len(f.data))
		} else if f.source != "" || err != nil {
			return &Drop{Dir: dir, files: map[string]file{}, volatile: volatile}
		}
	}
	return nil
}

// named lists the YAML files of a name, with the endings that editors add unseen.
func named(dir, name string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		ending, ok := strings.CutPrefix(strings.ToLower(e.Name()), name)
		if ok && slices.Contains([]string{".yaml", ".yml", ".yaml.yaml", ".yaml.txt", ".yml.txt"}, ending) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}

func readNamed(dir, name string) (file, error) {
	switch paths := named(dir, name); len(paths) {
	case 0:
		return file{}, nil
	case 1:
		data, err := conf.ReadFile(paths[0])
		return file{paths[0], data, true}, err
	default:
		return file{}, fmt.Errorf("there is both %s and %s; keep one", filepath.Base(paths[0]), filepath.Base(paths[1]))
	}
}

// halfErased reports whether f is what a power cut during its erasure leaves.
func (f file) halfErased() bool {
	return len(f.data) > 0 && len(bytes.Trim(f.data[:min(len(f.data), 512)], "\x00")) == 0
}

// Install checks the drop, makes it the config at target, and erases its secrets.
func (d *Drop) Install(target string) Outcome {
	checked, err := d.check(filepath.Dir(target))
	if err == nil {
		err = d.copyTo(target)
	}
	if err != nil {
		return Outcome{Err: err}
	}
	outcome := Outcome{Config: checked}
	if d.volatile(filepath.Dir(target)) {
		outcome.Err = errors.New("the system forgets changes at power-off, so they are needed again at each boot")
		return outcome
	}
	// The config goes last, since it is what brings the next boot back here.
	for _, f := range append(slices.Collect(maps.Values(d.files)), d.config) {
		if !f.secret {
			continue
		}
		outcome.Err = erase(f.source, len(f.data))
		if outcome.Err != nil {
			break
		}
		outcome.Erased = append(outcome.Erased, strings.TrimPrefix(f.source, d.Dir+"/"))
	}
	slices.Sort(outcome.Erased)
	return outcome
}

// check reads the drop as it would stand over the files in the installed directory.
func (d *Drop) check(installed string) (_ *config.Config, err error) {
	here, _ := os.Stat(d.Dir)
	if there, err := os.Stat(installed); err == nil && os.SameFile(here, there) {
		return nil, fmt.Errorf("%s is where the config is installed to", d.Dir)
	}
	d.config, err = readNamed(d.Dir, "tidegate")
	if err != nil {
		return nil, err
	}
	secrets, err := readNamed(d.Dir, "secrets")
	if err != nil {
		return nil, err
	}
	if secrets.source != "" {
		d.files[conf.SecretsFile] = secrets
	}
	stage, err := os.MkdirTemp("", "tidegate")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(stage)
	failed := []error{d.stage(conf.SecretsFile, installed, stage)}
	staged := filepath.Join(stage, filepath.Base(d.config.source))
	checked, err := config.ParseStaged(staged, d.config.data, func(r conf.Reference) {
		if name, ok := strings.CutPrefix(r.Name, stage+"/"); ok {
			failed = append(failed, d.gather(name, r.Key), d.stage(name, installed, stage))
			return
		}
		for _, dir := range []string{d.Dir, installed} {
			if name, ok := strings.CutPrefix(r.Name, dir+"/"); ok && d.holds(name) {
				failed = append(failed, fmt.Errorf("write `%s: %s`, without the directory, "+
					"so that the file is installed with the config", r.Key, name))
			}
		}
	})
	if err := errors.Join(append(failed, err)...); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), stage+"/", ""))
	}
	if len(checked.Demands) > 0 {
		return nil, errors.New(strings.ReplaceAll(checked.Demands.Error(), stage+"/", ""))
	}
	if len(checked.Devices)+len(checked.Uplinks) == 0 {
		return nil, fmt.Errorf("%s has no device and no uplink", filepath.Base(d.config.source))
	}
	for i := range checked.Warnings {
		checked.Warnings[i].File = filepath.Base(d.config.source)
	}
	return checked, nil
}

func (d *Drop) holds(name string) bool {
	info, err := os.Stat(filepath.Join(d.Dir, name))
	return err == nil && info.Mode().IsRegular()
}

// gather takes along a file that the config names under key, if it was dropped too.
func (d *Drop) gather(name, key string) error {
	if !d.holds(name) {
		return nil
	}
	source := filepath.Join(d.Dir, name)
	data, err := conf.ReadFile(source)
	secret := d.files[name].secret || strings.HasSuffix(key, "_file") || strings.HasSuffix(key, "key") ||
		bytes.Contains(data, []byte("PRIVATE KEY"))
	d.files[name] = file{source, data, secret}
	return err
}

// stage puts the dropped file of a name, or else the installed one, in the stage directory.
func (d *Drop) stage(name, installed, stage string) error {
	f, dropped := d.files[name]
	if !dropped || f.halfErased() {
		var err error
		f.data, err = conf.ReadFile(filepath.Join(installed, name))
		if err != nil {
			return nil // the config's check reports it, if it is needed
		}
	}
	path := filepath.Join(stage, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, f.data, 0o600))
}

func (d *Drop) copyTo(target string) error {
	dir := filepath.Dir(target)
	for name, f := range d.files {
		mode := fs.FileMode(0o640)
		if name == conf.SecretsFile {
			mode = 0o600
		}
		if f.halfErased() {
			continue
		}
		if err := write(dir, name, f.data, mode); err != nil {
			return err
		}
	}
	if old, err := os.ReadFile(target); err == nil && !bytes.Equal(old, d.config.data) {
		if err := write(dir, filepath.Base(target)+".previous", old, 0o600); err != nil {
			return err
		}
	}
	return write(dir, filepath.Base(target), d.config.data, 0o640)
}
