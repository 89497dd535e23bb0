package update

import (
	"tidegate/edge/service/update/slots"
	"tidegate/internal/message"
)

// assignment is a package that ThingsBoard has assigned to the gateway.
type assignment struct {
	Kind    string `json:"kind"` // fw or sw
	Title   string `json:"title"`
	Version string `json:"version"`
}

// reports returns the telemetry by which the server follows an update. It goes through the buffer, so that
// it keeps its order and outlasts the change of version.
func (a *assignment) reports(s Status, uplink string) (batch []*message.Message) {
	report := func(state string, more ...message.Field) {
		fields := append(more, message.TextField(a.Kind+"_state", state))
		m := message.NewEvent(message.Telemetry, "", message.High, fields...)
		m.Uplinks = []string{uplink}
		batch = append(batch, m)
	}
	switch s.State {
	case Downloading:
		if s.Size == 0 && s.Reason == "" {
			report("DOWNLOADING")
		}
	case Checking:
		report("DOWNLOADED")
	case Starting:
		report("VERIFIED")
		report("UPDATING")
	case slots.Accepted:
		current := "current_" + a.Kind
		report("UPDATED", message.TextField(current+"_title", a.Title), message.TextField(current+"_version", a.Version))
	case slots.Failed, slots.RolledBack, slots.Superseded:
		report("FAILED", message.TextField(a.Kind+"_error", s.Reason))
	}
	return batch
}
