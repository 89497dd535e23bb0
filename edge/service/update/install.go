package update

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"tidegate/buffer"
	"tidegate/edge/service/update/release"
	"tidegate/edge/service/update/slots"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/state"
)

const (
	downloadFile = "download"
	unpackedFile = "unpacked"
	// ownBinary leads to the running program even after its file has been replaced.
	ownBinary = "/proc/self/exe"
	// CheckCommand is the hidden command by which a release checks the config that it would run.
	CheckCommand = "check-in-force"
	checkLimit   = 2 * time.Minute
)

var errRunning = errors.New("this release is already running")

// badFile is a fault of what was downloaded, which another form of the same release may not have.
type badFile struct{ error }

func (e badFile) Unwrap() error { return e.error }

// room is what may be written without taking space that the buffer may grow into.
func (u *updater) room() int64 {
	backlog := u.env.Buffer()
	return buffer.FreeBytes(state.Nearest(string(u.dir.Dir))) - max(0, backlog.MaxBytes-backlog.Bytes)
}

func noRoom(room int64) error {
	cause := fmt.Sprintf("the release does not fit in the %v that the disk has beside the buffer's room", conf.Size(max(0, room)))
	return hint.New(cause, "free some space, or lower `buffer.max_size`")
}

// install is the one way into a slot. It takes the package in downloadFile, and on success has begun the change-over.
// Nothing of the release runs before its signature is verified, and nothing changes before it has checked the config.
func (u *updater) install(ctx context.Context, j *job) error {
	u.announce(j, Status{State: Checking})
	slot, err := u.unpackAndVerify(j)
	if err != nil {
		return err
	}
	if err := u.holdConfig(ctx, j); err != nil {
		return err
	}
	if err := u.stage(ctx, j, slot); err != nil {
		u.host.ReleaseConfig()
		return err
	}
	u.removeDownload()
	u.announce(j, Status{State: Starting, Version: slot.Version})
	u.host.ChangeOver("an update to version " + slot.Version)
	return nil
}

func (u *updater) unpackAndVerify(j *job) (slots.Slot, error) {
	keys, err := u.host.Keys()
	if err != nil {
		return slots.Slot{}, err
	}
	signature, err := u.unpack()
	if err != nil {
		return slots.Slot{}, err
	}
	if signature == nil {
		signature = j.Signature
	}
	if signature == nil {
		return slots.Slot{}, errUnsigned
	}
	binary, err := os.Open(u.dir.File(unpackedFile))
	if err != nil {
		return slots.Slot{}, err
	}
	defer binary.Close()
	if err := keys.Verify(binary, signature); err != nil {
		return slots.Slot{}, badFile{err}
	}
	manifest, err := release.ReadManifest(binary)
	if err != nil {
		return slots.Slot{}, err
	}
	sum, err := release.Sum(binary)
	if err != nil {
		return slots.Slot{}, err
	}
	if own, _ := ownSum(); own == sum {
		u.renewSignature(sum, signature)
		return slots.Slot{}, errRunning
	}
	slot := slots.Slot{Version: manifest.Version, Sum: sum, Signature: signature}
	return slot, manifest.CanReplace(release.Own(), j.Request.AllowOlder)
}

func ownSum() (string, error) {
	own, err := os.Open(ownBinary)
	if err != nil {
		return "", err
	}
	defer own.Close()
	return release.Sum(own)
}

// unpack makes unpackedFile from downloadFile, and syncs it.
func (u *updater) unpack() (signature []byte, _ error) {
	from, err := os.Open(u.dir.File(downloadFile))
	if err != nil {
		return nil, err
	}
	defer from.Close()
	size, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	own, err := os.Open(ownBinary)
	if err != nil {
		return nil, err
	}
	defer own.Close()
	_ = os.Remove(u.dir.File(unpackedFile))
	to, err := os.OpenFile(u.dir.File(unpackedFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return nil, err
	}
	defer to.Close()

	room := u.room()
	signature, err = release.Unpack(&syncedFile{file: to}, io.NewSectionReader(from, 0, size), own, min(room, release.MaxSize))
	_, onDisk := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, release.ErrTooLarge) && room < release.MaxSize:
		return nil, noRoom(room)
	case onDisk:
		return nil, err
	case err != nil:
		return nil, badFile{err}
	}
	return signature, to.Sync()
}

// syncedFile syncs as it goes. An alarm waits for a sync of its own, which must not queue behind a whole binary.
type syncedFile struct {
	file     *os.File
	unsynced int
}

func (f *syncedFile) Write(p []byte) (int, error) {
	const syncEvery = 1 << 20
	n, err := f.file.Write(p)
	f.unsynced += n
	if err == nil && f.unsynced >= syncEvery {
		f.unsynced = 0
		err = f.file.Sync()
	}
	return n, err
}

// stage has the release check the config, and then records it as the next to start.
func (u *updater) stage(ctx context.Context, j *job, slot slots.Slot) error {
	if err := u.checkConfig(ctx, slot.Version); err != nil {
		return err
	}
	if err := u.endCancelling(); err != nil {
		return err
	}
	if err := os.Rename(u.dir.File(unpackedFile), u.dir.Binary(slot)); err != nil {
		return err
	}
	if err := state.SyncDir(string(u.dir.Dir)); err != nil {
		return err
	}
	j.Before = new(u.host.BeginTrial(j.Terms))
	u.record.Trial = &slots.Trial{Slot: slot, Patience: j.patience()}
	u.record.Outcome = nil
	if err := u.save(j); err != nil {
		u.record.Trial = nil
		u.host.AcceptTrial()
		return err
	}
	return nil
}

func (u *updater) checkConfig(ctx context.Context, version string) error {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, u.dir.File(unpackedFile), CheckCommand, "-c", u.host.ConfigPath())
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// The kernel kills the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("version %s did not finish checking the config within %v", version, checkLimit)
	case errors.Is(err, fs.ErrPermission):
		return hint.With(fmt.Errorf("version %s cannot start: %w", version, err), "the state_dir must not be mounted `noexec`")
	case cmd.ProcessState == nil:
		return fmt.Errorf("version %s cannot start: %w", version, err)
	default:
		said := strings.TrimSpace(string(output))
		return fmt.Errorf("version %s fails its check of the config (%w): %.800s", version, err, said)
	}
}
