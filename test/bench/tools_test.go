//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkHistoryCommand prints a device's stored readings, from a daemon that has taken a million values, or ten million.
func BenchmarkHistoryCommand(b *testing.B) {
	for _, values := range []int64{1e6, 1e7} {
		b.Run(fmt.Sprint(values), func(b *testing.B) {
			p := load{20, 100, 2 * time.Millisecond, mixed}.serve(b)
			g := lab.NewGateway(b, "%shistory: {}", p.config).Start()
			for p.values.Load() < values && !g.Exited() {
				time.Sleep(10 * time.Millisecond)
			}
			g.Configure("history: {}")
			timeCommand(b, g, "reload")
			timeCommand(b, g, "history", "d0", "--since", "1h", "--format", "csv")
		})
	}
}

func BenchmarkDoctor(b *testing.B) {
	for _, l := range []load{steady, steady.times(10)} {
		b.Run(fmt.Sprint(l.devices), func(b *testing.B) {
			timeCommand(b, lab.NewGateway(b, "%suplinks: {cloud: {%s}}", l.serve(b).config, mosquitto(b)), "doctor")
		})
	}
}

// BenchmarkCheckWithADBCFile loads messages of eight signals each.
func BenchmarkCheckWithADBCFile(b *testing.B) {
	for _, messages := range []int{100, 1000} {
		dbc := lines(messages, func(id int) string {
			return fmt.Sprintf("BO_ %d Message%[1]d: 8 Engine\n", id) + lines(8, func(i int) string {
				return fmt.Sprintf(` SG_ Signal%d_%d : %d|8@1+ (0.5,-40) [-40|87.5] "degC" Gateway`, id, i, 8*i)
			})
		})
		b.Run(fmt.Sprint(messages), func(b *testing.B) {
			g := lab.NewGateway(b, "devices: {genset: {can: {interface: can0, dbc: engine.dbc}}}")
			lab.Must(b, os.WriteFile(filepath.Join(g.Dir, "engine.dbc"), []byte(dbc), 0o600))
			timeCommand(b, g, "check")
		})
	}
}
