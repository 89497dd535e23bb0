package httpdevice

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

const valuePlace = "{value}"

// command is how a point is written. What it renders goes in the path if that has a place for it, and otherwise in the body.
type command struct {
	payload.Command
	path   string
	method string
	inPath bool
	reply  payload.Pattern
	answer *payload.Answer // nil if the caller is not given one
}

// parseCommand returns nil if the point cannot be written.
func parseCommand(n conf.Node, p *pointSettings, selector *payload.Selector, dialect payload.Dialect) *command {
	hasText := p.Command != "" || p.Commands != nil
	if !p.Writable {
		if hasText || p.Write != "" || p.Method != "" || p.Reply.Regexp() != nil || p.Answer != nil {
			n.Errorf("`write`, `method`, `command`, `commands`, `reply` and `answer` need `writable: true`")
		}
		return nil
	}
	if p.Write == "" {
		n.Errorf("a writable point needs `write`, the path that a write is sent to")
		return nil
	}
	c := &command{
		Command: payload.Command{Selector: selector, Allow: p.Allow},
		path:    p.Write,
		method:  cmp.Or(p.Method, http.MethodPost),
		inPath:  strings.Contains(p.Write, valuePlace),
		reply:   p.Reply,
	}
	if c.inPath {
		c.method = cmp.Or(p.Method, http.MethodGet)
	}
	if p.Answer != nil {
		c.answer = p.Answer.Answer(n.Get("answer"), dialect)
	}
	sample := fillPath(p.Write, "0")
	if payload.HasPlaceholder(sample) || strings.Contains(sample, "#") {
		n.Get("write").Errorf("`write` takes only {value} and {id}, and no #; a layout such as {value:.1f} goes in `command`")
	}
	if c.method == http.MethodGet && !c.inPath {
		if hasText {
			n.Errorf("a GET has no body, so `write` needs {value} where the command is to go")
		}
		p.Command = "-" // with no place for a value, only true can be written
	}
	if strings.Contains(string(p.Command), "=") && !startsAsJSON([]byte(p.Command)) && !c.inPath {
		c.Marks = [][]byte{[]byte("&")} // text must not add a field to a form
	}
	payload.Declare(&c.Command, n, p.Command, p.Commands)
	p.ReadsAs = c.ReadsAs
	return c
}

func (c *command) usesAnswer() bool { return c.answer != nil || c.reply.Regexp() != nil }

func fillPath(path, value string) string {
	return strings.NewReplacer(valuePlace, link.Escape(value), payload.RequestIDPlace, payload.NewRequestID()).Replace(path)
}

func (d *device) writeRequest(c *command, text []byte) (*request, error) {
	if c.inPath && strings.Trim(string(text), ".") == "" {
		return nil, fmt.Errorf("%w: %q would lead to another path", drivers.ErrInvalidValue, text)
	}
	target, err := d.resolve(fillPath(c.path, string(text)))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", drivers.ErrInvalidValue, err)
	}
	r := &request{method: c.method, url: target, isWrite: true, usesAnswer: c.usesAnswer()}
	if !c.inPath && c.method != http.MethodGet {
		r.body = text
	}
	return r, nil
}

func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	_, err := d.Ask(ctx, point, value)
	return err
}

// Ask implements drivers.Asker.
func (d *device) Ask(ctx context.Context, point string, value message.Value) (message.Value, error) {
	c := d.commands[point]
	answer, err := d.write(ctx, c, value)
	if err != nil || c.answer == nil {
		return message.Value{}, err
	}
	if answer.EndedByClose {
		if err := d.checkWhole(answer); err != nil {
			return message.Value{}, fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
		}
	}
	return c.answer.Read(answer.Body)
}

// write returns the answer to a write that has succeeded.
func (d *device) write(ctx context.Context, c *command, value message.Value) (*link.Answer, error) {
	text, err := c.Render(value)
	if err != nil {
		return nil, err
	}
	r, err := d.writeRequest(c, text)
	if err != nil {
		return nil, err
	}
	if err := d.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer d.endTurn()
	if d.trace != nil {
		drivers.Tracef(d.trace, "write %+q", text)
	}
	if err := drivers.Expired(ctx); err != nil {
		return nil, plainly(err)
	}
	r.deadline = time.Now().Add(d.Timeout)
	answer, err := d.exchange(ctx, r)
	if !r.sent && ctx.Err() != nil {
		return nil, plainly(ctx.Err())
	}
	if !r.sent {
		return nil, fmt.Errorf("the write was not sent: %w", err)
	}
	return answer, c.outcome(answer, err)
}

// outcome says what became of a write that was sent. A redirect or a server's error may come after the device has acted.
func (c *command) outcome(answer *link.Answer, err error) error {
	switch {
	case answer != nil && answer.Code/100 == 4:
		return fmt.Errorf("%w: %w", drivers.ErrRefused, err)
	case answer == nil || answer.Code/100 != 2:
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	case c.usesAnswer() && err != nil:
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	case c.reply.Regexp() == nil && isPasswordForm(answer.Body):
		return fmt.Errorf("%w: the device answered with a page that asks for a password", drivers.ErrOutcomeUnknown)
	case c.reply.Regexp() != nil && !c.reply.Matches(answer.Body):
		return fmt.Errorf("%w: the answer %.60q does not match `reply`", drivers.ErrOutcomeUnknown, hidden(answer.Body))
	}
	return nil
}

func isPasswordForm(body []byte) bool {
	page := strings.ToLower(string(body))
	return strings.Contains(page, `type="password"`) || strings.Contains(page, `type='password'`)
}
