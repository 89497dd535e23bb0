//go:build bench

package fleet

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"tidegate/test/lab"
)

// fill stores values from 100 gateways, in messages of perMessage values, 20 to a reading.
func fill(b *testing.B, values, perMessage int) *lab.Hub {
	_, url := startNATS(b, 1)
	h := lab.NewHub(b, lab.NewAuthority(b), url).Start()
	stream := h.Stream()
	const gateways, points = 100, 20
	readings := perMessage / points
	for round := range values / gateways / perMessage {
		records := lab.Counted(round*readings+1, (round+1)*readings, points)
		for gateway := range gateways {
			stream.Store(fmt.Sprint("site-", gateway), "telemetry", records...)
		}
	}
	return h
}

// BenchmarkSink times `sink --once`, from its start to its end, into an empty database.
func BenchmarkSink(b *testing.B) {
	for _, size := range []struct{ values, perMessage int }{{1e6, 80}, {1e6, 1000}, {1e7, 1000}} {
		b.Run(fmt.Sprintf("%dvalues/%dper-message", size.values, size.perMessage), func(b *testing.B) {
			h := fill(b, size.values, size.perMessage)
			db := lab.NewPostgres(b)
			url := db.Create("plant")
			idle := db.CPUTime()
			measure(b, h.Command("sink", "--once", "--postgres", url), size.values)
			b.ReportMetric(float64(db.CPUTime()-idle)/float64(size.values), "db-cpu-ns/value")
			if got := lab.Query(b, url, "SELECT count(*) FROM tidegate.readings"); got != fmt.Sprint(size.values) {
				b.Fatalf("the database has %s values", got)
			}
			var disk float64
			_, _ = fmt.Sscan(lab.Query(b, url, "SELECT pg_total_relation_size('tidegate.samples')"), &disk)
			b.ReportMetric(disk/float64(size.values), "disk-B/value")
		})
	}
}

// BenchmarkExport fails if ten times the values take much more memory.
func BenchmarkExport(b *testing.B) {
	var peaks []float64
	for _, values := range []int{2e6, 2e7} {
		b.Run(fmt.Sprint(values, "values"), func(b *testing.B) {
			cmd := fill(b, values, 1000).Command("export", "--select", "all", "--since", "0", "--format", "csv")
			var lines lineCount
			cmd.Stdout = &lines
			peaks = append(peaks, measure(b, cmd, values))
			if int(lines) != values+1 {
				b.Fatalf("it printed %d lines", lines)
			}
		})
	}
	if len(peaks) == 2 && peaks[1] > 1.5*peaks[0] {
		b.Errorf("the peak memory rose from %.0f to %.0f MiB", peaks[0], peaks[1])
	}
}

// measure runs a program that deals with so many values, and returns the most memory that it was seen to have had, in MiB.
func measure(b *testing.B, cmd *exec.Cmd, values int) float64 {
	began := time.Now()
	p := lab.Start(b, cmd)
	var peak int64
	for !p.Exited() {
		peak = max(peak, p.PeakRSS())
		time.Sleep(20 * time.Millisecond)
	}
	lab.Must(b, p.Wait())
	b.ReportMetric(float64(values)/time.Since(began).Seconds(), "values/s")
	b.ReportMetric(float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())/float64(values), "cpu-ns/value")
	b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
	return float64(peak) / (1 << 20)
}

type lineCount int

func (n *lineCount) Write(text []byte) (int, error) {
	*n += lineCount(bytes.Count(text, []byte{'\n'}))
	return len(text), nil
}
