package grpc

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"tidegate/edge/uplink"
	"tidegate/internal/state"
)

func TestAKeyServesOneFleetBoardAndName(t *testing.T) {
	dir := state.Dir(t.TempDir())
	load := func(fleet, board, name string) []ownKey {
		t.Helper()
		keys, err := loadKeys(uplink.Env{Gateway: name, Enrolment: dir, Log: slog.New(slog.DiscardHandler)}, fleet, board)
		if err != nil {
			t.Fatal(err)
		}
		return keys
	}
	own := load("F", "pi-1", "a")[0]
	if other := load("G", "pi-1", "a"); len(other) != 1 || other[0].Key == own.Key {
		t.Errorf("another fleet is shown %v", other)
	}
	if clone := load("F", "pi-2", "a"); len(clone) != 2 || clone[0].Key == own.Key || clone[1] != own {
		t.Errorf("a clone has %v", clone)
	}
	if renamed := load("F", "pi-1", "b"); renamed[0].Key == own.Key {
		t.Errorf("a copy under another name has %v", renamed)
	}
	if back := load("F", "pi-1", "a"); back[0] != own {
		t.Errorf("back in its own board, the card has %v", back)
	}
	if err := os.WriteFile(dir.Path("F"), make([]byte, 100), 0o600); err != nil {
		t.Fatal(err)
	}
	if fresh := load("F", "pi-1", "a"); len(fresh) != 1 || load("F", "pi-1", "a")[0] != fresh[0] {
		t.Errorf("after damage, the card has %v", fresh)
	}
}

func TestAKeyThatCannotBeKeptIsNotUsed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "enrolment")
	if err := os.Symlink("nowhere/at/all", dir); err != nil {
		t.Fatal(err)
	}
	transport := &transport{spec: &spec{}, env: uplink.Env{Gateway: "a", Enrolment: state.Dir(dir)}}
	transport.Token = "tge1.FLEET.ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if proof, err := transport.login(); err == nil {
		t.Errorf("it logs in with %v", proof)
	}
}
