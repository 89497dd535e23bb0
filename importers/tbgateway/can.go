package tbgateway

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tidegate/importers/convert"
	"tidegate/internal/message"
)

const (
	maxStandardCANID = 1<<11 - 1
	maxCANID         = 1<<29 - 1
	maxCANBytes      = 64
)

// isCAN recognises a CAN connector's file that does not give its type.
func isCAN(file convert.Object) bool {
	return file.Has("devices") && (file.Has("channel") || file.Has("interface"))
}

func (im *importer) canConnector(file convert.Object, c connector) {
	// Any kind of frame is received, and a lost interface is always opened again.
	file.Ignore("reconnect", "reconnectPeriod", "reconnectCount", "backend")
	channel := file.Text("channel", "vcan0")
	if adapter := file.Text("interface", "socketcan"); adapter != "socketcan" {
		im.Say(convert.NotImported, "connector "+c.name, "its interface is %q, and only socketcan is supported; "+
			"make the adapter a network interface, with slcand if it is a serial one, "+
			"and import again with that as `channel`", adapter)
		file.Ignore("devices")
		return
	}
	im.noteOnce("can", "each poll, once a second unless you set `poll`, sends the latest frame of each id, and not every frame. "+
		"An id below 0x800 is a standard one unless its entry has isExtendedId")
	for _, o := range file.Objects("devices") {
		im.canDevice(o, c, channel)
	}
}

func (im *importer) canDevice(o convert.Object, c connector, channel string) {
	o.Require("name")
	d := im.newDevice(o, o.Text("name", ""), o.Text("type", "can"), c)
	if im.hasCustomConverter(o.Object("converters"), d, []string{"BytesCanUplinkConverter", "BytesCanDownlinkConverter"},
		"uplink", "downlink") {
		return
	}
	d.link.Set("interface", channel)
	d.reply = "success"
	inherited := c.strategy
	if o.Bool("sendDataOnlyOnChange", false) && !inherited.disabled {
		inherited = strategy{onChange: true}
	}
	inherited = im.strategy(o, inherited)
	for entry, p := range im.sentKeys(o, "timeseries", inherited) {
		im.canPoint(d, entry, p)
	}
	im.canWrites(o, d)
	im.reportUnused(o, d.subject(), "no Python is run", "strictEval")
	im.keep(d)
}

func (im *importer) canPoint(d *device, entry convert.Object, p *point) {
	subject := d.subject(p.key)
	var err error
	p.layout, err = canLayout(entry)
	if err != nil {
		im.Say(convert.NotImported, subject, "%v", err)
		return
	}
	if entry.Has("polling") {
		entry.Ignore("polling")
		im.Say(convert.NotImported, subject, "its `polling`, since a poll never sends. The point has a value only if the device "+
			"sends by itself, or another program asks it")
	}
	im.reportUnused(entry, subject, "they only served its polling", "isFd", "bitrateSwitch")
	im.add(d, p)
}

func canID(entry convert.Object) (convert.Flow, error) {
	id := entry.Int("nodeId", -1, -1, maxCANID)
	if id < 0 {
		return nil, errors.New("it has no nodeId")
	}
	layout := convert.Flow{"id", id}
	if entry.Bool("isExtendedId", false) && id <= maxStandardCANID {
		layout.Set("extended", true)
	}
	return layout, nil
}

// canField is a `value` or a `command`, in bytes.
type canField struct {
	start, length int
	order         string
	kind, detail  string // a value's type, and its sign or encoding; a command's number is its kind
}

// readCANField takes both the text start:length:order:kind:detail, in which the order is optional, and an object.
func readCANField(entry convert.Object, key, kindKey string) (canField, error) {
	f := canField{order: "big"}
	if text, isText := entry.Peek(key).(string); isText {
		entry.Ignore(key)
		found := regexp.MustCompile(`^(\d{1,2}):(-1|\d{1,2}):?(big|little)?:(\d+|[a-z]+):?([\w-]+)?$`).FindStringSubmatch(text)
		if found == nil {
			return f, fmt.Errorf("its %s %.60q is not start:length:order:%s", key, text, kindKey)
		}
		f.start, _ = strconv.Atoi(found[1])
		f.length, _ = strconv.Atoi(found[2])
		f.order = cmp.Or(found[3], f.order)
		f.kind = found[4]
		f.detail = found[5]
	} else {
		o := entry.Object(key)
		f.start = o.Int("start", -1, -1, 99)
		f.length = o.Int("length", 0, -1, 99)
		f.order = cmp.Or(o.Text("byteorder", ""), f.order)
		f.kind = o.Text(kindKey, "")
		f.detail = o.Text("encoding", "")
		if o.Bool("signed", false) {
			f.detail = cmp.Or(f.detail, "signed")
		}
	}
	switch {
	case f.length == -1:
		return f, fmt.Errorf("its %s runs to the end of the frame; give its length, and import again", key)
	case f.start < 0 || f.length == 0 || f.kind == "" || f.start+f.length > maxCANBytes ||
		f.order != "big" && f.order != "little":
		return f, fmt.Errorf("its %s needs a start and a length within %d bytes, a %s, and the order big or little",
			key, maxCANBytes, kindKey)
	}
	return f, nil
}

