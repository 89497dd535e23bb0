package lab

import (
	"os"
	"path/filepath"
)

// ClearTmpfs removes what a killed daemon left in memory, as a power cut would.
func (g *Gateway) ClearTmpfs() {
	g.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(g.Dir, "tidegate-*"))
	if len(paths) == 0 {
		g.t.Fatal("the daemon left nothing on tmpfs")
	}
	for _, path := range paths {
		Must(g.t, os.RemoveAll(path))
	}
}
