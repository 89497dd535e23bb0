//go:build system

package install

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tidegate/test/lab"
)

// sh runs a script at the top of the repository, and returns its output.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "sh"}, args...)...)
	cmd.Dir = lab.Root()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// debian returns the directory that holds rootfs and kernel.
func debian(t *testing.T) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	dir := cmp.Or(os.Getenv("TIDEGATE_LAB"), filepath.Join(cache, "tidegate-lab"))
	sh(t, `test/install/bootstrap "$1"`, dir)
	return dir
}

// built holds the packages that tests have asked for, so that each is built once.
var built string

func TestMain(m *testing.M) {
	var err error
	built, err = os.MkdirTemp("", "tidegate-packages-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(built)
	m.Run()
}

// dist puts packages for this machine into dir/version.
func dist(t *testing.T, dir, version, packages string) {
	t.Helper()
	const script = `
[ -e "$1/SHA256SUMS" ] || DIST=$1 VERSION=$2 PACKAGES=$3 ARCHES=amd64 DIST_FLAGS= COMPRESSION=gzip packaging/dist
mkdir -p "$4"
cp -a "$1/." "$4"`
	for name := range strings.FieldsSeq(packages) {
		sh(t, script, filepath.Join(built, name+"_"+version), version, name, filepath.Join(dir, version))
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Fatalf("%q is not in:\n%s", want, text)
		}
	}
}

// container is a booted Debian system that shares the test's loopback.
type container struct {
	t    *testing.T
	root string
	init string // its first process, as the host numbers it
}

// nspawn makes cgroups for the container, as a host without systemd needs, and removes them afterwards.
const nspawn = `
groups=
if [ ! -d /run/systemd/system ]; then
  for top in /sys/fs/cgroup/systemd /sys/fs/cgroup/unified /sys/fs/cgroup; do
    [ ! -e $top/cgroup.procs ] || groups="$groups $top/tidegate-test-$$"
  done
  mkdir $groups
  trap 'find $groups -depth -type d -delete' EXIT
fi
(
  for group in $groups; do echo $BASHPID >$group/cgroup.procs; done
  echo $BASHPID >"$1.pid"
  exec setpriv --pdeathsig TERM unshare -m systemd-nspawn -q -D "$1" -M tidegate-test-$$ --register=no ${groups:+--keep-unit} --link-journal=no \
    --resolv-conf=off --console=pipe --drop-capability=CAP_SYS_BOOT -b systemd.mask=mosquitto.service systemd.mask=timers.target
) &
trap 'kill $!' TERM
wait || wait`

func boot(t *testing.T) *container {
	t.Helper()
	c := &container{t: t, root: filepath.Join(t.TempDir(), "root")}
	sh(t, `cp -a "$1/rootfs" "$2"`, debian(t), c.root)
	c.write(mark, "")
	machine := lab.Start(t, exec.Command("bash", "-c", nspawn, "sh", c.root))
	t.Cleanup(func() {
		// On SIGTERM nspawn shuts its container down, so no test has to run poweroff.
		machine.Signal(syscall.SIGTERM)
		_ = machine.Wait()
	})
	lab.Eventually(t, "the container to boot", func() bool {
		if machine.Exited() {
			t.Fatal("the container has ended")
		}
		pid, _ := os.ReadFile(c.root + ".pid")
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", strings.TrimSpace(string(pid))))
		c.init = strings.TrimSpace(string(children))
		_, err := c.try("test -e /run/dbus/system_bus_socket")
		return err == nil
	})
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := c.try("journalctl --no-pager -n 40 -u 'tidegate*'")
			t.Log(journal)
		}
	})
	_, _ = c.try("systemctl is-system-running --wait")
	return c
}

// mark is a file that only a container has.
const mark = "/etc/test-container"

// try runs a script in the container. While nspawn starts, its child may still be
// on the host, and so the script runs only if it and its process 1 see the mark.
func (c *container) try(script string) (string, error) {
	script = "test -e " + mark + "; test -e /proc/1/root" + mark + "\n" + script
	cmd := exec.Command("nsenter", "-t", c.init, "-m", "-u", "-i", "-p", "-r", "-w", "/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive"}
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (c *container) run(script string) string {
	c.t.Helper()
	output, err := c.try(script)
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func (c *container) write(path, text string) {
	c.t.Helper()
	lab.Must(c.t, os.MkdirAll(filepath.Dir(c.root+path), 0o755))
	lab.Must(c.t, os.WriteFile(c.root+path, []byte(text), 0o644))
}

// show returns a property of the gateway's service.
func (c *container) show(property string) string {
	c.t.Helper()
	return c.run("systemctl show --value tidegate -p " + property)
}

func (c *container) await(property, want string) {
	c.t.Helper()
	lab.Eventually(c.t, property+" to be "+want, func() bool { return c.show(property) == want })
}
