// Package hub is the cloud end of the tidegate.v1 protocol. It stores each
// gateway's records in NATS JetStream exactly once, and brings it commands.
//
// A hub keeps nothing of its own: credentials, positions and who holds which
// gateway are all in JetStream, so any number of hubs can share a fleet.
package hub

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // what gateways compress with
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"tidegate/internal/link"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	// window is what a gateway may send ahead of the hub's reading. Fixing it also turns off gRPC's bandwidth probes.
	window = 256 << 10
	// connectRate is how many streams a second may begin, which spares JetStream when a fleet returns at once.
	connectRate     = 500
	stopGrace       = 5 * time.Second
	heartbeatPeriod = 5 * time.Second
)

var errStopping = status.Error(codes.Unavailable, "the hub is stopping")

// Limits bound what gateways can ask of a hub.
type Limits struct {
	MessageBytes int // in one message, both as it is sent and decompressed
	Rate         int // values a second from one gateway
	Gateways     int // streams at once
}

// DefaultLimits suit a hub with a few GiB of memory.
var DefaultLimits = Limits{MessageBytes: 1 << 20, Rate: 1_000_000, Gateways: 20_000}

// Hub serves gateways.
type Hub struct {
	pb.UnimplementedUplinkServiceServer
	// TakesCertificates is set before Run if a client certificate admits a gateway. Any name may then be
	// that of one which has yet to connect, so no enrolment token approves a gateway by itself.
	TakesCertificates bool

	fleet      *Fleet
	limits     Limits
	log        *slog.Logger
	id         string
	began      time.Time
	roundTrips *roundTrips
	releases   releaseCache
	counts     counts
	connecting *rate.Limiter
	enrolling  *semaphore.Weighted // one at a time, since all write their token's entry
	warnings   *rate.Limiter       // paces the log of gateways that are turned away
	lastWrites context.Context     // outlasts the sessions by stopGrace
	serving    sync.WaitGroup

	mu       sync.Mutex
	sessions map[string][]*session // by gateway
	count    int
	stopping bool
}

// New returns a hub that is not yet serving.
func New(fleet *Fleet, limits Limits, log *slog.Logger) *Hub {
	host, _ := os.Hostname()
	began := time.Now()
	return &Hub{
		fleet:      fleet,
		limits:     limits,
		log:        log,
		id:         host + "-" + strings.ToLower(rand.Text()[:6]),
		began:      began,
		roundTrips: newRoundTrips(began),
		releases:   releaseCache{turn: semaphore.NewWeighted(1)},
		connecting: rate.NewLimiter(connectRate, connectRate),
		enrolling:  semaphore.NewWeighted(1),
		warnings:   rate.NewLimiter(1, 20),
		sessions:   map[string][]*session{},
	}
}

// Listen listens without TCP keepalives, which a gateway would pay for every 15 s.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", address)
}

// Run serves until ctx ends; in plain text if security is nil.
func (h *Hub) Run(ctx context.Context, listener net.Listener, security *tls.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var giveUp context.CancelFunc
	h.lastWrites, giveUp = context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	for subject, handle := range map[string]nats.MsgHandler{
		changeOf + ">":          h.onRegistryChange,
		hubAlive + escape(h.id): func(m *nats.Msg) { _ = m.Respond(nil) },
	} {
		subscription, err := h.fleet.nc.Subscribe(subject, handle)
		if err != nil {
			return err
		}
		defer func() { _ = subscription.Unsubscribe() }()
	}
	server := h.newServer(security)
	checks := health.NewServer()
	healthpb.RegisterHealthServer(server, checks)
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		cancel()
	}()
	h.serving.Go(func() { h.roundTrips.run(ctx, h.fleet.nc) })
	h.serving.Go(func() { h.sendHeartbeats(ctx) })
	h.watchNATS(ctx, checks)

	checks.Shutdown()
	overdue := time.AfterFunc(stopGrace, func() {
		giveUp()
		server.Stop()
	})
	defer overdue.Stop()
	h.each(func(s *session) { s.end(errStopping) }, true)
	server.GracefulStop()
	h.serving.Wait()
	_ = h.fleet.nc.FlushTimeout(natsTimeout) // the last answers, before an embedded server stops
	return <-served
}

func (h *Hub) newServer(security *tls.Config) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(h.limits.MessageBytes),
		grpc.MaxHeaderListSize(16 << 10),
		grpc.MaxConcurrentStreams(1000),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.ReadBufferSize(4096),
		grpc.ConnectionTimeout(helloTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: time.Minute}),
	}
	transport := insecure.NewCredentials()
	if security != nil {
		transport = grpccredentials.NewTLS(security)
	}
	server := grpc.NewServer(append(options, grpc.Creds(progressCredentials{transport}))...)
	pb.RegisterUplinkServiceServer(server, h)
	return server
}

