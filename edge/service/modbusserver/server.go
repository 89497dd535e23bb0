package modbusserver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tidegate/drivers/modbus"
	"tidegate/drivers/modbus/wire"
	"tidegate/edge/service"
)

// writeBurst is how many seconds' worth of writes may come at once, as when an HMI loads a recipe.
const writeBurst = 20

// directUnit is how Modbus TCP addresses the server itself; 0 is taken likewise (Modbus messaging on TCP/IP 1.0b, 4.4.1.2).
const directUnit = 255

// server answers requests, whichever way they come.
type server struct {
	settings *settings
	env      service.Env
	units    map[uint8]unit
	ordered  []unit // by rising id
	writes   *rate.Limiter
	record   record
}

// unit is what an id stands for. An error of its methods is turned into an exception by exceptionFor.
type unit interface {
	// read appends the data of a reply.
	read(x *exchange, data []byte) ([]byte, error)
	// plan returns the writes to points that a request stands for, and makes none.
	plan(ctx context.Context, r *wire.Request) ([]pointWrite, error)
	config() *unitConfig
}

// exchange is one request. A connection uses the same one for each.
type exchange struct {
	wire.Request
	ctx      context.Context
	client   string    // its address or port
	deadline time.Time // for the request to reach a device
	data     [2 * wire.MaxReadRegisters]byte
}

// Open implements service.Spec.
func (c *Config) Open(env service.Env) service.Service {
	s := newServer(c, env)
	var listener *tcpServer
	if c.settings.Listen != "" {
		listener = newTCPServer(s)
	}
	run := func(ctx context.Context) {
		var serving sync.WaitGroup
		if listener != nil {
			serving.Go(func() { listener.run(ctx) })
		}
		if c.settings.Serial != nil {
			serving.Go(func() { s.runSerial(ctx) })
		}
		serving.Wait()
	}
	return service.Service{Run: run, Report: s.report, Status: func() any { return s.status() }}
}

func newServer(c *Config, env service.Env) *server {
	perSecond := c.settings.MaxWriteRate
	s := &server{
		settings: &c.settings,
		env:      env,
		units:    map[uint8]unit{},
		writes:   rate.NewLimiter(rate.Limit(perSecond), writeBurst*perSecond),
	}
	for _, u := range c.units {
		if u.device != "" {
			s.units[u.id] = &passThroughUnit{unitConfig: u, env: env}
		} else {
			s.units[u.id] = newMapUnit(u, env.Catalog)
		}
		s.ordered = append(s.ordered, s.units[u.id])
	}
	return s
}

func (u *unitConfig) config() *unitConfig { return u }

// unitOnTCP returns nil for an id that stands for nothing. A lone map is the server itself.
func (s *server) unitOnTCP(id uint8) unit {
	if u := s.units[id]; u != nil {
		return u
	}
	if (id == directUnit || id == 0) && len(s.ordered) == 1 && s.ordered[0].config().device == "" {
		return s.ordered[0]
	}
	return nil
}

// answer carries out the request in body for u, which may be nil, and appends the body of the reply.
func (s *server) answer(x *exchange, u unit, body, reply []byte) []byte {
	s.record.requests.Add(1)
	var invalid wire.Exception
	x.Request, invalid = wire.ParseRequest(body)
	var err error
	switch {
	case u == nil:
		err = refuse(wire.NoPath, "there is no such unit")
	case invalid != 0:
		err = invalid
	case x.Writes():
		err = s.write(x, u)
		if err == nil {
			return wire.AppendConfirmation(reply, body)
		}
	default:
		var data []byte
		data, err = u.read(x, x.data[:0])
		if err == nil {
			return x.AppendData(reply, data)
		}
	}
	code := exceptionFor(err)
	s.record.noteException(x, code, err)
	return x.AppendException(reply, code)
}

// refusal is an exception of the server's own, with the reason that the wire cannot carry.
type refusal struct {
	code wire.Exception
	why  error
}

func refuse(code wire.Exception, format string, args ...any) error {
	return &refusal{code: code, why: fmt.Errorf(format, args...)}
}

func (r *refusal) Error() string { return r.why.Error() }

func exceptionFor(err error) wire.Exception {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	if code, ok := errors.AsType[wire.Exception](err); ok {
		return code
	}
	return exceptionForCommand(err)
}

// tableOf is the table that a valid request is about.
func tableOf(r *wire.Request) modbus.Table {
	switch r.Function {
	case wire.WriteCoil, wire.WriteCoils:
		return modbus.Coil
	case wire.WriteRegister, wire.WriteRegisters:
		return modbus.Holding
	}
	return modbus.Table(r.Function)
}

func describe(r *wire.Request) string {
	return fmt.Sprintf("unit %d, function %d, address %d, count %d", r.Unit, r.Function, r.Address, r.Count)
}
