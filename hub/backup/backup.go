// Package backup keeps a fleet's registry, audit and releases in one ZIP file. Records are not in it.
package backup

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"tidegate/hub"
	"tidegate/hub/rollout"
)

const (
	// snapshotFile has the format's number in its name.
	snapshotFile  = "tidegate-fleet-1.json"
	releaseFolder = "releases/"
)

// Contents counts what a backup holds.
type Contents struct{ Entries, Actions, Releases int }

func (c Contents) String() string {
	return fmt.Sprintf("%d registry entries, %d audited actions and %d release files", c.Entries, c.Actions, c.Releases)
}

// Write makes a file that only its owner can read. A file at that path is replaced only by a whole backup.
func Write(ctx context.Context, fleet *hub.Fleet, path string) (Contents, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return Contents{}, errors.New("it is a folder or a device; give a file's name")
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return Contents{}, err
	}
	defer func() { _ = file.Cleanup() }()
	archive := zip.NewWriter(file)
	releases, err := fleet.Releases(ctx)
	if err != nil {
		return Contents{}, err
	}
	for _, release := range releases {
		if err := writeRelease(ctx, fleet, archive, release.Name); err != nil {
			return Contents{}, fmt.Errorf("release file %q: %w", release.Name, err)
		}
	}
	snapshot, err := fleet.Snapshot(ctx)
	if err != nil {
		return Contents{}, err
	}
	w, err := archive.Create(snapshotFile)
	if err != nil {
		return Contents{}, err
	}
	if err := json.NewEncoder(w).Encode(snapshot); err != nil {
		return Contents{}, err
	}
	if err := archive.Close(); err != nil {
		return Contents{}, err
	}
	return Contents{len(snapshot.Entries), len(snapshot.Audit), len(releases)}, file.CloseAtomicallyReplace()
}

func writeRelease(ctx context.Context, fleet *hub.Fleet, archive *zip.Writer, name string) error {
	release, err := fleet.OpenRelease(ctx, name)
	if err != nil {
		return err
	}
	defer release.Close()
	w, err := archive.Create(releaseFolder + url.PathEscape(name))
	if err != nil {
		return err
	}
	_, err = io.Copy(w, release)
	return err
}

// File is a backup that has been read through and found whole. Its roll-outs are paused.
type File struct {
	Snapshot hub.Snapshot
	archive  *zip.ReadCloser
	releases map[string]*zip.File
}

// Open checks all of a backup, so that a damaged one changes nothing.
func Open(path string) (*File, error) {
	archive, err := zip.OpenReader(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole backup: %w", path, err)
	}
	f := &File{archive: archive, releases: map[string]*zip.File{}}
	if err := f.read(); err != nil {
		_ = archive.Close()
		return nil, fmt.Errorf("%s is not a backup that can be restored: %w", path, err)
	}
	return f, nil
}

func (f *File) read() error {
	file, err := f.archive.Open(snapshotFile)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &f.Snapshot); err != nil {
		return err
	}
	for _, member := range f.archive.File {
		escaped, isRelease := strings.CutPrefix(member.Name, releaseFolder)
		if !isRelease || escaped == "" {
			continue
		}
		name, err := url.PathUnescape(escaped)
		if err != nil {
			return err
		}
		if member.UncompressedSize64 > hub.MaxReleaseBytes {
			return fmt.Errorf("release file %q is too large", name)
		}
		err = withMember(member, func(r io.Reader) error {
			_, err := io.Copy(io.Discard, r)
			return err
		})
		if err != nil {
			return fmt.Errorf("release file %q: %w", name, err)
		}
		f.releases[name] = member
	}
	if err := f.Snapshot.Check(); err != nil {
		return err
	}
	return rollout.PauseAll(&f.Snapshot)
}

func withMember(member *zip.File, use func(io.Reader) error) error {
	r, err := member.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	return use(r)
}

// Restore puts the backup into a fleet that has no tokens. If it is cut short, it can be run again.
func (f *File) Restore(ctx context.Context, fleet *hub.Fleet) (Contents, error) {
	addReleases := func() error {
		for name, member := range f.releases {
			if err := withMember(member, func(r io.Reader) error { return fleet.AddRelease(ctx, name, r) }); err != nil {
				return fmt.Errorf("release file %q: %w", name, err)
			}
		}
		return nil
	}
	contents := Contents{len(f.Snapshot.Entries), len(f.Snapshot.Audit), len(f.releases)}
	return contents, fleet.Restore(ctx, &f.Snapshot, addReleases)
}

// Close closes the file.
func (f *File) Close() error { return f.archive.Close() }
