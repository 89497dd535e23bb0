package homeassistant

import (
	"math"
	"unicode/utf8"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// sendStates publishes the present state of each device that has entities, if it has changed.
// While the data budget holds readings back, all are unavailable, so that old states do not pass for present ones.
func (s *session) sendStates() {
	overBudget := s.env.Holds != nil && s.env.Holds(message.Normal)
	for topic, o := range s.retained {
		switch {
		case o.Point != "":
		case overBudget:
			s.publish(topic, []byte(unavailable))
		default:
			s.publish(topic, s.state(o.Device))
		}
	}
}

func (s *session) forgetStates() {
	for topic, o := range s.retained {
		if o.Point == "" {
			delete(s.sent, topic)
		}
	}
}

const unavailable = `{"online":false,"points":{}}`

// state leaves out a point that has no usable value.
func (s *session) state(device string) []byte {
	d, found := s.env.Catalog.Device(device)
	if !found || d.Status().State != drivers.Online {
		return []byte(unavailable)
	}
	offlineAt := d.Status().OfflineAt
	now := clock.Now().Mono
	b := []byte(`{"online":true,"points":{`)
	separator := ""
	for _, p := range s.shown[device] {
		values := d.AfterRules()
		if s.site.controls(p) {
			values = d.BeforeRules() // a control shows what it sets
		}
		sample := values.Get(p.Name)
		// A value does not age while its device is online, since rules may pass only changes.
		if sample.Usable(now, offlineAt, math.MaxInt64) != nil || utf8.RuneCountInString(sample.Value.Text()) > maxState {
			continue
		}
		b = append(b, separator+`"`+slug(p.Name)+`":`...)
		b = sample.Value.AppendJSON(b)
		separator = ","
	}
	return append(b, "}}"...)
}
