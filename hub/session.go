package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tidegate/internal/link"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	helloTimeout = 30 * time.Second
	// recheckEvery is the backstop for a notice of revocation or replacement that NATS did not bring.
	recheckEvery = 5 * time.Minute

	// The rate limit counts values. These make other work cost as much as values do.
	messageCost  = 100
	bytesPerCost = 32
)

var (
	errSilent    = status.Error(codes.DeadlineExceeded, "the gateway went silent")
	errHungUp    = status.Error(codes.Canceled, "the gateway hung up")
	errNotHolder = errors.New("the session does not hold the gateway")
)

// session is one gateway's stream.
type session struct {
	identity
	names   []string // that its Hello may give
	hub     *Hub
	id      string
	address string
	log     *slog.Logger
	conn    *connection
	stream  pb.UplinkService_ConnectServer
	ctx     context.Context
	end     context.CancelCauseFunc
	changed chan struct{} // receives when the gateway's entries in the registry may have changed
	claimed atomic.Bool

	sending  sync.Mutex
	commands commands
	silence  silence

	// These belong to serve.
	limiter       *rate.Limiter
	healthLimiter *rate.Limiter
	decoder       wire.Decoder
	publisher     publisher
	stored        uint64 // blocks
}

func newSession(h *Hub, stream pb.UplinkService_ConnectServer, id identity, address string) *session {
	s := &session{
		identity: id,
		hub:      h,
		id:       rand.Text(),
		address:  address,
		log:      h.log.With("gateway", id.gateway, "address", address),
		stream:   stream,
		changed:  make(chan struct{}, 1),
		commands: commands{hub: h},
		limiter:  rate.NewLimiter(rate.Limit(h.limits.Rate), h.limits.Rate),

		healthLimiter: rate.NewLimiter(healthRate, healthBurst),
	}
	s.publisher = publisher{fleet: h.fleet, gateway: id.gateway, filter: Subject(id.gateway, "*"), counts: &h.counts}
	s.publisher.authorize = s.authorize
	s.ctx, s.end = context.WithCancelCause(stream.Context())
	return s
}

// supervise returns why the session has ended. Only its return unblocks serve's calls on the stream.
func (s *session) supervise() error {
	timer := time.NewTimer(recheckEvery/2 + mathrand.N(recheckEvery/2))
	defer timer.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-s.changed:
		case <-timer.C:
		}
		wait := recheckEvery
		if err := s.recheck(); err != nil {
			wait = natsTimeout + mathrand.N(3*natsTimeout)
		}
		timer.Reset(wait)
	}
}

// recheck ends the session if it has been revoked or replaced. An error means that it could not tell.
func (s *session) recheck() error {
	claimed := s.claimed.Load()
	if err := s.authorize(); err != nil || !claimed {
		return errors.Join(err, errNotHolder)
	}
	holder, _, err := Read[presence](s.ctx, s.hub.fleet, presenceOf, s.gateway)
	if err == nil && holder.Session != s.id {
		s.end(status.Errorf(codes.Aborted, "a newer connection from %s has taken this gateway's name; "+
			"if that repeats, two gateways share the name and its credentials", holder.Address))
	}
	return err
}

// authorize ends the session unless its credentials hold.
func (s *session) authorize() error {
	c, err := s.hub.fleet.credentials(s.ctx, s.gateway)
	if err != nil {
		return unavailable(err)
	}
	if err := c.admit(s.identity); err != nil {
		s.end(err)
		return context.Cause(s.ctx)
	}
	return nil
}

func unavailable(err error) error {
	return status.Errorf(codes.Unavailable, "the hub cannot use JetStream: %v", err)
}

// serve runs the protocol, and then tidies up.
func (s *session) serve() {
	if err := s.greet(); err != nil {
		s.end(err)
		_ = s.hub.turnedAway(s.log, context.Cause(s.ctx))
		return
	}
	s.log.Info("gateway is connected")
	s.hub.counts.connects.Add(1)
	s.hub.counts.gateways.Add(1)
	var watching sync.WaitGroup
	watching.Go(s.watch)
	s.end(s.exchange())
	watching.Wait()
	s.hub.counts.gateways.Add(-1)
	reason := context.Cause(s.ctx)
	if errors.Is(reason, context.Canceled) {
		reason = errHungUp
	}
	s.log.Info("gateway is disconnected", "reason", status.Convert(reason).Message())
	s.release()
}

// greet checks the gateway, and takes it over from whichever session had it.
func (s *session) greet() error {
	if err := s.authorize(); err != nil {
		return err
	}
	timeout := time.AfterFunc(helloTimeout, func() { s.end(errSilent) })
	first, err := s.receive()
	timeout.Stop()
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if hello == nil {
		return status.Error(codes.InvalidArgument, "the first message must be a Hello")
	}
	if !slices.Contains(s.names, hello.Gateway) {
		return status.Errorf(codes.PermissionDenied, "its credentials are for %q, but it is named %.200q; "+
			"set `gateway.name`, or issue a token for that name", s.gateway, hello.Gateway)
	}
	s.silence.keepalive = min(time.Duration(hello.KeepaliveSeconds)*time.Second, time.Hour)
	err = Update(s.ctx, s.hub.fleet, presenceOf, s.gateway, func(p *presence) error {
		p.Whereabouts = Whereabouts{
			Online:  true,
			Since:   time.Now().UTC(),
			Hub:     s.hub.id,
			Address: s.address,
			Version: fmt.Sprintf("%.60s", hello.Version),
		}
		p.Session = s.id
		if p.Health != nil {
			p.Health.Expires = time.Time{}
		}
		s.publisher.positions = p.Positions
		return nil
	})
	if err != nil {
		return unavailable(err)
	}
	s.claimed.Store(true)
	return nil
}

// watch lists the gateway as offline while it is silent, and ends the session if that lasts.
func (s *session) watch() {
	listedOffline := false
	wait := leastPause
	for link.Sleep(s.ctx, wait) {
		v := s.silence.check(s.conn.moved())
		wait = v.next
		if v.ask {
			s.hub.serving.Go(func() { _ = s.send(s.commands.ping()) })
		}
		if v.offline != listedOffline {
			err := s.updatePresence(s.ctx, func(p *presence) {
				p.Online = !v.offline
				p.Since = v.heard.UTC()
			})
			if err == nil {
				listedOffline = v.offline
			}
		}
		if v.end {
			s.end(errSilent)
		}
	}
}

// updatePresence changes the gateway's entry, unless another session has it by now.
func (s *session) updatePresence(ctx context.Context, change func(*presence)) error {
	return Update(ctx, s.hub.fleet, presenceOf, s.gateway, func(p *presence) error {
		if p.Session != s.id {
			return errNotHolder
		}
		change(p)
		return nil
	})
}

// release records that the gateway has gone. It waits for JetStream, or the gateway would stay listed as online.
func (s *session) release() {
	gone := time.Now().UTC()
	backoff := link.Backoff{Min: time.Second, Max: 30 * time.Second}
	for {
		err := s.updatePresence(s.hub.lastWrites, func(p *presence) {
			if p.Online {
				p.Since = gone
			}
			p.Online = false
			p.Positions = s.publisher.positions
		})
		if err == nil ||
			errors.Is(err, errNotHolder) ||
			errors.Is(err, nats.ErrConnectionClosed) ||
			!backoff.Wait(s.hub.lastWrites) {
			return
		}
	}
}

func (s *session) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}
