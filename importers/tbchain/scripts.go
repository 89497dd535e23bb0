package tbchain

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"tidegate/importers/convert"
	"tidegate/rules"
)

// What ThingsBoard's editor puts in a new node. These mean the same in TBEL and JavaScript.
const (
	stockLog       = `return '\nIncoming message:\n' + JSON.stringify(msg) + '\nIncoming metadata:\n' + JSON.stringify(metadata);`
	stockTransform = `return {msg: msg, metadata: metadata, msgType: msgType};`
	stockFilter    = `return msg.temperature > 20;`
	stockSwitch    = `function nextRelation(metadata, msg) { return ['one','nine']; ` +
		`} if (msgType == 'POST_TELEMETRY_REQUEST') { return ['two']; } return nextRelation(metadata, msg);`
	stockGenerator = `var msg = {temp: 42, humidity: 77}; var metadata = {data: 40}; ` +
		`var msgType = "POST_TELEMETRY_REQUEST"; return {msg: msg, metadata: metadata, msgType: msgType};`
)

// stockDetails keep an alarm's details as they were, which is empty.
var stockDetails = []string{
	`var details = {}; if (metadata.prevAlarmDetails != null) { details = JSON.parse(metadata.prevAlarmDetails); ` +
		`metadata.remove('prevAlarmDetails'); } return details;`,
	`var details = {}; if (metadata.prevAlarmDetails != null) { details = JSON.parse(metadata.prevAlarmDetails); ` +
		`} return details;`,
}

const keepDetails = `return JSON.parse(metadata.prevAlarmDetails || "{}");`

var scriptToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`//[^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\w+|\S`)
})

// sameScript reports whether two scripts differ only in spacing and comments.
func sameScript(a, b string) bool {
	tokens := func(source string) []string {
		return slices.DeleteFunc(scriptToken().FindAllString(source, -1), func(token string) bool {
			return strings.HasPrefix(token, "//")
		})
	}
	return slices.Equal(tokens(a), tokens(b))
}

var errTBEL = errors.New("its script is TBEL, which gives other results than JavaScript without any error; " +
	"rewrite it in JavaScript and export again")

// javascript returns the node's script. TBEL is taken only if it is one of stock.
func (b builder) javascript(jsKey, tbelKey string, stock ...string) (string, error) {
	source := b.config.Text(jsKey, "")
	if b.config.Text("scriptLang", "JS") != "JS" {
		source = b.config.Text(tbelKey, "")
		if !slices.ContainsFunc(stock, func(s string) bool { return sameScript(s, source) }) {
			return "", errTBEL
		}
		b.note("the stock TBEL script, translated")
		source = stock[0]
		if jsKey == "alarmDetailsBuildJs" {
			source = keepDetails
		}
	}
	if strings.TrimSpace(source) == "" {
		return "", errors.New("its script is blank, so it does not start in ThingsBoard either")
	}
	named := serverType().FindAllString(source, -1)
	slices.Sort(named)
	for _, name := range slices.Compact(named) {
		b.wants(name)
	}
	return strings.ReplaceAll(strings.TrimSpace(source), "\r\n", "\n"), nil
}

func (b builder) scriptFilter() error {
	source, err := b.javascript("jsScript", "tbelScript", stockFilter)
	b.end("script", script("filter", "%s", source), "true", "false")
	return err
}

func (b builder) scriptSwitch() error {
	source, err := b.javascript("jsScript", "tbelScript", stockSwitch)
	b.route("script", script("switch", "%s", source))
	return err
}

func (b builder) transform() error {
	source, err := b.javascript("jsScript", "tbelScript", stockTransform)
	if sameScript(source, stockTransform) {
		b.pass("success")
		return nil
	}
	b.changes("", true)
	b.end("script", script("transform", "%s", source), "success")
	return err
}

func (b builder) log() error {
	source, err := b.javascript("jsScript", "tbelScript", stockLog)
	b.out = func(string) facts { return b.in }
	if sameScript(source, stockLog) {
		b.end("log", convert.Flow{}, "success")
	} else {
		b.end("script", script("log", "%s", source), "success")
	}
	return err
}