// watchNATS keeps the health service true until ctx ends.
func (h *Hub) watchNATS(ctx context.Context, checks *health.Server) {
	var reconnects uint64
	for ok := true; ok; ok = link.Sleep(ctx, time.Second) {
		state := healthpb.HealthCheckResponse_NOT_SERVING
		if h.healthy() {
			state = healthpb.HealthCheckResponse_SERVING
			// Notices that were sent while the hub was away are lost.
			if n := h.fleet.nc.Stats().Reconnects; n != reconnects {
				reconnects = n
				h.each((*session).notify, false)
			}
		}
		checks.SetServingStatus("", state)
		checks.SetServingStatus(pb.UplinkService_ServiceDesc.ServiceName, state)
	}
}

// sendHeartbeats leaves the time in the registry, which dates the loss of this hub's gateways if it dies.
func (h *Hub) sendHeartbeats(ctx context.Context) {
	for link.Sleep(ctx, heartbeatPeriod) {
		if h.counts.gateways.Load() == 0 || !h.healthy() {
			continue
		}
		writing, cancel := context.WithTimeout(ctx, natsTimeout)
		_, _ = h.fleet.js.Publish(writing, heartbeatOf+escape(h.id), nil)
		cancel()
	}
}

func (h *Hub) healthy() bool { return h.fleet.nc.IsConnected() }

// clock is the protocol's clock_ms at a moment of the hub's life.
func (h *Hub) clock(at time.Time) uint64 { return uint64(at.Sub(h.began).Milliseconds()) + 1 }

// Connect implements the protocol's stream.
func (h *Hub) Connect(stream pb.UplinkService_ConnectServer) error {
	ctx := stream.Context()
	from, _ := peer.FromContext(ctx)
	address := from.Addr.String()
	conn := connectionOf(from)
	conn.streams.Add(1)
	defer conn.streams.Add(-1)
	// Acknowledgements are smaller than gzip's header.
	_ = grpc.SetSendCompressor(ctx, encoding.Identity)
	id, err := identify(ctx)
	if err != nil {
		return h.turnedAway(h.log.With("address", address), status.Error(codes.Unauthenticated, err.Error()))
	}
	if err := h.awaitTurn(ctx); err != nil {
		return h.turnedAway(h.log.With("gateway", id.ownName, "address", address), err)
	}
	id, names, err := h.authenticate(ctx, id)
	if err != nil {
		return h.turnedAway(h.log.With("gateway", id.ownName, "address", address), err)
	}
	s := newSession(h, stream, id, address)
	s.names = names
	s.conn = conn
	if err := h.begin(s); err != nil {
		s.end(err)
		return h.turnedAway(s.log, err)
	}
	defer h.forget(s)
	return s.supervise()
}

// awaitTurn keeps new streams to connectRate.
func (h *Hub) awaitTurn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout/3)
	defer cancel()
	if h.connecting.Wait(ctx) != nil {
		return status.Error(codes.Unavailable, "too many gateways are connecting to the hub at once")
	}
	return nil
}

// begin starts the session if there is room.
func (h *Hub) begin(s *session) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopping {
		return errStopping
	}
	if h.count >= h.limits.Gateways {
		return status.Errorf(codes.ResourceExhausted, "the hub is at its limit of %d gateways", h.limits.Gateways)
	}
	h.sessions[s.gateway] = append(h.sessions[s.gateway], s)
	h.count++
	h.serving.Go(s.serve)
	return nil
}

func (h *Hub) forget(s *session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.count--
	h.sessions[s.gateway] = slices.DeleteFunc(h.sessions[s.gateway], func(other *session) bool { return other == s })
	if len(h.sessions[s.gateway]) == 0 {
		delete(h.sessions, s.gateway)
	}
}

// each visits every session, and if final lets no more begin.
func (h *Hub) each(visit func(*session), final bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopping = h.stopping || final
	for _, sessions := range h.sessions {
		for _, s := range sessions {
			visit(s)
		}
	}
}

// onRegistryChange hears of a write to the registry, and tells the gateway's sessions that did not make it.
func (h *Hub) onRegistryChange(m *nats.Msg) {
	var writer struct{ Session string }
	_ = json.Unmarshal(m.Data, &writer)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions[lastName(m.Subject)] {
		if s.id != writer.Session {
			s.notify()
		}
	}
}

func (h *Hub) turnedAway(log *slog.Logger, err error) error {
	h.counts.turnedAway.Add(1)
	waitsForApproval := status.Code(err) == codes.FailedPrecondition // which was logged when it asked
	if !waitsForApproval && h.warnings.Allow() {
		log.Warn("turned a gateway away", "reason", status.Convert(err).Message())
	}
	return err
}