func (f canField) place() convert.Flow {
	place := convert.Flow{"byte", f.start, "bits", 8 * f.length}
	if f.order == "big" && f.length > 1 {
		place.Set("order", "big")
	}
	return place
}

func canLayout(entry convert.Object) (convert.Flow, error) {
	id, err := canID(entry)
	if err != nil {
		return nil, err
	}
	value, err := readCANField(entry, "value", "type")
	if err != nil {
		return nil, err
	}
	layout, err := value.layout(strings.Join(strings.Fields(entry.Text("expression", "")), ""))
	if err != nil {
		return nil, err
	}
	layout = append(id, layout...)
	if command := entry.Peek("command"); command == nil || command == "" {
		entry.Ignore("command")
		return layout, nil
	}
	command, err := readCANField(entry, "command", "value")
	if err != nil {
		return nil, err
	}
	selector, err := strconv.ParseUint(command.kind, 10, min(8*command.length, 64))
	if err != nil || command.length > 8 {
		return nil, errors.New("its command is not a number that fits in its length, of up to 8 bytes")
	}
	return append(layout, "mux", append(command.place(), "is", selector)), nil
}

// layout goes by the type's first letter, as the Python gateway does.
func (f canField) layout(expression string) (convert.Flow, error) {
	var kind string
	switch letter := f.kind[0]; {
	case letter == 'b':
		f.length = 1
		kind = "bool"
	case (letter == 'i' || letter == 'l') && f.length <= 8:
		if bit, ok := testedBit(expression); ok && bit < 8*f.length {
			return convert.Flow{"start", f.bitNumber(bit), "type", "bool"}, nil
		}
		if f.detail == "signed" {
			kind = "signed"
		}
	case letter == 'f' && f.length >= 4:
		f.length = 4
		kind = "float"
	case letter == 'd' && f.length >= 8:
		f.length = 8
		kind = "float"
	case letter == 's' && slices.Contains([]string{"", "ascii", "utf-8", "utf8"}, strings.ToLower(f.detail)):
		f.order = ""
		kind = "string"
	case letter == 'r':
		f.order = ""
		kind = "hex"
	default:
		return nil, fmt.Errorf("its value, %.40s %.40s in %d bytes, has no equivalent", f.kind, f.detail, f.length)
	}
	layout := f.place()
	layout.Set("type", kind)
	scaling, ok := linear(expression)
	if !ok || scaling != nil && kind != "" && kind != "signed" && kind != "float" {
		return nil, fmt.Errorf("its expression %.80q is Python; add the point %s, and a rule", expression, layout.Text())
	}
	return append(layout, scaling...), nil
}

// bitNumber is the place in the frame of a bit of the field's number.
func (f canField) bitNumber(bit int) int {
	if f.order == "big" {
		return 8*(f.start+f.length-1-bit/8) + bit%8
	}
	return 8*f.start + bit
}

// testedBit reads bool(value&MASK), where the mask has one bit.
func testedBit(expression string) (bit int, ok bool) {
	text, hasStart := strings.CutPrefix(expression, "bool(value&")
	text, hasEnd := strings.CutSuffix(text, ")")
	mask, err := strconv.ParseUint(text, 0, 64)
	return bits.TrailingZeros64(mask), hasStart && hasEnd && err == nil && bits.OnesCount64(mask) == 1
}

// linear reads value*A/B+C, in which each part after the value is optional.
func linear(expression string) (settings convert.Flow, ok bool) {
	const number = `\d{1,12}(?:\.\d{1,12})?`
	pattern := regexp.MustCompile(`^value(?:\*(-?` + number + `))?(?:/(` + number + `))?([-+]` + number + `)?$`)
	found := pattern.FindStringSubmatch(cmp.Or(expression, "value"))
	if found == nil {
		return nil, false
	}
	for i, key := range []string{"scale", "divide", "offset"} {
		v, err := message.ParseNumber(found[i+1])
		if err == nil && v.Float() == 0 && key != "offset" {
			return nil, false
		}
		if err == nil {
			settings.Set(key, v)
		}
	}
	return settings, true
}
