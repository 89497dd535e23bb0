package tbchain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// translate gives the node its steps, or says why it cannot be imported.
func (b builder) translate() error {
	for _, t := range translators {
		if t.class == b.class {
			return t.translate(b)
		}
	}
	return errors.New("it needs the server's database, its paid edition or another service")
}

var translators = []struct {
	class     string
	translate func(builder) error
}{
	{"TbMsgTimeseriesNode", builder.saveTelemetry},
	{"TbMsgAttributesNode", builder.saveAttributes},
	{"TbMsgPushToCloudNode", builder.push},

	{"TbMsgTypeSwitchNode", builder.typeSwitch},
	{"TbMsgTypeFilterNode", builder.typeFilter},
	{"TbOriginatorTypeFilterNode", builder.originatorFilter},
	{"TbOriginatorTypeSwitchNode", builder.originatorSwitch},
	{"TbDeviceTypeSwitchNode", builder.profileSwitch},
	{"TbCheckMessageNode", builder.checkMessage},
	{"TbRuleChainInputNode", builder.input},
	{"TbRuleChainOutputNode", builder.output},
	{"TbAckNode", builder.checkpoint},
	{"TbCheckpointNode", builder.checkpoint},
	{"TbDeviceProfileNode", builder.profile},

	{"TbJsFilterNode", builder.scriptFilter},
	{"TbJsSwitchNode", builder.scriptSwitch},
	{"TbTransformMsgNode", builder.transform},
	{"TbLogNode", builder.log},
	{"TbMsgGeneratorNode", builder.generator},
	{"TbCreateAlarmNode", builder.createAlarm},
	{"TbClearAlarmNode", builder.clearAlarm},

	{"TbGetAttributesNode", builder.attributes},
	{"TbGetOriginatorFieldsNode", builder.originatorFields},
	{"TbChangeOriginatorNode", builder.changeOriginator},
	{"TbDeleteKeysNode", builder.deleteKeys},
	{"TbCopyKeysNode", builder.copyKeys},
	{"TbSplitArrayMsgNode", builder.split},
	{"TbMathNode", builder.math},
	{"CalculateDeltaNode", builder.delta},
	{"TbMsgCountNode", builder.count},
	{"TbMsgDelayNode", builder.delay},
	{"TbMsgDeduplicationNode", builder.deduplicate},
	{"TbGetTelemetryNode", func(builder) error {
		return errors.New("the gateway keeps no history to query; `lookup` gives the latest value, and `window` a summary")
	}},

	{"TbSendRPCRequestNode", builder.rpcRequest},
	{"TbSendRPCReplyNode", builder.rpcReply},
	{"TbRestApiCallNode", builder.rest},
	{"TbMqttNode", builder.mqtt},
}

func (b builder) seconds(key string, otherwise int) time.Duration {
	return time.Duration(b.config.Int(key, otherwise, 1, 1<<30)) * time.Second
}

func (b builder) saveTelemetry() error {
	if b.config.Int("defaultTTL", 0, 0, 1<<31-1) > 0 {
		b.differs("its time to live is not sent; the server's own save node sets that")
	}
	if b.config.Bool("skipLatestPersistence", false) {
		b.differs("the latest value is stored too")
	}
	serverTime := b.config.Bool("useServerTs", false)
	if serverTime && b.in.reshaped {
		b.differs("a `ts` that a script sets is kept, where useServerTs replaced it")
	} else if serverTime {
		b.note("the time is that of the reading, on the gateway's clock")
	}
	b.save("telemetry")
	return nil
}

func (b builder) saveAttributes() error {
	if scope := b.config.Text("scope", "CLIENT_SCOPE"); scope != "CLIENT_SCOPE" {
		b.differs("they arrive as client attributes, since a gateway cannot set %s", scope)
	}
	b.save("attributes")
	return nil
}

// unwrap makes flat readings of the other forms that ThingsBoard saves: {ts, values}, and a list of either.
const unwrap = `return [].concat(msg).map(function (entry) {
  var timed = entry.ts !== undefined && entry.values !== undefined;
  return timed ? {msg: entry.values, metadata: Object.assign({}, metadata, {ts: String(entry.ts)})} : {msg: entry};
});`

// hasTelemetry is what ThingsBoard asks of a message before it saves it as time series.
const hasTelemetry = `return msgType === "POST_TELEMETRY_REQUEST" && typeof msg === "object" && Object.keys(msg).length > 0;`

