package hub

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	// replyTimeout allows a command its deadline, and as long again for the link.
	replyTimeout = 2 * message.CommandDeadline
	// ticketHeader asks for a ticket if it is newTicket, and otherwise holds one. A ticket
	// is a hub's id and age, and shows that the command that bears it was sent after that moment.
	ticketHeader = "Tidegate-Ticket"
	newTicket    = "new"
	// Limits on one gateway's commands.
	maxPending      = 256
	maxPendingBytes = 8 << 20
	maxCommand      = 1 << 20
)

// commands carries NATS requests to one gateway, and its replies back. Each request is answered once.
type commands struct {
	hub *Hub

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]*pendingCommand
	bytes   int
	queue   []*pb.ConnectResponse // not yet sent, oldest first
	sending bool
	closed  bool
}

type pendingCommand struct {
	request *nats.Msg
	sent    time.Time // at the earliest
	timer   *time.Timer
}

// take passes a request on, and does not block. send is called in order, from another goroutine.
func (c *commands) take(request *nats.Msg, send func(*pb.ConnectResponse) error) {
	if request.Header.Get(ticketHeader) == newTicket {
		_ = request.Respond(fmt.Appendf(nil, "%s %v", c.hub.id, time.Since(c.hub.began).Milliseconds()))
		return
	}
	sent, known := c.date(request)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hub.counts.commands.Add(1)
	switch {
	case !known:
		c.fail(request, "expired", "the ticket is not from the hub that now holds the gateway; the command was not sent")
		return
	case time.Since(sent) >= message.CommandDeadline:
		c.fail(request, "expired", fmt.Sprintf("the command may have waited %v for a stalled hub or NATS, "+
			"which is past its deadline; it was not sent", time.Since(sent).Round(time.Second)))
		return
	case c.closed:
		c.fail(request, "busy", "the gateway has just disconnected; the command was not sent")
		return
	case len(request.Data) > maxCommand:
		c.fail(request, "too_large", fmt.Sprintf("the request is over the limit of %d bytes", maxCommand))
		return
	case max(len(c.pending), len(c.queue)) >= maxPending || c.bytes+len(request.Data) > maxPendingBytes:
		c.fail(request, "busy", "too many commands await the gateway's answer; this one was not sent")
		return
	}
	if c.pending == nil {
		c.pending = map[uint64]*pendingCommand{}
	}
	c.lastID++
	id := c.lastID
	c.bytes += len(request.Data)
	c.pending[id] = &pendingCommand{request, sent, time.AfterFunc(replyTimeout, func() {
		if request := c.takePending(id); request != nil {
			c.fail(request, "outcome_unknown", fmt.Sprintf("the gateway did not answer within %v, "+
				"and may or may not have run the command", replyTimeout))
		}
	})}
	c.queue = append(c.queue, &pb.ConnectResponse{
		ClockMs: c.hub.clock(sent),
		Body:    &pb.ConnectResponse_Command{Command: &pb.Command{Id: id, Request: request.Data}},
	})
	if !c.sending {
		c.sending = true
		c.hub.serving.Go(func() {
			for next := c.next(); next != nil; next = c.next() {
				_ = send(next) // a broken stream ends the session, and close answers
			}
		})
	}
}

// ping returns a command that only asks for an answer, which nobody awaits.
func (c *commands) ping() *pb.ConnectResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	command := &pb.Command{Id: c.lastID, Request: []byte(`{"id":0,"method":"ping"}`)}
	return &pb.ConnectResponse{ClockMs: c.hub.clock(time.Now()), Body: &pb.ConnectResponse_Command{Command: command}}
}

// date returns the earliest moment at which the request can have been sent.
func (c *commands) date(request *nats.Msg) (sent time.Time, known bool) {
	ticket := request.Header.Get(ticketHeader)
	if ticket == "" {
		return c.hub.roundTrips.earliest(), true
	}
	age, ours := strings.CutPrefix(ticket, c.hub.id+" ")
	ms, err := strconv.ParseUint(age, 10, 43) // which fits a Duration
	sent = c.hub.began.Add(time.Duration(ms) * time.Millisecond)
	return sent, ours && err == nil && !sent.After(time.Now())
}

// next returns the oldest queued command that still awaits an answer, or nil to end the sender.
func (c *commands) next() *pb.ConnectResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 {
		next := c.queue[0]
		c.queue = c.queue[1:]
		if c.pending[next.GetCommand().Id] != nil {
			return next
		}
	}
	c.queue = nil
	c.sending = false
	return nil
}

// takePending removes a request from those that await an answer and returns it. It returns nil if it has had one.
func (c *commands) takePending(id uint64) *nats.Msg {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pending[id]
	if p == nil {
		return nil
	}
	p.timer.Stop()
	delete(c.pending, id)
	c.bytes -= len(p.request.Data)
	return p.request
}

func (c *commands) reply(reply *pb.Reply) {
	switch request := c.takePending(reply.Id); {
	case request == nil:
	case !json.Valid(reply.Response):
		c.fail(request, "outcome_unknown", "the gateway's answer is not JSON")
	case int64(len(reply.Response)) > c.hub.fleet.nc.MaxPayload():
		c.fail(request, "too_large", "the command ran, but its answer is over NATS's limit on a message")
	default:
		_ = request.Respond(reply.Response)
	}
}

// close answers what is pending. A command may still be on its way, so its caller is told only once it has lapsed.
func (c *commands) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pending {
		p.timer.Stop()
		c.hub.serving.Go(func() {
			time.Sleep(time.Until(p.sent.Add(message.CommandDeadline)))
			c.fail(p.request, "outcome_unknown", "the gateway disconnected, and may or may not have run the command")
		})
	}
	c.closed = true
	c.pending = nil
}

// fail answers for the gateway, with an error in the form that the gateway would give.
func (c *commands) fail(request *nats.Msg, code, text string) {
	c.hub.counts.commandFailures.Add(1)
	var asked struct{ ID json.RawMessage }
	_ = json.Unmarshal(request.Data, &asked)
	data, _ := json.Marshal(map[string]any{"id": asked.ID, "error": map[string]string{"code": code, "message": text}})
	_ = request.Respond(data)
}
