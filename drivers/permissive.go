package drivers

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Permissive is what must hold before a point is written. The command path enforces it, whatever the driver.
type Permissive struct {
	When      conf.Code       `yaml:"when" doc:"A condition on points of any device, which must hold for a write."`
	Safe      []message.Value `yaml:"safe" doc:"Values that may be written whatever the condition gives."`
	MaxAge    time.Duration   `yaml:"max_age" range:"1ms," doc:"An older input is bad; three of its polls plus 10s if left out."`
	MinOn     time.Duration   `yaml:"min_on" range:"1ms,168h" doc:"The least time from a start to a stop, while the condition holds."`
	MinOff    time.Duration   `yaml:"min_off" range:"1ms,168h" doc:"The least time from a stop to a start."`
	MaxStarts int             `yaml:"max_starts_per_hour" range:"1,3600" doc:"The most starts in any 60 minutes."`
	Stopped   message.Value   `yaml:"stopped" doc:"The value that means off; false or 0 if left out."`
}

// LimitsSwitching reports whether it limits when the point may be switched on or off.
func (p *Permissive) LimitsSwitching() bool {
	return p != nil && (p.MinOn != 0 || p.MinOff != 0 || p.MaxStarts != 0)
}
