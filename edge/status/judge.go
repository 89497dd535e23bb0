package status

import (
	"fmt"
	"strings"

	"tidegate/internal/secret"
)

// Level is how bad something is.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning" // readings get through, but someone should look
	Fault   Level = "fault"   // readings are not being taken, delivered or kept
)

// Problem is something wrong, in plain words.
type Problem struct {
	Level Level  `json:"level"`
	Text  string `json:"text"`
	Cause string `json:"cause,omitempty"` // the error behind it
	Hint  string `json:"hint,omitempty"`  // what to check or do
}

// String is the text and the cause.
func (p Problem) String() string {
	if p.Cause == "" {
		return p.Text
	}
	return p.Text + ": " + p.Cause
}

const (
	// recentLoss is how long lost messages count as a fault.
	recentLoss Seconds = 300
	// stalledAfter is how long messages may go unanswered before they count as not being delivered.
	stalledAfter Seconds = 10
	// behind is the age of a backlog at which a connected uplink should be gaining on it, beyond its linger.
	behind Seconds = 30
	// outageCounts is how long after its end an outage still counts in the growth of a backlog.
	outageCounts Seconds = 60
	// soonFull is how near a full buffer must be for a warning.
	soonFull Seconds = 24 * 3600
	busyBus          = 0.9
	// listed is how many problems of one kind are told one by one.
	listed = 3
)

// ClockUnset is the problem of a gateway whose clock has not been set.
var ClockUnset = Problem{
	Level: Warning,
	Text:  "The clock is not set, so timestamps may be wrong",
	Hint:  "Check that the gateway can reach a time server.",
}

// DiskHint is what to check when the disk refuses a write.
const DiskHint = "Check the free space, and that the card has not turned read-only."

// Judge sums up the lists in Counts, adds their problems to those that s has, and sets Health.
func (s *Snapshot) Judge() {
	s.judgeBuffer()
	s.judgeUplinks()
	s.judgeTraffic()
	s.judgeDevices()
	s.Counts.Alarms = len(s.Alarms)
	reportEach(s, s.Alarms, "alarms are active", func(a Alarm) (string, Problem) {
		text := fmt.Sprintf("Alarm %s is active on %s (%s)", a.Type, a.Device, a.Severity)
		return a.Type + " on " + a.Device, Problem{Level: Warning, Text: text}
	})
	failing := where(s.Rules, func(n Node) bool { return n.Failing })
	reportEach(s, failing, "rule nodes are failing", func(n Node) (string, Problem) {
		return n.ID, Problem{Warning, "Rule node " + n.ID + " is failing", n.LastError, ""}
	})
	if s.Unsynced {
		s.Problems = append(s.Problems, ClockUnset)
	}
	if s.Config == "trial" {
		s.Report(Warning, "A remote config is on trial, and may be rolled back", "", "")
	}
	faults := where(s.Problems, func(p Problem) bool { return p.Level == Fault })
	s.Problems = append(faults, where(s.Problems, func(p Problem) bool { return p.Level != Fault })...)
	s.Health = OK
	if len(s.Problems) > 0 {
		s.Health = s.Problems[0].Level
	}
}

// Report adds a problem. Call it before Judge.
func (s *Snapshot) Report(level Level, text, cause, hint string) {
	s.Problems = append(s.Problems, Problem{level, secret.Hide(text), secret.Hide(cause), secret.Hide(hint)})
}

func (s *Snapshot) judgeBuffer() {
	switch b := s.Buffer; {
	case b.Error != "" && b.Unmirrored:
		s.Report(Fault, "The buffer can be written neither to disk nor to tmpfs, so a stop would lose the newest messages",
			b.Error, DiskHint)
	case b.Error != "":
		s.Report(Fault, "The buffer cannot be written to disk", b.Error, DiskHint)
	case b.Full:
		s.Report(Fault, "The buffer is full, and its oldest messages are being dropped", "",
			"Restore the uplink, or raise `buffer.max_size`.")
	case recent(b.LastDrop):
		s.Report(Fault, fmt.Sprintf("The buffer lost messages %v ago", *b.LastDrop), "", "The log says why.")
	case b.UntilFull > 0 && b.UntilFull < soonFull:
		s.Report(Warning, fmt.Sprintf("The buffer will be full in %v", b.UntilFull), "", "")
	}
	if s.Buffer.Unmirrored && s.Buffer.Error == "" {
		s.Report(Warning, "The buffer cannot use tmpfs, so a crash would lose the newest messages", "",
			"Free some space in /run and /dev/shm.")
	}
	if n := s.Buffer.SetAside; n > 0 {
		s.Report(Warning, "A server refused "+Count(n, "message")+", which the buffer has set aside", "",
			"See `tidegate buffer --help`.")
	}
	for _, l := range s.Lanes {
		if recent(l.LastDrop) {
			dropped := Count(l.Dropped, "message")
			text := fmt.Sprintf("The queue's %s lane overflowed %v ago, and has dropped %s", l.Name, *l.LastDrop, dropped)
			s.Report(Fault, text, "", "Readings come faster than the rules and the buffer take them. Poll less often.")
		}
	}
}

func (s *Snapshot) judgeUplinks() {
	if len(s.Uplinks) == 0 {
		s.Report(Warning, "No uplink is configured, so messages wait in the buffer", "", "")
	}
	for i, u := range s.Uplinks {
		p := s.uplinkProblem(u)
		s.Uplinks[i].Health = p.Level
		if p.Level != OK {
			s.Report(p.Level, p.Text, p.Cause, p.Hint)
		}
	}
}

