package grpc

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	blockBytes    = 128 << 10 // before gzip
	inFlight      = 16
	answerTimeout = 30 * time.Second
	closeGrace    = time.Second
	// staleAge is how old a message may seem before a keepalive is sent to learn the hub's clock afresh.
	staleAge = 2 * time.Second
)

var (
	errSilent  = fmt.Errorf("the hub did not answer a keepalive within %v", answerTimeout)
	errUndated = command.Errorf(command.BadRequest, "the receiver sets no `clock_ms`, so the command may be old, and was not run")
)

// conn is one stream.
type conn struct {
	*transport
	ctx        context.Context
	end        context.CancelCauseFunc
	proof      metadata.MD
	client     pb.UplinkServiceClient
	stream     pb.UplinkService_ConnectClient
	maxMessage int
	encoder    wire.Encoder
	transit    transit // receive's own
	progress   *link.Progress
	health     *reporter

	sending sync.Mutex
	workers sync.WaitGroup // each ends with ctx

	mu         sync.Mutex
	waiting    []pendingBlock // the unacknowledged blocks, oldest first
	keepalives []time.Time    // when the unanswered ones left
	acked      uint64
	heard      time.Time
}

type pendingBlock struct {
	sent time.Time
	done func(error)
}

func newConn(t *transport, socket net.Conn) *conn {
	c := &conn{transport: t, progress: link.NewProgress(socket), heard: time.Now()}
	c.health = newReporter(t.Keepalive)
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *conn) Done() <-chan struct{} { return c.ctx.Done() }
func (c *conn) Err() error            { return context.Cause(c.ctx) }

// Close gives the hub a moment to read what has been sent, which may be the answer to the command that is closing the uplink.
func (c *conn) Close() {
	defer time.AfterFunc(closeGrace, func() { c.end(errClosed) }).Stop()
	c.sending.Lock()
	_ = c.stream.CloseSend()
	c.sending.Unlock()
	<-c.ctx.Done()
	c.workers.Wait()
}

func (c *conn) Progress() *link.Progress { return c.progress }

func (c *conn) Limits() uplink.Limits {
	return uplink.Limits{Bytes: min(blockBytes, c.maxMessage), InFlight: inFlight, Linger: c.Linger}
}

func (c *conn) Send(_ context.Context, batch []*message.Message, maxBytes int, done func(error)) (uplink.Sent, error) {
	block := c.encoder.Encode(batch, maxBytes, c.maxMessage)
	request := &pb.ConnectRequest{Body: &pb.ConnectRequest_Block{Block: block}}
	sent := uplink.Sent{Messages: len(block.Series), Bytes: proto.Size(request)}
	if sent.Bytes > c.maxMessage { // so the block is of one message
		c.encoder.Forget()
		done(&uplink.Refusal{
			Permanent: true,
			Reason:    fmt.Sprintf("a message of %d bytes is over the hub's limit of %d", sent.Bytes, c.maxMessage),
		})
		return uplink.Sent{Messages: 1}, nil
	}
	c.mu.Lock()
	now := time.Now()
	c.waiting = append(c.waiting, pendingBlock{now, done})
	c.progress.Sending(sent.Bytes, now)
	c.mu.Unlock()
	c.sendWithHealth(request, sent.Bytes)
	return sent, nil
}

// send leaves a failure to Recv, which gets the hub's reason for it.
func (c *conn) send(request *pb.ConnectRequest) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.stream.Send(request)
}

// sendWithHealth is send for a block or a keepalive of the given size, which takes along any report that is due.
func (c *conn) sendWithHealth(request *pb.ConnectRequest, bytes int) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if bytes == 0 || bytes+healthBytes <= c.maxMessage {
		request.Health = c.health.take()
	}
	_ = c.stream.Send(request)
}

func (c *conn) receive() {
	for c.ctx.Err() == nil {
		response, err := c.stream.Recv()
		if err != nil {
			c.end(explain(err))
			return
		}
		c.mu.Lock()
		c.heard = time.Now()
		c.mu.Unlock()
		switch body := response.Body.(type) {
		case *pb.ConnectResponse_Ack:
			c.acknowledge(body.Ack.Blocks, response.ClockMs)
		case *pb.ConnectResponse_Refusal:
			c.refuse(&uplink.Refusal{Reason: quote(body.Refusal.Reason), Permanent: true})
		case *pb.ConnectResponse_Command:
			c.submit(body.Command, response.ClockMs)
		}
	}
}

func (c *conn) acknowledge(blocks, hubMs uint64) {
	c.mu.Lock()
	if sent := c.acked + uint64(len(c.waiting)); blocks > sent {
		c.mu.Unlock()
		c.end(fmt.Errorf("the hub acknowledged %d blocks, of %d that were sent", blocks, sent))
		return
	}
	n := max(blocks, c.acked) - c.acked
	answered := c.waiting[:n]
	c.waiting = c.waiting[n:]
	c.acked += n
	if n > 0 {
		c.transit.answered(hubMs, answered[n-1].sent)
		c.progress.Answered(answered[n-1].sent)
	} else if len(c.keepalives) > 0 {
		c.transit.answered(hubMs, c.keepalives[0])
		c.progress.Answered(c.keepalives[0])
		c.keepalives = c.keepalives[1:]
	}
	c.mu.Unlock()
	for _, block := range answered {
		block.done(nil)
	}
}

// refuse answers the oldest block and ends the stream, since later blocks build on it.
func (c *conn) refuse(refusal *uplink.Refusal) {
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	if len(waiting) > 0 {
		waiting[0].done(refusal)
	}
	c.end(refusal)
}

// submit runs a command, whose deadline began when the hub's clock read hubMs.
func (c *conn) submit(cmd *pb.Command, hubMs uint64) {
	request := command.Parse(cmd.Request)
	if hubMs == 0 || c.transit.hubMs == 0 {
		request.Invalid = errUndated
	} else {
		request.Sent = c.transit.earliest(hubMs)
		c.syncClockIfOld(request.Sent)
	}
	c.env.Submit(request, func(response command.Response) {
		data := response.Within(c.maxMessage - 32)
		c.progress.Sending(len(data), time.Now())
		c.send(&pb.ConnectRequest{Body: &pb.ConnectRequest_Reply{Reply: &pb.Reply{Id: cmd.Id, Response: data}}})
		c.health.noteCommand()
	})
}

// syncClockIfOld sends a keepalive if a message seems old, since the fault may lie with what is known of the hub's clock.
func (c *conn) syncClockIfOld(made time.Time) {
	if !c.awaitsKeepalive() && time.Since(made) > staleAge {
		c.sendKeepalive()
	}
}

func (c *conn) sendKeepalive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepalives = append(c.keepalives, time.Now())
	c.workers.Go(func() { c.sendWithHealth(&pb.ConnectRequest{}, 0) })
}

// keepAlive tests a silent link. While blocks await answers the delivery watches it, with more patience for a slow one.
func (c *conn) keepAlive() {
	var asked time.Time
	wait := c.Keepalive
	for link.Sleep(c.ctx, wait) {
		c.mu.Lock()
		heard := c.heard
		busy := len(c.waiting) > 0
		c.mu.Unlock()
		switch silence := time.Since(heard); {
		case silence < c.Keepalive:
			wait = c.Keepalive - silence
		case busy:
			wait = min(c.Keepalive, answerTimeout/4)
		case !asked.After(heard):
			asked = time.Now()
			wait = min(c.Keepalive, answerTimeout/4)
			c.sendKeepalive()
		case c.progress.Overdue(asked, answerTimeout):
			c.end(errSilent)
		}
	}
}
