package drivers

import (
	"fmt"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
)

// Point is what every driver's points have in common. Embed it in their settings.
type Point struct {
	Name       string
	Unit       string        `yaml:"unit" doc:"Unit of measure, for display."`
	Writable   bool          `yaml:"writable" doc:"Lets commands and rules set the point."`
	Min        message.Value `yaml:"min,number" doc:"Lowest value that may be written."`
	Max        message.Value `yaml:"max,number" doc:"Highest value that may be written."`
	Permissive *Permissive   `yaml:"permissive" doc:"What must hold before the point may be written."`
	// Shared is here because it is a key of every driver's points. No driver reads it: it is for the uplinks.
	Shared bool `yaml:"shared" doc:"Sets a writable point from the ThingsBoard shared attribute of the same name."`
	Held   bool // the gateway itself holds its value
	// Unpolled says that the point is in none of its device's regular readings.
	Unpolled bool
	// Amount says that each reading gives what was counted since the one before.
	Amount bool
	// Call says that each write does something anew, and sets no value.
	Call bool
	// Commanded says that the device chooses among several writers, so a reading does not show whether our write holds.
	Commanded bool
	Kind      Kind // may be empty
	// Period, if set, is the time between readings of this point, in place of that of its device.
	Period time.Duration
	// Names, if set, are the texts of the point's enum.
	Names   []string
	ReadsAs ReadsAs // may be nil
	// ScaledBy, if set, names the point whose value scales this one. ReadsAt then
	// gives its ReadsAs for such a value, and its device is a Scaled.
	ScaledBy string
	ReadsAt  func(scale message.Value) ReadsAs
	// Releases, if set, is the Commanded point whose value a write to this one withdraws. That can set it to anything.
	Releases *Point
}

// Unavailable is the value, once, of an optional point that the device has stopped giving.
// It tells rules and the cloud that the last value does not hold. It is no sign of a fault.
var Unavailable = message.BadValue("not available")

// ReadsAs gives what a point reads once v has been written to it, such as an
// enum's name for its number, or why it cannot hold v. For a number, held is
// what goes on the wire, in the point's units; a reading may be rounded further.
type ReadsAs func(v message.Value) (read, held message.Value, _ error)

// AtScale returns p as it is while the point that scales it has a value, if that is a number.
func (p *Point) AtScale(scale message.Value) *Point {
	if p.ReadsAt == nil || !scale.IsNumber() {
		return p
	}
	scaled := *p
	scaled.ReadsAs = p.ReadsAt(scale)
	return &scaled
}

// Declare names p after its entry, and checks the settings decoded from it.
func (p *Point) Declare(e conf.Entry) {
	e.CheckName("point")
	p.Name = e.Name
	switch {
	case p.Min.Good() && !p.Min.IsNumber(), p.Max.Good() && !p.Max.IsNumber():
		e.Value.Errorf("`min` and `max` must be numbers")
	case p.Min.Float() > p.Max.Float():
		e.Value.Errorf("`min` is above `max`")
	case !p.Writable && (p.Min.Good() || p.Max.Good() || p.Shared):
		e.Value.Errorf("`min`, `max` and `shared` are about writing, and need `writable: true`")
	case p.Writable && p.Permissive == nil && e.Value.Get("permissive").Blank():
		e.Value.Get("permissive").Errorf("`permissive` has nothing in it; check the indentation, or leave the key out")
	}
}

// Admit returns an error unless the config allows v to be written to p.
func (p *Point) Admit(v message.Value) error {
	switch limited := p.Min.Good() || p.Max.Good(); {
	case !p.Writable:
		return fmt.Errorf("%w: point %q is not declared `writable: true`", ErrNotWritable, p.Name)
	case !v.Good():
		return fmt.Errorf("%w: there is no value to write", ErrInvalidValue)
	case limited && !v.IsNumber():
		return fmt.Errorf("%w: point %q takes a number", ErrInvalidValue, p.Name)
	case !limited:
		return nil
	}
	if bound := p.exceeded(v); bound != "" {
		return fmt.Errorf("%w: %v is %s", ErrInvalidValue, v, bound)
	}
	if p.ReadsAs == nil {
		return nil
	}
	if _, held, err := p.ReadsAs(v); err == nil {
		return p.AdmitHeld(v, held)
	}
	return nil
}

// AdmitHeld returns an error if the number that goes on the wire for v lies past a limit, as it may with `round`.
// It is for a driver that learns a point's type only when it writes.
func (p *Point) AdmitHeld(v, held message.Value) error {
	if !held.IsNumber() {
		return nil
	}
	if bound := p.exceeded(held); bound != "" {
		return fmt.Errorf("%w: %v rounds to %v, which is %s", ErrInvalidValue, v, held, bound)
	}
	return nil
}

// exceeded describes the bound that a number lies past, or is empty.
func (p *Point) exceeded(v message.Value) string {
	switch {
	case p.Min.Good() && exact.Compare(v, p.Min) < 0:
		return fmt.Sprintf("below the minimum of %v", p.Min)
	case p.Max.Good() && exact.Compare(v, p.Max) > 0:
		return fmt.Sprintf("above the maximum of %v", p.Max)
	}
	return ""
}

// Try returns what p would read after a write of v, or why that write would be refused. It touches no device.
func (p *Point) Try(v message.Value) (message.Value, error) {
	if err := p.Admit(v); err != nil || p.ReadsAs == nil {
		return v, err
	}
	read, _, err := p.ReadsAs(v)
	return read, err
}

// Schema is the telemetry schema with one value for each point.
func Schema(points []Point) *message.Schema {
	names := make([]string, len(points))
	for i := range points {
		names[i] = points[i].Name
	}
	return message.NewSchema(message.Telemetry, names...)
}
