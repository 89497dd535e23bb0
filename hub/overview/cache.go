package overview

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"tidegate/hub"
)

const (
	// reuseFor bounds both how old an answer is, and how often all viewers together make the hub read the registry.
	reuseFor    = 2 * time.Second
	readTimeout = 5 * time.Second
)

// Cache shares one reading of the whole fleet among those who ask at about the same time.
// It does nothing while nobody asks.
type Cache struct {
	fleet  *hub.Fleet
	turn   *semaphore.Weighted
	latest *Fleet
}

// NewCache returns an empty Cache.
func NewCache(fleet *hub.Fleet) *Cache { return &Cache{fleet: fleet, turn: semaphore.NewWeighted(1)} }

// Read returns a Fleet that must not be changed. If the registry cannot be read it fails, and gives no older one.
func (c *Cache) Read(ctx context.Context) (*Fleet, error) {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	if c.latest != nil && asked.Sub(c.latest.Taken) < reuseFor {
		return c.latest, nil
	}
	var err error
	c.latest, err = Read(ctx, c.fleet, hub.Selection{})
	return c.latest, err
}
