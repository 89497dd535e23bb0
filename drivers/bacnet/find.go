//go:build !slim

package bacnet

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

const (
	smallestAPDU = 50
	usualAPDU    = 480 // MS/TP's, which is assumed of a device that does not tell its own

	// A Who-Is reaches every device of the site, so the pause after one that failed doubles.
	firstSearchPause   = 2 * time.Second
	longestSearchPause = time.Minute
)

// finder keeps the route to one device.
type finder struct {
	*client
	instance uint32 // wire.AnyInstance if the settings name none
	current  atomic.Pointer[route]
	trunk    atomic.Pointer[trunk] // the last that was used, if any

	turn        drivers.Turn // it guards the rest
	sighted     address      // where a search last found the device
	isAtURL     bool         // it has answered at its `url` itself, so it is not behind a router there
	tried       bool
	nextSearch  time.Time
	searchPause time.Duration
	searchErr   error
}

// route returns the way to the device, which it finds if need be.
func (f *finder) route(ctx context.Context) (*route, error) {
	if found := f.current.Load(); found != nil {
		return found, nil
	}
	if err := f.turn.TakeWithProgress(ctx, f.progress); err != nil {
		return nil, err
	}
	defer f.turn.Release()
	if found := f.current.Load(); found != nil {
		return found, nil
	}
	found, err := f.find(ctx)
	f.tried = true
	if err != nil {
		return nil, err
	}
	f.current.Store(found)
	return found, nil
}

// fetch reads a plan. After a failure the device is found afresh, since it may have moved, restarted or been replaced.
func (f *finder) fetch(ctx context.Context, p *plan) (*route, []wire.Result, error) {
	to, err := f.route(ctx)
	if err != nil {
		return nil, nil, err
	}
	results, err := f.read(ctx, to, p)
	if err != nil && ctx.Err() == nil {
		f.current.CompareAndSwap(to, nil)
	}
	return to, results, err
}

// find tries the address that it knows, and then asks where the device is.
func (f *finder) find(ctx context.Context) (*route, error) {
	at, err := f.knownAddress(ctx)
	if err != nil {
		return nil, err
	}
	var atKnown error
	if at.ip.IsValid() {
		found, err := f.greetAt(ctx, at, f.tried)
		isWrong := errors.As(err, new(wrongDevice))
		if err == nil {
			f.isAtURL = !f.sighted.ip.IsValid()
			return found, nil
		}
		if f.MAC != "" || f.instance == wire.AnyInstance || f.isAtURL && !isWrong || ctx.Err() != nil {
			return nil, err
		}
		atKnown = err
	}
	at, err = f.searchIfDue(ctx)
	if errors.Is(err, errNobody) && atKnown != nil {
		return nil, atKnown
	} else if err != nil {
		return nil, err
	}
	f.sighted = at
	f.isAtURL = false
	return f.greetAt(ctx, at, false)
}

// knownAddress is the zero address if only a search can tell.
func (f *finder) knownAddress(ctx context.Context) (address, error) {
	if f.sighted.ip.IsValid() {
		return f.sighted, nil
	}
	return f.givenAddress(ctx)
}

// givenAddress is the zero address unless the settings have a whole one.
func (a *access) givenAddress(ctx context.Context) (address, error) {
	if a.URL.Host == "" || a.Network != 0 && a.MAC == "" {
		return address{}, nil
	}
	ip, err := resolve(ctx, a.URL)
	if err != nil || isBroadcast(ip.Addr()) {
		return address{}, err
	}
	return address{ip: ip, Remote: wire.Remote{Network: a.Network, MAC: string(a.MAC)}}, nil
}

func (f *finder) searchIfDue(ctx context.Context) (address, error) {
	if f.instance == wire.AnyInstance || f.MAC != "" {
		return address{}, hint.New("`url` is a broadcast address", "give `device`, and no `mac`, to have the device found there")
	}
	if time.Now().Before(f.nextSearch) {
		return address{}, f.searchErr
	}
	found, err := f.whoIs(ctx, f.instance, f.instance, f.Timeout)
	switch {
	case ctx.Err() != nil:
		return address{}, ctx.Err()
	case len(found) > 1:
		err = hint.New(fmt.Sprintf("device %d is both at %v and at %v", f.instance, found[0].address, found[1].address),
			"give each device an instance of its own, or give the address in full")
	}
	if err != nil {
		f.searchPause = min(max(2*f.searchPause, firstSearchPause), longestSearchPause)
		f.nextSearch = time.Now().Add(f.searchPause)
		f.searchErr = err
		return address{}, err
	}
	f.searchPause = 0
	return found[0].address, nil
}

func (f *finder) greetAt(ctx context.Context, at address, isProbe bool) (*route, error) {
	f.trunk.Store(f.station.peerAt(at).trunk)
	return f.greet(ctx, sighting{instance: f.instance, address: at}, isProbe)
}

// greet asks a device how long its messages may be, which also shows that it is at the address.
func (c *client) greet(ctx context.Context, at sighting, isProbe bool) (*route, error) {
	to := c.newRoute(at)
	to.isProbe = isProbe
	r, err := c.readOne(ctx, to, wire.Ref{Object: to.device, Property: wire.MaxAPDULength})
	if err != nil {
		return nil, err
	}
	if length := wire.Decode(r.Value, false); length.Kind() == message.Int {
		to.maxAPDU = int(min(max(length.Int(), smallestAPDU), wire.MaxAPDU))
	}
	to.isProbe = false
	return to, to.check(r)
}

func (c *client) newRoute(at sighting) *route {
	to := &route{
		address: at.address,
		peer:    c.station.peerAt(at.address),
		device:  wire.NewObject(wire.Device, at.instance),
		maxAPDU: usualAPDU,
	}
	to.batch.Store(int32(c.MaxPoints))
	return to
}
