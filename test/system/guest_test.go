//go:build system

// Package system runs the real binary on a real kernel, in QEMU.
package system

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// guestInit takes the commands that set the guest up, and the test to run again there.
const guestInit = `#!/busybox sh
/busybox mkdir -p /bin /dev /proc /sys /tmp
/busybox --install -s /bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
ip link set lo up
%s
cd /
PATH=/programs:/bin TIDEGATE_GUEST=1 TIDEGATE_BIN=/ /test -test.v -test.run '^%s$'
echo "guest exit status $?"
reboot -f
`

// packGuest takes the test, the gateway, the kernel's folder and further programs, which need their libraries.
const packGuest = `
mkdir -p root/programs
cp init "$2" "$3"/*.ko "$(command -v busybox)" root
cp "$1" root/test
shift 3
for program; do
	path=$(PATH=$PATH:/usr/sbin command -v "$program")
	cp "$path" root/programs
	cp --parents -L $(ldd "$path" | grep -o '/[^ ]*') root
done
cd root
find . | cpio --quiet -o -H newc >../initrd
`

// guest is a machine that runs one test.
type guest struct {
	kernel   string // a folder with vmlinuz and modules
	target   string // of make, which prepares that
	setup    string // shell commands
	programs []string
	hardware []string // QEMU's options
}

func inGuest() bool { return os.Getenv("TIDEGATE_GUEST") != "" }

func (g guest) boot(t *testing.T) {
	if g.kernel == "" {
		t.Skipf("run `make %s`, which prepares a kernel", g.target)
	}
	self, err := os.Executable()
	lab.Must(t, err)
	dir := t.TempDir()
	lab.Must(t, os.WriteFile(filepath.Join(dir, "init"), fmt.Appendf(nil, guestInit, g.setup, t.Name()), 0o755))
	pack := exec.Command("sh", "-ec", packGuest, "sh", self, lab.Build(t, "tidegate"), g.kernel)
	pack.Args = append(pack.Args, g.programs...)
	pack.Dir = dir
	if output, err := pack.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg",
		"-m", "768", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(g.kernel, "vmlinuz"), "-initrd", filepath.Join(dir, "initrd"),
		"-append", "console=ttyS0 quiet panic=-1")
	qemu.Args = append(qemu.Args, g.hardware...)
	console, err := qemu.CombinedOutput()
	t.Logf("%s", console)
	if err != nil || !strings.Contains(string(console), "guest exit status 0") ||
		!strings.Contains(string(console), "--- PASS: "+t.Name()+"/") {
		t.Fatalf("the test failed in the guest: %v", err)
	}
}

func read(t *testing.T, g *lab.Gateway, device string) (record lab.Record) {
	t.Helper()
	lab.Must(t, g.Call("read", map[string]string{"device": device}, &record))
	return record
}

func awaitValue(t *testing.T, g *lab.Gateway, device, point, want string) {
	t.Helper()
	var got string
	defer func() {
		if got != want {
			t.Logf("%s is %s", point, got)
		}
	}()
	lab.Eventually(t, point+" to be "+want, func() bool {
		var record lab.Record
		if err := g.Call("read", map[string]string{"device": device}, &record); err != nil {
			got = err.Error()
			return false
		}
		got = record.Values[point].String()
		return got == want
	})
}

func run(t *testing.T, g *lab.Gateway, args ...string) string {
	t.Helper()
	output, err := g.CLI(args...)
	if err != nil {
		t.Fatalf("%v: %v: %s", args, err, output)
	}
	return output
}

// reload returns once the new config is in force, since a second reload waits for the first.
func reload(t *testing.T, g *lab.Gateway, format string, args ...any) {
	t.Helper()
	g.Configure(format, args...)
	lab.Must(t, g.Call("reload", nil, nil))
	lab.Must(t, g.Call("reload", nil, nil))
}
