package latest

import (
	"errors"
	"fmt"
	"math"
	"time"

	"tidegate/internal/message"
)

// Never is the time of an outage that has not happened.
const Never = math.MinInt64

// Sample is the latest value of one point. Its Value is Absent if there has been none.
type Sample struct {
	Value message.Value
	At    int64 // when it reached the gateway, in milliseconds on the monotonic clock
	Unix  int64 // the time of its reading, in Unix milliseconds
	// OwnTime says that the device gave Unix. Ages count from At either way.
	OwnTime  bool
	Unsynced bool // Unix is from a clock that was not set
	// Clipped says that Value is only the start of a long text, which is fit to show and nothing else.
	Clipped bool
}

// Why a sample may not be acted on.
var (
	ErrNoValue = errors.New("there is no value yet")
	ErrOffline = errors.New("the device is offline")
	ErrClipped = errors.New("the text was too long to keep")
)

// MaxAge is how long a value may be acted on, by default, if its device is polled with the given period.
func MaxAge(poll time.Duration) time.Duration { return 3*poll + 10*time.Second }

// Usable returns an error unless s may be acted on. offlineAt is when its device last went offline.
func (s Sample) Usable(now, offlineAt int64, maxAge time.Duration) error {
	switch {
	case s.Value.Kind() == message.Absent:
		return ErrNoValue
	case !s.Value.Good():
		return errors.New(s.Value.Text())
	case s.Clipped:
		return ErrClipped
	case s.At <= offlineAt:
		return ErrOffline
	case s.Age(now) > maxAge:
		return fmt.Errorf("the value is over %v old", maxAge)
	}
	return nil
}

// Age is the time from the sample's arrival to now, which is on the monotonic clock.
func (s Sample) Age(now int64) time.Duration { return time.Duration(now-s.At) * time.Millisecond }
