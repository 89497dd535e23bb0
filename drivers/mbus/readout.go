//go:build !slim

package mbus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers/mbus/telegram"
)

// meter is a primary address, or telegram.Selected and a secondary one.
type meter struct {
	address   byte
	secondary telegram.Identity
}

func bySecondary(pattern telegram.Identity) meter {
	return meter{address: telegram.Selected, secondary: pattern}
}

func (m meter) String() string {
	if m.address == telegram.Selected {
		return "meter " + m.secondary.ID()
	}
	return fmt.Sprint("address ", m.address)
}

// sent reports whether a telegram is from this meter.
func (m meter) sent(t telegram.Telegram) bool {
	if m.address == telegram.Selected {
		return m.secondary.Matches(t.Identity)
	}
	return t.Address == m.address
}

// readout fetches a meter's telegrams in order.
type readout struct {
	*master
	meter     meter
	telegrams []telegram.Telegram
	repeated  bool // a request was sent twice, so a telegram may come twice
}

var errOnlyCopies = errors.New("after a lost reply the meter sent only telegrams like earlier ones, so the rest were not read")

// begin puts the meter at its first telegram. Its Ack also shows that no older reply is still to come.
func (r *readout) begin(ctx context.Context) error {
	reset := telegram.Reset(r.meter.address)
	if r.meter.address != telegram.Selected {
		return r.ask(ctx, reset, nil)
	}
	// Only a selected meter hears the reset, which ends its selection. Not every meter acknowledges that.
	selection := telegram.Select(r.meter.secondary)
	if err := r.ask(ctx, selection, nil); err != nil {
		return err
	}
	if err := r.exchange(ctx, reset, nil); err != nil && !unanswered(err) {
		return err
	}
	return r.ask(ctx, selection, nil)
}

// next adds a telegram, and reports whether there are more.
func (r *readout) next(ctx context.Context) (more bool, _ error) {
	var got telegram.Telegram
	var undecodable, stranger error
	sawCopy := false
	repeatsBefore := r.repeats
	err := r.ask(ctx, telegram.Request(r.meter.address, len(r.telegrams)), func(frame []byte) bool {
		r.repeated = r.repeated || r.repeats > repeatsBefore
		got, undecodable = telegram.Decode(frame)
		anonymous := undecodable != nil && got.Identity == telegram.Identity{}
		switch {
		case anonymous:
			return r.meter.address == telegram.Selected || r.meter.sent(got)
		case !r.meter.sent(got), len(r.telegrams) > 0 && got.Identity != r.telegrams[0].Identity:
			stranger = fmt.Errorf("a reply came from another meter, %s at address %d", got.Identity.ID(), got.Address)
			r.reject(stranger)
			return false
		case undecodable == nil && r.repeated && slices.ContainsFunc(r.telegrams, got.SameLayout):
			sawCopy = true
			return false
		}
		return true
	})
	switch {
	case unanswered(err) && sawCopy:
		r.reject(errOnlyCopies)
		return false, nil
	case errors.Is(err, errSilent) && stranger != nil:
		return false, stranger
	case err != nil:
		return false, err
	case undecodable != nil:
		return false, undecodable
	case len(r.telegrams) > 0 && got.SameLayout(r.telegrams[0]):
		return false, nil // some meters never say that they have finished, and start again
	}
	r.telegrams = append(r.telegrams, got)
	return got.More, nil
}
