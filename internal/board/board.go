// Package board asks the kernel about the machine: which one it is, among those that
// run a copy of one disk, and whether that disk still takes writes.
package board

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// ID is eight hex digits that stay the same across boots and for every user,
// and differ between clones of a card. It is empty if nothing identifies the machine.
var ID = sync.OnceValue(func() string {
	var root unix.Stat_t
	_ = unix.Stat("/", &root)
	return id("/", fmt.Sprintf("%d:%d", unix.Major(root.Dev), unix.Minor(root.Dev)))
})

// id prefers what the kernel knows before any service starts, and what cannot
// be unplugged. The machine id comes last, since a clone carries it along.
func id(root, rootDevice string) string {
	disk, _ := filepath.EvalSymlinks(filepath.Join(root, "sys/dev/block", rootDevice))
	if read(disk, "partition") != "" {
		disk = filepath.Dir(disk)
	}
	for _, serial := range []string{
		read(root, "sys/firmware/devicetree/base/serial-number"),
		read(root, "sys/devices/soc0/serial_number"),
		read(disk, "device/cid"), read(disk, "wwid"), read(disk, "device/wwid"),
		builtInMAC(root),
		read(root, "etc/machine-id"),
	} {
		if !placeholder(serial) {
			sum := sha256.Sum256([]byte(serial))
			return hex.EncodeToString(sum[:4])
		}
	}
	return ""
}

func read(dir, name string) string {
	if dir == "" {
		return ""
	}
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Trim(string(data), "\x00 \n")
}

// placeholder reports whether serial is what firmware gives when it has none.
func placeholder(serial string) bool {
	serial = strings.ToLower(serial)
	return strings.Trim(serial, "0f") == "" || strings.Contains("01234567890 0123456789abcdef uninitialized unknown", serial)
}

// builtInMAC is the lowest factory address of the interfaces that are not on
// USB. Boot loaders make up local addresses afresh at each boot.
func builtInMAC(root string) string {
	var found []string
	interfaces, _ := filepath.Glob(filepath.Join(root, "sys/class/net/*"))
	for _, dir := range interfaces {
		device, err := filepath.EvalSymlinks(filepath.Join(dir, "device"))
		if err != nil || strings.Contains(device, "/usb") || read(dir, "addr_assign_type") != "0" {
			continue
		}
		if mac, err := net.ParseMAC(read(dir, "address")); err == nil && mac[0]&2 == 0 && slices.Max(mac) != 0 {
			found = append(found, mac.String())
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.Min(found)
}
