package page

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"tidegate/edge/service"
	"tidegate/edge/status"
	"tidegate/internal/link"
	"tidegate/internal/web"
)

const (
	// retryPeriod is the time between tries at an address that is taken or not up yet.
	retryPeriod = 5 * time.Second
	// writeTimeout is how long a client has to take an answer, or each part of a download.
	writeTimeout = 30 * time.Second
)

// Server serves one Config.
type Server struct {
	config   Config
	env      service.Env
	recent   *recent
	listener net.Listener

	mu  sync.Mutex
	url string
	err error
}

// Open implements service.Spec.
func (c Config) Open(env service.Env) service.Service {
	s := newServer(c, env)
	return service.Service{Run: s.Run, Report: s.report}
}

// newServer listens at once, or leaves it to Run to keep trying. Run must follow.
func newServer(c Config, env service.Env) *Server {
	s := &Server{config: c, env: env, recent: newRecent()}
	if err := s.listen(); err != nil {
		env.Log.Error("the status page cannot be served", "error", err)
	}
	return s
}

// report gives the page's URL, or why it is not being served.
func (s *Server) report(snapshot *status.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot.Page = s.url
	if s.err != nil {
		snapshot.Report(status.Warning, "The status page cannot be served", s.err.Error(), "Check `http.listen`.")
	}
}

func (s *Server) listen() error {
	listener, err := net.Listen("tcp", s.config.Listen)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	if err != nil {
		return err
	}
	scheme := "http://"
	if s.config.certificate != nil {
		scheme = "https://"
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion:   tls.VersionTLS12,
			Certificates: []tls.Certificate{*s.config.certificate},
		})
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	if net.ParseIP(host).IsUnspecified() {
		host = web.HostName()
	}
	s.listener = listener
	s.url = scheme + net.JoinHostPort(host, port) + "/"
	s.env.Log.Info("serving the status page", "url", s.url)
	return nil
}

// Run serves until ctx ends, and then cuts its clients off.
func (s *Server) Run(ctx context.Context) {
	for s.listener == nil {
		if !link.Sleep(ctx, retryPeriod) {
			return
		}
		_ = s.listen()
	}
	server := &http.Server{
		Handler:        web.Guard(s.config.access(), s.routes()),
		ConnState:      web.LimitClients(),
		MaxHeaderBytes: 64 << 10,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    30 * time.Second,
		// A port scan must not fill the log.
		ErrorLog: slog.NewLogLogger(s.env.Log.Handler(), slog.LevelDebug),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(s.listener) })
	defer serving.Wait()
	defer server.Close()
	ticker := time.NewTicker(samplePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.recent.sample(s.env.Catalog.Devices())
		case <-ctx.Done():
			return
		}
	}
}