// save sends a message upstream, unless it has been already. One of another type fails.
func (b builder) save(kind string) {
	if kind == "telemetry" && (b.in.kind == "" || b.in.kind == kind) {
		b.sendsUpstream()
	}
	b.out = func(relation string) facts {
		f := b.in
		if relation == "failure" {
			return f
		}
		f.kind = kind
		f.sent = true
		if kind == "telemetry" {
			f.upToDate = !f.changed
		}
		return f
	}
	if processing := b.config.Object("processingSettings").Text("type", "ON_EVERY_MESSAGE"); processing != "ON_EVERY_MESSAGE" {
		b.differs("every message is sent, where its processing was %s; `throttle` thins them out", processing)
	}
	nested := kind == "telemetry" && b.in.reshaped
	fail := b.to("failure")
	if nested {
		b.step("script", script("filter", hasTelemetry), "false", fail, "failure", fail)
	} else if b.in.kind != kind {
		b.step("filter", convert.Code("$type == "+literal(kind)), "false", fail, "failure", fail)
	}
	switch {
	case b.in.sent:
		b.note("the message has been sent upstream already")
		b.step("pass", convert.Flow{}, "success", b.to("success"))
	case nested:
		name := b.unique(b.name + " send")
		b.end("fork", []string{name}, "success")
		b.startSideChain(name, "script", script("transform", unwrap), "failure", "drop")
		b.step("send", convert.Flow{}, "success", "drop")
	default:
		b.note("sends it upstream")
		b.end("send", convert.Flow{}, "success")
	}
}

func (b builder) push() error {
	if b.in.sent {
		b.note("the message has been sent upstream already")
		b.pass("success")
		return nil
	}
	b.sendsUpstream()
	b.out = func(relation string) facts {
		f := b.in
		f.sent = relation != "failure"
		return f
	}
	b.note("sends it upstream, but for shared attributes, which came from there")
	b.end("send", convert.Flow{}, "success")
	return nil
}

func (b builder) originatorFilter() error {
	b.note("every message is a device's")
	b.pass(fmt.Sprint(slices.Contains(b.config.Texts("originatorTypes"), "DEVICE")))
	return nil
}

func (b builder) originatorSwitch() error {
	b.note("every message is a device's")
	b.pass("device")
	return nil
}

const profileName = `$profile == "" ? "default" : $profile`

func (b builder) profileSwitch() error {
	b.route("switch", convert.Code(profileName))
	return nil
}

func (b builder) checkMessage() error {
	var tests []string
	for _, key := range b.config.Texts("messageNames") {
		tests = append(tests, literal(key)+" in msg")
	}
	for _, key := range b.config.Texts("metadataNames") {
		tests = append(tests, literal(key)+" in metadata")
	}
	all := b.config.Bool("checkAllKeys", false)
	operator := " || "
	if all {
		operator = " && "
	}
	test := strings.Join(tests, operator)
	b.end("script", script("filter", "return %s;", cmp.Or(test, fmt.Sprint(all))), "true", "false")
	return nil
}

func (b builder) input() error {
	if b.target == nil {
		return fmt.Errorf("the chain that it leads to is not known; give its file, and --chain %s=NAME", b.targetID)
	}
	if b.config.Bool("forwardMsgToDefaultRuleChain", false) {
		b.differs("it always leads to this chain, not to that of the device's profile")
	}
	b.note("leads to %q", b.target.title)
	if b.target.first == nil {
		b.step("drop", convert.Flow{})
		return nil
	}
	b.out = func(string) facts { return b.in.as("", true) }
	b.add(b.target.enter(b.to))
	return nil
}

func (b builder) output() error {
	b.step("return", strings.ToLower(b.title))
	return nil
}

func (b builder) checkpoint() error {
	b.note("a device's messages already run in order")
	b.pass("success")
	b.out = func(string) facts {
		f := b.in
		f.retried = b.class == "TbCheckpointNode" && b.queue == "HighPriority"
		return f
	}
	return nil
}

func (b builder) profile() error {
	b.note("passes messages on; a profile's alarm rules are not in the export, and go on running on the server")
	if slices.ContainsFunc(b.relations, func(relation string) bool { return strings.HasPrefix(relation, "Alarm") }) {
		b.differs("its Alarm links are never taken")
	}
	b.pass("success")
	return nil
}
