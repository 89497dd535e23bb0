package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/internal/clock"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/test/lab"
)

// expect checks that r is one finding, which holds all the words.
func expect(t *testing.T, r Report, level status.Level, words ...string) {
	t.Helper()
	for _, word := range words {
		if len(r) != 1 || r[0].Level != level || !strings.Contains(r[0].Text+" "+r[0].Fix, word) {
			t.Errorf("want one %s with %q, got %+v", level, word, r)
		}
	}
}

func TestPorts(t *testing.T) {
	const soc = "sys/devices/platform/soc/fe215040.serial/"
	uart := func(compatible string) map[string]string {
		return map[string]string{
			"dev/ttyS0": "", "sys/class/tty/ttyS0": "->" + soc + "port/tty/ttyS0",
			soc + "port/tty/ttyS0/dev": "4:64\n", soc + "of_node/compatible": compatible + "\x00",
		}
	}
	for name, c := range map[string]struct {
		port  string
		files map[string]string // a value that starts with "->" is a link
		level status.Level
		words []string
	}{
		"in order": {
			"ttyAMA0",
			map[string]string{"sys/class/tty/console/active": "tty1 ttyAMA10\n"},
			status.OK,
			[]string{"may open"},
		},
		"a console": {
			"serial0",
			map[string]string{"dev/serial0": "->dev/ttyAMA0", "sys/class/tty/console/active": "ttyAMA0 tty1\n"},
			status.Fault,
			[]string{"serial console", "console="},
		},
		"a login": {
			"ttyAMA0",
			map[string]string{"proc/7/fd/0": "->dev/ttyAMA0", "proc/7/fd/1": "->dev/ttyAMA0", "proc/7/comm": "agetty\n"},
			status.Fault,
			[]string{"mask --now serial-getty@ttyAMA0"},
		},
		"the daemon": {
			"ttyAMA0",
			map[string]string{"proc/7/fd/9": "->dev/ttyAMA0", "proc/7/comm": "tidegate\n"},
			status.OK,
			[]string{"may open"},
		},
		"unplugged": {
			"ttyUSB1",
			map[string]string{"dev/serial/by-id/usb-FTDI": "->dev/ttyUSB0"},
			status.Fault,
			[]string{"meter needs it", "by-id/usb-FTDI"},
		},
		"by number": {
			"ttyUSB0",
			map[string]string{"dev/serial/by-id/usb-FTDI": "->dev/ttyUSB0"},
			status.Warning,
			[]string{"by-id/usb-FTDI"},
		},
		"a mini UART": {
			"ttyS0",
			uart("brcm,bcm2835-aux-uart"),
			status.Fault,
			[]string{"cannot do 9600 8E1", "dtoverlay=disable-bt"},
		},
		"a full UART": {"ttyS0", uart("snps,dw-apb-uart"), status.OK, []string{"may open"}},
		"a Pi 5's connector": {"serial0", map[string]string{"dev/serial0": "->dev/ttyAMA10", "dev/ttyAMA10": ""},
			status.Warning, []string{"debug connector", "dtparam=uart0=on"}},
		"no I2C": {"i2c-1", map[string]string{}, status.Fault, []string{"do_i2c"}},
	} {
		t.Run(name, func(t *testing.T) {
			root, _ := filepath.EvalSymlinks(t.TempDir())
			c.files["dev/ttyAMA0"] = ""
			c.files["dev/ttyUSB0"] = ""
			for name, text := range c.files {
				path := filepath.Join(root, name)
				lab.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
				if target, ok := strings.CutPrefix(text, "->"); ok {
					lab.Must(t, os.Symlink(filepath.Join(root, target), path))
				} else {
					lab.Must(t, os.WriteFile(path, []byte(text), 0o600))
				}
			}
			port := serialport.Line{Parity: "even"}.File(filepath.Join(root, "dev", c.port))
			if c.port == "i2c-1" {
				port = drivers.File{Path: port.Path, IfMissing: "Run do_i2c."}
			}
			var r Report
			r.ports([]neededFile{{port, "meter"}}, machine{root}, account{uid: uint32(os.Geteuid())})
			expect(t, r, c.level, c.words...)
		})
	}
}

