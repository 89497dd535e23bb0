//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"tidegate/test/lab"
)

// inOwnNetwork runs the test again in a new network namespace, where it may broadcast and drop packets.
// It reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	const outerVariable = "TIDEGATE_OUTER_NETWORK"
	network, err := os.Readlink("/proc/self/ns/net")
	lab.Must(t, err)
	if outer := os.Getenv(outerVariable); outer != "" && outer != network {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(),
		outerVariable+"="+network,
		"TIDEGATE_BIN="+filepath.Dir(lab.Build(t, "tidegate")),
		"PATH="+os.Getenv("PATH")+":/usr/sbin")
	cmd.SysProcAttr = newNetwork()
	if output, err := cmd.CombinedOutput(); cmd.Process == nil {
		t.Fatalf("a network namespace needs root, or a kernel that allows user namespaces: %v", err)
	} else if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return false
}

// newNetwork gives an ordinary user a user namespace too, in which they may set up and watch the new network.
func newNetwork() *syscall.SysProcAttr {
	if os.Getuid() == 0 {
		return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	}
	same := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNET | syscall.CLONE_NEWUSER,
		UidMappings: same(os.Getuid()),
		GidMappings: same(os.Getgid()),
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_RAW},
	}
}
