package hub

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tidegate/internal/link"
	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

// exchange welcomes the gateway, and then handles its messages until the stream ends.
func (s *session) exchange() error {
	if err := s.publisher.refresh(s.ctx); err != nil {
		return unavailable(err)
	}
	// No command may go ahead of the welcome. The queue group keeps one from reaching two sessions.
	s.sending.Lock()
	subscription, err := s.hub.fleet.nc.QueueSubscribe(
		Subject(s.gateway, rpc),
		"hubs",
		func(m *nats.Msg) { s.commands.take(m, s.send) },
	)
	if err == nil {
		defer s.endCommands(subscription)
		err = s.stream.Send(&pb.ConnectResponse{
			ClockMs: s.hub.clock(time.Now()),
			Body: &pb.ConnectResponse_Welcome{Welcome: &pb.Welcome{
				MaxMessageBytes: uint32(s.hub.limits.MessageBytes),
				HealthSeconds:   uint32(healthPeriod.Seconds()),
			}},
		})
	}
	s.sending.Unlock()
	for err == nil && s.ctx.Err() == nil {
		var request *pb.ConnectRequest
		request, err = s.receive()
		if err == nil {
			err = s.handle(request)
		}
	}
	return err
}

// endCommands answers the commands that are pending, and those that NATS has yet to bring.
func (s *session) endCommands(subscription *nats.Subscription) {
	s.commands.close()
	// Drain gives up on a NATS that has stalled, and the requests that were held up there would get no answer.
	for stalled := true; stalled; {
		ctx, cancel := context.WithTimeout(s.hub.lastWrites, natsTimeout)
		err := s.hub.fleet.nc.FlushWithContext(ctx)
		cancel()
		stalled = errors.Is(err, context.DeadlineExceeded) && s.hub.healthy()
	}
	_ = subscription.Drain()
}

func (s *session) receive() (*pb.ConnectRequest, error) {
	s.silence.listen()
	request, err := s.stream.Recv()
	if errors.Is(err, io.EOF) || status.Code(err) == codes.Canceled {
		err = errHungUp
	}
	s.silence.hear()
	return request, err
}

func (s *session) send(response *pb.ConnectResponse) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.stream.Send(response)
}

func (s *session) handle(request *pb.ConnectRequest) (err error) {
	cost := proto.Size(request) / bytesPerCost
	switch body := request.Body.(type) {
	case *pb.ConnectRequest_Hello:
		return status.Error(codes.InvalidArgument, "only the first message may be a Hello")
	case *pb.ConnectRequest_Reply:
		s.commands.reply(body.Reply)
	case *pb.ConnectRequest_Block:
		var work int
		work, err = s.store(body.Block)
		if err != nil {
			return s.decline(err)
		}
		cost = max(cost, work)
		s.stored++
		err = s.acknowledge()
	default:
		err = s.acknowledge()
	}
	if err == nil && request.Health != nil {
		err = s.storeHealth(request.Health)
	}
	s.throttle(messageCost + cost)
	return err
}

func (s *session) acknowledge() error {
	return s.send(&pb.ConnectResponse{
		ClockMs: s.hub.clock(time.Now()),
		Body:    &pb.ConnectResponse_Ack{Ack: &pb.Ack{Blocks: s.stored}},
	})
}

// store returns what the block cost, in values.
func (s *session) store(block *pb.Block) (cost int, _ error) {
	decoded, err := s.decoder.Decode(block)
	if err != nil {
		return 0, refusal{err}
	}
	messages := make([]*message.Message, len(decoded))
	for i := range decoded {
		messages[i] = &decoded[i]
		cost += len(decoded[i].Values)
	}
	began := time.Now()
	bytes, err := s.publisher.store(s.ctx, messages)
	s.hub.counts.blocks.Add(1)
	s.hub.counts.storeNanos.Add(int64(time.Since(began)))
	return max(cost, bytes/bytesPerCost), err
}

// decline tells the gateway that a block was not stored, and returns the status that ends the stream.
func (s *session) decline(err error) error {
	if _, final := errors.AsType[refusal](err); !final {
		return unavailable(err)
	}
	s.hub.counts.refusals.Add(1)
	_ = s.send(&pb.ConnectResponse{Body: &pb.ConnectResponse_Refusal{Refusal: &pb.Refusal{Reason: err.Error()}}})
	return status.Error(codes.InvalidArgument, err.Error())
}

// throttle holds up a gateway that is over its rate. What it has yet to send waits in its buffer.
func (s *session) throttle(cost int) {
	var wait time.Duration
	for now := time.Now(); cost > 0; cost -= s.limiter.Burst() {
		wait = s.limiter.ReserveN(now, min(cost, s.limiter.Burst())).DelayFrom(now)
	}
	if wait > 0 {
		s.hub.counts.throttledNanos.Add(int64(wait))
		link.Sleep(s.ctx, wait)
	}
}
