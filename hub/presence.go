package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/message"
)

// Whereabouts is a gateway's last known connection.
type Whereabouts struct {
	Online  bool      `json:"online"`
	Since   time.Time `json:"since,omitzero"` // zero if it has never connected
	Hub     string    `json:"hub,omitempty"`
	Address string    `json:"address,omitempty"`
	Version string    `json:"version,omitempty"`
}

// presence is a gateway's entry in the registry. The session that wrote it last holds the gateway.
type presence struct {
	Whereabouts
	Session string        `json:"session"`
	Health  *storedHealth `json:"health,omitempty"`
	// Positions outlast the gateway's messages, for one that stays away longer than those are kept.
	Positions positions `json:"positions,omitempty"`
}

// Gateway is one that has a token, or has connected.
type Gateway struct {
	Name   string `json:"name"`
	Tokens int    `json:"tokens"`
	Labels Labels `json:"labels,omitempty"`
	Whereabouts
	Health *Health `json:"health,omitempty"` // nil if it has never reported
}

// Gateways lists the fleet by name.
func (f *Fleet) Gateways(ctx context.Context) ([]Gateway, error) {
	found := map[string]Gateway{}
	err := f.eachEntry(ctx, listed, func(subject string, data []byte) error {
		var entry struct {
			credentials
			Whereabouts
			Health *storedHealth
		}
		if err := json.Unmarshal(data, &entry); err != nil {
			return fmt.Errorf("%s: %w", subject, err)
		}
		g := found[lastName(subject)]
		g.Name = lastName(subject)
		if strings.HasPrefix(subject, credentialsOf) {
			g.Tokens = len(entry.Tokens)
		} else {
			g.Whereabouts = entry.Whereabouts
			g.Health = entry.Health.at(time.Now(), g.Online)
		}
		found[g.Name] = g
		return nil
	})
	if err != nil {
		return nil, err
	}
	labels, err := List[Labels](ctx, f, labelsOf)
	if err != nil {
		return nil, err
	}
	list := make([]Gateway, 0, len(found))
	hubs := map[string]hubState{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		g := found[name]
		if g.Tokens == 0 && g.Hub == "" {
			continue // the entry only revokes certificates
		}
		g.Labels = labels[name]
		if _, asked := hubs[g.Hub]; g.Online && !asked {
			hubs[g.Hub], err = f.hubState(ctx, g.Hub)
			if err != nil {
				return nil, err
			}
		}
		if hub := hubs[g.Hub]; g.Online && !hub.alive {
			g.Online = false
			if g.Health != nil {
				g.Health.Current = false
			}
			if hub.lastAlive.After(g.Since) {
				g.Since = hub.lastAlive
			}
		}
		list = append(list, g)
	}
	return list, nil
}

type hubState struct {
	alive     bool
	lastAlive time.Time // of one that is not; zero if that is not known
}

func (f *Fleet) hubState(ctx context.Context, id string) (hubState, error) {
	if _, err := f.nc.Request(hubAlive+escape(id), nil, natsTimeout); err == nil {
		return hubState{alive: true}, nil
	}
	beat, err := last(ctx, f.registry, heartbeatOf+escape(id))
	if err != nil {
		return hubState{}, err
	}
	return hubState{lastAlive: beat.Time.UTC()}, nil
}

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
