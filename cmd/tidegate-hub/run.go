package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"tidegate/hub"
	"tidegate/hub/overview"
	"tidegate/hub/rollout"
	"tidegate/internal/link"
	"tidegate/internal/metrics"
	"tidegate/internal/state"
	"tidegate/internal/version"
)

// runner is the `run` command.
type runner struct {
	*cli
	listen       string
	metrics      string
	page         pageFlags
	maxMessage   string
	plaintext    bool
	natsPort     int
	certificates hub.Certificates
	storage      hub.Storage
	limits       hub.Limits
	log          *slog.Logger
}

func (c *cli) run() *cobra.Command {
	r := &runner{cli: c, log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Serve gateways, in the foreground",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&r.listen, "listen", "", "the `address` for gateways (default :7443 with TLS, and 127.0.0.1:7443 without)")
	flags.StringVar(&r.certificates.Cert, "tls-cert", "", "the hub's PEM certificate `file`; SIGHUP reads it again")
	flags.StringVar(&r.certificates.Key, "tls-key", "", "the `file` of its private key")
	flags.StringVar(&r.certificates.ClientCA, "client-ca", "",
		"a PEM `file` of authorities whose certificates admit the gateway in their common name")
	flags.BoolVar(&r.plaintext, "plaintext", false, "listen beyond loopback without TLS, behind a proxy that provides it")
	flags.StringVar(&r.metrics, "metrics", "", "the `address` for /metrics and /healthz; off if left out")
	r.page.add(flags)
	flags.IntVar(&r.natsPort, "nats-port", 4222, "the loopback `port` of the embedded server; 0 picks a free one")
	flags.IntVar(&r.storage.Replicas, "replicas", 0, "`copies` of the streams (at first, 3 on a cluster and otherwise 1)")
	flags.Var((*spanFlag)(&r.storage.Retention), "retention", "how long records are kept, such as 90d (at first, 35d)")
	flags.StringVar(&r.maxMessage, "max-message", "1MiB",
		"the largest `size` of a gateway's message, as sent and as decompressed")
	flags.IntVar(&r.limits.Rate, "max-rate", hub.DefaultLimits.Rate,
		"the most `values` a second from one gateway, which is slowed down to that")
	flags.IntVar(&r.limits.Gateways, "max-gateways", hub.DefaultLimits.Gateways,
		"the `number` of gateways that may be connected at once")
	return cmd
}

func (r *runner) check() error {
	size, err := humanize.ParseBytes(r.maxMessage)
	r.limits.MessageBytes = int(size)
	switch c := &r.certificates; {
	case err != nil || size < 16<<10 || size > 16<<20:
		return errors.New("--max-message must be a size from 16KiB to 16MiB")
	case r.limits.Rate < 10_000:
		return errors.New("--max-rate must be at least 10000, or a gateway would give up waiting for one block")
	case r.limits.Gateways < 1:
		return errors.New("--max-gateways must be at least 1")
	case r.storage.Replicas < 0 || r.storage.Replicas > 5:
		return errors.New("--replicas must be from 1 to 5")
	case r.storage.Replicas > 1 && r.natsURL == "":
		return errors.New("--replicas needs a cluster; give its URLs with --nats")
	case r.storage.Retention != 0 && r.storage.Retention < time.Second:
		return errors.New("--retention must be at least 1s")
	case (c.Cert == "") != (c.Key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.Cert == "" && c.ClientCA != "":
		return errors.New("--client-ca needs --tls-cert and --tls-key")
	case c.Cert != "" && r.plaintext:
		return errors.New("give --tls-cert or --plaintext, not both")
	}
	return nil
}

func (r *runner) run(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	listener, security, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	page, err := r.openPage()
	if err != nil {
		return err
	}
	if page != nil {
		defer page.listener.Close()
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() { r.reloadOnHangup(ctx) })
	retention := &hub.Retention{Log: r.log, Given: r.storage.Retention != 0}
	url := r.natsURL
	if url == "" {
		lock, err := state.Lock(r.stateDir)
		if errors.Is(err, state.ErrLocked) {
			return fmt.Errorf("another hub is running in %s; hubs share a fleet through --nats", r.stateDir)
		} else if err != nil {
			return err
		}
		defer lock.Close()
		embedded, err := hub.StartEmbedded(r.stateDir, r.natsPort, r.log)
		if err != nil {
			return err
		}
		defer embedded.Close()
		url = embedded.URL
		retention.Room = embedded.Room
	}
	nc, err := r.connect(url, r.lastingConnection()...)
	if err != nil {
		return err
	}
	defer nc.Close()
	fleet, err := r.awaitFleet(ctx, nc)
	if ctx.Err() != nil || err != nil {
		return err
	}
	retention.Fleet = fleet
	h := hub.New(fleet, r.limits, r.log)
	h.TakesCertificates = r.certificates.ClientCA != ""
	view := overview.NewCache(fleet)
	if page != nil {
		helpers.Go(func() { r.servePage(ctx, page, view) })
	}
	if r.metrics != "" {
		l, err := net.Listen("tcp", r.metrics)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		handler := h.Handler(func(ctx context.Context, page *metrics.Page) {
			retention.AddMetrics(page)
			view.Metrics(ctx, page)
		})
		server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
		defer server.Close()
		helpers.Go(func() { _ = server.Serve(l) })
	}
	r.log.Info("hub is running", "version", version.Version, "listen", listener.Addr().String(),
		"tls", security != nil, "nats", nc.ConnectedAddr())
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	group, serving := errgroup.WithContext(ctx)
	group.Go(func() error { return rollout.Run(serving, fleet, nc, r.log) })
	group.Go(func() error { return retention.Run(serving) })
	group.Go(func() error {
		defer stop()
		return h.Run(serving, listener, security)
	})
	return group.Wait()
}

// open listens for gateways, and never in plain text beyond loopback unless asked to.
func (r *runner) open(ctx context.Context) (_ net.Listener, security *tls.Config, _ error) {
	if r.certificates.Cert != "" {
		if err := r.certificates.Load(); err != nil {
			return nil, nil, err
		}
		security = r.certificates.Config()
	}
	public := security != nil || r.plaintext
	if r.listen == "" && public {
		r.listen = ":" + link.HubPort
	} else if r.listen == "" {
		r.listen = "127.0.0.1:" + link.HubPort
	}
	address, err := net.ResolveTCPAddr("tcp", r.listen)
	if err != nil {
		return nil, nil, fmt.Errorf("--listen: %w", err)
	}
	if !public && !address.IP.IsLoopback() {
		return nil, nil, fmt.Errorf("tokens would cross the network to %s in the clear; give --tls-cert and --tls-key, "+
			"or --plaintext if a proxy provides TLS", r.listen)
	}
	listener, err := hub.Listen(ctx, address.String())
	return listener, security, err
}

func (r *runner) reloadOnHangup(ctx context.Context) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	for {
		select {
		case <-hangups:
		case <-ctx.Done():
			return
		}
		if r.certificates.Cert == "" {
			continue
		}
		if err := r.certificates.Load(); err != nil {
			r.log.Error("keeping the certificates that are in use", "reason", err)
		} else {
			r.log.Info("read the certificates again")
		}
	}
}

// lastingConnection makes the client keep trying, whatever happens to NATS.
func (r *runner) lastingConnection() []nats.Option {
	return []nats.Option{
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500 * time.Millisecond),
		nats.PingInterval(5 * time.Second),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { r.log.Warn("NATS is away", "reason", err) }),
		nats.ReconnectHandler(func(nc *nats.Conn) { r.log.Info("NATS is back", "nats", nc.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			r.log.Error("NATS reports a fault", "reason", err)
		}),
	}
}

// awaitFleet waits out a NATS that is starting or electing a leader, and gives up on one that is wrongly set up.
func (r *runner) awaitFleet(ctx context.Context, nc *nats.Conn) (*hub.Fleet, error) {
	logged := ""
	for {
		err := nc.LastError()
		if nc.IsConnected() {
			var fleet *hub.Fleet
			fleet, err = hub.CreateFleet(ctx, nc, r.storage)
			if err == nil || errors.Is(err, hub.ErrUnsuitable) {
				return fleet, err
			}
		} else if err == nil {
			err = nats.ErrNoServers
		}
		if err.Error() != logged {
			logged = err.Error()
			r.log.Warn("waiting for NATS JetStream", "reason", err)
		}
		if !link.Sleep(ctx, 500*time.Millisecond) {
			return nil, nil
		}
	}
}