func (b builder) generator() error {
	source, err := b.javascript("jsScript", "tbelScript", stockGenerator)
	timer := convert.Flow{"every", b.seconds("periodInSeconds", 1)}
	if count := b.config.Int("msgCount", 0, 0, 1<<31-1); count > 0 {
		timer.Set("count", count)
	}
	id := b.config.Text("originatorId", "")
	kind := b.config.Text("originatorType", "")
	name, known := b.Devices[id]
	switch {
	case known:
		timer.Set("device", name)
	case id == "" || kind == "TENANT" || kind == "RULE_NODE":
		b.note("its messages are the gateway's own")
	default:
		timer.Set("device", b.title)
		b.differs("its messages are those of a device named after it; --device %s=NAME gives the real one", id)
	}
	if b.inputs != nil || b.node == b.chain.first {
		return errors.New("a generator cannot take messages")
	}
	b.out = func(string) facts { return facts{reshaped: true, guarded: true, upToDate: true} }
	b.step("timer", timer)
	b.end("script", script("generate", "%s", source), "success")
	return err
}

func (b builder) alarm() (settings convert.Map, err error) {
	kind, err := template(b.config.Text("alarmType", "General Alarm"))
	if err != nil {
		return nil, err
	}
	details, err := b.javascript("alarmDetailsBuildJs", "alarmDetailsBuildTbel", stockDetails...)
	b.out = func(relation string) facts {
		if relation == "false" || relation == "failure" {
			return b.in.guard()
		}
		f := b.in.as("alarm", false)
		f.reading = false
		f.sent = true // the engine sends each change of an alarm itself
		return f
	}
	b.note("the alarm is kept on the gateway, and each change goes upstream as telemetry")
	return convert.Map{"type", kind, "drop", true, "details", convert.Code(details)}, err
}

func (b builder) createAlarm() error {
	if b.config.Bool("useMessageAlarmData", false) {
		return errors.New("it takes the whole alarm from the message")
	}
	settings, err := b.alarm()
	if err != nil {
		return err
	}
	severity, err := template(b.config.Text("severity", "CRITICAL"))
	if !hasPattern(severity) {
		severity = strings.ToLower(severity)
		if !slices.Contains(rules.Severities(), severity) {
			return errors.New("its severity is not one of ThingsBoard's, so it does not start there either")
		}
	}
	if b.config.Bool("propagate", false) || b.config.Bool("propagateToOwner", false) ||
		b.config.Bool("propagateToTenant", false) {
		b.note("propagation is left to the server")
	}
	b.end("raise_alarm", slices.Insert(settings, 2, "severity", any(severity)), "created", "updated")
	return err
}

func (b builder) clearAlarm() error {
	settings, err := b.alarm()
	b.end("clear_alarm", settings, "cleared", "false")
	return err
}

// count needs one counter for all devices, so it moves their messages to the gateway, where the timer's are.
func (b builder) count() error {
	key := b.config.Text("telemetryPrefix", "messageCount") + "_tidegate"
	tick := b.unique(b.name + " tick")
	counter := b.unique(b.name + " counter")
	b.out = func(string) facts { return facts{kind: "telemetry", guarded: true, upToDate: true} }
	b.note("the count is the gateway's telemetry %s", key)
	b.step("set", convert.Flow{"device", convert.Code(`{{ "" }}`)}, "success", counter, "failure", "drop")
	b.startSideChain(counter, "script", script("transform", `var count = state.count || 0, due = msgType === "timer";
state.count = due ? 0 : count + 1;
return due ? {msg: {%s: count}, msgType: "POST_TELEMETRY_REQUEST"} : {msgType: "counted"};`, literal(key)), "failure", "drop")
	b.step("filter", convert.Code(`$type == "telemetry"`), "true", b.to("success"), "false", "drop", "failure", "drop")
	b.startSideChain(tick, "timer", b.seconds("interval", 1), "success", counter)
	return nil
}

func (b builder) delay() error {
	if b.config.Bool("useMetadataPeriodInSecondsPatterns", false) {
		return errPattern
	}
	b.end("delay", convert.Flow{
		"period", b.seconds("periodInSeconds", 60),
		"limit", b.config.Int("maxPendingMsgs", 1000, 1, 1<<30),
	}, "success")
	return nil
}

func (b builder) deduplicate() error {
	keep := strings.ToLower(b.config.Text("strategy", "FIRST"))
	settings := convert.Flow{"period", b.seconds("interval", 60), "keep", keep}
	if keep != "all" {
		b.end("collect", settings, "success")
		return nil
	}
	b.changes("", true)
	b.before("collect", append(settings, "limit", b.config.Int("maxPendingMsgs", 100, 1, 1<<30)))
	b.end("script",
		script("transform", "return {msgType: %s};", literal(b.config.Text("outMsgType", "POST_TELEMETRY_REQUEST"))), "success")
	return nil
}
