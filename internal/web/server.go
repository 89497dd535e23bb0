package web

import (
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// WriteTimeout is how long a client has to take an answer, or each part of a download.
const WriteTimeout = 30 * time.Second

// NewServer puts a page behind Guard, with limits on its clients and their time.
func NewServer(access Access, page http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:        Guard(access, page),
		ConnState:      LimitClients(),
		MaxHeaderBytes: 64 << 10,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   WriteTimeout,
		IdleTimeout:    30 * time.Second,
		// A port scan must not fill the log.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

// URL is where a browser finds the page that is served on the listener.
func URL(listener net.Listener, secure bool) string {
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	if net.ParseIP(host).IsUnspecified() {
		host = HostName()
	}
	return scheme + net.JoinHostPort(host, port) + "/"
}

// IsHostName reports whether text can be one of Access.Hosts, which have no scheme, port or wildcard.
func IsHostName(text string) bool { return text != "" && !strings.ContainsAny(text, ":/* ") }

// Paced makes requests wait for the limiter.
func Paced(limiter *rate.Limiter, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if limiter.Wait(r.Context()) == nil {
			serve(w, r)
		}
	}
}
