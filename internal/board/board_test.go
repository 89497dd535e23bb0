package board

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// files is a machine's files; a value that starts with "->" is a link.
type files map[string]string

func idOf(t *testing.T, layers ...files) string {
	t.Helper()
	root := t.TempDir()
	all := files{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	for name, text := range all {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, link := strings.CutPrefix(text, "->"); err == nil && link {
			err = os.Symlink(filepath.Join(root, target), path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return id(root, "179:2")
}

func serial(s string) files { return files{"sys/firmware/devicetree/base/serial-number": s + "\x00"} }

func card(cid string) files {
	return files{"sys/dev/block/179:2": "->sys/mmcblk0/p2", "sys/mmcblk0/p2/partition": "2\n", "sys/mmcblk0/device/cid": cid}
}

func nic(name, bus, mac string) files {
	dir := "sys/class/net/" + name
	return files{
		dir + "/device":           "->sys/" + bus,
		"sys/" + bus + "/uevent":  "",
		dir + "/address":          mac + "\n",
		dir + "/addr_assign_type": "0\n",
	}
}

var image = files{"etc/machine-id": "5f1c0a7e9b2d4c3e8a6f1b0d2c4e6a8b\n"}

func TestClonesDiffer(t *testing.T) {
	for name, c := range map[string]struct{ common, a, b files }{
		"by the board":                {nil, serial("10000000a3b1c2d4"), serial("10000000a3b1c2d5")},
		"by the card, serial of zero": {serial("0000000000000000"), card("035344534331"), card("035344534332")},
		"by the card, serial made up": {serial("1234567890"), card("035344534331"), card("035344534332")},
		"by the network port": {
			nil,
			nic("enp1s0", "pci0", "00:1b:21:00:00:01"),
			nic("enp1s0", "pci0", "00:1b:21:00:00:02"),
		},
	} {
		if a, b := idOf(t, image, c.common, c.a), idOf(t, image, c.common, c.b); a == b || len(a) != 8 {
			t.Errorf("%s: %q and %q", name, a, b)
		}
	}
}

func TestWhatComesAndGoesChangesNothing(t *testing.T) {
	for name, extra := range map[string]files{
		"a USB modem":       nic("eth1", "usb1/1-1", "00:1e:10:1f:00:00"),
		"a made-up address": nic("eth0", "soc", "6a:11:22:33:44:55"),
		"a second card":     {"sys/block/mmcblk1/device/cid": "9f5449303030"},
	} {
		if with, without := idOf(t, image, extra), idOf(t, image); with != without || with == "" {
			t.Errorf("%s: %q, but %q without it", name, with, without)
		}
	}
}
