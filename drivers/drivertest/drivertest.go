// Package drivertest runs one driver from a piece of YAML, for tests.
package drivertest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Check parses one device's entry, named "d", and returns its problems.
func Check(driver drivers.Driver, entry string) (drivers.Spec, error) {
	declared, doc := Declare(driver, entry)
	return declared.Spec, doc.Err()
}

// Declare is Check for a test that looks at the declaration, or at the document's warnings.
func Declare(driver drivers.Driver, entry string) (drivers.Declared, *conf.Document) {
	doc := conf.Parse("test.yaml", []byte(entry))
	root := doc.Root()
	d := &drivers.Declaration{
		Name:      "d",
		At:        root,
		Settings:  root.Get(driver.Name),
		Points:    root.Get("points"),
		Poll:      time.Second,
		PollGiven: root.Get("poll").Present(),
		Memos:     drivers.Memos{},
	}
	root.Get("poll").Decode(&d.Poll)
	declared := drivers.Declared{Declaration: d, Spec: driver.Parse(d)}
	if declared.Spec != nil && driver.Check != nil {
		driver.Check([]drivers.Declared{declared})
	}
	return declared, doc
}

// Parse is Check for an entry that must be valid.
func Parse(t testing.TB, driver drivers.Driver, entry string) drivers.Spec {
	t.Helper()
	spec, err := Check(driver, entry)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// Refuses checks that each entry has a problem that holds the text beside it.
func Refuses(t *testing.T, driver drivers.Driver, cases map[string]string) {
	t.Helper()
	for entry, want := range cases {
		if _, err := Check(driver, entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

// Host returns a host like the daemon's.
func Host(t testing.TB) *drivers.Host {
	return &drivers.Host{Log: slog.New(slog.DiscardHandler), State: state.Dir(t.TempDir()), Store: state.NewStore()}
}

// Device is an open device, and what it has sent.
type Device struct {
	drivers.Device
	Feed *drivers.Feed
	// Halt ends Run, and Close closes the device too. Both may be called again.
	Halt, Close func()

	t    testing.TB
	mu   sync.Mutex
	sent []*message.Message
}

// Open opens a device until the test ends.
func Open(t testing.TB, spec drivers.Spec, host *drivers.Host) *Device {
	d := &Device{t: t, Halt: func() {}}
	d.Feed = drivers.NewFeed("d", message.Normal, func(m *message.Message) {
		d.mu.Lock()
		defer d.mu.Unlock()
		// Summaries of rejects come by a timer, and so have no fixed place among the rest.
		if m.Schema.Type != drivers.Rejected {
			d.sent = append(d.sent, m)
		}
	}, host.Log)
	d.Device = spec.Open(host, d.Feed)
	d.Close = sync.OnceFunc(func() {
		d.Halt()
		d.Device.Close()
		d.Feed.Flush()
	})
	t.Cleanup(d.Close)
	return d
}

// Start runs the device.
func (d *Device) Start() *Device {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { d.Run(ctx) })
	d.Halt = func() {
		cancel()
		running.Wait()
	}
	return d
}

// Messages is what the device has sent so far.
func (d *Device) Messages() []*message.Message {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clip(d.sent)
}

// Sent is Messages, as Text gives them.
func (d *Device) Sent() (texts []string) {
	for _, m := range d.Messages() {
		texts = append(texts, Text(m))
	}
	return texts
}

// Await waits until done reports true.
func (d *Device) Await(what string, done func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if sent := d.Sent(); time.Now().After(deadline) {
			d.t.Fatalf("gave up waiting for %s; the device's last error is %q, and it sent %q",
				what, d.Feed.Status().LastError, sent[max(0, len(sent)-20):])
		}
	}
}

// Expect waits until the device has sent as many messages as are wanted, and compares them.
func (d *Device) Expect(want ...string) {
	d.t.Helper()
	d.Await(strings.Join(want, " | "), func() bool { return len(d.Messages()) >= len(want) })
	if got := d.Sent()[:len(want)]; !slices.Equal(got, want) {
		d.t.Fatalf("the device sent\n%q, want\n%q", got, want)
	}
}

// Now is Read, as Text gives it, or the error.
func (d *Device) Now() string {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	m, err := d.Read(ctx)
	if err != nil {
		return "error: " + err.Error()
	}
	return Text(m)
}

// Text is a message in short: its device unless that is "d", its type unless
// that is telemetry, and name=value for each value, with ! for a bad one.
func Text(m *message.Message) string {
	var words []string
	if m.Device != "d" {
		words = append(words, m.Device)
	}
	if m.Schema.Type != message.Telemetry {
		words = append(words, m.Schema.Type)
	}
	for i, v := range m.Values {
		if v.Kind() == message.Bad {
			words = append(words, m.Schema.Names[i]+"=!")
		} else if v.Good() && m.Schema.Type != message.Offline {
			words = append(words, m.Schema.Names[i]+"="+string(v.AppendJSON(nil)))
		}
	}
	return strings.Join(words, " ")
}

// overdue is a context whose deadline has passed before its timer has fired.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now().Add(-time.Second), true }

// RefusesOverdue checks that a write fails by its deadline alone, while its context is not yet done.
func (d *Device) RefusesOverdue(point string, value message.Value) {
	d.t.Helper()
	if err := d.Write(overdue{d.t.Context()}, point, value); !errors.Is(err, context.DeadlineExceeded) {
		d.t.Errorf("a write past its deadline gave %v", err)
	}
}