// uplinkProblem returns the worst that is wrong with an uplink. Its level is OK if nothing is.
func (s *Snapshot) uplinkProblem(u Uplink) Problem {
	switch {
	case u.State == Down:
		text := fmt.Sprintf("Uplink %s has been down for %v", u.Name, u.For)
		return Problem{Level: Fault, Text: text, Cause: u.LastError, Hint: u.Hint}
	case u.Refusing:
		text := "Uplink " + u.Name + " is connected, but its server refuses messages"
		return Problem{Level: Fault, Text: text, Cause: u.LastError, Hint: u.Hint}
	case u.Stalled() && !u.Slow:
		text := fmt.Sprintf("Uplink %s is connected, but nothing has been acknowledged for %v", u.Name, u.Unanswered)
		return Problem{Level: Fault, Text: text, Hint: "Check the link, and the server's load and log."}
	case u.Stalled():
		text := fmt.Sprintf("Uplink %s has been held up for %v by a large message or a rate limit", u.Name, u.Unanswered)
		return Problem{Level: Warning, Text: text}
	case u.Flapping:
		return Problem{Level: Warning, Text: "Uplink " + u.Name + " keeps losing its connection", Cause: u.LastError}
	case u.State == Connecting:
		return Problem{Level: Warning, Text: "Uplink " + u.Name + " is connecting"}
	case s.fallingBehind(u):
		text := fmt.Sprintf("Uplink %s is falling behind, with %s waiting", u.Name, Count(u.Backlog, "message"))
		return Problem{
			Level: Warning,
			Text:  text,
			Hint:  "The link carries less than the devices produce. Poll less often, or add a deadband.",
		}
	}
	return Problem{Level: OK}
}

// fallingBehind asks for a backlog that is large as well as old, since a sensor may date its readings in the past.
func (s *Snapshot) fallingBehind(u Uplink) bool {
	allowed := behind + u.Linger
	old := s.Buffer.OldestAge > allowed
	large := float64(u.Backlog) >= float64(allowed)*u.Rate && u.Backlog > 1
	return old && large && u.Growth > 0 && u.For > outageCounts
}

func (s *Snapshot) judgeDevices() {
	in := func(state string) []Device { return where(s.Devices, func(d Device) bool { return d.State == state }) }
	online := in(Online)
	offline := in(Offline)
	s.Counts.Devices = len(s.Devices)
	s.Counts.Online = len(online)
	s.Counts.Offline = len(offline)
	s.Counts.Asleep = len(in(Asleep))
	if len(s.Devices) == 0 {
		s.Report(Warning, "No device is configured", "", "")
	}
	reportEach(s, offline, "devices are offline", func(d Device) (string, Problem) {
		text := fmt.Sprintf("Device %s has been offline for %v", d.Name, d.For)
		return d.Name, Problem{Level: Fault, Text: text, Cause: d.LastError, Hint: d.Hint}
	})
	reportEach(s, in(Starting), "devices have not reported yet", func(d Device) (string, Problem) {
		return d.Name, Problem{Warning, "Device " + d.Name + " has not reported yet", d.LastError, d.Hint}
	})
	withBadPoints := where(online, func(d Device) bool { return d.BadPoints > 0 })
	reportEach(s, withBadPoints, "devices have points with no value", func(d Device) (string, Problem) {
		text := fmt.Sprintf("Device %s has %s with no value", d.Name, Count(d.BadPoints, "point"))
		return d.Name, Problem{Level: Warning, Text: text, Cause: d.BadReason}
	})
	skipping := where(online, func(d Device) bool { return d.Skipping })
	reportEach(s, skipping, "devices are skipping polls", func(d Device) (string, Problem) {
		text := "Device " + d.Name + " is skipping polls"
		return d.Name, Problem{Level: Warning, Text: text, Hint: "A poll takes longer than its period. Poll less often."}
	})
	rejecting := where(online, Device.Rejecting)
	reportEach(s, rejecting, "devices have sent input that could not be used", func(d Device) (string, Problem) {
		rejects := Count(d.Rejects, "reject")
		text := fmt.Sprintf("Device %s sent input that could not be used %v ago (%s in all)", d.Name, *d.LastReject, rejects)
		return d.Name, Problem{Level: Warning, Text: text, Cause: d.RejectReason}
	})
	// A bus with only dead devices on it is busy waiting for them, and they have been told of.
	working := map[string]bool{}
	for _, d := range online {
		working[d.Bus] = true
	}
	busy := where(s.Buses, func(b Bus) bool { return b.Load >= busyBus && working[b.Name] })
	reportEach(s, busy, "buses are nearly always busy", func(b Bus) (string, Problem) {
		text := fmt.Sprintf("Bus %s is %.0f%% busy", b.Name, 100*b.Load)
		return b.Name, Problem{Level: Warning, Text: text, Hint: "Poll less often, or raise the baud rate."}
	})
}

// reportEach reports a few items one by one, and many as one problem with the cause and hint that they share.
func reportEach[T any](s *Snapshot, items []T, many string, describe func(T) (name string, _ Problem)) {
	var names []string
	var all Problem
	for i, item := range items {
		name, p := describe(item)
		if len(items) <= listed {
			s.Problems = append(s.Problems, p)
		}
		names = append(names, name)
		if i == 0 {
			all = p
		}
		if p.Cause != all.Cause {
			all.Cause = ""
		}
		if p.Hint != all.Hint {
			all.Hint = ""
		}
	}
	if len(items) > listed {
		all.Text = fmt.Sprintf("%d %s: %s and %d more", len(items), many, strings.Join(names[:listed], ", "), len(items)-listed)
		s.Problems = append(s.Problems, all)
	}
}

func where[T any](list []T, keep func(T) bool) []T {
	kept := []T{}
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func recent(loss *Seconds) bool { return loss != nil && *loss < recentLoss }
