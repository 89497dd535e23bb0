package httpdevice

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"tidegate/drivers"
	"tidegate/internal/hint"
)

const (
	maxConnections = 32 // further ones wait
	pushTimeout    = 10 * time.Second
)

// listenKey is an address that devices push to.
type listenKey string

// listener serves the devices that push to one address, each at its own path.
type listener struct {
	address string
	running sync.WaitGroup

	mu      sync.Mutex
	server  *http.Server // nil until the port is open
	devices map[string]*device
}

// start opens the port, unless it is open.
func (l *listener) start() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.server != nil {
		return nil
	}
	socket, err := net.Listen("tcp", l.address)
	if err != nil {
		return hint.With(err, "check that `push.listen` is an address of this gateway, and that no other program has the port")
	}
	server := &http.Server{
		Handler:        l,
		ConnContext:    withConn,
		ReadTimeout:    pushTimeout,
		WriteTimeout:   2 * pushTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	server.SetKeepAlivesEnabled(false) // idle devices would use up the connections, and a pushConn carries one request
	l.server = server
	l.running.Go(func() { _ = server.Serve(pushSocket{netutil.LimitListener(socket, maxConnections)}) })
	return nil
}

// add gives d its path, in place of any device that had it before a reload.
func (l *listener) add(d *device) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.devices[d.Push.Path] = d
}

func (l *listener) remove(d *device) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.devices[d.Push.Path] == d {
		delete(l.devices, d.Push.Path)
	}
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	d := l.devices[r.URL.Path]
	l.mu.Unlock()
	if d == nil {
		http.NotFound(w, r)
		return
	}
	d.servePush(w, r)
}

func (l *listener) Close() {
	if l.server == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.server.Shutdown(ctx)
	_ = l.server.Close()
	l.running.Wait()
}

// checkPushPaths finds two devices that would get each other's readings.
func checkPushPaths(devices []drivers.Declared) {
	first := map[[2]string]string{}
	for _, d := range devices {
		push := d.Spec.(*spec).Push
		if push == nil {
			continue
		}
		key := [2]string{push.Listen, push.Path}
		if other, taken := first[key]; taken {
			d.At.Errorf("`%s` has the same `push.listen` and `push.path`; give each device a path of its own", other)
		}
		first[key] = d.Name
	}
}

// needs has doctor check that the address to listen at is one of this machine's.
func needs(s drivers.Spec) drivers.Needs {
	push := s.(*spec).Push
	if push == nil {
		return drivers.Needs{}
	}
	at, err := netip.ParseAddrPort(push.Listen)
	if err != nil || at.Addr().IsUnspecified() || at.Addr().IsLoopback() {
		return drivers.Needs{}
	}
	check := func(context.Context) (string, error) {
		own, err := net.InterfaceAddrs()
		if err != nil {
			return "", err
		}
		isWanted := func(a net.Addr) bool {
			prefix, _ := netip.ParsePrefix(a.String())
			return prefix.Addr() == at.Addr().WithZone("")
		}
		if !slices.ContainsFunc(own, isWanted) {
			return "", hint.New("this gateway does not have it", "correct `push.listen`, or the gateway's IP settings")
		}
		return "this gateway has it", nil
	}
	return drivers.Needs{Checks: []drivers.Check{{Subject: fmt.Sprint("address ", at.Addr()), Run: check}}}
}
