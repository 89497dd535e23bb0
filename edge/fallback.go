package edge

import (
	"context"
	"fmt"
	"maps"
	"time"

	"tidegate/edge/config"
	"tidegate/edge/trial/fallback"
	"tidegate/internal/link"
)

const uplinkCheckPeriod = 2 * time.Second

// guardUplinks swaps uplinks for their fallbacks, and back.
func (g *Gateway) guardUplinks(ctx context.Context) {
	for link.Sleep(ctx, uplinkCheckPeriod) {
		g.checkUplinks(time.Now())
	}
}

func (g *Gateway) checkUplinks(now time.Time) {
	c := &g.configs
	c.Lock()
	defer c.Unlock()
	if c.closed || c.trial != nil {
		return
	}
	next := g.fallbacks.Check(c.fallbacks, c.store, g.uplinks.surveyed(), now)
	if maps.Equal(next, c.fallbacks) {
		return
	}
	before := c.fallbacks
	c.fallbacks = next
	g.applyUplinks(c.store.Running(), nil)
	c.publishStatus()
	for name, f := range next {
		if before[name] == nil {
			g.reportConfigState(config.Faulty, fmt.Sprintf("%s: %s", fallback.Text(name), f.Reason))
		}
	}
}

// endFallbacks gives the configured settings another try.
func (g *Gateway) endFallbacks() {
	c := &g.configs
	if len(c.fallbacks) == 0 {
		return
	}
	c.fallbacks = nil
	g.applyUplinks(g.config.Load(), nil)
	c.publishStatus()
}
