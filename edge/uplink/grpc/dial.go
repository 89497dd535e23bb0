package grpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/hint"
	"tidegate/internal/inert"
	"tidegate/internal/link"
	"tidegate/internal/version"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	connectTimeout = 30 * time.Second
	// A fixed window turns off gRPC's bandwidth probes, which cost a ping for each acknowledgement.
	window = 1 << 16
)

var (
	errNoWelcome = fmt.Errorf("the hub did not answer within %v", connectTimeout)
	errHungUp    = errors.New("the hub ended the stream")
	errClosed    = errors.New("the connection was closed")
)

type transport struct {
	*spec
	env    uplink.Env
	latest atomic.Pointer[conn]
}

func (t *transport) Dial(ctx context.Context, url link.URL) (uplink.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, errNoWelcome)
	defer cancel()
	proof, err := t.login()
	if err != nil {
		return nil, err
	}
	socket, err := t.env.Meter.Dial(ctx, url.Address())
	if err != nil {
		return nil, err
	}
	c := newConn(t, socket)
	c.proof = proof
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })
	stop := context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })
	defer stop()
	if err := c.open(url, socket); err != nil {
		c.end(explain(err))
		return nil, c.Err()
	}
	c.workers.Go(c.receive)
	c.workers.Go(c.keepAlive)
	if c.health.period > 0 && c.env.Health != nil {
		c.workers.Go(c.checkHealth)
	}
	t.latest.Store(c)
	return c, nil
}

// open starts the stream on socket, and waits to be welcomed.
func (c *conn) open(url link.URL, socket net.Conn) error {
	security := insecure.NewCredentials()
	if url.Secure() {
		security = handshake{credentials.NewTLS(c.tls), c.end}
	}
	// Reconnecting is the delivery's business, so gRPC gets this socket and no other.
	sockets := make(chan net.Conn, 1)
	sockets <- socket
	close(sockets)
	client, err := grpc.NewClient("passthrough:///hub",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if socket, ok := <-sockets; ok {
				return socket, nil
			}
			return nil, errClosed
		}),
		grpc.WithAuthority(cmp.Or(c.TLS.ServerName, url.Address())),
		grpc.WithTransportCredentials(security),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: connectTimeout, Backoff: backoff.DefaultConfig}),
		grpc.WithDisableRetry(),
		grpc.WithDisableServiceConfig(),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(4096),
	)
	if err != nil {
		return err
	}
	context.AfterFunc(c.ctx, func() { _ = client.Close() })
	c.client = pb.NewUplinkServiceClient(client)
	c.stream, err = c.client.Connect(
		metadata.NewOutgoingContext(c.ctx, c.proof),
		grpc.UseCompressor(gzip.Name),
		grpc.MaxCallRecvMsgSize(2*command.MaxRequest),
	)
	// The socket is connected, so a stream that cannot begin means that the server did not greet in HTTP/2.
	if s := status.Convert(err); s.Code() == codes.Unavailable && !url.Secure() {
		return fmt.Errorf("the server did not answer in plain gRPC; if it has TLS, use grpcs:// (%s)", quote(s.Message()))
	}
	if err != nil {
		return err
	}
	hello := &pb.Hello{Gateway: c.env.Gateway, Version: version.Version, KeepaliveSeconds: uint32(c.Keepalive.Seconds())}
	asked := time.Now()
	c.send(&pb.ConnectRequest{Body: &pb.ConnectRequest_Hello{Hello: hello}})
	first, err := c.stream.Recv()
	if status.Code(err) == codes.FailedPrecondition && c.proof.Get(wire.EnrolmentHeader) != nil {
		return hint.With(fmt.Errorf("%w: %s", uplink.ErrAwaitsApproval, quote(status.Convert(err).Message())),
			"ask the hub's operator to run `tidegate-hub enrol approve` for that request")
	}
	if err != nil {
		return err
	}
	if first.GetWelcome() == nil {
		return errors.New("the hub did not begin with a welcome")
	}
	c.maxMessage = int(min(cmp.Or(first.GetWelcome().MaxMessageBytes, 4<<20), 1<<30))
	c.health.period = time.Duration(first.GetWelcome().HealthSeconds) * time.Second
	c.transit.answered(first.ClockMs, asked)
	c.syncClockIfOld(asked)
	return nil
}

// handshake reports a failure of TLS as it is, where gRPC would flatten it into text.
type handshake struct {
	credentials.TransportCredentials
	fail func(error)
}

func (h handshake) ClientHandshake(
	ctx context.Context, authority string, socket net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err != nil {
		h.fail(fmt.Errorf("TLS handshake: %w", err))
	}
	return conn, info, err
}

// explain words the end of a stream for an operator.
func explain(err error) error {
	s, ok := status.FromError(err)
	switch {
	case errors.Is(err, io.EOF):
		return errHungUp
	case !ok:
		return err
	case s.Code() == codes.Unauthenticated || s.Code() == codes.PermissionDenied:
		return fmt.Errorf("the hub turned this gateway away: %s", quote(s.Message()))
	case s.Code() == codes.Unimplemented:
		return fmt.Errorf("the server is not a Tidegate hub: %s", quote(s.Message()))
	default:
		return errors.New(quote(s.Message()))
	}
}

// quote makes the server's text fit for a log or a terminal.
func quote(text string) string { return inert.Text(fmt.Sprintf("%.400s", text)) }
