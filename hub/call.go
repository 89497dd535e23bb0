package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/message"
)

// ErrNotSent marks the errors of Call after which the command cannot have run.
var ErrNotSent = errors.New("the command was not sent")

// Call sends a command's JSON to the gateway, and returns that of the answer.
// It gets a ticket first, so that the command has lapsed by the time that Call times out.
func (f *Fleet) Call(ctx context.Context, gateway string, request []byte) ([]byte, error) {
	if err := checkName(gateway); err != nil {
		return nil, fmt.Errorf("%w; %w", err, ErrNotSent)
	}
	ask := func(ticket string, data []byte, timeout time.Duration) (*nats.Msg, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return f.nc.RequestMsgWithContext(ctx, &nats.Msg{
			Subject: Subject(gateway, rpc),
			Header:  nats.Header{ticketHeader: {ticket}},
			Data:    data,
		})
	}
	reply, err := ask(newTicket, nil, message.CommandDeadline)
	if err == nil {
		reply, err = ask(string(reply.Data), request, replyTimeout+natsTimeout)
	} else if !errors.Is(err, nats.ErrNoResponders) {
		return nil, fmt.Errorf("no hub answers for %q; %w: %w", gateway, ErrNotSent, err)
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, fmt.Errorf("%q is not connected to any hub; %w", gateway, ErrNotSent)
	case errors.Is(err, nats.ErrMaxPayload):
		return nil, fmt.Errorf("%w: it is over NATS's limit of %d bytes", ErrNotSent, f.nc.MaxPayload())
	case err != nil:
		return nil, fmt.Errorf("no answer from %q, which may or may not have run the command: %w", gateway, err)
	}
	return reply.Data, nil
}
