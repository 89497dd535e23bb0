package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"tidegate/edge/service/update"
	"tidegate/edge/status"
	"tidegate/internal/inert"
	"tidegate/internal/order"
)

// reportRows is how many rows a table of the overview has at most, without --all.
const reportRows = 20

// report lays out a snapshot for a terminal.
type report struct {
	bytes.Buffer
	colour, all bool
}

// ink is an SGR colour. All have two digits, which visibleWidth relies on.
type ink string

const (
	inkGood  ink = "32"
	inkWarn  ink = "33"
	inkBad   ink = "31"
	inkFaint ink = "02"
	inkBold  ink = "01"
)

func stateInk(state string) ink {
	switch state {
	case status.Online, status.Connected, status.Good, string(status.OK):
		return inkGood
	case status.Offline, status.Down, status.Bad, string(status.Fault), "critical", "major":
		return inkBad
	case status.Asleep:
		return inkFaint
	}
	return inkWarn
}

func (r *report) paint(colour ink, text string) string {
	if !r.colour {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[00m"
}

func (r *report) state(state string) string { return r.paint(stateInk(state), inert.Text(state)) }

func visibleWidth(text string) int {
	return utf8.RuneCountInString(text) - len("\x1b[00m")*strings.Count(text, "\x1b")
}

// table aligns rows under a head, and says how many it leaves out. text/tabwriter would count colours as width.
func (r *report) table(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	shown := len(rows)
	if !r.all {
		shown = min(shown, reportRows)
	}
	for i := range head {
		head[i] = r.paint(inkFaint, head[i])
	}
	lines := append([][]string{head}, rows[:shown]...)
	widths := make([]int, len(head))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], visibleWidth(cell))
		}
	}
	r.WriteString("\n")
	for _, line := range lines {
		var text string
		for i, cell := range line {
			text += cell + strings.Repeat(" ", widths[i]-visibleWidth(cell)+2)
		}
		r.WriteString(strings.TrimRight(text, " ") + "\n")
	}
	if shown < len(rows) {
		fmt.Fprintf(r, "and %d more; --all lists them\n", len(rows)-shown)
	}
}

func (r *report) verdict(s *status.Snapshot) {
	fmt.Fprintf(r, "%s: %s  %s\n", r.paint(inkBold, inert.Text(s.Name)),
		r.paint(stateInk(string(s.Health)), strings.ToUpper(string(s.Health))),
		r.paint(inkFaint, fmt.Sprintf("up %v, tidegate %s, %s config", s.Uptime, s.Version, s.Config)))
	for _, p := range s.Problems {
		fmt.Fprintf(r, "  %s %s\n", r.paint(stateInk(string(p.Level)), fmt.Sprintf("%-8s", p.Level+":")), inert.Text(p.Text))
		for _, more := range []string{p.Cause, p.Hint} {
			if more != "" {
				fmt.Fprintf(r, "%11s%s\n", "", inert.Text(more))
			}
		}
	}
}

// overview has the long lists last, so that a short screen cuts only those.
func (r *report) overview(s *status.Snapshot) {
	r.verdict(s)
	r.WriteString("\n")
	r.pipeline(s)
	r.uplinks(s.Uplinks)
	r.alarms(s.Alarms)
	r.buses(s.Buses)
	r.devices(s.Devices)
}

func (r *report) pipeline(s *status.Snapshot) {
	line := func(name, text string) { fmt.Fprintf(r, "%s %s\n", r.paint(inkFaint, fmt.Sprintf("%-8s", name)), text) }
	line("Devices", fmt.Sprintf("%s, %s messages/s", s.Counts.OfDevices(), perSecond(s.Flow.ReadRate)))
	for _, l := range s.Lanes {
		line("Queue", fmt.Sprintf("%s lane: %s of %s waiting, %s dropped", l.Name, humanize.Comma(int64(l.Length)),
			humanize.Comma(int64(l.Limit)), humanize.Comma(l.Dropped)))
	}
	b := s.Buffer
	parts := []string{
		status.Count(b.Messages, "message") + " waiting",
		humanize.IBytes(uint64(b.Bytes)) + " of " + humanize.IBytes(uint64(b.MaxBytes)),
	}
	if b.Messages > 0 {
		parts = append(parts, fmt.Sprint("oldest ", b.OldestAge))
	}
	if b.UntilFull > 0 {
		parts = append(parts, fmt.Sprint("full in ", b.UntilFull))
	}
	for _, reason := range slices.Sorted(maps.Keys(b.Dropped)) {
		if n := b.Dropped[reason]; n > 0 {
			parts = append(parts, fmt.Sprintf("%s lost (%s)", humanize.Comma(n), reason))
		}
	}
	line("Buffer", strings.Join(parts, ", "))
	if len(s.Uplinks) > 0 {
		line("Data", s.Traffic.String())
	}
	if u, on := updateStatus(s); on && u.State != update.Idle {
		line("Update", inert.Text(u.String()))
	}
	if s.Page != "" {
		line("Page", inert.Text(s.Page))
	}
	modbusServerStatus(s, line)
}

