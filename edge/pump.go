package edge

import (
	"context"
	"fmt"
	"sync"
	"time"

	"tidegate/internal/message"
	"tidegate/rules"
)

// lossPeriod is the least time between reports of a full queue.
const lossPeriod = 10 * time.Second

// pump moves messages from the queue to the rules until ctx ends and the queue is empty.
func (g *Gateway) pump(ctx context.Context) {
	// However long the queue is, the rules then empty it by their deadline.
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		<-ctx.Done()
		g.rules.BeginStop()
	})
	next := g.queue.Next
	var reported time.Time
	var report <-chan time.Time // set while a loss waits for its report
	for stopping := false; !stopping; {
		select {
		case <-g.queue.Ready():
		case <-report:
		case <-ctx.Done():
			stopping = true
		}
		for more := true; more; {
			now := time.Now()
			g.pumpBegan.Store(&now)
			more = g.rules.Serve(next)
			if !g.queue.HasLoss() {
				continue
			}
			if wait := lossPeriod - now.Sub(reported); wait <= 0 {
				g.reportLosses()
				reported = now
				report = nil
			} else if report == nil {
				report = time.After(wait)
			}
		}
		g.pumpBegan.Store(nil)
	}
}

func (g *Gateway) reportLosses() {
	for _, lane := range message.Lanes {
		if loss := g.queue.TakeLoss(lane); loss.Count > 0 {
			g.log.Warn("the queue was full and dropped the oldest messages of its busiest devices", "lane", lane, "count",
				loss.Count)
			g.emit([]*message.Message{loss.Event("queue_full", lane)})
		}
	}
}

// drain buffers what was queued after the rules had stopped, and reports the last losses.
func (g *Gateway) drain() {
	var batch []*message.Message
	for m := g.queue.Next(); m != nil; m = g.queue.Next() {
		// What the cloud has set is for the rules alone.
		if m.Schema.Type == rules.SharedAttributes {
			m.Settle()
		} else {
			batch = append(batch, m)
		}
	}
	if len(batch) > 0 {
		g.emit(batch)
	}
	g.reportLosses()
}

// Stuck returns an error if the pipeline has been at one piece of work for
// longer than limit. The cloud has no part in it.
func (g *Gateway) Stuck(limit time.Duration) error {
	if began := g.pumpBegan.Load(); began != nil && time.Since(*began) > limit {
		return fmt.Errorf("the rules and buffer have taken no message for %v", time.Since(*began).Round(time.Second))
	}
	for _, d := range g.devices.list() {
		if busy := d.feed.Busy(); busy > limit {
			return fmt.Errorf("a poll of device %q has been running for %v", d.Name, busy.Round(time.Second))
		}
	}
	return nil
}

// stuckLimit is how long one piece of work may take before the pipeline counts as stuck.
const stuckLimit = 2 * time.Minute
