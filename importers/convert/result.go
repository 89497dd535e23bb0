package convert

import (
	"fmt"
	"strings"
)

// Status says what became of something in a source file.
type Status string

// The statuses.
const (
	Imported    Status = "imported"
	Note        Status = "note"
	Differs     Status = "differs"
	NotImported Status = "not imported"
)

// Line is a line of a report.
type Line struct {
	Status        Status
	Subject, Text string
}

func (l Line) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%-12s  %s: %s", l.Status, l.Subject, l.Text), ": ")
}

// Result is an importer's config and report.
type Result struct {
	Config Map
	Report []Line
}

// Say adds a line to the report.
func (r *Result) Say(status Status, subject, format string, args ...any) {
	line := Line{Status: status, Subject: subject, Text: fmt.Sprintf(format, args...)}
	if len(r.Report) == 0 || r.Report[len(r.Report)-1] != line {
		r.Report = append(r.Report, line)
	}
}

// Faithful reports whether everything has come over and acts the same.
func (r *Result) Faithful() bool { return r.Count(Differs)+r.Count(NotImported) == 0 }

// Count is the number of the report's lines that have the status.
func (r *Result) Count(status Status) (n int) {
	for _, line := range r.Report {
		if line.Status == status {
			n++
		}
	}
	return n
}

// YAML is the config as text.
func (r *Result) YAML() ([]byte, error) { return dump(r.Config) }
