package thingsboard

import (
	"fmt"
	"log/slog"
	"sync"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// document is a file of the uplink's state. If the disk fails, what it holds lasts until the process ends.
type document struct {
	dir  state.Dir
	name string
	log  *slog.Logger
}

func (t *transport) document(name string) document { return document{t.env.State, name, t.env.Log} }

func (d document) load(v any) {
	if err := d.dir.Load(d.name, v); err != nil {
		d.log.Error("cannot read the uplink's state", "error", err)
	}
}

func (d document) save(v any) {
	if err := d.dir.Save(d.name, v); err != nil {
		d.log.Error("cannot store the uplink's state", "error", err)
	}
}

// names holds the devices that have been renamed on the server. Publishing
// under the old name would create a second device.
type names struct {
	file document

	mu      sync.Mutex
	renamed map[string]string // from the config's name to the server's
	former  map[string]string // the reverse, for names that the server's open sessions may still use
}

func loadNames(file document) *names {
	n := &names{file: file, former: map[string]string{}}
	if file.load(&n.renamed); n.renamed == nil {
		n.renamed = map[string]string{}
	}
	return n
}

func (n *names) remote(device string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name, ok := n.renamed[device]; ok {
		return name
	}
	// Under a name that another has been given, its values would pass for that one's.
	name := device
	for i := 2; n.held(name); i++ {
		name = fmt.Sprintf("%s (%d)", device, i)
	}
	if name != device {
		n.renamed[device] = name
		n.file.save(n.renamed)
		n.file.log.Warn("another device has this one's name in ThingsBoard", "device", device, "name", name)
	}
	return name
}

func (n *names) held(name string) bool {
	_, ok := n.holder(name)
	return ok
}

func (n *names) local(name string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if device, ok := n.holder(name); ok {
		return device
	}
	if device, ok := n.former[name]; ok {
		return device
	}
	return name
}

// holder is the device that has been renamed to name.
func (n *names) holder(name string) (string, bool) {
	for device, remote := range n.renamed {
		if remote == name {
			return device, true
		}
	}
	return "", false
}

// rename moves the device that the server knew as from, and returns it. An empty
// to gives it its own name back. It does nothing to a device that has moved already.
func (n *names) rename(from, to string) (device string, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if device, ok = n.holder(from); ok {
		n.former[from] = device
	} else if _, moved := n.renamed[from]; moved {
		return "", false
	} else {
		device = from
	}
	delete(n.former, to)
	if n.renamed[device] = to; to == "" || to == device {
		delete(n.renamed, device)
	}
	n.file.save(n.renamed)
	return device, true
}

// room is the bytes to leave in a packet for a device's name, in JSON.
func (n *names) room() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	longest := 2 * conf.MaxName
	for _, name := range n.renamed {
		longest = max(longest, len(message.AppendString(nil, name)))
	}
	return longest
}
