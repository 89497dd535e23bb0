package tbchain

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"tidegate/importers/convert"
)

// translate gives the node its steps, or says why it cannot be imported.
func (b builder) translate() error {
	if translate, ok := translators[b.class]; ok {
		return translate(b)
	}
	return errors.New("it needs the server's database, its paid edition or another service")
}

var translators = map[string]func(builder) error{
	"TbMsgTimeseriesNode":  builder.saveTelemetry,
	"TbMsgAttributesNode":  builder.saveAttributes,
	"TbMsgPushToCloudNode": builder.push,

	"TbMsgTypeSwitchNode":        builder.typeSwitch,
	"TbMsgTypeFilterNode":        builder.typeFilter,
	"TbOriginatorTypeFilterNode": builder.originatorFilter,
	"TbOriginatorTypeSwitchNode": builder.originatorSwitch,
	"TbDeviceTypeSwitchNode":     builder.profileSwitch,
	"TbCheckMessageNode":         builder.checkMessage,
	"TbRuleChainInputNode":       builder.input,
	"TbRuleChainOutputNode":      builder.output,
	"TbAckNode":                  builder.checkpoint,
	"TbCheckpointNode":           builder.checkpoint,
	"TbDeviceProfileNode":        builder.profile,

	"TbJsFilterNode":     builder.scriptFilter,
	"TbJsSwitchNode":     builder.scriptSwitch,
	"TbTransformMsgNode": builder.transform,
	"TbLogNode":          builder.log,
	"TbMsgGeneratorNode": builder.generator,
	"TbCreateAlarmNode":  builder.createAlarm,
	"TbClearAlarmNode":   builder.clearAlarm,

	"TbGetAttributesNode":       builder.attributes,
	"TbGetOriginatorFieldsNode": builder.originatorFields,
	"TbChangeOriginatorNode":    builder.changeOriginator,
	"TbDeleteKeysNode":          builder.deleteKeys,
	"TbCopyKeysNode":            builder.copyKeys,
	"TbSplitArrayMsgNode":       builder.split,
	"TbMathNode":                builder.math,
	"CalculateDeltaNode":        builder.delta,
	"TbMsgCountNode":            builder.count,
	"TbMsgDelayNode":            builder.delay,
	"TbMsgDeduplicationNode":    builder.deduplicate,
	"TbGetTelemetryNode": func(builder) error {
		return errors.New("the gateway keeps no history to query; `lookup` gives the latest value, and `window` a summary")
	},

	"TbSendRPCRequestNode": builder.rpcRequest,
	"TbSendRPCReplyNode":   builder.rpcReply,
	"TbRestApiCallNode":    builder.rest,
	"TbMqttNode":           builder.mqtt,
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
	if now := b.config.Bool("useServerTs", false); now && b.in.reshaped {
		b.differs("a `ts` that a script sets is kept, where useServerTs replaced it")
	} else if now {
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

// save sends a message upstream, unless it has been already. One of another type fails.
func (b builder) save(kind string) {
	if kind == "telemetry" && (b.in.kind == "" || b.in.kind == kind) {
		b.sendsUpstream()
	}
	b.out = func(relation string) facts {
		f := b.in
		if relation != "failure" {
			f.kind = kind
			f.sent = true
		}
		if relation != "failure" && kind == "telemetry" {
			f.upToDate = !f.changed
		}
		return f
	}
	if processing := b.config.Object("processingSettings").Text("type", "ON_EVERY_MESSAGE"); processing != "ON_EVERY_MESSAGE" {
		b.differs("every message is sent, where its processing was %s; `throttle` thins them out", processing)
	}
	nested := kind == "telemetry" && b.in.reshaped
	if fail := b.to("failure"); nested {
		b.step("script",
			script("filter",
				`return msgType === "POST_TELEMETRY_REQUEST" && typeof msg === "object" && Object.keys(msg).length > 0;`),
			"false", fail, "failure", fail)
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

// messageType pairs ThingsBoard's label and name for a type of message with Tidegate's.
type messageType struct{ label, name, kind string }

const requestType = "RPC_CALL_FROM_SERVER_TO_DEVICE"

var messageTypes = []messageType{
	{"post telemetry", "POST_TELEMETRY_REQUEST", "telemetry"},
	{"post attributes", "POST_ATTRIBUTES_REQUEST", "attributes"},
	{"attributes updated", "ATTRIBUTES_UPDATED", "shared_attributes"},
	{"attributes deleted", "ATTRIBUTES_DELETED", "shared_attributes"},
	{"rpc request to device", requestType, "rpc"},
	{"connect event", "CONNECT_EVENT", "online"},
	{"disconnect event", "DISCONNECT_EVENT", "offline"},
	{"alarm", "ALARM", "alarm"},
	{"rpc request from device", "TO_SERVER_RPC_REQUEST", "TO_SERVER_RPC_REQUEST"},
}

func typeOf(labelOrName string) (messageType, bool) {
	i := slices.IndexFunc(messageTypes, func(t messageType) bool {
		return strings.EqualFold(t.label, labelOrName) || t.name == labelOrName
	})
	if i < 0 {
		return messageType{}, false
	}
	return messageTypes[i], true
}

// wants notes that the chain has a use for a type of message.
func (b builder) wants(labelOrName string) {
	t, known := typeOf(labelOrName)
	switch {
	case t.kind == "online" || t.kind == "offline":
		b.events = true
	case t.name == "TO_SERVER_RPC_REQUEST":
		b.note("a gateway's devices make no RPC requests")
	case !known:
		b.differs("%s arises only on the server", labelOrName)
	}
}

// serverType finds the names of the types of message that the server makes itself.
var serverType = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(?:(?:INACTIVITY|ACTIVITY|CONNECT|DISCONNECT)_EVENT|(?:ENTITY|ALARM|RELATIONS?|COMMENT|TIMESERIES|PROVISION)_` +
		`(?:CREATED|UPDATED|DELETED?|ACK|CLEAR|(?:UN)?ASSIGNED\w*|ADD_OR_UPDATE|SUCCESS|FAILURE)|` +
		`RPC_(?:QUEUED|SENT|DELIVERED|SUCCESSFUL|TIMEOUT|EXPIRED|FAILED|DELETED)|REST_API_REQUEST)\b`)
})

func isServerOnly(name string) bool {
	_, known := typeOf(name)
	return !known && serverType().MatchString(name)
}

func (b builder) typeSwitch() error {
	b.out = func(relation string) facts {
		f := b.in
		if t, ok := typeOf(relation); ok {
			f.kind = t.kind
			f.command = t.kind == "rpc"
		}
		if !strings.EqualFold(relation, "post telemetry") && !f.changed {
			f.reading = false
			f.upToDate = true
		}
		return f
	}
	for _, relation := range b.relations {
		if !strings.EqualFold(relation, "other") && !strings.EqualFold(relation, "failure") {
			b.wants(relation)
			if _, known := typeOf(relation); !known {
				b.never = append(b.never, strings.ToLower(relation))
			}
		}
	}
	var next []any
	var shared string // the node that tells updates from deletions, if that matters
	for _, t := range messageTypes {
		to := b.to(t.label)
		if t.kind == "shared_attributes" && fmt.Sprint(to) != fmt.Sprint(b.to("attributes deleted")) {
			shared = b.unique(b.name + " shared")
			to = shared
		}
		if (to != "drop" || b.to("other") != "drop") && !slices.Contains(keys(next), t.kind) {
			next = append(next, t.kind, to)
		}
	}
	b.step("switch", convert.Code("$type"), append(next, "other", b.to("other"), "failure", b.to("failure"))...)
	if shared != "" {
		b.startSideChain(shared, "script", script("filter", `return msgType === "ATTRIBUTES_UPDATED";`),
			"true", b.to("attributes updated"), "false", b.to("attributes deleted"), "failure", "drop")
	}
	return nil
}

func (b builder) typeFilter() error {
	names := b.config.Texts("messageTypes")
	possible := false
	for _, name := range names {
		if _, known := typeOf(name); known || serverType().MatchString(name) {
			b.wants(name)
		}
		possible = possible || !isServerOnly(name)
	}
	if !possible {
		b.never = []string{"true"}
	}
	b.out = func(relation string) facts {
		f := b.in.guard()
		f.command = f.command || relation == "true" && f.mayBeRequest() && slices.Contains(names, requestType)
		return f
	}
	b.end("script", script("filter", "return %s.includes(msgType);", literal(names)), "true", "false")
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
