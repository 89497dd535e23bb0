//go:build !slim

package opcua

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"

	"tidegate/drivers"
)

// Bounds on what a server may send.
const (
	maxChunk   = 32 << 10
	maxMessage = 1 << 20
	maxChunks  = 256
)

var errClosed = errors.New("the connection was closed")

// channel is one secure channel on one TCP connection. Once it has ended it stays so.
type channel struct {
	secure  *uasc.SecureChannel
	conn    *uacp.Conn
	timeout time.Duration
	trace   io.Writer
	token   *ua.NodeID // of the session on it; set before the channel is shared

	life    context.Context // its cause is why the channel ended
	end     context.CancelCauseFunc
	turn    drivers.Turn // held during a request, since a PLC serves one at a time
	running sync.WaitGroup
}

// openChannel secures the channel as the endpoint says. With a nil endpoint it has no security.
func openChannel(ctx context.Context, a *access, e *ua.EndpointDescription, own *identity, trace io.Writer) (*channel, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*a.Timeout)
	defer cancel()
	conn, err := dial(ctx, a)
	if err != nil {
		return nil, explain(err)
	}
	config := &uasc.Config{
		SecurityPolicyURI: ua.SecurityPolicyURINone,
		SecurityMode:      ua.MessageSecurityModeNone,
		Lifetime:          uint32(time.Hour.Milliseconds()),
		RequestTimeout:    a.Timeout,
	}
	if e != nil {
		config.SecurityPolicyURI = e.SecurityPolicyURI
		config.SecurityMode = e.SecurityMode
		config.RemoteCertificate = e.ServerCertificate
		config.Thumbprint = uapolicy.Thumbprint(e.ServerCertificate)
		config.Certificate = own.certificate.Raw
		config.LocalKey = own.key
	}
	faults := make(chan error, 1)
	secure, err := uasc.NewSecureChannel(a.URL.String(), conn, config, faults)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c := &channel{secure: secure, conn: conn, timeout: a.Timeout, trace: trace, turn: drivers.NewTurn()}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.running.Go(func() { c.hangUpAtEnd(faults) })
	c.tracef("opening a channel to %s with the policy %s", a.URL.Redacted(), policyName(config.SecurityPolicyURI))
	opening, stop := context.WithCancel(c.life)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	if err := secure.Open(opening); err != nil {
		c.end(explain(errors.Join(ctx.Err(), err)))
		c.close()
		return nil, context.Cause(c.life)
	}
	return c, nil
}

func dial(ctx context.Context, a *access) (*uacp.Conn, error) {
	limits := uacp.Acknowledge{
		ReceiveBufSize: maxChunk,
		SendBufSize:    maxChunk,
		MaxMessageSize: maxMessage,
		MaxChunkCount:  maxChunks,
	}
	dialer := uacp.Dialer{Dialer: &net.Dialer{Timeout: a.Timeout}, ClientACK: new(limits)}
	conn, err := dialer.Dial(ctx, a.URL.String())
	if err != nil {
		return nil, err
	}
	// That connection would take in as much as the server says that it can take itself.
	limits.SendBufSize = conn.ReceiveBufSize()
	return uacp.NewConn(conn.TCPConn, &limits)
}

// hangUpAtEnd ends the channel at the first fault, and closes the connection once it has ended for any reason.
func (c *channel) hangUpAtEnd(faults <-chan error) {
	for c.life.Err() == nil {
		select {
		case <-c.life.Done():
		case err := <-faults:
			// A bare status of these kinds is about one request, which gets it too.
			status, bare := err.(ua.StatusCode) //nolint:errorlint // a wrapped one is about the connection
			if !bare {
				c.end(explain(err))
			} else if !isTooLarge(status) && status != ua.StatusBadSubscriptionIDInvalid {
				c.end(errors.New("the connection ended with " + statusName(status)))
			}
		}
	}
	if !errors.Is(context.Cause(c.life), errClosed) {
		// What the server has not taken yet is dropped, so that a write cannot arrive long after it was given up.
		_ = c.conn.SetLinger(0)
		_ = c.conn.CloseRead()
		_ = c.conn.Close()
	}
	_ = c.secure.Close()
	_ = c.conn.Close()
}

func (c *channel) close() {
	c.end(errClosed)
	c.running.Wait()
	c.turn.TakeToClose()
	c.turn.Release()
}

func (c *channel) tracef(format string, args ...any) {
	if c.trace != nil {
		drivers.Tracef(c.trace, format, args...)
	}
}

// exchange sends a request once, out of turn. If ctx ends meanwhile the channel is of no more use.
func (c *channel) exchange(ctx context.Context, request ua.Request, timeout time.Duration) (response ua.Response, _ error) {
	if c.life.Err() != nil {
		return nil, context.Cause(c.life)
	}
	c.traceRequest(request)
	err := c.secure.SendRequestWithTimeout(ctx, request, c.token, timeout, func(r ua.Response) error {
		response = r
		return nil
	})
	c.traceResponse(response, err)
	switch {
	case err == nil:
		return response, nil
	case response != nil && response.Header().ServiceResult != ua.StatusOK:
		return nil, refusal{response.Header().ServiceResult}
	case c.life.Err() != nil:
		return nil, context.Cause(c.life)
	}
	return nil, explain(err)
}

// call sends a request in its turn. A request that gets no answer ends the channel.
// If ctx ends first the request runs on, so that other devices keep their connection.
func call[R ua.Response](ctx context.Context, c *channel, request ua.Request) (none R, _ error) {
	if err := c.turn.Take(ctx); err != nil {
		return none, err
	}
	var response ua.Response
	done := make(chan error, 1)
	go func() {
		defer c.turn.Release()
		var err error
		response, err = c.exchange(c.life, request, c.timeout)
		if err != nil && !errors.As(err, new(refusal)) && !isTooLarge(err) {
			c.end(err)
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		if err != nil {
			return none, err
		}
	}
	typed, ok := response.(R)
	if !ok {
		return none, c.broken("it answered a %T with a %T", request, response)
	}
	return typed, nil
}

// broken ends the channel because of an answer that makes no sense.
func (c *channel) broken(format string, args ...any) error {
	err := fmt.Errorf("the server breaks the protocol: "+format, args...)
	c.end(err)
	return err
}
