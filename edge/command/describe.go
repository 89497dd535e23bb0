package command

import (
	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/message"
)

// Describe is the result of the devices method: every device, with its declared points.
func Describe(all *catalog.Catalog) []Device {
	described := []Device{}
	for _, d := range all.Devices() {
		one := DescribeEntry(d.Entry)
		one.Name = d.Name
		one.State = string(d.Status().State)
		if d.Discovered() {
			one.Entry = d.Entry.Name
		}
		described = append(described, one)
	}
	return described
}

// DescribeEntry describes a device of the config, but for its state.
func DescribeEntry(e *catalog.Entry) Device {
	return describeWith(e, func(*drivers.Point) bool { return true })
}

// Outline describes the devices of the config with only their shared points, which is cheap enough to ask for often.
func Outline(all *catalog.Catalog) []Device {
	var described []Device
	for _, e := range all.Entries() {
		one := describeWith(e, func(p *drivers.Point) bool { return p.Shared })
		one.State = string(e.Feed.Status().State)
		described = append(described, one)
	}
	return described
}

func describeWith(e *catalog.Entry, listed func(*drivers.Point) bool) Device {
	described := Device{Name: e.Name, Profile: e.Profile, Driver: e.Driver, Points: []Point{}}
	for i := range e.Points {
		if p := &e.Points[i]; listed(p) {
			point := Point{Name: p.Name, Unit: p.Unit, Writable: p.Writable, Shared: p.Shared, Min: p.Min, Max: p.Max}
			point.Text = p.Writable && p.Kind == drivers.Text && p.Names == nil
			described.Points = append(described.Points, point)
		}
	}
	return described
}

// Device describes a device in the result of `devices`.
type Device struct {
	Name    string  `json:"name"`
	Profile string  `json:"profile,omitempty"`
	Driver  string  `json:"driver"`
	Entry   string  `json:"entry,omitempty"` // the one that discovered it
	State   string  `json:"state"`
	Points  []Point `json:"points"`
}

// Point describes a point in the result of `devices`.
type Point struct {
	Name     string        `json:"name"`
	Unit     string        `json:"unit,omitempty"`
	Writable bool          `json:"writable,omitempty"`
	Shared   bool          `json:"shared,omitempty"`
	Text     bool          `json:"text,omitempty"` // it is writable, and the config says that it takes text
	Min      message.Value `json:"min,omitzero"`
	Max      message.Value `json:"max,omitzero"`
}
