package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

// gathering is how long Read waits for a device's other topics, after the first.
const gathering = 250 * time.Millisecond

// Read returns what has come within offline_after, or a minute, and otherwise waits for the next message.
func (d *device) Read(ctx context.Context) (*message.Message, error) {
	if d.schema == nil && d.Topic == nil {
		return nil, errors.New("the device has no points that can be read")
	}
	_, err := d.broker.connection(ctx)
	for err == nil {
		d.mu.Lock()
		m, arrival := d.merged(cmp.Or(d.OfflineAfter, time.Minute))
		err = d.failure
		d.mu.Unlock()
		if m != nil || err != nil {
			return m, err
		}
		select {
		case <-arrival:
			link.Sleep(ctx, gathering)
		case <-ctx.Done():
			err = d.nothingCame()
		}
	}
	return nil, err
}

func (d *device) nothingCame() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.passedOver != nil {
		return fmt.Errorf("no reading came in time; %w", d.passedOver)
	}
	return cmp.Or(d.failure, fmt.Errorf("nothing was published in time on %s", d.subscriptions[len(d.subscriptions)-1].topic))
}
