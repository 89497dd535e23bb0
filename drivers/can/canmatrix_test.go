//go:build interop && !slim

package can

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"tidegate/drivers/can/dbc"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

var (
	dbcFolder = flag.String("dbc", "testdata", "a folder of DBC files to compare")
	perID     = flag.Int("frames", 500, "random frames of each message")
)

type peerFrame struct {
	Message  string
	ID       uint32
	Extended bool
	Data     string
	Values   map[string]struct {
		Value string
		Named bool
	}
}

type tally struct{ files, compared, frames, values, marked, leftOut int }

func TestRandomFramesDecodeAsCanmatrixDecodesThem(t *testing.T) {
	var paths []string
	must(t, filepath.WalkDir(*dbcFolder, func(path string, _ fs.DirEntry, err error) error {
		if strings.EqualFold(filepath.Ext(path), ".dbc") {
			paths = append(paths, path)
		}
		return err
	}))
	peer := exec.Command("/usr/bin/python3", append([]string{"testdata/canmatrix_peer.py", strconv.Itoa(*perID)}, paths...)...)
	output, err := peer.Output()
	if err != nil {
		t.Fatalf("canmatrix (Debian's python3-canmatrix): %v", err)
	}
	lines := json.NewDecoder(bytes.NewReader(output))
	var sum tally
	for _, path := range paths {
		var frames []peerFrame
		must(t, lines.Decode(&frames))
		t.Run(filepath.Base(path), func(t *testing.T) { compareFile(t, path, frames, &sum) })
	}
	t.Logf("%d of %d files loaded, and %d were compared: %d values in %d frames. "+
		"%d more are named by their file as no value, and %d are of signals that are left out or are not numbers",
		sum.files, len(paths), sum.compared, sum.values, sum.frames, sum.marked, sum.leftOut)
	if sum.values == 0 {
		t.Error("nothing was compared")
	}
}

func compareFile(t *testing.T, path string, frames []peerFrame, sum *tally) {
	text, err := os.ReadFile(path)
	must(t, err)
	file, err := dbc.Parse(text)
	must(t, err)
	parsed, err := drivertest.Check(Driver, fmt.Sprintf("{can: {interface: can0, j1939: false, dbc: %q}}", path))
	hasValues := false
	for _, f := range frames {
		hasValues = hasValues || len(f.Values) > 0
	}
	if err != nil && !hasValues {
		t.Skipf("neither finds a signal: %v", err)
	}
	must(t, err)
	sum.files++
	if hasValues {
		sum.compared++
	}
	s := parsed.(*spec)
	s.network = newFakeNetwork()
	d := drivertest.Open(t, s, drivertest.Host(t)).Device.(*device)
	for _, theirs := range frames {
		if m := onlyMessage(file, theirs); m != nil && !t.Failed() {
			compareFrame(t, d, m, theirs, sum)
		}
	}
}

// onlyMessage is nil for an id that the file defines twice.
func onlyMessage(file *dbc.File, f peerFrame) (found *dbc.Message) {
	for _, m := range file.Messages {
		if m.ID == f.ID && m.Extended == (f.Extended || f.ID > dbc.MaxStandardID) {
			if found != nil {
				return nil
			}
			found = m
		}
	}
	return found
}

func compareFrame(t *testing.T, d *device, m *dbc.Message, theirs peerFrame, sum *tally) {
	data, err := hex.DecodeString(theirs.Data)
	must(t, err)
	d.bus.mu.Lock()
	defer d.bus.mu.Unlock()
	d.restart()
	now := time.Now()
	for _, st := range d.byID[byID(m.ID, m.Extended).id] {
		d.keep(st, data, now)
	}
	sum.frames++
	for _, s := range m.Signals {
		slot, ok := d.schema.Slot(located{m, s}.longName())
		if !ok {
			slot, ok = d.schema.Slot(s.Name)
		}
		if !ok || s.Problem != "" || s.Bits > 64 || s.End() > len(data) {
			sum.leftOut++
			continue
		}
		var ours message.Value
		if sample := d.current(d.fields[slot], now); sample != nil {
			ours = d.value(d.fields[slot], sample)
		}
		their, selected := theirs.Values[s.Name]
		want, _ := strconv.ParseFloat(their.Value, 64)
		switch {
		case !selected && ours.Kind() == message.Absent:
		case selected && ours.Kind() == message.Bad && their.Named:
			sum.marked++
		case selected && agrees(ours, want, s):
			sum.values++
		default:
			t.Errorf("%s.%s in %s is %v, and for canmatrix %q", m.Name, s.Name, theirs.Data, ours, their.Value)
		}
	}
}

// agrees allows for a float32 being read as its shortest decimal.
func agrees(ours message.Value, want float64, s *dbc.Signal) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return ours.Kind() == message.Bad
	}
	if s.Float && s.Bits == 32 {
		return math.Abs(ours.Float()-want) <= 1e-7*(math.Abs(want)+math.Abs(s.Offset.Float()))+1e-44
	}
	return math.Abs(ours.Float()-want) <= 1e-15*math.Abs(want)
}
