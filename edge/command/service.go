package command

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// Deadline is how long a command has from when it was sent, as far as that is known, on the monotonic clock.
const Deadline = message.CommandDeadline

// Caller is who sent a command.
type Caller struct {
	Name   string // "cli", "uplink:<name>" or "rule:<node>"
	Uplink string // set if it came from one
	Allow  []Permission
}

const rulePrefix = "rule:"

// Rule is the caller for a rule node.
func Rule(node string) Caller { return Caller{Name: rulePrefix + node} }

func (c Caller) isRule() bool { return strings.HasPrefix(c.Name, rulePrefix) }

// Local is the command line, which may do anything.
var Local = Caller{Name: "cli", Allow: []Permission{Raw, Config, History, Update}}

// Call is a request being carried out.
type Call struct {
	Request
	Caller Caller
	// Then, if a method sets it, runs once the answer has been sent. It is for
	// work that may end the connection that the answer needs.
	Then func()
}

// Decode reads the parameters, and refuses any that into lacks.
func (c *Call) Decode(into any) error {
	if len(c.Params) == 0 {
		return nil
	}
	if err := decodeStrict(c.Params, into); err != nil {
		return Errorf(BadRequest, "params: %.200v", err)
	}
	return nil
}

// Service carries out commands. It is safe for concurrent use once its fields are set.
type Service struct {
	// Other, if set, returns the handler for a method that is not listed, or nil.
	Other      func(*Request) Handler
	Audit      func(Audit)
	Unfinished Unfinished
	Guard      Guard
	// Reports, if set, says whether a device has a value of that name although the config declares none.
	Reports func(device, point string) bool

	devices Devices
	journal *journal
	log     *slog.Logger
	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup // the submitted commands that were not refused
	workers sync.WaitGroup // the goroutines of the intakes

	mu       sync.Mutex
	handlers map[string]Handler // by method
	intakes  map[string]*intake // by caller
}

// NewService returns a service that remembers IDs in stateDir, unless that is empty.
func NewService(stateDir string, log *slog.Logger) *Service {
	s := &Service{
		Guard:    unguarded{},
		journal:  openJournal(stateDir, log),
		log:      log,
		handlers: map[string]Handler{},
		intakes:  map[string]*intake{},
	}
	s.closing, s.close = context.WithCancel(context.Background())
	return s
}

// UseMemoryDir names a private folder on tmpfs, which holds IDs while the disk cannot. Call it before the first command.
func (s *Service) UseMemoryDir(dir string) { s.journal.useMemory(dir) }

// StorageError says why some IDs are not on the disk, or is nil.
func (s *Service) StorageError() error {
	if err := s.journal.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close refuses the commands that are waiting, and waits for those that have
// begun. Rules, which stop later, may still write.
func (s *Service) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.running.Wait()
	s.journal.close()
}

// Wait returns once every submitted command has had its reply, refusals included.
// Call it after Close, once the uplinks have stopped and so hold up no reply.
func (s *Service) Wait() { s.workers.Wait() }

// Do carries out a local command, including what its method leaves for after the answer.
func (s *Service) Do(ctx context.Context, caller Caller, r Request) Response {
	call := &Call{Request: r, Caller: caller}
	response := s.answer(ctx, call, time.Now())
	if call.Then != nil {
		call.Then()
	}
	return response
}

func (s *Service) answer(ctx context.Context, call *Call, arrived time.Time) Response {
	if call.Invalid != nil {
		return Response{ID: call.ID, Error: call.Invalid}
	}
	method, _ := Lookup(call.Method)
	if err := call.checkScope(method); err != nil {
		return call.fail(err)
	}
	handler := s.handler(&call.Request)
	if handler == nil && method.Section != "" {
		return call.fail(Errorf(UnknownMethod, "the method `%s` is off, since the config has no `%s` section", method.Name, method.Section))
	}
	if handler == nil {
		suggestion := conf.Suggest(call.Method, s.handledNames())
		return call.fail(Errorf(UnknownMethod, "unknown method `%.60s`%s", call.Method, suggestion))
	}
	if !method.Changes {
		return s.run(ctx, call, method, handler, arrived)
	}
	once := call.ID != nil && !call.Retained
	if once {
		if response, answered := s.journal.begin(ctx, call); answered {
			return response
		}
	}
	end := s.Unfinished.begin(newAudit(call, method, Response{}))
	defer end()
	response := s.run(ctx, call, method, handler, arrived)
	if once {
		s.journal.finish(call, response)
	}
	s.Audit(newAudit(call, method, response))
	return response
}

func (s *Service) run(ctx context.Context, call *Call, method Method, handler Handler, arrived time.Time) Response {
	deadline, err := call.deadline(arrived)
	switch {
	case call.Retained:
		return call.fail(Errorf(Retained,
			"the command was retained by the broker, so it may be old; publish it without the retain flag"))
	case method.Needs != "" && !slices.Contains(call.Caller.Allow, method.Needs):
		return call.fail(call.forbidden(method.Needs))
	case err != nil:
		return call.fail(err)
	case s.closing.Err() != nil:
		return call.fail(errStopping)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	result, err := handler(ctx, call)
	if err != nil {
		return call.fail(err)
	}
	data, err := json.Marshal(result)
	if err != nil {
		return call.fail(err)
	}
	return Response{ID: call.ID, Result: data}
}

func (c *Call) forbidden(needs Permission) error {
	var allow []string
	for _, p := range append(slices.Clone(c.Caller.Allow), needs) {
		allow = append(allow, string(p))
	}
	return Errorf(Forbidden,
		"`%s` is not allowed; in the gateway's local file, put `allow: [%s]` directly under `%s:` in `uplinks`, "+
			"and run `tidegate reload`", c.Method, strings.Join(allow, ", "), c.Caller.Uplink)
}

var errStopping = Errorf(Busy, "the gateway is stopping; the command was not run")

// deadline is when the call lapses. An error says that it has, or may have.
func (c *Call) deadline(arrived time.Time) (time.Time, error) {
	if !c.Sent.IsZero() && c.Sent.Before(arrived) {
		if held := arrived.Sub(c.Sent); held >= Deadline {
			return time.Time{}, Errorf(Expired, "the command may have spent %v on a stalled link, which is past its deadline, "+
				"and was not run", held.Round(time.Second))
		}
		arrived = c.Sent
	}
	left := Deadline - time.Since(arrived)
	if left <= 0 {
		return time.Time{}, Errorf(Expired, "the command waited past its deadline behind others, and was not run")
	}
	if c.Expires != 0 {
		now := clock.Now()
		// The command line reads the same clock, whether that is set or not.
		if now.Unsynced && c.Caller.Name != Local.Name {
			return time.Time{}, Errorf(ClockUnsynced,
				"the gateway's clock is not set, so it cannot tell whether the command has expired")
		}
		if c.Expires <= now.Unix {
			return time.Time{}, Errorf(Expired, "the command expired at %d, and the gateway's clock reads %d (Unix milliseconds)",
				c.Expires, now.Unix)
		}
		left = min(left, time.Duration(min(c.Expires-now.Unix, Deadline.Milliseconds()))*time.Millisecond)
	}
	return time.Now().Add(left), nil
}

func (c *Call) fail(err error) Response {
	return Response{ID: c.ID, Error: publicError(err)}
}

// publicError is err with a code, and without secrets.
func publicError(err error) *Error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = &Error{Failed, err.Error()}
	}
	return &Error{e.Code, secret.Hide(e.Message)}
}
