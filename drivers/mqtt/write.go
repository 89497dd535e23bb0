package mqtt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

// command is how a point is written.
type command struct {
	payload.Command
	topic    topic
	filter   string // topic, with + for each placeholder
	retain   bool
	response topic // nil if no reply is awaited
	answer   *payload.Answer
}

func (f *profile) addCommand(n conf.Node, p *pointSettings, selector *payload.Selector, dialect payload.Dialect) {
	if !p.Writable {
		if p.Publish != nil || p.Command != "" || p.Commands != nil || p.Retain || p.Response != nil || p.Answer != nil {
			n.Errorf("`publish`, `command`, `commands`, `retain`, `response` and `answer` need `writable: true`")
		}
		return
	}
	if p.Publish == nil || !p.Publish.namesOneTopic() {
		n.Errorf("a writable point needs `publish`, a topic with no wildcard and no {point}")
		return
	}
	c := &command{
		Command:  payload.Command{Selector: selector, Allow: p.Allow},
		topic:    p.Publish,
		filter:   p.Publish.filter().String(),
		retain:   p.Retain,
		response: p.Response,
		answer:   p.Answer.Answer(n.Get("answer"), dialect),
	}
	payload.Declare(&c.Command, n, p.Command, p.Commands)
	f.commands[p.Name] = c
	p.ReadsAs = c.ReadsAs
	if p.Retain && p.Publish.has(idLevel) {
		n.Get("retain").Errorf("with {id} in `publish`, the broker would retain every write and repeat them all")
	}
	switch {
	case p.Response == nil && p.Answer != nil:
		n.Get("answer").Errorf("`answer` needs `response`, the topic that the device replies on")
	case p.Response == nil:
	case !p.Response.namesOneTopic() || !p.Response.has(idLevel) || !p.Publish.has(idLevel):
		n.Get("response").Errorf("`response` has no wildcard, and both it and `publish` need an {id} level, " +
			"which tells the reply from that to another write")
	case p.Response.has(deviceLevel) && p.Response.count(deviceLevel) != p.Publish.count(deviceLevel):
		n.Get("response").Errorf("`response` needs as many {device} levels as `publish`, or none")
	default:
		f.responses = append(f.responses, p.Response)
	}
}

// checkPublish sees to it that a write reaches one device, and no other.
func (s *spec) checkPublish(point conf.Node, to topic) {
	at := point.Get("publish")
	levels := to.count(deviceLevel)
	differs := func(sub subscription) bool {
		return sub.topic.has(deviceLevel) && sub.topic.count(deviceLevel) != levels
	}
	switch {
	case !s.many && levels > 0:
		at.Errorf("{device} in `publish` needs an entry that stands for many devices")
	case s.many && levels == 0:
		at.Errorf("an entry that stands for many devices cannot be written without a {device} level in `publish`")
	case s.many && slices.ContainsFunc(s.subscriptions, differs):
		at.Errorf("`publish` needs as many {device} levels as the topics that are read")
	case s.many && point.Get("shared").Present():
		point.Get("shared").Errorf("`shared` is for a device with an entry of its own")
	}
}

// Write succeeds when the broker has the message, which says nothing of the device unless the point has a `response`.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	_, err := d.Ask(ctx, point, value)
	return err
}

// Ask implements drivers.Asker.
func (d *device) Ask(ctx context.Context, point string, value message.Value) (message.Value, error) {
	if d.many {
		return message.Value{}, fmt.Errorf("%w: %q stands for many devices; name one of them, as in %s/ID",
			drivers.ErrNotWritable, d.name, d.name)
	}
	return d.ask(ctx, "", point, value)
}

func (d *device) ask(ctx context.Context, id, point string, value message.Value) (message.Value, error) {
	c := d.commands[point]
	requestID := payload.NewRequestID()
	to, err := c.topic.with(idLevel, requestID).forDevice(id)
	if err != nil {
		return message.Value{}, fmt.Errorf("%w: %w", drivers.ErrNotWritable, err)
	}
	data, err := c.Render(value)
	if err != nil {
		return message.Value{}, err
	}
	publication := mqttconn.Publication{Topic: to.String(), Payload: data, Retain: c.retain}
	if c.response == nil {
		return message.Value{}, d.publish(ctx, publication)
	}
	from, err := c.response.with(idLevel, requestID).forDevice(id)
	if err != nil {
		return message.Value{}, fmt.Errorf("%w: %w", drivers.ErrNotWritable, err)
	}
	reply := make(chan []byte, 1)
	d.awaited.Store(from.String(), reply)
	defer d.awaited.Delete(from.String())
	if err := d.publish(ctx, publication); err != nil {
		return message.Value{}, err
	}
	select {
	case body := <-reply:
		return c.answer.Read(body)
	case <-ctx.Done():
		return message.Value{}, fmt.Errorf("%w: no reply came on %s", drivers.ErrOutcomeUnknown, from)
	}
}

// takeReply reports whether a write was waiting for the message.
func (d *device) takeReply(in mqttconn.Incoming) bool {
	if len(d.responses) == 0 || in.Retained || in.TooLarge {
		return false
	}
	reply, found := d.awaited.LoadAndDelete(in.Topic)
	if found {
		d.traceIncoming(in)
		reply.(chan []byte) <- bytes.Clone(in.Payload)
	}
	return found
}

func (d *device) publish(ctx context.Context, p mqttconn.Publication) error {
	conn, err := d.broker.connection(ctx)
	if err != nil {
		return err
	}
	if err := drivers.Expired(ctx); err != nil {
		return err
	}
	if err := conn.Err(); err != nil {
		return err
	}
	if d.trace != nil {
		// Afterwards, since a trace may block until past the deadline.
		defer drivers.Tracef(d.trace, "> %+q %+q", p.Topic, p.Payload)
	}
	err = conn.PublishWait(ctx, p)
	if _, refused := errors.AsType[*mqttconn.Refusal](err); refused {
		return fmt.Errorf("%w: %w", drivers.ErrRefused, err)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	}
	return nil
}
