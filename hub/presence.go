package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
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
	list, err := f.listEntries(ctx)
	if err != nil {
		return nil, err
	}
	hubs, err := f.hubStates(ctx, list)
	if err != nil {
		return nil, err
	}
	for i := range list {
		g := &list[i]
		if !g.Online || hubs[g.Hub].alive {
			continue
		}
		g.Online = false
		if g.Health != nil {
			g.Health.Current = false
		}
		if lastAlive := hubs[g.Hub].lastAlive; lastAlive.After(g.Since) {
			g.Since = lastAlive
		}
	}
	return list, nil
}

// listEntries gives the fleet as the registry has it. It decodes only what it needs, since that is most of its time.
func (f *Fleet) listEntries(ctx context.Context) ([]Gateway, error) {
	type tokensOnly struct{ Tokens []struct{} }
	type presenceOnly struct {
		Whereabouts
		Health *storedHealth `json:"health"`
	}
	var tokens map[string]tokensOnly
	var presences map[string]presenceOnly
	var labels map[string]Labels
	var reading errgroup.Group
	reading.Go(func() (err error) {
		tokens, err = List[tokensOnly](ctx, f, credentialsOf)
		return err
	})
	reading.Go(func() (err error) {
		presences, err = List[presenceOnly](ctx, f, presenceOf)
		return err
	})
	reading.Go(func() (err error) {
		labels, err = List[Labels](ctx, f, labelsOf)
		return err
	})
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(tokens)), maps.Keys(presences))
	slices.Sort(names)
	names = slices.Compact(names)
	list := make([]Gateway, 0, len(names))
	now := time.Now()
	for _, name := range names {
		p := presences[name]
		g := Gateway{
			Name:        name,
			Tokens:      len(tokens[name].Tokens),
			Labels:      labels[name],
			Whereabouts: p.Whereabouts,
			Health:      p.Health.at(now, p.Online),
		}
		if g.Tokens > 0 || g.Hub != "" { // otherwise the entry only revokes certificates
			list = append(list, g)
		}
	}
	return list, nil
}

// hubStates asks all hubs that hold a gateway at once, since one that has frozen takes natsTimeout.
func (f *Fleet) hubStates(ctx context.Context, list []Gateway) (map[string]*hubState, error) {
	hubs := map[string]*hubState{}
	var asking errgroup.Group
	for _, g := range list {
		if !g.Online || hubs[g.Hub] != nil {
			continue
		}
		state := &hubState{}
		hubs[g.Hub] = state
		asking.Go(func() (err error) {
			*state, err = f.hubState(ctx, g.Hub)
			return err
		})
	}
	return hubs, asking.Wait()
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

// ErrNotListed marks an error that says why no gateway in the list has a name.
var ErrNotListed = errors.New("is not in the list of gateways")

func notListed(gateway string, c credentials) error {
	if c.RenamedTo != "" {
		return fmt.Errorf("%.80q %w: it has been renamed to %q", gateway, ErrNotListed, c.RenamedTo)
	}
	return fmt.Errorf("%.80q %w", gateway, ErrNotListed)
}

// Gateway returns the listed gateway of that name.
func (f *Fleet) Gateway(ctx context.Context, name string) (Gateway, error) {
	if err := checkName(name); err != nil {
		return Gateway{}, err
	}
	all, err := f.Gateways(ctx)
	if err != nil {
		return Gateway{}, err
	}
	if i := slices.IndexFunc(all, func(g Gateway) bool { return g.Name == name }); i >= 0 {
		return all[i], nil
	}
	c, err := f.credentials(ctx, name)
	if err != nil {
		return Gateway{}, err
	}
	return Gateway{}, notListed(name, c)
}

// isListed reports whether Gateways has the one with those credentials.
func (f *Fleet) isListed(ctx context.Context, gateway string, c credentials) (bool, error) {
	p, _, err := Read[presence](ctx, f, presenceOf, gateway)
	return len(c.Tokens) > 0 || p.Hub != "", err
}
