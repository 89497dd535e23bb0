package tbgateway

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tidegate/drivers/payload"
	"tidegate/importers/convert"
)

// downlink is an RPC method or an attribute update, for one device or for an entry that stands for many.
type downlink struct {
	convert.Object
	device *device
	name   string // of the method or attribute
	isRPC  bool
}

// dialect is how a kind of connector reads its downlinks.
type dialect struct {
	deviceFilter string // makes a regular expression of a deviceNameFilter
	layout       func(downlink) (convert.Flow, error)
	answerReply  string // the `reply` of a method that passes an answer on, if it is not the device's
}

func (w downlink) subject() string {
	if w.isRPC {
		return w.device.subject("RPC " + w.name)
	}
	return w.device.subject("attribute update " + w.name)
}

// valueMark is what stands for the written value in w's expressions.
func (w downlink) valueMark() string {
	if w.isRPC {
		return "${params}"
	}
	return "${attributeValue}"
}

// places is what the marks in an expression become. A mark with no place cannot be imported.
type places struct {
	value  string
	device string
	idMark string // the mark that becomes {id}
}

// expand fills in an expression.
func (w downlink) expand(expression string, to places) (string, error) {
	nameMark := "${attributeKey}"
	if w.isRPC {
		nameMark = "${methodName}"
	}
	marks := []string{nameMark, w.name, w.valueMark(), to.value}
	if to.device != "" {
		marks = append(marks, "${deviceName}", to.device)
	}
	if to.idMark != "" && w.isRPC {
		marks = append(marks, to.idMark, payload.RequestIDPlace)
	}
	rest := expression
	for pair := range slices.Chunk(marks, 2) {
		rest = strings.ReplaceAll(rest, pair[0], "0")
	}
	if _, unknown, found := strings.Cut(rest, "${"); found {
		name, _, _ := strings.Cut(unknown, "}")
		return "", fmt.Errorf("it uses ${%s}, which a write cannot fill in there", name)
	}
	if payload.HasPlaceholder(rest) || payload.HasPlaceholder(w.device.name+w.name) {
		return "", fmt.Errorf("%q has a word in braces, which would not be sent as it is", expression)
	}
	return strings.NewReplacer(marks...).Replace(expression), nil
}

// commandLayout sends text, in which a value cannot break out of its quotes.
func commandLayout(text string) convert.Flow {
	layout := convert.Flow{"command", convert.Code(text)}
	switch {
	case text == "{value}":
		layout.Set("allow", anyText)
	case strings.Contains(text, `"{value}"`):
		layout.Set("allow", convert.Code(`[^"\\]*`))
	case strings.Contains(text, "{value:json}"):
		layout.Set("as", "json")
	}
	return layout
}

// downlinks gives the devices their RPC methods and attribute updates.
func (im *importer) downlinks(requests convert.Object, devices []*device, as dialect) {
	for _, entry := range requests.Objects("serverSideRpc") {
		im.downlinkEntry(downlink{Object: entry, isRPC: true}, devices, as)
	}
	for _, entry := range requests.Objects("attributeUpdates") {
		im.downlinkEntry(downlink{Object: entry}, devices, as)
	}
}

// downlinkEntry adds w for each name and device that its filters match.
func (im *importer) downlinkEntry(w downlink, devices []*device, as dialect) {
	list := "attributeUpdates"
	filterKey := "attributeFilter"
	if w.isRPC {
		list = "serverSideRpc"
		filterKey = "methodFilter"
	}
	filter := w.Text(filterKey, "")
	subject := fmt.Sprintf("%s %q", list, filter)
	names := strings.Split(strings.Trim(filter, "^$()"), "|")
	if slices.ContainsFunc(names, notPlainName) {
		im.Say(convert.NotImported, subject, "its %s is a pattern; write an entry for each name, and import again", filterKey)
		return
	}
	deviceFilter := w.Text("deviceNameFilter", ".*")
	wanted, err := regexp.Compile(fmt.Sprintf(as.deviceFilter, deviceFilter))
	if err != nil {
		im.Say(convert.NotImported, subject, "its deviceNameFilter cannot be used: %v", err)
		return
	}
	matched := false
	for _, d := range devices {
		// Of the devices that an entry stands for, the filter may match any.
		if d.members == nil && (d.name != d.sentAs || !wanted.MatchString(d.name)) {
			continue
		}
		matched = true
		w.device = d
		for _, w.name = range names {
			if err := w.checkMembers(deviceFilter, devices); err != nil {
				im.Say(convert.NotImported, w.subject(), "%v", err)
			} else {
				im.addDownlink(w, as)
			}
		}
	}
	if !matched {
		im.Say(convert.NotImported, subject, "its deviceNameFilter matches no imported device")
	}
}

func notPlainName(name string) bool { return name == "" || strings.ContainsAny(name, `\*+?()[]{}^$`) }

// checkMembers says why w cannot be given to all the devices that its entry stands for, if that is so.
func (w downlink) checkMembers(deviceFilter string, devices []*device) error {
	const advice = "; give each device that needs it a mapping with a constant name, and import again"
	members := w.device.members
	if members == nil {
		return nil
	}
	prefix, open := strings.CutSuffix(strings.Trim(deviceFilter, "^$"), ".*")
	sameNames := func(other *device) bool {
		return other.members != nil && *other.members == *members && other.hasMethod(w.name)
	}
	switch {
	case !w.isRPC || w.device.connector.kind != "mqtt":
		return errors.New("it cannot be sent to devices that are named by their messages" + advice)
	case !open || !strings.HasPrefix(members.before, prefix):
		return fmt.Errorf("its deviceNameFilter %q may match only some of the devices that messages name%s", deviceFilter, advice)
	case slices.ContainsFunc(devices, sameNames):
		return errors.New("an earlier entry has this method for devices of the same names, " +
			"and it reaches only those heard there" + advice)
	}
	return nil
}

func (im *importer) addDownlink(w downlink, as dialect) {
	if im.points > maxPoints {
		w.Errorf("", "the files come to over %d points", maxPoints)
		return
	}
	target := func() *point {
		layout, err := as.layout(w)
		if err != nil {
			im.Say(convert.NotImported, w.subject(), "%v", err)
			return nil
		}
		p := im.addWritten(w.device, w.name, layout)
		im.methodSettings(w, p, as)
		return p
	}
	if w.isRPC {
		im.addMethod(w.device, w.name, "write", target)
	} else {
		im.addSharedAttribute(w.device, w.name, target)
	}
	w.device.reply = cmp.Or(w.device.reply, "success")
}

// methodSettings lets a method be called with no params where it needs none.
func (im *importer) methodSettings(w downlink, p *point, as dialect) {
	sendsValue := strings.Contains(p.layout.Text(), "{value")
	answers := slices.Contains(p.layout, any("answer"))
	switch {
	case !w.isRPC && !sendsValue:
		im.Say(convert.Differs, w.subject(), "it sends no value, and so acts only when it is set to true")
	case !sendsValue:
		p.method.Set("value", true)
	case answers && as.answerReply != "":
		p.method.Set("default", `""`)
	}
	if answers {
		p.method.Set("reply", as.answerReply)
	}
}
