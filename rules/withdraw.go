package rules

import (
	"time"

	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// A value that rules no longer make is withdrawn, since nothing would ever replace it.

// abandonedAfter is how long a script may leave out a value that it once added. It allows for one that is made daily.
const abandonedAfter = 25 * time.Hour

// addedValue says which node last added a value, and when.
type addedValue struct {
	node *Node
	at   int64
}

// NoteAdded is for a node that has set Builder.MakesAnyValue, after it has changed a message whose schema was before.
func (msg *Message) NoteAdded(before *message.Schema) {
	if msg.Schema == before || msg.Schema.Type != message.Telemetry {
		return
	}
	d := msg.device
	if d.added == nil {
		d.added = map[string]addedValue{}
	}
	for _, name := range msg.Schema.Names {
		if _, had := before.Slot(name); had {
			continue
		}
		if _, known := d.added[name]; known || len(d.added) < latest.MaxUndeclared {
			d.added[name] = addedValue{node: msg.node, at: msg.node.Now().Mono}
		}
	}
}

// withdrawAbandoned spares the values that are looked up, since a lookup has its own limit on their age.
func (e *Engine) withdrawAbandoned(d *DeviceState, lookedUp map[string]bool) {
	d.addedCheckAt = e.now.Mono + time.Minute.Milliseconds()
	for name, added := range d.added {
		lastSeen := max(added.at, d.made.Get(name).At)
		if e.now.Mono-lastSeen > abandonedAfter.Milliseconds() && !lookedUp[name] {
			e.withdraw(d, name)
		}
	}
}

// withdrawResults deals with the values that only the retired nodes made. If a new node may make
// any value, as an edited script does, they only go bad, and have their time to come back.
func (e *Engine) withdrawResults(retired map[string]*Node, p *Program, newMayMakeAny bool) {
	stillMade := map[string]bool{}
	for _, node := range p.nodes {
		for _, name := range node.results {
			stillMade[name] = true
		}
	}
	for _, d := range e.devices {
		var ended []string
		for _, node := range retired {
			ended = append(ended, node.results...)
		}
		for name, added := range d.added {
			if added.node != nil && added.node.retired {
				ended = append(ended, name)
			}
		}
		for _, name := range ended {
			switch {
			case stillMade[name]:
				delete(d.added, name)
			case newMayMakeAny:
				e.awaitAgain(d, name)
			default:
				e.withdraw(d, name)
			}
		}
	}
}

// awaitAgain marks a value bad, and leaves it to withdrawAbandoned unless a node makes it again.
func (e *Engine) awaitAgain(d *DeviceState, name string) {
	if isAbsent(d.made.Get(name).Value) {
		return
	}
	bad := message.Field{Name: name, Value: message.BadValue("its rule has changed")}
	d.made.Put(message.NewEvent(message.Telemetry, d.name, message.Normal, bad), e.now.Mono, nil)
	if d.added == nil {
		d.added = map[string]addedValue{}
	}
	d.added[name] = addedValue{at: e.now.Mono}
}

func (e *Engine) withdraw(d *DeviceState, name string) {
	delete(d.added, name)
	withdrawn := d.made.Withdraw(name, e.now.Mono)
	if withdrawn && e.host.PointsChanged != nil {
		e.host.PointsChanged()
	}
}
