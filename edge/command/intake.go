package command

import (
	"context"
	"encoding/json"
	"time"

	"golang.org/x/time/rate"
)

// Limits on each uplink's commands.
const (
	perSecond    = 50
	burst        = 200
	maxWaiting   = 200
	waitingBytes = 4 * MaxRequest
	// maxRefusals bounds the refusals that wait for a slow link. Past it a request gets no answer.
	maxRefusals = 20_000
)

// intake holds one caller's waiting commands. Service.mu guards it.
type intake struct {
	limiter  *rate.Limiter
	lines    map[line][]func()
	waiting  int
	bytes    int
	flooding bool
}

// line is a queue whose commands run one at a time, in order: those for one
// device, those for the gateway, or the refusals.
type line struct {
	device   string
	refusals bool
}

// Submit queues a command from the cloud and does not block. reply is called
// once, from a goroutine that it may hold up.
func (s *Service) Submit(caller Caller, r Request, reply func(Response)) {
	arrived := time.Now()
	id := r.ID
	size := len(r.Params)
	call := &Call{Request: r, Caller: caller}
	device := call.subject().Device

	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.intakes[caller.Name]
	if in == nil {
		in = &intake{limiter: rate.NewLimiter(perSecond, burst), lines: map[line][]func(){}}
		s.intakes[caller.Name] = in
	}
	refusal := r.Invalid
	switch {
	case refusal != nil:
	case s.closing.Err() != nil:
		refusal = errStopping
	case in.waiting >= maxWaiting || in.bytes+size > waitingBytes || !in.limiter.Allow():
		refusal = errFlood
		if !in.flooding {
			s.log.Warn("refusing a flood of commands", "caller", caller.Name)
		}
		in.flooding = true
	}
	if refusal != nil {
		refusals := line{refusals: true}
		if len(in.lines[refusals]) < maxRefusals {
			s.enqueue(in, refusals, func() { reply(Response{ID: id, Error: refusal}) })
		}
		return
	}
	in.flooding = in.flooding && in.limiter.Tokens() < burst/2
	in.waiting++
	in.bytes += size
	s.running.Add(1)
	s.enqueue(in, line{device: device}, func() {
		defer s.running.Done()
		reply(s.answer(context.Background(), call, arrived))
		if call.Then != nil {
			call.Then()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		in.waiting--
		in.bytes -= size
	})
}

var errFlood = Errorf(Busy,
	"too many commands: the limit is %d a second, with %d waiting; this one was not run", perSecond, maxWaiting)

// enqueue adds work to a line, which has a goroutine for as long as it has work.
func (s *Service) enqueue(in *intake, l line, work func()) {
	in.lines[l] = append(in.lines[l], work)
	if len(in.lines[l]) > 1 {
		return
	}
	s.workers.Go(func() {
		for work != nil {
			work()
			work = s.next(in, l)
		}
	})
}

// next takes the finished work off a line, and returns what follows it, or nil.
func (s *Service) next(in *intake, l line) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := in.lines[l][1:]
	if len(rest) == 0 {
		delete(in.lines, l)
		return nil
	}
	in.lines[l] = rest
	return rest[0]
}

// subject is what a call is about, as far as its parameters say.
func (c *Call) subject() (p WriteParams) {
	p.Device = c.Device
	_ = json.Unmarshal(c.Params, &p)
	return p
}
