package e2e

import (
	"bytes"
	"os"
	"testing"
	"time"

	"tidegate/test/lab"
)

func TestTheHistoryTakesATimeWithNoZoneInTheGatewaysZone(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "devices: {station: {variables: {}, points: {setpoint: {initial: 61}}}}\nhistory: {}")
	text, err := os.ReadFile(g.Config)
	lab.Must(t, err)
	text = bytes.Replace(text, []byte("gateway: {"), []byte(`gateway: {timezone: "+13:30", `), 1)
	lab.Must(t, os.WriteFile(g.Config, text, 0o600))
	g.Start()

	now := time.Now().In(time.FixedZone("", (13*60+30)*60))
	since := now.Add(-10 * time.Minute).Format(time.DateTime)
	until := now.Add(10 * time.Minute).Format(time.DateTime)
	lab.Eventually(t, "the method to find the reading", func() bool {
		var found struct{ Records []lab.Record }
		lab.Must(t, g.Call("history", map[string]string{"device": "station", "since": since, "until": until}, &found))
		return len(found.Records) > 0
	})
	lab.Must(t, g.Stop())
	if stored := storedRecords(t, g, "station", "--since", since, "--until", until); len(stored) == 0 {
		t.Error("the command found no reading")
	}
}
