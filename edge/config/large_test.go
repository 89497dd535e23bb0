package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"tidegate/internal/conf"
)

func TestAnUnchangedDeviceIsInMemoryOnceAndIsStillChecked(t *testing.T) {
	s := newSite(t)
	first := s.Running().Devices[0].Spec
	s.edit("devices:\n", "devices:\n  copy: {modbus: {url: \"tcp://192.0.2.1\"}, points: {temp: {holding: 0}}}\n")
	if s.Running().DeviceSpec("boiler") != first {
		t.Error("the unchanged device has a second Spec")
	}
	if w := s.Running().Warnings; len(w) != 1 || !strings.Contains(w[0].Text, "same addresses") || w[0].Line != 4 {
		t.Errorf("the unchanged device was not compared with the new one: %v", w)
	}
	if boiler, _ := s.Running().Rules.Device("boiler"); fmt.Sprint(boiler.Points) != "[temp]" {
		t.Errorf("rules know the points %v", boiler.Points)
	}
	s.edit("temp:", "flow:")
	if s.Running().Point("boiler", "flow") == nil {
		t.Error("the changed device has its old points")
	}
}

func TestLargeCopiesHaveFilesOfTheirOwn(t *testing.T) {
	padding := "# " + strings.Repeat("x", maxInline) + "\n"
	s := newSite(t,
		"tidegate.yaml", siteConfig+"include: [more.yaml]\nqueue: {high: 100}\n"+padding,
		"more.yaml", "profiles: {spare: {poll: 7s}}\n"+padding)
	for high := 100; high < 105; high++ {
		s.edit(fmt.Sprint("high: ", high), fmt.Sprint("high: ", high+1))
	}
	files, _ := filepath.Glob(s.path("state/good-config.d/*"))
	list, err := os.Stat(s.path("state/good-config.json"))
	s.must(err)
	if want := 1 + maxEarlier + 1; len(files) != want || list.Size() > maxInline {
		t.Errorf("%d files in place of %d, and a list of %d bytes", len(files), want, list.Size())
	}

	s.start(errDying)
	if got := s.Running().Queue.High; got != 104 {
		t.Errorf("going back gave the config with %d", got)
	}
	s.write("tidegate.yaml", "devices: [")
	s.write("more.yaml", "profiles: [")
	s.start(nil)
	if got := s.Running().Queue.High; got != 104 || s.Fault() == nil {
		t.Errorf("the last good config has %d, and the fault is %v", got, s.Fault())
	}

	for _, file := range files {
		s.must(os.WriteFile(file, []byte("{}"), 0o600))
	}
	latest := loadGood(s.path("state"), s.path("tidegate.yaml")).Latest
	if _, err := latest.parse(s.path("tidegate.yaml"), s.path("state")); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a damaged copy gave %v", err)
	}
}

func TestALackOfMemoryNeverLosesTheRemoteConfig(t *testing.T) {
	s := newSite(t)
	var devices strings.Builder
	for i := range 100 {
		fmt.Fprintf(&devices, "  m%d: {profile: meter, modbus: {url: \"tcp://192.0.2.1:%d\", unit: 1-200}}\n", i, 1000+i)
	}
	meter := "profiles: {meter: {points: {kw: {holding: 0}}}}\ndevices:\n"
	large := s.replacing("devices:\n", meter+devices.String(), "a.example", "b.example")
	large.Tag = "large"
	s.accept(large)
	want := func(remote bool, tag string) {
		t.Helper()
		if s.IsRemote() != remote || s.Tag() != tag || (s.Postponed() == nil) != remote {
			t.Fatalf("remote is %t, the tag %q and the shortage %v", s.IsRemote(), s.Tag(), s.Postponed())
		}
		s.wantLogin("url", "mqtt://b.example")
	}

	plenty := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(plenty)
	local, err := s.ReadFile()
	s.must(err)
	debug.SetMemoryLimit(1 << 20)
	if err := s.Reload(local); !conf.LacksMemory(err) {
		t.Errorf("the reload gave %v", err)
	}
	want(true, "large")

	debug.SetMemoryLimit(150 << 20)
	s.start(nil)
	s.wantNotice(Faulty)
	want(false, "")
	s.edit()
	want(false, "")
	if same, err := s.Check(s.replacing()); err != nil || same.Same {
		t.Errorf("the running config cannot take the place of the one that waits: %v", err)
	}

	debug.SetMemoryLimit(plenty)
	s.edit()
	want(true, "large")
}

func TestTheCollectorSuitsTheDevicesBeforeAndAfterAReload(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	for devices, want := range map[int]int{100: 100, 1000: 30} {
		var text strings.Builder
		text.WriteString("gateway: {state_dir: state}\nqueue: {high: 100}\nprofiles:\n  meter:\n    points:\n")
		for i := range 100 {
			fmt.Fprintf(&text, "      r%d: {holding: %[1]d}\n", i)
		}
		text.WriteString("devices:\n")
		for i := range devices {
			fmt.Fprintf(&text, "  d%d: {profile: meter, modbus: {url: \"tcp://192.0.2.1:%d\"}}\n", i, 1000+i)
		}
		s := newSite(t, "tidegate.yaml", text.String())
		for _, when := range []string{"at the start", "after a reload"} {
			s.Running().FitCollector()
			if got := debug.SetGCPercent(100); got != want {
				t.Errorf("with %d devices the heap may grow by %d%% %s, want %d%%", devices, got, when, want)
			}
			s.edit("high: 1", "high: 11")
		}
	}
}
