package secret

import (
	"context"
	"log/slog"
)

// LogHandler returns a handler that hides secrets, and passes the rest to next.
func LogHandler(next slog.Handler) slog.Handler { return logHandler{next} }

type logHandler struct{ next slog.Handler }

func (h logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	hidden := slog.NewRecord(r.Time, r.Level, Hide(r.Message), r.PC)
	for attr := range r.Attrs {
		hidden.AddAttrs(hideAttr(attr))
	}
	return h.next.Handle(ctx, hidden)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	hidden := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		hidden[i] = hideAttr(attr)
	}
	return logHandler{h.next.WithAttrs(hidden)}
}

func (h logHandler) WithGroup(name string) slog.Handler { return logHandler{h.next.WithGroup(name)} }

func hideAttr(attr slog.Attr) slog.Attr {
	text := attr.Value.Resolve().String()
	if hidden := Hide(text); hidden != text {
		return slog.String(attr.Key, hidden)
	}
	return attr
}
