package slots

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"tidegate/edge/admin"
	"tidegate/edge/service/update/release"
	"tidegate/internal/state"
)

// maxFailedStarts is how often an accepted slot may die before it is ready. It is above
// the count at which the daemon gives up a config, so that is tried first.
const maxFailedStarts = 10

// errNoKey is a fault of the local file and not of the slot, which is therefore kept.
var errNoKey = errors.New("its signature cannot be checked")

// Launcher is the packaged binary, about to hand over to a slot.
type Launcher struct {
	StateDir string
	// Keys returns the keys of the local file.
	Keys func() (release.Keys, error)
	// MemoryDir returns a folder that outlasts the process and not a power cut.
	MemoryDir func() (string, error)
}

// Daemon replaces this process with the slot that is due. It returns if the packaged binary is to run, with any reason to log.
func (l Launcher) Daemon() error {
	dir := In(l.StateDir)
	if r, err := dir.Read(); r.Current == nil && r.Trial == nil {
		return err
	}
	// A second daemon must not end the trial of the first. Its own start reports the lock.
	lock, err := state.Lock(l.StateDir)
	if err != nil {
		return nil
	}
	defer lock.Close()
	r, err := dir.Read()
	if err != nil {
		return err
	}
	if slot := r.newest(); slot != nil && r.isSuperseded(*slot) {
		reason := "the package of version " + release.Own().Version + " has been installed"
		return dir.Write(Record{Outcome: &Outcome{State: Superseded, Version: slot.Version, Reason: reason}, Job: r.Job})
	}
	if r.Trial != nil {
		l.runTrial(dir, &r)
		_ = dir.Write(r) // if it cannot be written, the next start comes to the same verdict
	}
	if r.Current != nil && r.Outcome != nil && r.Outcome.Kept {
		r.Outcome = &Outcome{State: Accepted, Version: r.Current.Version}
		_ = dir.Write(r) // only the report depends on it
	}
	for r.Current != nil {
		err = l.runCurrent(*r.Current)
		if errors.Is(err, errNoKey) {
			reason := fmt.Sprintf("%v; mend the local file and restart to have it back", err)
			r.Outcome = &Outcome{State: RolledBack, Version: r.Current.Version, Reason: reason, Kept: true}
			return errors.Join(err, dir.Write(r))
		}
		r.dropCurrent("it cannot start: " + err.Error())
		err = errors.Join(err, dir.Write(r))
	}
	return err
}

func (r *Record) newest() *Slot {
	if r.Trial != nil && (r.Current == nil || r.Trial.Begun) {
		return &r.Trial.Slot
	}
	return r.Current
}

// isSuperseded reports whether a package has been installed since a slot was, and is not older than it.
func (r *Record) isSuperseded(slot Slot) bool {
	packaged := release.Own()
	if r.Over == packaged || r.Over.Version == "" {
		return false
	}
	order, known := release.Compare(packaged.Version, slot.Version)
	return order >= 0 || !known || packaged.Build != r.Over.Build || packaged.Platform != r.Over.Platform
}

// runTrial returns only if the trial has been given up.
func (l Launcher) runTrial(dir Dir, r *Record) {
	if r.Trial.Begun {
		r.GoBack("it ended during its trial")
		r.Outcome.Died = true
		return
	}
	r.Trial.Begun = true
	r.Over = release.Own()
	if err := dir.Write(*r); err != nil {
		r.GoBack("its trial cannot be recorded: " + err.Error())
		return
	}
	guard, err := startGuard(l.StateDir, r.Trial.Patience)
	if err == nil {
		err = l.run(r.Trial.Slot, guard.variable())
		guard.stop()
	}
	r.GoBack("it cannot start: " + err.Error())
}

func (l Launcher) runCurrent(slot Slot) error {
	memory, err := l.MemoryDir()
	if err != nil {
		return l.run(slot)
	}
	path := filepath.Join(memory, "failed-starts")
	defer os.Remove(path)
	text, _ := os.ReadFile(path)
	failed, _ := strconv.Atoi(string(text))
	if failed >= maxFailedStarts {
		return fmt.Errorf("it died %d times in a row while starting", failed)
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(failed+1)), 0o600)
	return l.run(slot, startsVariable+"="+path)
}

// Command replaces this process with the version that the daemon runs. It returns if that is the packaged one, or with
// the reason that it cannot. It writes nothing.
func (l Launcher) Command() error {
	r, _ := In(l.StateDir).Read()
	if r.Trial != nil && !r.Trial.Begun {
		r.Trial = nil
	}
	slot := r.newest()
	if slot == nil || r.isSuperseded(*slot) {
		return nil
	}
	// A version on trial that has not come up may be one that cannot run at all.
	if r.Trial != nil && !(admin.Client{StateDir: l.StateDir}).Listening() {
		slot = r.Current
	}
	if slot == nil {
		return nil
	}
	return fmt.Errorf("the installed version %.100q cannot be used: %w", slot.Version, l.run(*slot))
}

// run returns only if it fails.
func (l Launcher) run(slot Slot, variables ...string) error {
	launcher, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := l.open(slot)
	if err != nil {
		return err
	}
	defer program.Close()
	variables = append(variables, launcherVariable+"="+launcher)
	// By its descriptor, so that what runs is the file that was checked.
	return syscall.Exec(fmt.Sprintf("/proc/self/fd/%d", program.Fd()), os.Args, append(os.Environ(), variables...))
}

// open returns a slot's binary, once it is known to be the release that was installed.
func (l Launcher) open(slot Slot) (*os.File, error) {
	file, err := os.OpenFile(In(l.StateDir).Binary(slot), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	fileInfo, _ := file.Stat()
	dirInfo, _ := os.Stat(l.StateDir)
	if !OnlyWritableBy(fileInfo, os.Geteuid()) || !OnlyWritableBy(dirInfo, os.Geteuid()) {
		defer file.Close()
		return l.verifiedCopy(file, slot)
	}
	// This user verified the signature at the install, and no other can have changed the file or the record.
	if sum, err := release.Sum(file); err != nil || sum != slot.Sum {
		return nil, errors.Join(errors.New("its file has been damaged"), err, file.Close())
	}
	return file, nil
}

// OnlyWritableBy reports whether a file belongs to a user, and no other but root may change it. info may be nil.
func OnlyWritableBy(info os.FileInfo, uid int) bool {
	return info != nil && info.Mode().Perm()&0o022 == 0 && int(info.Sys().(*syscall.Stat_t).Uid) == uid
}

// verifiedCopy is for a file that another user can change, as the service's files are to root.
// The copy is sealed before its signature is checked against the local file's keys.
func (l Launcher) verifiedCopy(file *os.File, slot Slot) (*os.File, error) {
	keys, err := l.Keys()
	if err == nil {
		_, err = keys.Signer(slot.Signature)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoKey, err)
	}
	fd, err := unix.MemfdCreate("tidegate", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	sealed := os.NewFile(uintptr(fd), "tidegate")
	_, err = io.Copy(sealed, release.Whole(file))
	if err == nil {
		_, err = unix.FcntlInt(sealed.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err == nil {
		err = keys.Verify(sealed, slot.Signature)
	}
	if err == nil {
		_, err = release.ReadManifest(sealed) // the same key may sign other programs
	}
	if err != nil {
		return nil, errors.Join(err, sealed.Close())
	}
	return sealed, nil
}
