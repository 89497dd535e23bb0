package tbchain

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// inMetadata reads a choice between the message's data and its metadata, which was once a flag.
func (b builder) inMetadata(key, oldFlag string, oldMeansMetadata bool) bool {
	if b.config.Has(key) {
		return b.config.Text(key, "") == "METADATA"
	}
	return b.config.Bool(oldFlag, false) == oldMeansMetadata
}

// forever stands for any age, since ThingsBoard's latest value never goes stale.
const forever = 10 * 365 * 24 * time.Hour

// lookup says where `lookup` finds a key of one of ThingsBoard's scopes, or of its telemetry.
// The server gives what was last saved, and `lookup` what last arrived, so it refuses a place where those differ.
func (b builder) lookup(scope, key string) (convert.Flow, error) {
	const instead = "and the gateway's `lookup` would give the one in this message; `delta` compares the two"
	switch scope {
	case "":
		if !b.in.upToDate {
			return nil, fmt.Errorf("it reads the %s that was last saved, %s", key, instead)
		}
		return convert.Flow{"point", key, "max_age", forever}, nil
	case "CLIENT_SCOPE":
		if b.in.kind == "attributes" && !b.in.sent {
			return nil, fmt.Errorf("it reads the attribute %s that was last saved, %s", key, instead)
		}
		if b.in.kind == "" && !b.in.upToDate {
			b.differs("in a message that sets the attribute %s, it gives the new value and not the one saved before", key)
		}
		return convert.Flow{"attribute", key, "scope", "client"}, nil
	case "SHARED_SCOPE":
		b.shared = append(b.shared, key)
		return convert.Flow{"attribute", key, "scope", "shared"}, nil
	}
	b.shared = append(b.shared, key)
	b.differs("a gateway cannot read the server attribute %s; it takes a shared or client attribute of that name, "+
		"or give the lookup a `default`", key)
	return convert.Flow{"attribute", key}, nil
}

func (b builder) attributes() error {
	if b.config.Bool("getLatestValueWithTs", false) && len(b.config.Texts("latestTsKeyNames")) > 0 {
		return errors.New("`lookup` gives a value without its time")
	}
	metadata := b.inMetadata("fetchTo", "fetchToData", false)
	optional := !b.config.Bool("tellFailureIfAbsent", false)
	var lookups convert.Map
	for _, list := range []struct{ setting, prefix, scope string }{
		{"clientAttributeNames", "cs_", "CLIENT_SCOPE"},
		{"sharedAttributeNames", "shared_", "SHARED_SCOPE"},
		{"serverAttributeNames", "ss_", "SERVER_SCOPE"},
		{"latestTsKeyNames", "", ""},
	} {
		for _, key := range b.config.Texts(list.setting) {
			if hasPattern(key) {
				return errPattern
			}
			lookup, err := b.lookup(list.scope, key)
			if err != nil {
				return err
			}
			lookups = append(lookups, list.prefix+key, append(lookup, "metadata", metadata, "optional", optional))
		}
	}
	if lookups == nil {
		b.pass("success")
		return nil
	}
	if !metadata {
		b.changes(b.in.kind, false)
	}
	b.end("lookup", lookups, "success")
	return nil
}

func (b builder) originatorFields() error {
	mapping := b.config.Object(b.config.First("dataMapping", "fieldsMapping"))
	metadata := b.inMetadata("fetchTo", "fetchToData", false)
	expressions := map[string]string{"name": "$device", "type": profileName}
	var settings convert.Map
	for _, field := range mapping.Keys() {
		expression, known := expressions[field]
		key := mapping.Text(field, "")
		switch {
		case !known:
			return fmt.Errorf("the gateway knows a device's name and type, but not its %s", field)
		case hasPattern(key):
			return errPattern
		case metadata:
			settings = append(settings, key, "{{ "+expression+" }}")
		default:
			settings = append(settings, key, expression)
		}
	}
	switch {
	case settings == nil:
		return errors.New("it maps no field, so it does not start in ThingsBoard either")
	case metadata:
		b.end("set", convert.Map{"metadata", settings}, "success")
	default:
		b.changes(b.in.kind, false)
		b.end("compute", settings, "success")
	}
	return nil
}

func (b builder) changeOriginator() error {
	if b.config.Text("originatorSource", "") != "ENTITY" || b.config.Text("entityType", "") != "DEVICE" {
		return errors.New("the gateway can move a message to a device by name, but knows no relations, assets or customers")
	}
	name, err := template(b.config.Text("entityNamePattern", ""))
	b.differs("a device that the server lacks is created there, where ThingsBoard would fail the message")
	b.changes(b.in.kind, false)
	b.end("set", convert.Flow{"device", name}, "success")
	return err
}

