package page

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"tidegate/edge/service"
	"tidegate/edge/status"
	"tidegate/internal/link"
	"tidegate/internal/web"
)

// retryPeriod is the time between tries at an address that is taken or not up yet.
const retryPeriod = 5 * time.Second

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
	if s.config.certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion:   tls.VersionTLS12,
			Certificates: []tls.Certificate{*s.config.certificate},
		})
	}
	s.listener = listener
	s.url = web.URL(listener, s.config.certificate != nil)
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
	server := web.NewServer(s.config.access(), s.routes(), s.env.Log)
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
