// Package drivers is the contract between the gateway and the protocols that
// it speaks to equipment, with the poll scheduler that they share.
//
// A Driver parses a Declaration into an immutable Spec without touching
// hardware. A Spec opens into a Device, which reports through a Feed.
// A Device may also be an Asker, Scaled or OnBus, which the gateway finds by type assertion.
package drivers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Driver is one protocol.
type Driver struct {
	Name string // its key in a device's settings
	// Settings and Point are the structs that Parse decodes, for the JSON Schema.
	Settings, Point any
	// Parse records problems in the declaration's nodes. After one it may return nil.
	Parse func(*Declaration) Spec
	// Check, if set, sees all of this driver's devices together, to find those that clash.
	Check func([]Declared)
	// Range, if set, lets one entry stand for several like devices.
	Range *Range
	// Needs, if set, tells `tidegate doctor` what to examine for a Spec that Parse has returned.
	Needs func(Spec) Needs
	// Scan, if set, serves `tidegate scan`.
	Scan *Scanner
}

// Range is a setting that may hold several ids. The entry then stands for one device for each,
// whose name has the id in place of the key in braces.
type Range struct {
	Key string
	// IDs reads the key's value, which may be absent.
	IDs func(conf.Node) (ids []uint8, isRange bool)
}

// Declaration is what the config says about one device, with its profile merged in.
type Declaration struct {
	Name     string
	At       conf.Node // the device's own entry
	Settings conf.Node // the value of the driver's key
	Points   conf.Node
	Poll     time.Duration // see PollOr
	// PollGiven says that the device or its profile sets Poll, which is otherwise the default.
	PollGiven bool
	Lane      message.Lane
	Memos     Memos
	Home      string // the state_dir, for what Needs examines
	// Neutral is for Parse to set, before it asks for a Meaning.
	Neutral NeutralKeys

	memoKeys []any // of what it has added to Memos
}

// PollOr gives the device a default period of the driver's own, and returns the period that it then has.
// The gateway must know it too, since it decides when a value is too old.
func (d *Declaration) PollOr(usual time.Duration) time.Duration {
	if !d.PollGiven {
		d.Poll = usual
	}
	return d.Poll
}

// Declared is a device that has been parsed.
type Declared struct {
	*Declaration
	Spec Spec
}

// Spec is a device's checked settings.
type Spec interface {
	// Points lists what the device is known to have. more says that its
	// messages may also hold values that were not declared.
	Points() (points []Point, more bool)
	// Open does not wait for hardware and does not fail for lack of it. On a
	// reload the old device's Run has returned, and it is closed only after
	// the new one has been opened, so that what they share stays open.
	Open(*Host, *Feed) Device
}

// Device is equipment in use. Read and Write may be called at any time, from
// any goroutine, whether or not Run is running.
type Device interface {
	// Run reports to the feed until ctx ends.
	Run(ctx context.Context)
	// Read returns one fresh reading, without reporting it to the feed.
	Read(ctx context.Context) (*message.Message, error)
	// Write sets a point that has passed Point.Admit, and admits it again at the
	// scale that it writes with if it has ScaledBy. It checks Expired just
	// before the value goes on the wire, sends it at most once, and never rounds
	// or wraps it silently. Its error says what became of the write by wrapping
	// ErrInvalidValue, ErrRefused or ErrOutcomeUnknown; any other means that
	// nothing was sent.
	Write(ctx context.Context, point string, value message.Value) error
	Close()
}

// Expired is ctx.Err, but also reads the clock: a context learns of its deadline
// from a timer, which is behind after the process has been held up. It is the last
// thing before a write goes out, so it also runs the Check of the write's Terms.
func Expired(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	if check := TermsOf(ctx).Check; check != nil && ctx.Err() == nil {
		return check()
	}
	return ctx.Err()
}

// What can become of a write.
var (
	ErrNotWritable    = errors.New("not writable")
	ErrNotPermitted   = errors.New("not permitted")      // its permissive does not hold, and it was not sent
	ErrInvalidValue   = errors.New("invalid value")      // it does not fit the point, and was not sent
	ErrRefused        = errors.New("the device refused") // it was sent and had no effect
	ErrOutcomeUnknown = errors.New("outcome unknown")    // it was sent and not confirmed
)

// InvalidValue gives the reason why a value does not fit its point as an ErrInvalidValue. It passes nil on.
func InvalidValue(why error) error {
	if why == nil || errors.Is(why, ErrInvalidValue) {
		return why
	}
	return fmt.Errorf("%w: %w", ErrInvalidValue, why)
}
