package edge

import (
	"time"

	"tidegate/edge/survey"
	"tidegate/internal/message"
)

// stuckLimit is how long one piece of work may take before the pipeline counts as stuck.
const stuckLimit = 2 * time.Minute

// showBuffered is called, from any goroutine, with messages that have just been buffered.
func (g *Gateway) showBuffered(batch []*message.Message) {
	g.buffered.Add(int64(len(batch)))
	g.tails.Send(batch)
	g.services.Buffered(batch)
}

func (g *Gateway) openSurveyor() {
	g.surveyor = &survey.Surveyor{
		Catalog:  &g.catalog,
		Queue:    g.queue,
		Rules:    g.rules,
		Buffer:   g.buffer,
		Driver:   g.devices.driver,
		Program:  g.program,
		Uplinks:  g.uplinks.surveyed,
		Buffered: g.buffered.Load,
	}
}
