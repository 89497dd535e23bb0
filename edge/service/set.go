package service

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"tidegate/edge/history"
	"tidegate/edge/status"
	"tidegate/internal/message"
)

// maxHeld bounds the buffered messages that wait for a service to open.
const maxHeld = 10_000

// Set is the running services. One goroutine at a time calls Change and Stop. The zero Set is empty.
type Set struct {
	current atomic.Pointer[[]*running]
}

// running is a service from before it opens until it has stopped.
type running struct {
	Configured
	env  Env
	open atomic.Pointer[Service] // nil before and after
	stop func()
	tap  *tap
}

func (s *Set) list() []*running {
	if list := s.current.Load(); list != nil {
		return *list
	}
	return nil
}

// Change stops the services that are not in wanted with the same digest, and returns the function that
// starts the new ones. Those are given what is buffered in between, so devices may be started first.
func (s *Set) Change(wanted []Configured, env func(key string) Env) (start func()) {
	old := s.list()
	var next, opening []*running
	for _, c := range wanted {
		i := slices.IndexFunc(old, func(r *running) bool { return r.Key == c.Key })
		if i >= 0 && old[i].Digest == c.Digest {
			next = append(next, old[i])
			continue
		}
		r := &running{Configured: c, env: env(c.Key), tap: &tap{}}
		if i >= 0 {
			r.tap = old[i].tap
		}
		next = append(next, r)
		opening = append(opening, r)
	}
	s.current.Store(&next)

	var stopping sync.WaitGroup
	for _, r := range old {
		if !slices.Contains(next, r) {
			stopping.Go(r.stop)
		}
	}
	stopping.Wait()
	return func() {
		for _, r := range opening {
			r.start()
		}
	}
}

// Stop stops every service, and waits for them.
func (s *Set) Stop() { s.Change(nil, nil) }

func (r *running) start() {
	service := r.Spec.Open(r.env)
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { service.Run(ctx) })
	for name, handler := range service.Methods {
		r.env.Commands.Handle(name, handler)
	}
	r.open.Store(&service)
	if missed := r.tap.connect(service.Buffered); missed > 0 {
		r.env.Log.Warn("the service missed messages while it was starting", "count", missed)
	}
	r.stop = func() {
		r.tap.disconnect()
		r.open.Store(nil)
		for name := range service.Methods {
			r.env.Commands.Handle(name, nil)
		}
		cancel()
		working.Wait()
	}
}

// Buffered hands the services a batch that has entered the buffer. It may be called from any goroutine.
func (s *Set) Buffered(batch []*message.Message) {
	for _, r := range s.list() {
		r.tap.send(batch)
	}
}

// History returns the history of the service that keeps one, or nil. It may be called from any goroutine.
func (s *Set) History() history.Reader {
	for _, r := range s.list() {
		if service := r.open.Load(); service != nil && service.History != nil {
			return service.History
		}
	}
	return nil
}

// Report adds the services' problems and parts to a snapshot. It may be called from any goroutine.
func (s *Set) Report(snapshot *status.Snapshot) {
	for _, r := range s.list() {
		service := r.open.Load()
		if service == nil {
			continue
		}
		if service.Report != nil {
			service.Report(snapshot)
		}
		if service.Status != nil {
			if snapshot.Services == nil {
				snapshot.Services = map[string]any{}
			}
			snapshot.Services[r.Key] = service.Status()
		}
	}
}

// tap carries buffered messages to the service of one key, and holds them while that is being replaced.
type tap struct {
	mu        sync.Mutex
	connected bool
	to        func([]*message.Message) // nil if the service does not want them
	held      []*message.Message
	missed    int
}

func (t *tap) send(batch []*message.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.connected:
		fits := min(len(batch), maxHeld-len(t.held))
		t.held = append(t.held, batch[:fits]...)
		t.missed += len(batch) - fits
	case t.to != nil:
		t.to(batch)
	}
}

func (t *tap) connect(to func([]*message.Message)) (missed int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if to != nil && len(t.held) > 0 {
		to(t.held)
		missed = t.missed
	}
	t.connected = true
	t.to = to
	t.held = nil
	t.missed = 0
	return missed
}

func (t *tap) disconnect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connected = false
	t.to = nil
}
