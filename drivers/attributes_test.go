package drivers_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

func TestAttributesGoWhenTheyChangeTurnBadOrTheDeviceReturns(t *testing.T) {
	var sent []*message.Message
	feed := drivers.NewFeed("d", message.Normal, func(m *message.Message) { sent = append(sent, m) },
		slog.New(slog.DiscardHandler))
	report := func(temp, model message.Value, want string) {
		t.Helper()
		m := feed.Message(message.NewSchema(message.Telemetry, "temp", "model"), []message.Value{temp, model})
		receipts := 0
		m.Receipt = func() { receipts++ }
		sent = nil
		feed.Report(m, []string{"model"})
		var got []string
		for _, part := range sent {
			got = append(got, drivertest.Text(part))
			if receipts > 0 {
				t.Errorf("settled before %q was", got)
			}
			part.Settle()
		}
		if strings.Join(got, "|") != want || receipts != 1 {
			t.Errorf("got %q and %d receipts, want %q and one", got, receipts, want)
		}
	}
	one := message.IntValue(1)
	none := message.Value{}
	bad := message.BadValue("no value")
	report(one, one, "online|attributes model=1|temp=1")
	report(one, one, "temp=1")
	report(none, one, "")
	report(one, none, "temp=1")
	report(none, bad, "attributes model=!")
	report(none, bad, "")
	report(none, one, "attributes model=1")
	feed.Failed(errors.New("no reply"))
	report(one, one, "online|attributes model=1|temp=1")
}
