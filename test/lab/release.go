package lab

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"aead.dev/minisign"
)

// PackagedVersion is that of the binary that Packaged returns. Every version given to a Publisher is as long.
const PackagedVersion = "1.0.0+works"

var versioned sync.Map // package → func() (string, error)

// buildVersioned builds a program once, with PackagedVersion. Other versions are made by changing that text in a copy.
func buildVersioned(t testing.TB, pkg string) string {
	t.Helper()
	build, _ := versioned.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		path := filepath.Join(Root(), "bin", "test", "versioned", filepath.Base(pkg))
		return path, buildInto(path, "-ldflags", "-s -w -X tidegate/internal/version.Version="+PackagedVersion, pkg)
	}))
	path, err := build.(func() (string, error))()
	Must(t, err)
	return path
}

// Packaged returns the path of a tidegate whose version has a number.
func Packaged(t testing.TB) string {
	t.Helper()
	if os.Getenv("TIDEGATE_BIN") != "" {
		t.Skip("updates need programs that are built here")
	}
	return buildVersioned(t, "./cmd/tidegate")
}

// Publisher makes signed releases.
type Publisher struct {
	Dir string // holds them
	Key string // for `update.keys`

	t       testing.TB
	private minisign.PrivateKey
}

// NewPublisher returns a publisher with a key of its own.
func NewPublisher(t testing.TB) *Publisher {
	public, private, err := minisign.GenerateKey(rand.Reader)
	Must(t, err)
	return &Publisher{Dir: t.TempDir(), Key: public.String(), t: t, private: private}
}

// Release returns the path of a signed release of a version such as 1.1.0+works. With "crash", "hangs" or "picky" in
// place of "works" it dies at its start, hangs there, or refuses the config. Each pair of edits replaces a text in it.
func (p *Publisher) Release(version string, edits ...string) string {
	p.t.Helper()
	program := Packaged(p.t)
	if !strings.HasSuffix(version, "works") {
		program = buildVersioned(p.t, "./test/lab/testdata/badrelease")
	}
	data, err := os.ReadFile(program)
	Must(p.t, err)
	edits = append(edits, PackagedVersion, version)
	for i := 0; i < len(edits); i += 2 {
		if len(edits[i]) != len(edits[i+1]) || !bytes.Contains(data, []byte(edits[i])) {
			p.t.Fatalf("cannot put %q in place of %q", edits[i+1], edits[i])
		}
		data = bytes.ReplaceAll(data, []byte(edits[i]), []byte(edits[i+1]))
	}
	return p.Publish("tidegate_"+version, data)
}

// Publish writes a file and its signature, and returns its path.
func (p *Publisher) Publish(name string, data []byte) string {
	p.t.Helper()
	path := filepath.Join(p.Dir, name)
	hashed := minisign.NewReader(bytes.NewReader(data))
	_, _ = io.Copy(io.Discard, hashed)
	syscall.ForkLock.RLock() // a child that inherited the open file would make it too busy to run
	err := os.WriteFile(path, data, 0o755)
	syscall.ForkLock.RUnlock()
	Must(p.t, cmp.Or(err, os.WriteFile(path+".minisig", hashed.Sign(p.private), 0o644)))
	return path
}

// buildInto runs go build, one at a time, since test binaries of several packages run at once.
func buildInto(path string, args ...string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-o", path}, args...)...)
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", filepath.Base(path), err, output)
	}
	return nil
}
