//go:build !slim

package mbus

import (
	"context"
	"errors"
	"time"

	"tidegate/drivers/mbus/telegram"
	"tidegate/internal/hint"
)

var (
	errSilent = hint.New("no reply",
		"check the address, `baud` and the wiring. A battery meter may also have used up its reads for the day")
	errGarbled = hint.New("a damaged reply",
		"two meters may share the address, so try `secondary`. Otherwise check `baud` and the wiring")
)

// unanswered reports whether a request is worth repeating.
func unanswered(err error) bool { return errors.Is(err, errSilent) || errors.Is(err, errGarbled) }

// master makes requests on a bus that is being held.
type master struct {
	bus      *bus
	timeout  time.Duration
	retries  int
	progress func()
	reject   func(error)
	repeats  int // counts the requests that were sent again
}

// accept says whether a reply is the one that is awaited. A nil accept stands for awaiting an Ack.
type accept func(frame []byte) bool

// ask sends a request until it is answered, or the retries are used up.
func (m *master) ask(ctx context.Context, request []byte, wanted accept) error {
	err := m.exchange(ctx, request, wanted)
	for try := 0; try < m.retries && unanswered(err); try++ {
		m.repeats++
		if again := m.exchange(ctx, request, wanted); !errors.Is(again, errSilent) {
			err = again
		}
	}
	return err
}

// exchange sends a request once.
func (m *master) exchange(ctx context.Context, request []byte, wanted accept) error {
	if err := m.drain(ctx); err != nil {
		return err
	}
	if err := m.bus.send(request); err != nil {
		return err
	}
	// A converter may pass a reply on only once it has all of it.
	onWire := len(request) + 1
	if wanted != nil {
		onWire = len(request) + telegram.LongestFrame
	}
	deadline := time.Now().Add(m.timeout + time.Duration(onWire)*m.bus.line.CharTime())
	err := m.await(ctx, deadline, wanted)
	m.bus.use.Count(err == nil)
	if ctx.Err() != nil && err != nil {
		m.bus.owedUntil = deadline
	}
	if errors.Is(err, errGarbled) {
		m.reject(err)
	}
	return err
}

// drain drops input until the line is quiet. It gives up on a line that never is, and the request then fails as garbled.
func (m *master) drain(ctx context.Context) error {
	var dropped []byte
	defer func() { m.bus.show("dropped", dropped) }()
	char := m.bus.line.CharTime()
	quietAt := time.Now().Add(max(time.Until(m.bus.owedUntil), char))
	latest := quietAt.Add(m.timeout + telegram.LongestFrame*char)
	for ctx.Err() == nil {
		m.progress()
		data, err := m.bus.receive(time.Until(quietAt))
		if err != nil {
			return err
		}
		if len(data) > 0 {
			dropped = append(dropped, data[:min(len(data), 2*telegram.LongestFrame-len(dropped))]...)
			quietAt = time.Now().Add(max(time.Until(quietAt), 10*char))
		}
		if now := time.Now(); !now.Before(quietAt) || now.After(latest) {
			return nil
		}
	}
	return ctx.Err()
}

// await passes over echoes, and over replies to earlier requests.
func (m *master) await(ctx context.Context, deadline time.Time, wanted accept) error {
	const mostInput = 8 * telegram.LongestFrame
	var input []byte
	defer func() { m.bus.show("<", input) }()
	read := 0
	noisy := false
	for ctx.Err() == nil {
		kind, size := telegram.Next(input[read:])
		frame := input[read : read+size]
		read += size
		switch kind {
		case telegram.Noise:
			noisy = true
		case telegram.Acknowledged:
			// Noise holds such bytes too, so among it only a last one counts.
			if wanted == nil && (!noisy || read == len(input)) {
				return nil
			}
		case telegram.Reply:
			if wanted != nil && wanted(frame) {
				return nil
			}
		case telegram.Echo:
		case telegram.Incomplete:
			if !time.Now().Before(deadline) || len(input) > mostInput {
				return failure(noisy || read < len(input))
			}
			m.progress()
			data, err := m.bus.receive(time.Until(deadline))
			if err != nil {
				return err
			}
			input = append(input, data...)
		}
	}
	return ctx.Err()
}

func failure(garbled bool) error {
	if garbled {
		return errGarbled
	}
	return errSilent
}
