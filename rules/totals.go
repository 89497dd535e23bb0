package rules

import (
	"errors"
	"fmt"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// ErrNoTotal says that no node keeps such a total for the device.
var ErrNoTotal = errors.New("no such total")

// Totaller is a Step that keeps a total for each device.
type Totaller interface {
	// TotalName is the name under which messages hold it.
	TotalName() string
	// SetTotal has the total go on from a number, and returns what it was. After an error nothing has changed.
	SetTotal(node *Node, d *DeviceState, v message.Value) (before message.Value, _ error)
}

// SetTotal presets a device's total, and returns what it was. The change is on the card once the store has been synced.
func (e *Engine) SetTotal(device, name string, v message.Value) (before message.Value, err error) {
	if !v.IsNumber() {
		return before, errors.New("the value of a total must be a number")
	}
	e.inTurn(func(w *worker) {
		var node *Node
		node, err = w.findTotal(device, name)
		if err == nil {
			before, err = node.step.(Totaller).SetTotal(node, w.device(device), v)
			node.MakeDurable()
		}
	})
	return before, err
}

func (w *worker) findTotal(device, name string) (*Node, error) {
	r := w.running.Load()
	if !w.knows(device) {
		return nil, fmt.Errorf("%w: the rules know no device `%.200s`", ErrNoTotal, device)
	}
	var names []string
	for _, node := range r.instances {
		if total, ok := node.step.(Totaller); ok && node.applied.has(r.place(device)) {
			if total.TotalName() == name {
				return node, nil
			}
			names = append(names, total.TotalName())
		}
	}
	return nil, fmt.Errorf("%w: device `%.200s` has no total `%.200s`%s", ErrNoTotal, device, name, conf.Suggest(name, names))
}

// knows reports whether a device is in the config, or has had a message. A misspelt name must not begin a record.
func (w *worker) knows(device string) bool {
	_, named := w.running.Load().places[device]
	return named || w.devices[device] != nil
}
