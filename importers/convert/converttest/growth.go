// Package converttest benchmarks and fuzzes importers.
package converttest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"tidegate/edge/config"
	"tidegate/importers/convert"
	"tidegate/test/lab"
)

// Growth times all that `tidegate import` does, its check included, on the files of a usual
// size and of ten times that. Where growth is linear, both take the same time for each unit.
func Growth(
	b *testing.B,
	unit string,
	usual int,
	importer func(paths []string) (*convert.Result, error),
	files func(size int) []string,
) {
	for _, size := range []int{usual, 10 * usual} {
		b.Run(fmt.Sprint(size, " ", unit), func(b *testing.B) {
			dir := b.TempDir()
			paths := []string{}
			for i, text := range files(size) {
				paths = append(paths, filepath.Join(dir, fmt.Sprint(i, ".json")))
				lab.Must(b, os.WriteFile(paths[i], []byte(text), 0o600))
			}
			b.ReportAllocs()
			for b.Loop() {
				result, err := importer(paths)
				lab.Must(b, err)
				if !result.Faithful() {
					b.Fatal(result.Report)
				}
				text, err := result.YAML()
				lab.Must(b, err)
				_, err = config.Parse("out.yaml", text, config.Whole)
				lab.Must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/each")
		})
	}
}