func TestPermissionIsJudgedForTheDaemonsUser(t *testing.T) {
	port := &unix.Stat_t{Mode: 0o664, Uid: 0, Gid: 20}
	member := account{uid: 999, groups: []string{"5", "20"}}
	outsider := account{uid: 999, groups: []string{"5"}}
	if !member.may(port, unix.R_OK|unix.W_OK) || outsider.may(port, unix.R_OK|unix.W_OK) {
		t.Error("the group did not decide")
	}
	dir := t.TempDir()
	stranger := account{name: "gw", uid: 54321}
	lab.Must(t, os.WriteFile(dir+"/ttyS0", nil, 0o600))
	var ports, disk Report
	ports.port(dir+"/ttyS0", drivers.File{}, machine{dir}, stranger)
	expect(t, ports, status.Fault, "gw may not open it", `KERNEL=="ttyS0"`)
	disk.disk(&config.Config{StateDir: dir}, nil, stranger)
	expect(t, disk[:1], status.Fault, "chown -R gw: "+dir)
}

func TestAStateDirectoryThatCannotBeMadeIsNotCalledFull(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	lab.Must(t, os.WriteFile(file, nil, 0o600))
	var r Report
	r.disk(&config.Config{StateDir: file + "/state"}, nil, account{})
	expect(t, r, status.Fault, "not a directory")
}

func TestSpace(t *testing.T) {
	for words, c := range map[string]struct {
		disk  unix.Statfs_t
		level status.Level
	}{
		"has 8.0 GiB free":              {unix.Statfs_t{Bavail: 2 << 20}, status.OK},
		"may grow by 1.0 GiB":           {unix.Statfs_t{Bavail: 1 << 16}, status.Warning},
		"only 4.0 MiB free":             {unix.Statfs_t{Bavail: 1 << 10}, status.Fault},
		"is read-only":                  {unix.Statfs_t{Bavail: 2 << 20, Flags: unix.ST_RDONLY}, status.Fault},
		"backlog may not outlast a reb": {unix.Statfs_t{Bavail: 2 << 20, Type: unix.TMPFS_MAGIC}, status.Warning},
	} {
		var r Report
		c.disk.Bsize = 4096
		r.space("/state", &c.disk, 1<<30)
		expect(t, r, c.level, words)
	}
}

func TestUnsetClock(t *testing.T) {
	var r Report
	r.clock(clock.Stamp{Unix: 60_000, Unsynced: true}, fstest.MapFS{})
	expect(t, r, status.Warning, "1970-01-01 00:01", "set-ntp", "no real-time clock")
}

func TestProbe(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AddCert(server.Certificate())
	probe := func(address any, secure *tls.Config) (r Report) {
		var url link.URL
		lab.Must(t, url.UnmarshalText(fmt.Append(nil, "mqtts://", address)))
		r.probe(t.Context(), "uplink", url, secure, status.Fault)
		return r
	}
	expect(t, probe(server.Listener.Addr(), trusting), status.OK, "answers")
	expect(t, probe(server.Listener.Addr(), &tls.Config{RootCAs: x509.NewCertPool()}), status.Fault, "ca_file")
	expect(t, probe(lab.FreeAddress(t), trusting), status.Fault, "Nothing listens")
}

func TestADriversOwnCheckIsReportedWithItsHint(t *testing.T) {
	down := func(context.Context) (string, error) { return "", hint.New("it is down", "bring it up") }
	up := func(context.Context) (string, error) { return "it is up", nil }
	var r Report
	r.driverChecks(t.Context(), []drivers.Check{{Subject: "bus 0", Run: down}, {Subject: "bus 1", Run: up}})
	want := Report{{status.Fault, "bus 0", "it is down", "Bring it up."}, {status.OK, "bus 1", "it is up", ""}}
	if !slices.Equal(r, want) {
		t.Errorf("got %v, want %v", r, want)
	}
}