// eachKey runs a statement for each key of the data or metadata that one of the node's patterns matches whole.
func (b builder) eachKey(metadata bool, statement string) error {
	pattern := "^(?:" + strings.Join(b.config.Texts("keys"), "|") + ")$"
	if !sameInJavaScript(pattern) {
		return errors.New("its keys use Java's own regular expressions")
	}
	from := "msg"
	if metadata {
		from = "metadata"
	}
	b.end("script", script("transform", `if (typeof msg === "object" && !Array.isArray(msg)) {
  var keys = new RegExp(%s);
  for (var key in %s) if (keys.test(key)) %s;
}
return {msg: msg, metadata: metadata};`, literal(pattern), from, statement), "success")
	return nil
}

// sameInJavaScript reports whether a regular expression of Java's surely means the same there.
func sameInJavaScript(pattern string) bool {
	// JavaScript takes each of these, and means something else by it.
	for _, foreign := range []string{`\p`, `\P`, `\Q`, `\A`, `\z`, `\x{`, `&&`, `[[`} {
		if strings.Contains(pattern, foreign) {
			return false
		}
	}
	hasFlagsOrNames := strings.Count(pattern, "(?") != strings.Count(pattern, "(?:")
	_, err := regexp.Compile(pattern)
	return err == nil && !hasFlagsOrNames
}

func (b builder) deleteKeys() error {
	if b.inMetadata("deleteFrom", "fromMetadata", true) {
		return b.eachKey(true, "delete metadata[key]")
	}
	b.changes(b.in.kind, false)
	return b.eachKey(false, "delete msg[key]")
}

func (b builder) copyKeys() error {
	b.changes(b.in.kind, false)
	if b.inMetadata("copyFrom", "fromMetadata", true) {
		return b.eachKey(true, "msg[key] = metadata[key]")
	}
	return b.eachKey(false, `metadata[key] = typeof msg[key] === "object" ? JSON.stringify(msg[key]) : String(msg[key])`)
}

func (b builder) split() error {
	b.changes(b.in.kind, true)
	b.step("script",
		script("filter", "if (!Array.isArray(msg)) throw new Error(\"the message is not an array\");\nreturn msg.length > 0;"),
		"false", "drop", "failure", b.to("failure"))
	b.end("script", script("transform", "return msg.map(function (item) { return {msg: item}; });"), "success")
	return nil
}

func (b builder) delta() error {
	input := literal(b.config.Text("inputValueKey", "pulseCounter"))
	c := b.config
	lines := []string{
		fmt.Sprintf("var value = Number(msg[%s]), ts = Number(metadata.ts), last = state.last;", input),
		`if (isNaN(value)) throw new Error("the value is not a number");`,
		"state.last = {value: value, ts: ts};",
		"var delta = last ? value - last.value : 0;",
	}
	if c.Bool("tellFailureIfDeltaIsNegative", true) {
		lines = append(lines, `if (delta < 0) throw new Error("the delta is negative");`)
	}
	if c.Bool("excludeZeroDeltas", false) {
		lines = append(lines, "if (delta === 0) return {msg: msg};")
	}
	delta := "delta"
	if c.Has("round") {
		delta = halfUp("delta", c.Int("round", 0, 0, 15))
	}
	lines = append(lines, fmt.Sprintf("msg[%s] = %s;", literal(c.Text("outputValueKey", "delta")), delta))
	if c.Bool("addPeriodBetweenMsgs", false) {
		lines = append(lines, fmt.Sprintf("msg[%s] = last ? ts - last.ts : 0;", literal(c.Text("periodValueKey", "periodInMs"))))
	}
	b.note("the first delta after a restart is 0")
	b.changes(b.in.kind, false)
	b.step("script", script("filter", `return msgType === "POST_TELEMETRY_REQUEST" && msg[%s] !== undefined;`, input),
		"false", b.to("other"), "failure", b.to("failure"))
	b.end("script", script("transform", "%s\nreturn {msg: msg};", strings.Join(lines, "\n")), "success")
	return nil
}

// halfUp is JavaScript that rounds a variable as it prints, with halves away from zero, as Java's BigDecimal does.
// Past 15 digits there is no noise to take off, only digits to lose.
func halfUp(variable string, places int) string {
	return fmt.Sprintf(`Math.abs(%[1]s) * 1e%[2]d >= 1e15 ? %[1]s : `+
		`Math.sign(%[1]s) * Math.round(Number((Math.abs(%[1]s) * 1e%[2]d).toPrecision(15))) / 1e%[2]d`,
		variable, places)
}
