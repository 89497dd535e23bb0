package uplink

import (
	"slices"
	"testing"
	"time"

	"tidegate/edge/selection"
	"tidegate/internal/message"
)

func TestAlarmsFromTheBufferKeepToWhatTheUplinkTakes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.only = selection.Only{Devices: []string{"meter"}, Points: []string{"kw"}}
		for _, device := range []string{"safe", "meter", "safe"} {
			w.buffer.Append([]*message.Message{message.NewEvent(message.AlarmEvent, device, message.High,
				message.TextField("alarm", "high"),
				message.TextField("state", "created"),
				message.IntField("bytes", 100),
				message.Field{Name: "details", Value: message.Marshal(map[string]int{"kw": 5, "pin": 1234})})})
		}
		w.start()
		w.pass(time.Minute)
		var got []string
		for _, sent := range w.log() {
			for _, m := range sent.messages {
				if m.Schema.Type == message.AlarmEvent {
					got = append(got, m.Device+" "+m.Get("details").Text())
				}
			}
		}
		if waiting := w.buffer.Stats().Messages; !slices.Equal(got, []string{`meter {"kw":5}`}) || waiting != 0 {
			t.Errorf("%q came, and %d wait", got, waiting)
		}
	})
}
