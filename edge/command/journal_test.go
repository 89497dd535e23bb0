package command

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// breakDisk puts a file where dir should be, and returns the function that mends it.
func breakDisk(t *testing.T, dir string) (mend func()) {
	if os.Remove(dir) != nil || os.WriteFile(dir, nil, 0o600) != nil {
		t.Fatal("cannot break", dir)
	}
	return func() {
		if os.Remove(dir) != nil || os.Mkdir(dir, 0o700) != nil {
			t.Fatal("cannot mend", dir)
		}
	}
}

func TestACommandOnAFailedDiskRunsOnce(t *testing.T) {
	for name, between := range map[string]func(s *Service, mend func(), memory string){
		"a restart with the disk still failed": func(s *Service, _ func(), _ string) { s.Close() },
		"a recovery, a stop and a reboot": func(s *Service, mend func(), memory string) {
			mend()
			s.Close()
			_ = os.RemoveAll(memory)
		},
		"a recovery and a power cut": func(_ *Service, mend func(), memory string) {
			mend()
			time.Sleep(time.Minute)
			_ = os.RemoveAll(memory)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			memory := t.TempDir()
			p := &pump{}
			mend := breakDisk(t, dir)
			first := serve(t, dir, p)
			first.UseMemoryDir(memory)
			submit(first, write(1, 10))
			if first.StorageError() == nil {
				t.Errorf("%s: the failure is not reported", name)
			}
			between(first, mend, memory)
			second := serve(t, dir, p)
			second.UseMemoryDir(memory)
			if codes := submit(second, write(1, 10)); codes["ok"] != 1 || !slices.Equal(p.written, []int64{10}) {
				t.Errorf("%s: got %v, and wrote %v", name, codes, p.written)
			}
		})
	}
}

func TestACommandWhoseIDCannotBeKeptIsNotRun(t *testing.T) {
	dir := t.TempDir()
	p := &pump{}
	breakDisk(t, dir)
	s := serve(t, dir, p)
	s.UseMemoryDir(filepath.Join(dir, "memory"))
	if codes := submit(s, write(1, 10)); codes[Busy] != 1 || len(p.written) > 0 {
		t.Errorf("got %v, and wrote %v", codes, p.written)
	}
}
