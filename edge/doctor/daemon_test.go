package doctor

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/edge/status"
)

func TestTheDaemonsProblemsComeWithTheirCauses(t *testing.T) {
	problem := status.Problem{Level: status.Warning, Text: "Device p1 has not reported yet", Cause: "bad CRC"}
	var r Report
	r.fromDaemon(&status.Snapshot{Problems: []status.Problem{problem}})
	if got := fmt.Sprint(r); !strings.Contains(got, problem.Text) || !strings.Contains(got, problem.Cause) {
		t.Errorf("got %s", got)
	}
}
