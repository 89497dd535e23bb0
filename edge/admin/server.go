package admin

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"tidegate/internal/link"
)

// Server listens at once, and returns the function that serves until its context ends.
func Server(stateDir string, handler http.Handler, log *slog.Logger) func(context.Context) {
	listener, err := Listen(stateDir)
	return func(ctx context.Context) {
		// A full or read-only disk must not stop the gateway.
		if err != nil {
			log.Error("the command line cannot reach this daemon", "error", err)
		}
		for err != nil {
			if !link.Sleep(ctx, 5*time.Second) {
				return
			}
			listener, err = Listen(stateDir)
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		var serving sync.WaitGroup
		serving.Go(func() { _ = server.Serve(listener) })
		defer serving.Wait()
		<-ctx.Done()
		// Answers get a moment to go out; streams are cut.
		grace, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		_ = server.Shutdown(grace)
		_ = server.Close()
	}
}
