package update

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	"tidegate/edge/service/update/slots"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// The states of an update that is under way. Those in which it ends are in the package slots.
const (
	Idle        = "idle"
	Downloading = "downloading"
	Checking    = "checking"
	Starting    = "starting"
	OnTrial     = "on_trial"
)

// Status is the service's part of a snapshot, and the fields of its events.
type Status struct {
	State   string `json:"state"`
	Version string `json:"version,omitempty"` // of the release, once that is known
	Bytes   int64  `json:"bytes,omitempty"`   // of the download
	Size    int64  `json:"size,omitempty"`
	Reason  string `json:"reason,omitempty"` // for the outcome, or for a download that waits
}

func statusOf(o *slots.Outcome) Status {
	if o == nil {
		return Status{State: Idle}
	}
	return Status{State: o.State, Version: o.Version, Reason: clip(o.Reason)}
}

// clip cuts a reason to a size that every broker takes.
func clip(reason string) string { return fmt.Sprintf("%.1000s", secret.Hide(reason)) }

// HasEnded reports whether no update is under way.
func (s Status) HasEnded() bool {
	return s.State != Downloading && s.State != Checking && s.State != Starting && s.State != OnTrial
}

func (s Status) String() string {
	text := s.State
	if s.Version != "" {
		text = s.Version + " " + text
	}
	if s.Size > 0 {
		text += fmt.Sprintf(", %s of %s", humanize.IBytes(uint64(s.Bytes)), humanize.IBytes(uint64(s.Size)))
	}
	if s.Reason != "" {
		text += ": " + s.Reason
	}
	return text
}

func (u *updater) currentStatus() Status {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.status
}

// setStatus changes the status, and tells nobody.
func (u *updater) setStatus(s Status) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.status = s
}

// announce changes the status, and tells the log and the cloud.
func (u *updater) announce(j *job, s Status) {
	u.setStatus(s)
	u.env.Log.Info("update", "status", s.String(), "caller", cmp.Or(j.Caller, "none"))
	fields := []message.Field{message.TextField("state", s.State)}
	if s.Version != "" {
		fields = append(fields, message.TextField("version", s.Version))
	}
	if s.Size > 0 {
		fields = append(fields, message.IntField("bytes", s.Bytes), message.IntField("size", s.Size))
	}
	if s.Reason != "" {
		fields = append(fields, message.TextField("reason", s.Reason))
	}
	batch := []*message.Message{message.NewEvent("update", "", message.High, fields...)}
	if p := j.Request.Package; p != nil {
		batch = append(batch, p.reports(s, j.Request.Uplink)...)
	}
	u.env.Emit(batch)
}