func (r *report) uplinks(uplinks []status.Uplink) {
	var rows [][]string
	for _, u := range uplinks {
		backlog := humanize.Comma(u.Backlog)
		if d := u.Drain; d != nil {
			backlog += fmt.Sprintf(" (%d%% drained", int(100*d.Done))
			if d.Left > 0 {
				backlog += fmt.Sprintf(", %v left", d.Left)
			}
			backlog += ")"
		}
		sent := humanize.IBytes(uint64(u.SentToday))
		if u.TodayPartial {
			sent = "at least " + sent
		}
		rows = append(rows, []string{inert.Text(u.Name), r.state(u.State), u.For.String(), backlog, sent, inert.Text(u.URL)})
	}
	r.table([]string{"UPLINK", "STATE", "FOR", "BACKLOG", "SENT TODAY", "SERVER"}, rows)
}

func (r *report) alarms(alarms []status.Alarm) {
	var rows [][]string
	for _, a := range alarms {
		acknowledged := "no"
		if a.Acknowledged {
			acknowledged = "yes"
		}
		rows = append(rows, []string{
			inert.Text(a.Type),
			inert.Text(a.Device),
			r.state(a.Severity),
			a.For.String(),
			acknowledged,
			inert.Text(a.Details),
		})
	}
	r.table([]string{"ALARM", "DEVICE", "SEVERITY", "FOR", "ACKNOWLEDGED", "DETAILS"}, rows)
}

func (r *report) buses(buses []status.Bus) {
	order.Stable(buses, func(a, b status.Bus) int { return cmp.Compare(b.Load, a.Load) })
	var rows [][]string
	for _, b := range buses {
		// A large site has a connection for each device, and only its shared or busy lines are news.
		if r.all || len(buses) <= 5 || b.Devices > 1 || b.Load >= 0.5 {
			rows = append(rows, []string{
				inert.Text(b.Name),
				fmt.Sprintf("%.0f%%", 100*b.Load),
				fmt.Sprint(b.Devices),
				humanize.Comma(b.Requests),
				humanize.Comma(b.Failures),
			})
		}
	}
	r.table([]string{"BUS", "LOAD", "DEVICES", "REQUESTS", "FAILED"}, rows)
}

func (r *report) devices(devices []status.Device) {
	order.Stable(devices, func(a, b status.Device) int { return b.Trouble() - a.Trouble() })
	var rows [][]string
	for _, d := range devices {
		reason := inert.Text(cmp.Or(d.BadReason, d.LastError))
		if d.State != status.Online {
			reason = inert.Text(d.LastError)
		} else if reason != "" && d.BadPoints == 0 {
			reason = r.paint(inkFaint, "earlier: "+reason)
		}
		rows = append(rows, []string{
			inert.Text(d.Name),
			r.state(d.State),
			ageText(d.LastGood),
			humanize.Comma(d.Readings),
			humanize.Comma(d.Failures),
			reason,
		})
	}
	r.table([]string{"DEVICE", "STATE", "LAST GOOD", "READINGS", "FAILED", "LAST ERROR"}, rows)
}

// values shows the devices whose values were asked for.
func (r *report) values(s *status.Snapshot) {
	r.verdict(s)
	r.all = true
	for _, d := range s.Devices {
		if d.Values == nil {
			continue
		}
		r.devices([]status.Device{d})
		var rows [][]string
		for _, p := range d.Values {
			value := "-"
			if p.Value.Good() {
				value = strings.TrimSpace(string(inert.JSON(p.Value.AppendJSON(nil))) + " " + inert.Text(p.Unit))
			}
			rows = append(rows, []string{
				"  " + inert.Text(p.Name),
				value,
				ageText(p.Age),
				strings.TrimSpace(r.state(p.Quality) + " " + inert.Text(p.Error)),
			})
		}
		r.table([]string{"  POINT", "VALUE", "READ", "QUALITY"}, rows)
	}
}

func ageText(age *status.Seconds) string {
	if age == nil {
		return "never"
	}
	return age.String() + " ago"
}

func perSecond(rate float64) string {
	if rate >= 100 {
		return humanize.Comma(int64(rate + 0.5))
	}
	return fmt.Sprintf("%.3g", rate)
}
