package tbgateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers/payload"
	"tidegate/importers/convert"
)

// mqttRequests imports what an MQTT connector has besides its mappings.
func (im *importer) mqttRequests(requests convert.Object, devices []*device) {
	for _, request := range requests.Objects("connectRequests") {
		im.presence(request, "connectRequests", "online_topic", devices)
	}
	for _, request := range requests.Objects("disconnectRequests") {
		im.presence(request, "disconnectRequests", "offline_topic", devices)
	}
	im.downlinks(requests, devices, dialect{deviceFilter: "^(?:%s)", layout: im.mqttWrite, answerReply: "value"})
}

// presence gives the topic of a connect or disconnect request to the entry of the devices that it names.
func (im *importer) presence(request convert.Object, list, key string, devices []*device) {
	topic := request.Text("topicFilter", "")
	subject := fmt.Sprintf("%s %q", list, topic)
	id := im.identity(request, subject)
	isNamed := func(d *device) bool { return d.members == nil && d.name == id.name }
	switch {
	case topic == "" || !usableTopic(topic):
		im.Say(convert.NotImported, subject, "a shared subscription, or a topic with braces, cannot be used")
		return
	case id.inTopic:
		var ok bool
		topic, ok = withDeviceLevel(topic, id.name)
		if !ok {
			im.Say(convert.NotImported, subject, "its pattern %q does not pick one level of that topic", id.name)
			return
		}
		stem, _, _ := strings.Cut(topic, "{device}")
		isNamed = func(d *device) bool { return strings.HasPrefix(d.topic, stem+"{device}") }
	case !id.constant():
		im.Say(convert.NotImported, subject, "its device is named in the message, and here a name can only come from the topic; "+
			"a device is connected by its first reading, and `offline_after` disconnects a silent one")
		return
	}
	i := slices.IndexFunc(devices, isNamed)
	switch {
	case i < 0:
		im.Say(convert.NotImported, subject, "no imported mapping has its devices")
	case slices.Contains(devices[i].link, any(key)):
		im.Say(convert.NotImported, subject, "a device has one `%s`, that of its first entry", key)
	default:
		devices[i].link.Set(key, topic)
	}
}

func (im *importer) mqttWrite(w downlink) (convert.Flow, error) {
	topic, err := w.topic(w.First("requestTopicExpression", "topicExpression"))
	if err != nil {
		return nil, err
	}
	if w.device.members != nil && !strings.Contains(topic, "{device}") {
		return nil, fmt.Errorf("its topic %q does not name the device, so a call to one would reach them all", topic)
	}
	to := places{value: "{value}"}
	if w.isRPC {
		to.value = "{value:json}"
	}
	if w.device.members == nil {
		to.device = w.device.name
	}
	text, err := w.expand(w.Text("valueExpression", ""), to)
	if err != nil {
		return nil, err
	}
	if text == "" {
		return nil, errors.New("it has no valueExpression")
	}
	layout := append(convert.Flow{"publish", topic}, commandLayout(text)...)
	if w.Bool("retain", false) {
		if strings.Contains(topic, payload.RequestIDPlace) {
			return nil, errors.New("the broker would retain each call under its own ${requestId}, and repeat them all")
		}
		layout.Set("retain", true)
	}
	if w.Text("responseTopicExpression", "") != "" && w.Number("responseTimeout").Float() > 0 {
		response, err := w.responseTopic(topic)
		if err != nil {
			return nil, err
		}
		layout = append(layout, "response", response, "answer", convert.Flow{})
		im.noteOnce("two-way MQTT methods", "${requestId} is a number of the gateway's own, a reply is awaited until the "+
			`command's deadline whatever responseTimeout says, and a call with no params sends ""`)
	}
	im.noteOnce("MQTT writes", "a write is published at QoS 1, and needs its method's exact name")
	return layout, nil
}

// topic reads a topic to publish on, or to await a reply on.
func (w downlink) topic(key string) (string, error) {
	to := places{value: "{value}", device: w.device.name, idMark: "${requestId}"}
	if members := w.device.members; members != nil {
		to.device = members.before + "{device}" + members.after
	}
	topic, err := w.expand(w.Text(key, ""), to)
	if err != nil {
		return "", err
	}
	isUnusable := func(level string) bool {
		return strings.ContainsAny(level, "+#{}") && level != "{device}" && level != payload.RequestIDPlace
	}
	if topic == "" || slices.ContainsFunc(strings.Split(topic, "/"), isUnusable) {
		return "", fmt.Errorf("in %q, only a whole level can vary, and only with the device or the request", topic)
	}
	return topic, nil
}

func (w downlink) responseTopic(request string) (string, error) {
	response, err := w.topic("responseTopicExpression")
	if err != nil {
		return "", err
	}
	if !strings.Contains(request, payload.RequestIDPlace) || !strings.Contains(response, payload.RequestIDPlace) {
		return "", errors.New("without ${requestId} in both its topics, a late reply would pass for that to the next call; " +
			"if the reply is a point's value, add {read: POINT} under `methods`")
	}
	return response, nil
}
