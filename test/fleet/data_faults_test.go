//go:build faults

package fleet

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestDataLeavesAClusterOnceWhateverIsKilled(t *testing.T) {
	nodes, natsURL := startNATS(t, 3)
	// A century of records is more than any disk holds, so the hub must find that out from the cluster.
	h := lab.NewHub(t, lab.NewAuthority(t), natsURL, "--retention", "36500d").Start()
	url := lab.NewPostgres(t).Create("plant")
	stream := h.Stream()
	const readings, points = 40_000, 20
	for first := 1; first < readings; first += 100 {
		stream.Store("g", "telemetry", lab.Counted(first, first+99, points)...)
	}
	sink := lab.Start(t, h.Command("sink", "--postgres", url))
	sink.AwaitOutput(t, "sink is copying")
	export := h.Command("export", "g", "--since", "0")
	output, err := export.StdoutPipe()
	lab.Must(t, err)
	lab.Must(t, export.Start())
	lines := bufio.NewScanner(output)
	seq := 0
	for lines.Scan() {
		seq++
		if !strings.Contains(lines.Text(), fmt.Sprintf(`"seq":%d,`, seq)) {
			t.Fatalf("line %d is %s", seq, lines.Text())
		}
		// Whichever node serves the export is killed while that has more to read.
		if seq == 1 {
			for _, node := range nodes {
				node.Kill()
				node.start()
				lab.Eventually(t, "the node to catch up", node.healthy)
			}
		}
	}
	if err := export.Wait(); err != nil || seq != readings {
		t.Fatalf("the export ended after %d records: %v", seq, err)
	}
	const total = readings + 100
	h.Stream().Store("g", "telemetry", lab.Counted(readings+1, total, points)...)
	lab.Eventually(t, "the last reading", func() bool {
		return lab.Query(t, url, "SELECT max(last_seq) FROM tidegate.copied") == fmt.Sprint(total)
	})
	const counts = "SELECT count(*), count(DISTINCT value), (SELECT count(*) FROM tidegate.gaps) FROM tidegate.readings"
	want := fmt.Sprintf("%d|%d|0", total*points, total)
	if got := lab.Query(t, url, counts); got != want {
		t.Errorf("the database has %s values, readings and gaps, want %s", got, want)
	}
	lab.Must(t, h.Stop())
	h.Start().AwaitOutput(t, "the disk will not hold the records")
}
