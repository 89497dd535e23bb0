//go:build system

package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/test/lab"
)

const droppedConfig = `
devices:
  gps: {serial: {port: /dev/ttyS1, format: nmea}}
  mistake: {serial: {port: /dev/ttyS0, format: nmea}}
uplinks:
  cloud: {mqtt: {url: "mqtt://127.0.0.1:1884", username: lab, password: "${MQTT_PASSWORD}"}}
`

// card is an image file laid out like a Raspberry Pi's.
type card struct {
	t         *testing.T
	dir, path string
}

func (c card) fat(command string, args ...string) string {
	c.t.Helper()
	return sh(c.t, `MTOOLS_SKIP_CHECK=1 "$2" -i "$1@@4M" "${@:3}"`, append([]string{c.path, command}, args...)...)
}

// boot runs the card until its own test script powers it off, and returns what that printed.
func (c card) boot(mac, kernelArgs string) string {
	c.t.Helper()
	output := sh(c.t, `test/install/boot-image "$@"`, c.dir, c.path, mac, kernelArgs)
	c.t.Log(output)
	return output
}

func field(t *testing.T, output, name string) string {
	t.Helper()
	_, rest, _ := strings.Cut(output, name)
	value, _, _ := strings.Cut(rest, "\n")
	value = strings.TrimSpace(value)
	if value == "" {
		t.Fatalf("no %s in:\n%s", name, output)
	}
	return value
}

func TestImageTakesItsConfigAtFirstBoot(t *testing.T) {
	dir := t.TempDir()
	first := card{t, dir, filepath.Join(dir, "card.img")}
	clone := card{t, dir, filepath.Join(dir, "clone.img")}
	sh(t, `test/install/make-image "$1" "$2"`, debian(t), dir)
	dist(t, dir, "1.0.0", "tidegate")
	// As Notepad saves them.
	for name, text := range map[string]string{
		"tidegate.yaml.txt": droppedConfig,
		"secrets.yaml":      "MQTT_PASSWORD: tr0ub4dor-and-3\n",
	} {
		lab.Must(t, os.WriteFile(filepath.Join(dir, name), []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	}
	sh(t, `cd "$1"; unshare -n 1.0.0/prepare-image card.img 1.0.0/*.deb tidegate.yaml.txt secrets.yaml`, dir)

	output := first.boot("00:1b:21:00:00:01", "rw")
	contains(t, output, `"device":"gps"`, "NRestarts=0")
	result := first.fat("mtype", "::tidegate-result.txt")
	t.Log(result)
	contains(t, result, "INSTALLED: Tidegate 1.0.0", "Erased from this partition: secrets.yaml, tidegate.yaml.txt",
		"uplink cloud: connected", "port /dev/ttyS1: the user tidegate may open it",
		"port /dev/ttyS0: it is the kernel's serial console")
	if files := first.fat("mdir", "-b", "::"); files != "::/tidegate-result.txt" {
		t.Errorf("the FAT partition holds:\n%s", files)
	}
	if found := sh(t, `head -c 68M "$1" | grep -ac tr0ub4dor || true`, first.path); found != "0" {
		t.Error("the password can still be read from the FAT partition")
	}
	// Of the machine's 512 MiB, the unit allows half.
	contains(t, field(t, output, "soft_limit="), `"1`, " MiB")

	t.Log("a copy of the used card, in another board, with a read-only root and a bad config dropped on it")
	sh(t, `cp --sparse=always "$1" "$2"; echo 'devises: {}' >"$3/tidegate.yaml"`, first.path, clone.path, dir)
	clone.fat("mcopy", filepath.Join(dir, "tidegate.yaml"), "::")
	cloned := clone.boot("00:1b:21:00:00:02", "ro")
	contains(t, cloned, "root: ro", `"device":"gps"`, "NRestarts=0")
	contains(t, clone.fat("mtype", "::tidegate-result.txt"), "NOT INSTALLED", "tidegate.yaml:1:1: unknown key `devises`")
	for _, identity := range []string{"topic: ", "epoch: "} {
		if was := field(t, output, identity); was == field(t, cloned, identity) {
			t.Errorf("both cards have the %s%s", identity, was)
		}
	}
}
