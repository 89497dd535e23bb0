package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/edge/status"
)

// machine is the /dev, /proc and /sys under root.
type machine struct{ root string }

func (m machine) glob(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(m.root, pattern))
	return paths
}

func (r *Report) ports(files []neededFile, m machine, who account) {
	for _, f := range files {
		paths, _ := filepath.Glob(f.Path)
		if len(paths) == 0 {
			r.add(status.Fault, "port "+f.Path, m.whereElse(f.File), "it is not there, and %s needs it", f.device)
		}
		for _, path := range paths {
			r.port(path, f.File, m, who)
		}
	}
}

func (m machine) whereElse(f drivers.File) string {
	switch path := f.Path; {
	case f.Serial == nil:
		return f.IfMissing
	case filepath.Base(path) == "ttyAMA0" && len(m.glob("dev/"+debugUART)) > 0:
		return pi5HeaderAdvice
	case slices.Contains([]string{"serial0", "ttyAMA0", "ttyS0"}, filepath.Base(path)):
		return "Turn the UART on; on a Raspberry Pi, put enable_uart=1 in config.txt and reboot."
	}
	if present := m.glob("dev/serial/by-id/*"); len(present) > 0 {
		return "Plug it in, or use one of: " + strings.Join(present, ", ")
	}
	return "Plug the adapter in; `dmesg` shows whether the kernel has seen it."
}

func (r *Report) port(path string, needed drivers.File, m machine, who account) {
	subject := "port " + path
	before := len(*r)
	node, err := filepath.EvalSymlinks(path)
	var file unix.Stat_t
	if err == nil {
		err = unix.Stat(node, &file)
	}
	if err != nil {
		r.add(status.Fault, subject, m.whereElse(needed), "%v", err)
		return
	}
	if !who.may(&file, unix.R_OK|unix.W_OK) {
		fix := fmt.Sprintf("Run `sudo usermod -aG %s %s`, then restart the gateway.", groupName(file.Gid), who.name)
		if file.Gid == 0 || file.Mode&0o060 != 0o060 {
			fix = fmt.Sprintf(
				`Put KERNEL=="%s", GROUP="dialout", MODE="0660" in /etc/udev/rules.d/70-tidegate.rules, and reboot.`,
				filepath.Base(node))
		}
		r.add(status.Fault, subject, fix, "the user %s may not open it", who.name)
	}
	if needed.Serial != nil {
		r.serialPort(path, node, m)
		r.uart(path, node, needed.Serial, m)
	}
	if len(*r) == before {
		r.add(status.OK, subject, "", "the user %s may open it", who.name)
	}
}

func (r *Report) serialPort(path, node string, m machine) {
	subject := "port " + path
	name := filepath.Base(node)
	consoles, _ := os.ReadFile(filepath.Join(m.root, "sys/class/tty/console/active"))
	if slices.Contains(strings.Fields(string(consoles)), name) {
		r.add(status.Fault, subject, "Take its console= out of the kernel command line, and reboot. On a Raspberry Pi, "+
			"run `sudo raspi-config nonint do_serial_cons 1`.",
			"it is the kernel's serial console, so kernel messages go out to the equipment")
	}
	for _, program := range m.holders(node) {
		fix := "Stop that program, since two cannot share a serial port."
		if strings.HasSuffix(program, "getty") || program == "login" {
			fix = fmt.Sprintf("Run `sudo systemctl mask --now serial-getty@%s`.", name)
		} else if program == "ModemManager" {
			fix = `Give the port ENV{ID_MM_DEVICE_IGNORE}="1" in a udev rule.`
		}
		r.add(status.Fault, subject, fix, "%s has it open", program)
	}
	numbered := strings.HasPrefix(name, "ttyUSB") || strings.HasPrefix(name, "ttyACM")
	if path != node || !numbered {
		return
	}
	for _, alias := range slices.Concat(m.glob("dev/serial/by-id/*"), m.glob("dev/serial/by-path/*")) {
		if target, _ := filepath.EvalSymlinks(alias); target == node {
			r.add(status.Warning, subject, "Write "+alias+" in the config.",
				"its number can change when an adapter is plugged in again")
			return
		}
	}
}

// holders names the other programs that have node open. Only root sees them all.
func (m machine) holders(node string) (programs []string) {
	if strings.HasPrefix(node, "/dev/pts/") {
		return nil // whatever made a pseudo-terminal rightly holds it
	}
	for _, descriptor := range m.glob("proc/[0-9]*/fd/*") {
		if target, _ := os.Readlink(descriptor); target != node {
			continue
		}
		comm, _ := os.ReadFile(filepath.Join(filepath.Dir(filepath.Dir(descriptor)), "comm"))
		program := strings.TrimSpace(string(comm))
		if program != "tidegate" && program != "" && !slices.Contains(programs, program) {
			programs = append(programs, program)
		}
	}
	return programs
}
