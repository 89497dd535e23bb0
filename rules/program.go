package rules

import (
	"slices"
	"strings"

	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// Program is a compiled `rules` section. It is immutable.
// It knows a device by its place, which is its index in Site.Devices.
type Program struct {
	site      Site
	nodes     []*compiledNode // in file order
	kinds     []Kind
	kindNames []string
	// places gives each device's index in site.Devices. All other devices share the index after the last.
	places map[string]int
	roots  []*compiledNode // by place

	outputs outputs

	answerers []*compiledNode       // the rpc nodes
	held      map[string]HeldValues // by device
	commands  map[pointKey]string   // as in Write
	wanted    map[string]bool       // the values that a lookup or a write may ask for
}

// place returns a device's index. One named PARENT/id counts as its parent.
func (p *Program) place(device string) int {
	for {
		if i, ok := p.places[device]; ok {
			return i
		}
		slash := strings.LastIndexByte(device, '/')
		if slash < 0 {
			return len(p.site.Devices)
		}
		device = device[:slash]
	}
}

// Device returns what the config declares of a device.
func (p *Program) Device(name string) (Device, bool) {
	if i := p.place(name); i < len(p.site.Devices) {
		return p.site.Devices[i], true
	}
	return Device{}, false
}

// Declares reports whether the config has an entry of just this name.
func (p *Program) Declares(device string) bool {
	_, declared := p.places[device]
	return declared
}

func (p *Program) identities() map[string]bool {
	identities := map[string]bool{}
	for _, n := range p.nodes {
		identities[n.identity] = true
	}
	return identities
}

func (p *Program) kind(name string) Kind {
	if i := slices.Index(p.kindNames, name); i >= 0 {
		return p.kinds[i]
	}
	return Kind{}
}

// compiledNode is a compiled node. It is immutable once Compile has returned.
type compiledNode struct {
	id       string
	chain    string
	kind     string
	summary  string
	identity string // equal across configs if the node may keep its state
	index    int    // in Program.nodes
	rank     int    // above that of every node that leads here

	step      Step
	selection []string // its `for`
	selected  set      // the places that selection names
	applied   set      // the places whose messages it may see
	certain   set      // the places whose every reading it sees
	types     []string
	alarm     *string // the type of alarm that it raises; empty if a template gives that
	guards    bool    // it decides whether a message goes on
	writes    bool
	role      Role
	scripted  bool
	isSource  bool
	methods   []string           // of the requests that it answers
	formulas  []*formula.Formula // all that it evaluates
	results   []string           // the names of the values that it is known to make
	makesAny  bool               // it may make others too
	// leadsToAction is set if a later node is one that restricted messages skip.
	leadsToAction bool

	following *compiledNode
	next      map[string][]*compiledNode // by relation, in lower case; a nil node is the end of a chain
}

// Targets that need no declaring.
var (
	dropTarget   = &compiledNode{id: "drop"}
	bufferTarget = &compiledNode{id: "buffer"}
)

// isNode reports whether n is a node of the program, not the end of a chain or a built-in target.
func (n *compiledNode) isNode() bool { return n != nil && n != dropTarget && n != bufferTarget }

// takes reports whether n applies to a type of message that no relation has sent its way.
func (n *compiledNode) takes(messageType string) bool {
	if n.types == nil {
		return messageType == message.Telemetry
	}
	return slices.Contains(n.types, messageType) || slices.Contains(n.types, "any")
}

// sharesDevicesWith reports whether some device is in the `for` of both nodes.
func (n *compiledNode) sharesDevicesWith(m *compiledNode) bool {
	return n.selection == nil || m.selection == nil || !n.selected.and(m.selected).empty()
}
