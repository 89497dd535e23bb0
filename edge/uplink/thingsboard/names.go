package thingsboard

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// naming is what the config calls things on the server. That finds a device by
// its name alone, among those of all the tenant's gateways.
type naming struct {
	gateway        string
	prefix, suffix string // around a device's name
}

func (n naming) of(device string) string { return n.prefix + device + n.suffix }

// device is the reverse of the method of.
func (n naming) device(name string) (device string, ok bool) {
	device, ok = strings.CutPrefix(name, n.prefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(device, n.suffix)
}

func (s *settings) naming(at conf.Node, gateway string) naming {
	n := naming{gateway: gateway}
	if s.Provision != nil {
		n.gateway = cmp.Or(s.Provision.Name, gateway)
	}
	prefix, suffix, found := strings.Cut(cmp.Or(s.DeviceName, "{device}"), "{device}")
	if !found || strings.ContainsAny(strings.ReplaceAll(prefix+suffix, "{gateway}", ""), "{}") {
		at.Get("device_name").Errorf("`device_name` must have {device} once, may have {gateway}, and can have no other braces")
	}
	n.prefix = strings.ReplaceAll(prefix, "{gateway}", gateway)
	n.suffix = strings.ReplaceAll(suffix, "{gateway}", gateway)
	return n
}

// checkClones records a problem if the config is made to run on many cards,
// and has not said how their devices are told apart. name is `gateway.name`.
func (s *spec) checkClones(name conf.Node) {
	const choice = "say what devices are called in ThingsBoard, where two of one name are the same device: " +
		"`device_name: \"{gateway} {device}\"` keeps sites apart, and `device_name: \"{device}\"` keeps names as they are"
	provision := s.at.Get("provision")
	switch {
	case s.DeviceName != "" || name.IsFixed() || provision.Get("name").IsFixed() || s.hasFixedLogin():
	case provision.Present() || name.Present():
		s.mayShareDevices = true
		s.at.Demandf("this config can go on many cards, so %s; until then, no RPC or shared attribute of a device acts", choice)
	default:
		s.at.Warnf("if this config goes on more than one card, %s", choice)
	}
}

// hasFixedLogin reports whether the config's own text gives the login, which only one gateway can use at a time.
func (s *spec) hasFixedLogin() bool {
	return s.at.Get("token").IsFixed() || s.at.Get("username").IsFixed() || s.at.Get("client_id").IsFixed()
}

// names holds the devices that have been renamed on the server. Publishing
// under the old name would create a second device.
type names struct {
	naming
	file document

	mu      sync.Mutex
	renamed map[string]string // from the config's name to the server's
	former  map[string]string // the reverse, for names that the server's open sessions may still use
}

func loadNames(file document, naming naming) *names {
	n := &names{naming: naming, file: file, former: map[string]string{}}
	file.load(&n.renamed)
	if n.renamed == nil {
		n.renamed = map[string]string{}
	}
	return n
}

// remote is the server's name for a device.
func (n *names) remote(device string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name, ok := n.renamed[device]; ok {
		return name
	}
	// Under a name that another has been given, its values would pass for that one's.
	usual := n.of(device)
	name := usual
	for i := 2; n.taken(name); i++ {
		name = fmt.Sprintf("%s (%d)", usual, i)
	}
	if name != usual {
		n.renamed[device] = name
		n.file.save(n.renamed)
		n.file.log.Warn("another device has this one's name in ThingsBoard", "device", device, "name", name)
	}
	return name
}

func (n *names) taken(name string) bool {
	_, held := n.holder(name)
	return held || name == n.gateway
}

// local is the device that the server calls name. One that is none of ours gets a name that no device can have.
func (n *names) local(name string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if device, ok := n.holder(name); ok {
		return device
	}
	if device, ok := n.former[name]; ok {
		return device
	}
	if device, ok := n.device(name); ok && device != "" {
		return device
	}
	return name + "\x00"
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
// to gives it its usual name back. It does nothing to a device that has moved already.
func (n *names) rename(from, to string) (device string, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	device, ok = n.holder(from)
	if ok {
		n.former[from] = device
	} else {
		device, ok = n.device(from)
		if _, moved := n.renamed[device]; moved || !ok {
			return "", false
		}
	}
	delete(n.former, to)
	n.renamed[device] = to
	if to == "" || to == n.of(device) {
		delete(n.renamed, device)
	}
	n.file.save(n.renamed)
	return device, true
}

// room is the bytes to leave in a packet for a device's name, in JSON.
func (n *names) room() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	longest := 2 * (conf.MaxName + len(n.prefix) + len(n.suffix))
	for _, name := range n.renamed {
		longest = max(longest, len(message.AppendString(nil, name)))
	}
	return longest
}
