package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidegate/test/lab"
)

func TestAHubLengthensTheFirstReleasesWeekAndSaysWhenItWillNotFit(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "")
	// restartWith has the hub find its stream changed.
	restartWith := func(change func(*jetstream.StreamConfig)) {
		lab.Eventually(t, "the first check", func() bool {
			return h.Stream().CachedInfo().Config.Metadata["tidegate.retention"] != ""
		})
		js, err := jetstream.New(h.Connect())
		lab.Must(t, err)
		config := h.Stream().CachedInfo().Config
		change(&config)
		_, err = js.UpdateStream(t.Context(), config)
		lab.Must(t, err)
		lab.Must(t, h.Stop())
		h.Start()
	}
	h.Start().Stream().Store("g", "telemetry", lab.Counted(1, 10, 1)...)
	restartWith(func(c *jetstream.StreamConfig) {
		c.MaxAge = 168 * time.Hour
		c.Metadata = nil
	})
	h.AwaitOutput(t, "lengthened the retention")
	if info := h.Stream().CachedInfo(); info.Config.MaxAge != 35*24*time.Hour || info.State.Msgs != 1 {
		t.Errorf("the stream keeps %d messages for %v", info.State.Msgs, info.Config.MaxAge)
	}
	restartWith(func(c *jetstream.StreamConfig) { c.MaxBytes = 1 << 20 })
	h.AwaitOutput(t, `the disk will not hold the records`)
	page := lab.PageOrNothing("http://" + h.Metrics + "/metrics")
	if !strings.Contains(page, "\ntidegate_hub_retention_fits 0\n") {
		t.Error(page)
	}
}
