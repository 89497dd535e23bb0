package tbgateway

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// socketConnector imports the connector that devices send bytes to, over TCP or UDP.
func (im *importer) socketConnector(file convert.Object, c connector) {
	socket := file
	if file.Has("socket") {
		socket = file.Object("socket")
	}
	socket.Ignore("bufferSize", "buffer_size")
	host := strings.Replace(socket.Text("address", "127.0.0.1"), "localhost", "127.0.0.1", 1)
	port := strings.ToLower(socket.Text("type", "tcp")) + "://" + addressAt(socket, host, 50000)
	c.kind = "serial"
	var taken []netip.Prefix
	for _, o := range file.Objects("devices") {
		o.Require("deviceName")
		d := im.newDevice(o, o.Text("deviceName", ""), o.Text("deviceType", "default"), c)
		if im.hasCustomConverter(o, d, []string{"BytesSocketUplinkConverter"}, "converter") {
			continue
		}
		filter := o.Text(o.First("addressFilter", "address"), "")
		o.Ignore("address")
		from, err := senders(filter)
		if err != nil {
			im.Say(convert.NotImported, d.subject(),
				"its address %q is not an IP address, with * only for its last parts", filter)
			continue
		}
		if slices.ContainsFunc(taken, from.Overlaps) {
			im.Say(convert.NotImported, d.subject(),
				"devices are told apart by their IP addresses alone, and an earlier one has its")
			continue
		}
		taken = append(taken, from)
		if !strings.HasSuffix(filter, "*") {
			im.Say(convert.Differs, d.subject(), "it may send from any port")
		}
		if from.Bits() == 0 {
			im.Say(convert.Note, d.subject(),
				"any machine may send its readings and get its writes; put its address in `dial_in.from`")
		}
		d.link = convert.Flow{
			"port", port,
			"dial_in", convert.Flow{"from", []string{from.String()}},
			"whole_frames", true,
			"frame", convert.Flow{"silence", 100 * time.Millisecond},
		}
		im.socketDevice(o, d)
	}
}

// senders reads a filter such as 192.0.2.*:*.
func senders(filter string) (netip.Prefix, error) {
	host, _, _ := strings.Cut(filter, ":")
	parts := strings.Split(host, ".")
	wild := parts[len(parts)-1] == "*"
	for len(parts) > 0 && parts[len(parts)-1] == "*" {
		parts = parts[:len(parts)-1]
	}
	bits := 8 * len(parts)
	for wild && len(parts) < 4 {
		parts = append(parts, "0")
	}
	return netip.ParsePrefix(fmt.Sprint(strings.Join(parts, "."), "/", bits))
}

func (im *importer) socketDevice(o convert.Object, d *device) {
	encoding := strings.ToLower(o.Text("encoding", "utf-8"))
	as := "text"
	if encoding == "hex" {
		as = "hex"
	} else if !slices.Contains([]string{"utf-8", "utf8", "ascii"}, encoding) {
		im.Say(convert.NotImported, d.subject(), "its encoding is %s, and only utf-8, ascii and hex are read", encoding)
		return
	}
	im.noteOnce("socket", "a message ends with its datagram, a hang-up or a pause of 100 ms, "+
		"and blanks around a value are left out; if messages have a line end, give it as `frame.end`")
	for entry, p := range im.sentKeys(o, "telemetry", im.strategy(o, d.connector.strategy)) {
		im.socketPoint(entry, d, p, as)
	}
	if len(d.points) > 0 {
		d.link.Set("offline_after", time.Duration(0))
	}
	im.socketWrites(o, d, as)
	im.requests(o, d.connector)
	im.reportUnused(o, d.subject(), "")
	im.keep(d)
}

func (im *importer) socketPoint(entry convert.Object, d *device, p *point, as string) {
	first := entry.Int("byteFrom", 0, -4096, 4096)
	switch last := entry.Int("byteTo", -1, -4096, 4096); last {
	case -1:
		p.layout = sliceLayout(first, 0, as)
	case 0: // an empty slice
	default:
		p.layout = sliceLayout(first, last, as)
	}
	if p.layout == nil {
		im.Say(convert.NotImported, d.subject(p.key), "its bytes must start at 0 or later, and end after that")
		return
	}
	im.add(d, p)
	im.reportUnused(entry, d.subject(p.key), "")
}

// socketWrites sends values in the device's encoding. The Python gateway ignores that of the entry.
func (im *importer) socketWrites(o convert.Object, d *device, as string) {
	d.reply = "success"
	target := func(name, processing string) func() *point {
		return func() *point {
			if as == "hex" || !strings.EqualFold(processing, "write") {
				im.Say(convert.NotImported, d.subject(name),
					"the Python gateway sends nothing for it: "+
						"that needs a text encoding, and for a method `methodProcessing: write`")
				return nil
			}
			im.Say(convert.Differs, d.subject(name),
				"it sends printable ASCII, with a bool as true or false, and a method answers {\"success\":true}")
			return im.addWritten(d, name, append(convert.Flow{"as", "text"}, commandLayout("{value}")...))
		}
	}
	for _, entry := range o.Objects("serverSideRpc") {
		entry.Require("methodRPC")
		name := entry.Text("methodRPC", "")
		im.addMethod(d, name, "write", target(name, entry.Text("methodProcessing", "write")))
		if !entry.Has("methodProcessing") {
			im.Say(convert.Differs, d.subject(name), "it has no methodProcessing, so the Python gateway never sent it")
		}
	}
	for _, entry := range o.Objects("attributeUpdates") {
		entry.Require("attributeOnThingsBoard")
		name := entry.Text("attributeOnThingsBoard", "")
		im.addSharedAttribute(d, name, target(name, "write"))
	}
}
