package hub

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
)

const urlFile = "nats.url"

// Embedded is a NATS server inside the hub, for a fleet that one machine can serve.
type Embedded struct {
	URL    string // holds the password
	server *server.Server
}

// EmbeddedURL returns the URL of the server that keeps its files in dir.
func EmbeddedURL(dir string) (string, error) {
	data, err := os.ReadFile(filepath.Join(dir, urlFile))
	return strings.TrimSpace(string(data)), err
}

// StartEmbedded listens on a loopback port; a free one if port is 0. The
// caller must be the only user of dir. Whoever can reach NATS can command
// equipment, so it takes a password, which is kept in dir.
func StartEmbedded(dir string, port int, log *slog.Logger) (*Embedded, error) {
	old, err := EmbeddedURL(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	password := rand.Text()
	if u, err := url.Parse(old); err == nil {
		if kept, _ := u.User.Password(); kept != "" {
			password = kept
		}
	}
	if port == 0 {
		port = server.RANDOM_PORT
	}
	s, err := server.NewServer(&server.Options{
		ServerName: "tidegate-hub",
		Host:       "127.0.0.1",
		Port:       port,
		Username:   "tidegate",
		Password:   password,
		NoSigs:     true,
		// A gateway deletes what is acknowledged, and there is no replica to outlive a power cut.
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
	})
	if err != nil {
		return nil, err
	}
	logger := natsLog{log.With("from", "nats"), make(chan error, 1)}
	s.SetLogger(logger, false, false)
	e := &Embedded{server: s}
	s.Start()
	for !s.ReadyForConnections(100 * time.Millisecond) {
		select {
		case err := <-logger.fatal:
			e.Close()
			return nil, fmt.Errorf("the embedded NATS server: %w", err)
		default:
		}
	}
	e.URL = (&url.URL{Scheme: "nats", User: url.UserPassword("tidegate", password), Host: s.Addr().String()}).String()
	if err := renameio.WriteFile(filepath.Join(dir, urlFile), []byte(e.URL+"\n"), 0o600); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Close stops the server.
func (e *Embedded) Close() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}

// natsLog passes on the server's errors.
type natsLog struct {
	log   *slog.Logger
	fatal chan error
}

func (natsLog) Noticef(string, ...any) {}
func (natsLog) Debugf(string, ...any)  {}
func (natsLog) Tracef(string, ...any)  {}

func (l natsLog) Warnf(format string, args ...any) {
	// The password is random, and never leaves this machine.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn(fmt.Sprintf(format, args...))
	}
}

func (l natsLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

func (l natsLog) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
