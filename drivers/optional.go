package drivers

import (
	"context"
	"time"

	"tidegate/internal/message"
)

// These are all the optional interfaces of a Device.

// Asker is a Device that may answer a write with a value.
type Asker interface {
	// Ask is Write, and also returns the answer, which is Absent for a point that has none.
	Ask(ctx context.Context, point string, value message.Value) (message.Value, error)
}

// Scaled is a Device with points whose scale it reads from the equipment.
type Scaled interface {
	// Scale returns, without waiting, the last good value that the named point
	// had when it was read to scale a writable one. It is Absent if there is none.
	Scale(point string) message.Value
}

// BusUse is how much a line that carries one request at a time has been used.
// Its counts never fall while the line stays open.
type BusUse struct {
	Name     string        // the port or address, the same for all devices on the line
	Busy     time.Duration // spent on requests, with their timeouts and pauses, up to now
	Requests int64
	Failures int64 // requests that got no valid answer
}

// OnBus is a Device that shares a line with others.
type OnBus interface {
	// BusUse does not wait for a request in progress, and counts its time so far.
	BusUse() BusUse
}
