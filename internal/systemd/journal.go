package systemd

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/coreos/go-systemd/v22/journal"
)

// Journaled reports whether standard error goes to the journal.
func Journaled() bool {
	ok, _ := journal.StderrIsJournalStream()
	return ok
}

// LogHandler logs to standard error. The journal gets priorities in place of times and levels.
func LogHandler() slog.Handler {
	if Journaled() {
		return journalHandler(os.Stderr)
	}
	return slog.NewTextHandler(os.Stderr, nil)
}

func journalHandler(w io.Writer) slog.Handler {
	return slog.NewTextHandler(prioritized{w}, &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}})
}

// prioritized turns the level that starts each record into the prefix of sd-daemon(3).
type prioritized struct{ io.Writer }

func (p prioritized) Write(record []byte) (int, error) {
	level, rest, _ := bytes.Cut(record, []byte(" "))
	priority := journal.PriInfo
	switch string(level) {
	case "level=ERROR":
		priority = journal.PriErr
	case "level=WARN":
		priority = journal.PriWarning
	}
	_, err := fmt.Fprintf(p.Writer, "<%d>%s", priority, rest)
	return len(record), err
}
