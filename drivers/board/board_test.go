package board

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers/drivertest"
)

func read(t *testing.T, entry string, files map[string]string) string {
	s := drivertest.Parse(t, Driver, entry).(*spec)
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	s.root = root
	return drivertest.Open(t, s, drivertest.Host(t)).Now()
}

func TestMeasures(t *testing.T) {
	pi := map[string]string{
		"sys/class/thermal/thermal_zone0/type":   "battery\n",
		"sys/class/thermal/thermal_zone0/temp":   "20000\n",
		"sys/class/thermal/thermal_zone1/type":   "cpu-thermal\n",
		"sys/class/thermal/thermal_zone1/temp":   "48686\n",
		"sys/class/hwmon/hwmon1/name":            "rpi_volt\n",
		"sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1\n",
		"proc/loadavg":                           "0.25 0.10 0.05 1/120 900\n",
		"proc/uptime":                            "3600.75 7000.00\n",
		"proc/meminfo": "MemTotal:         409600 kB\nMemFree:           10240 kB\n" +
			"MemAvailable:     307200 kB\n",
	}
	for _, c := range []struct {
		entry string
		files map[string]string
		want  string
	}{
		{
			"board: {disk: /nowhere}",
			pi,
			"cpu_temp=48.7 load=0.25 memory_used=25 memory_available=300 disk_used=! disk_free=! disk_read_only=! " +
				"under_voltage=true uptime=3600",
		},
		{
			"board: {disk: /nowhere}",
			nil,
			"load=! memory_used=! memory_available=! disk_used=! disk_free=! disk_read_only=! uptime=!",
		},
		{"points: {temp: {from: cpu_temp}, disk_read_only: {}}", nil, "temp=! disk_read_only=false"},
	} {
		if got := read(t, c.entry, c.files); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.entry, got, c.want)
		}
	}
	drivertest.Refuses(t, Driver, map[string]string{"points: {cpu_tmp: {}}": "did you mean `cpu_temp`"})
}

func TestAStateDirectoryYetToBeMadeHasItsParentsDisk(t *testing.T) {
	host := drivertest.Host(t)
	host.Home = t.TempDir() + "/not/yet"
	got := drivertest.Open(t, drivertest.Parse(t, Driver, "points: {disk_read_only: {}}"), host).Now()
	if got != "disk_read_only=false" {
		t.Error(got)
	}
}

func TestADiskThatStoppedAfterAnErrorIsReadOnly(t *testing.T) {
	dir := t.TempDir()
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		t.Fatal(err)
	}
	const mounts = "20 1 999:1 / /other rw - ext4 /dev/sdb1 rw,emergency_ro\n" +
		"21 1 %d:%d / / rw,noatime shared:1 - ext4 /dev/root %s\n"
	for options, want := range map[string]bool{
		"rw,errors=remount-ro":              false,
		"rw,errors=remount-ro,emergency_ro": true,
		"rw,shutdown":                       true,
	} {
		files := map[string]string{"proc/self/mountinfo": fmt.Sprintf(mounts,
			unix.Major(stat.Dev), unix.Minor(stat.Dev), options)}
		got := read(t, "{board: {disk: "+dir+"}, points: {disk_read_only: {}}}", files)
		if got != fmt.Sprint("disk_read_only=", want) {
			t.Errorf("%s: got %s", options, got)
		}
	}
}

func TestADipBetweenPollsIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := t.TempDir()
		monitor := root + "/sys/class/hwmon/hwmon1/"
		write := func(name, text string) {
			if err := errors.Join(os.MkdirAll(monitor, 0o700), os.WriteFile(monitor+name, []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		write("name", "rpi_volt\n")
		write("in0_lcrit_alarm", "0\n")
		s := drivertest.Parse(t, Driver, "points: {under_voltage: {}}").(*spec)
		s.root = os.DirFS(root)
		d := drivertest.Open(t, s, drivertest.Host(t)).Start()
		time.Sleep(10500 * time.Millisecond)
		write("in0_lcrit_alarm", "1\n")
		time.Sleep(2 * time.Second)
		write("in0_lcrit_alarm", "0\n")
		if got := d.Now(); got != "under_voltage=true" {
			t.Errorf("read %s", got)
		}
		time.Sleep(3 * time.Minute)
		d.Expect("online", "under_voltage=false", "under_voltage=true", "under_voltage=false")
	})
}

func TestDiskUseAgreesWithDF(t *testing.T) {
	output, err := exec.Command("df", "-P", "/").Output()
	if err != nil {
		t.Skip(err)
	}
	words := strings.Fields(string(output))
	want, _ := strconv.ParseFloat(strings.TrimSuffix(words[len(words)-2], "%"), 64)
	// df rounds up, and other programs are writing.
	if got, err := (&probe{disk: "/"}).diskUsed(); err != nil || !(got.Float() > want-3 && got.Float() < want+2) {
		t.Errorf("got %v (%v), and df says %v", got, err, want)
	}
}

// BenchmarkRead reads this machine's own measures, which repeat under other names in the larger size.
func BenchmarkRead(b *testing.B) {
	usual := []string{"load", "memory_used", "memory_available", "disk_used", "disk_free", "disk_read_only", "uptime"}
	drivertest.AtSizes(b, len(usual), func(b *testing.B, n int) {
		points := drivertest.Points(n, func(i int) string { return "from: " + usual[i%len(usual)] })
		d := drivertest.Open(b, drivertest.Parse(b, Driver, "points: {"+points+"}"), drivertest.Host(b))
		for b.Loop() {
			d.MustRead(n)
		}
	})
}

func TestTheGatewayKnowsTheDefaultPoll(t *testing.T) {
	if d, _ := drivertest.Declare(Driver, "board: {}"); d.Poll != time.Minute {
		t.Errorf("values would go stale as if they came every %v", d.Poll)
	}
}
