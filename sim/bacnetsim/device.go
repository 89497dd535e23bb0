package bacnetsim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"tidegate/drivers/bacnet/wire"
)

// Multiple is what a device does with ReadPropertyMultiple.
type Multiple int

// The ways.
const (
	Serves       Multiple = iota
	Rejects               // as a service that it does not know
	Ignores               // with no reply
	AllOrNothing          // it refuses a whole request for one property that it lacks
)

// Options are a device's address and its limits.
type Options struct {
	Instance    uint32
	wire.Remote     // zero for the device at the node's own address
	MaxAPDU     int // 1476 if 0
	Buffer      int // the longest reply that it can really make, if that is less than it claims
	Segments    bool
	Multiple    Multiple
	// MaxSubscriptions is the size of its table. With 0 it does not know the service.
	MaxSubscriptions int
}

// Value is an encoded value.
type Value []byte

// Real encodes a number as analog objects hold it.
func Real(x float32) Value {
	return wire.Element{Tag: wire.Real, Content: binary.BigEndian.AppendUint32(nil, math.Float32bits(x))}.Append(nil)
}

// Unsigned encodes a number as multi-state objects hold it.
func Unsigned(n uint32) Value { return wire.AppendNumber(nil, wire.Unsigned, n) }

// Enumerated encodes a number as binary objects hold it.
func Enumerated(n uint32) Value { return wire.AppendNumber(nil, wire.Enumerated, n) }

// Text encodes text.
func Text(s string) Value {
	return wire.Element{Tag: wire.CharacterString, Content: append([]byte{wire.UTF8}, s...)}.Append(nil)
}

func null() Value { return wire.Element{Tag: wire.Null}.Append(nil) }

func flagsValue(flags wire.Flags) Value {
	return wire.Element{Tag: wire.BitString, Content: []byte{4, byte(flags)}}.Append(nil)
}

// Device is a simulated device. Its methods take objects as text, such as "analog-input:1", and panic at a mistake in that.
type Device struct {
	Options
	node *Node // its lock guards the rest

	objects       map[wire.Object]object
	silent        bool
	requests      map[byte]int
	searches      int
	writes        []string
	subscriptions []subscription
	segments      map[netip.AddrPort][]wire.APDU // of the answer that each client is being sent
}

// object holds the elements of each property. For one with priorities, PresentValue is the default.
type object map[wire.Property][]Value

const priorities = 16

// Add puts a device at the node, in place of any that has the same address.
func (n *Node) Add(options Options) *Device {
	options.MaxAPDU = cmp.Or(options.MaxAPDU, wire.MaxAPDU)
	d := &Device{Options: options, node: n, requests: map[byte]int{}, segments: map[netip.AddrPort][]wire.APDU{}}
	id := wire.AppendObject(nil, wire.ObjectIdentifier, d.id())
	d.objects = map[wire.Object]object{d.id(): {
		wire.ObjectID:      {id},
		wire.ObjectList:    {id},
		wire.ObjectName:    {Text(fmt.Sprint("Device ", d.Instance))},
		wire.VendorName:    {Text("Tidegate")},
		wire.ModelName:     {Text("Simulator")},
		wire.MaxAPDULength: {Unsigned(uint32(d.MaxAPDU))},
	}}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.devices = slices.DeleteFunc(n.devices, func(old *Device) bool { return old.Remote == d.Remote })
	n.devices = append(n.devices, d)
	return d
}

func (d *Device) id() wire.Object { return wire.NewObject(wire.Device, d.Instance) }

func (d *Device) lock() (unlock func()) {
	d.node.mu.Lock()
	return d.node.mu.Unlock
}

// Set gives an object its present value, and notifies subscribers. Outputs get priorities, and this value as their default.
func (d *Device) Set(name string, v Value) { d.SetProperty(name, wire.PresentValue, v) }

