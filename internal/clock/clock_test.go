package clock

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"
)

var today = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

const sources = "sys/devices/system/clocksource/clocksource0/available_clocksource"

func machine(synced *bool, pathsAndTexts ...string) host {
	root := fstest.MapFS{}
	for i := 0; i < len(pathsAndTexts); i += 2 {
		root[pathsAndTexts[i]] = &fstest.MapFile{Data: []byte(pathsAndTexts[i+1])}
	}
	return host{root: root, synced: func() bool { return *synced }}
}

func pi(synced *bool, more ...string) host {
	return machine(synced, append(more, sources, "arch_sys_counter\n", "sys/firmware/devicetree/base/compatible",
		"raspberrypi,4-model-b\x00")...)
}

func TestWhichClocksAreTrustedAtTheStart(t *testing.T) {
	const rtc = "sys/class/rtc/rtc0/since_epoch"
	no := new(false)
	yes := new(true)
	right := fmt.Sprintln(today.Unix())
	for name, test := range map[string]struct {
		host host
		now  time.Time
		want bool
	}{
		"a board in 1970":            {pi(no), time.Unix(20, 0), false},
		"a board at a saved time":    {pi(no), today, false},
		"a container on that board":  {machine(no, sources, "arch_sys_counter"), today, false},
		"a board that NTP has set":   {pi(yes), today, true},
		"a board with an RTC":        {pi(no, rtc, right), today, true},
		"an RTC in local time":       {pi(no, rtc, fmt.Sprint(today.Unix()+9*3600)), today, true},
		"an RTC with no battery":     {pi(no, rtc, "25\n"), today, false},
		"a PC whose battery is flat": {machine(no, sources, "tsc hpet", rtc, "946684800"), today, false},
		"a PC that boots years ago":  {machine(no, sources, "tsc hpet", rtc, "946684800"), time.Unix(946684800, 0), false},
		"a server":                   {machine(no, sources, "tsc hpet acpi_pm"), today, true},
		"an ARM server": {
			machine(no, sources, "arch_sys_counter", "sys/firmware/acpi/tables", ""),
			today,
			true,
		},
		"a virtual machine": {machine(no, sources, "kvm-clock tsc"), today, true},
		"an ARM virtual machine": {
			machine(no, "sys/firmware/devicetree/base/compatible", "linux,dummy-virt\x00"),
			today,
			true,
		},
		"a sandbox that shows no hardware": {machine(no, "proc/cpuinfo", "vendor_id : GenuineIntel"), today, true},
	} {
		if s := newClock(test.host, Stamp{Unix: test.now.UnixMilli()}).stamp(test.now.UnixMilli(), 0); s.Unsynced == test.want {
			t.Errorf("%s: trusted is %v", name, !s.Unsynced)
		}
	}
}

func TestAClockBecomesTrusted(t *testing.T) {
	now := today.UnixMilli()
	t.Run("by a step", func(t *testing.T) {
		c := newClock(pi(new(false)), Stamp{})
		if !c.stamp(60_000, 60_000).Unsynced ||
			!c.stamp(1e12, 60_001).Unsynced ||
			c.stamp(now, 60_002).Unsynced ||
			c.stamp(now-3e6, 60_003).Unsynced {
			t.Error("only a step to a plausible time sets the clock, and for good")
		}
		if !c.stamp(5, 60_004).Unsynced {
			t.Error("a clock that fell back to 1970 is trusted")
		}
	})
	t.Run("by the kernel", func(t *testing.T) {
		synced := false
		c := newClock(pi(&synced), Stamp{Unix: now})
		synced = true
		c.stamp(now+recheck, recheck)
		synced = false
		if c.stamp(now+5000, 5000).Unsynced {
			t.Error("not trusted")
		}
	})
	t.Run("by an earlier process", func(t *testing.T) {
		first := Stamp{Unix: now, Mono: 7000, Boot: 1}
		c := newClock(pi(new(false)), first)
		c.resume(2, now-7000, first)
		c.resume(1, now-70_000, first)
		if c.trusted.Load() {
			t.Error("another boot or origin was accepted")
		}
		c.resume(1, now-7001, first)
		if !c.trusted.Load() {
			t.Error("not trusted")
		}
	})
	t.Run("by the marker alone", func(t *testing.T) {
		h := pi(new(true))
		h.marker = filepath.Join(t.TempDir(), "set")
		c := newClock(h, Stamp{Unix: now})
		if !c.stamp(now+1e6, 1).Unsynced || os.WriteFile(h.marker, nil, 0o600) != nil {
			t.Error("trusted without the marker")
		}
		c.stamp(now+1e6+2000, 2001)
		if !c.trusted.Load() {
			t.Error("not trusted")
		}
	})
}

func BenchmarkNow(b *testing.B) {
	for b.Loop() {
		Now()
	}
}