// SetFlags sets an object's status flags.
func (d *Device) SetFlags(name string, flags wire.Flags) {
	d.SetProperty(name, wire.StatusFlags, flagsValue(flags))
}

// SetProperty gives a property its value, or an array its elements. With none it removes the property.
// It makes the object if need be.
func (d *Device) SetProperty(name string, property wire.Property, elements ...Value) {
	var id wire.Object
	if err := id.UnmarshalText([]byte(name)); err != nil {
		panic(err)
	}
	defer d.lock()()
	if d.objects[id] == nil {
		d.addObject(id)
	}
	d.objects[id][property] = elements
	d.notifyAll(id)
}

func (d *Device) addObject(id wire.Object) {
	o := object{wire.ObjectName: {Text(id.String())}, wire.StatusFlags: {flagsValue(0)}}
	if t := id.Type(); t == wire.AnalogOutput || t == wire.BinaryOutput || t == wire.MultiStateOutput {
		o[wire.PriorityArray] = slices.Repeat([]Value{null()}, priorities)
	}
	d.objects[id] = o
	self := d.objects[d.id()]
	self[wire.ObjectList] = append(self[wire.ObjectList], wire.AppendObject(nil, wire.ObjectIdentifier, id))
}

// SetSilent makes the device drop all that it is sent, or answer again.
func (d *Device) SetSilent(silent bool) {
	defer d.lock()()
	d.silent = silent
}

// Restart makes the device forget its subscriptions.
func (d *Device) Restart() {
	defer d.lock()()
	d.subscriptions = nil
}

// Requests counts the requests for a confirmed service that have reached the device, even a silent one.
func (d *Device) Requests(service byte) int {
	defer d.lock()()
	return d.requests[service]
}

// Searches counts the Who-Is requests that meant the device.
func (d *Device) Searches() int {
	defer d.lock()()
	return d.searches
}

// Writes lists the writes that were carried out, each as "analog-output:1 present-value = 21.5 @8".
func (d *Device) Writes() []string {
	defer d.lock()()
	return slices.Clone(d.writes)
}

// get reads a property.
func (d *Device) get(ref wire.Ref) (Value, error) {
	o := d.objects[ref.Object]
	elements := o[ref.Property]
	isArray := wire.Ref{Property: ref.Property}.IsList()
	switch {
	case o == nil:
		return nil, wire.ErrUnknownObject
	case elements == nil:
		return nil, wire.ErrUnknownProperty
	case ref.Indexed && (!isArray || int(ref.Index) > len(elements)):
		return nil, errInvalidIndex
	case ref.Indexed && ref.Index == 0:
		return Unsigned(uint32(len(elements))), nil
	case ref.Indexed:
		return elements[ref.Index-1], nil
	}
	if ref.Property == wire.PresentValue {
		for _, commanded := range o[wire.PriorityArray] {
			if !slices.Equal(commanded, null()) {
				return commanded, nil
			}
		}
	}
	return slices.Concat(elements...), nil
}

// put writes a property. Inputs refuse that.
func (d *Device) put(ref wire.Ref, v Value, priority uint32) error {
	present, err := d.get(ref)
	if err != nil {
		return err
	}
	o := d.objects[ref.Object]
	isCommand := ref.Property == wire.PresentValue && o[wire.PriorityArray] != nil
	tag := wire.NewReader(v).Next().Tag
	switch t := ref.Object.Type(); {
	case ref.Indexed, t == wire.AnalogInput, t == wire.BinaryInput, t == wire.MultiStateInput:
		return errWriteDenied
	case tag != wire.NewReader(present).Next().Tag && (tag != wire.Null || !isCommand):
		return errInvalidType
	case isCommand:
		o[wire.PriorityArray][cmp.Or(priority, priorities)-1] = v
	default:
		o[ref.Property] = []Value{v}
	}
	d.writes = append(d.writes, fmt.Sprintf("%v = %s @%d", ref, wire.Decode(v, false).AppendJSON(nil), priority))
	return nil
}
