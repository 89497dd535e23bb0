package tbchain

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/importers/convert"
	"tidegate/importers/convert/converttest"
	"tidegate/internal/message"
	"tidegate/rules"
)

func TestSavingSendsOnceAndNothingElseDoes(t *testing.T) {
	run(t, Options{},
		export("Root", []tbLink{
			{0, "Post telemetry", 1},
			{0, "Post attributes", 2},
			{1, "True", 3},
			{3, "Success", 4},
			{3, "Success", 5},
			{2, "Success", 4},
			{0, "RPC Request to Device", 6},
			{0, "Other", 7},
		},
			tbNode{class: "TbMsgTypeSwitchNode"}, js("TbJsFilterNode", "return msg.t < 80;"),
			tbNode{class: "TbMsgAttributesNode"}, save, tbNode{class: "TbMsgPushToCloudNode"},
			save, tbNode{class: "TbSendRPCRequestNode"},
			tbNode{class: "TbLogNode", config: `{"scriptLang": "TBEL", "tbelScript": ` + literal("// stock\n"+stockLog) + `}`})).
		says(true, `imported Root, node 7 "" (TbLogNode): the stock TBEL script`).
		feed(event{"telemetry", "a", `{"t":1}`}, event{"telemetry", "a", `{"t":99}`}, event{"attributes", "a", `{"fw":"x"}`},
			event{"shared_attributes", "a", `{"max":1}`}, event{"offline", "a", `{}`}).
		want(`telemetry a {"t":1}`, `attributes a {"fw":"x"}`, `offline a {}`)
}

func TestASaveNodeTakesOnlyItsOwnType(t *testing.T) {
	run(t, Options{}, export("Root", []tbLink{{0, "Failure", 1}}, tbNode{class: "TbMsgAttributesNode"}, save)).
		feed(event{"telemetry", "a", `{"t":1}`}, event{"attributes", "a", `{"fw":"x"}`},
			event{"shared_attributes", "a", `{"max":1}`}).
		want(`telemetry a {"t":1}`, `attributes a {"fw":"x"}`)
}

func TestNodesThatChangeAReading(t *testing.T) {
	for _, c := range []struct {
		node tbNode
		want []string
	}{
		{
			node: js("TbTransformMsgNode", "msg.f = msg.t * 2; return {msg: msg};"),
			want: []string{`telemetry a {"t":5,"tag":"b","f":10}`},
		},
		{
			node: js("TbTransformMsgNode", "return {msg: [{ts: 7, values: {x: 1}}, {x: 2}]};"),
			want: []string{`telemetry a {"x":1} @7`, `telemetry a {"x":2}`},
		},
		{
			node: js("TbTransformMsgNode", "return {msg: {}};"),
		},
		{
			node: js("TbTransformMsgNode", "throw 1;"),
		},
		{
			node: tbNode{class: "TbDeleteKeysNode", config: `{"fromMetadata": false, "keys": ["ta.", "x"]}`},
			want: []string{`telemetry a {"t":5}`},
		},
		{
			node: tbNode{class: "TbCopyKeysNode", config: `{"copyFrom": "METADATA", "keys": ["deviceT.*"]}`},
			want: []string{`telemetry a {"t":5,"tag":"b","deviceType":"meter"}`},
		},
		{
			node: tbNode{
				class:  "TbGetOriginatorFieldsNode",
				config: `{"dataMapping": {"name": "n", "type": "p"}, "fetchTo": "DATA"}`,
			},
			want: []string{`telemetry a {"t":5,"tag":"b","n":"a","p":"meter"}`},
		},
		{
			node: tbNode{
				class:  "TbChangeOriginatorNode",
				config: `{"originatorSource": "ENTITY", "entityType": "DEVICE", "entityNamePattern": "$[tag]-${deviceName}"}`,
			},
			want: []string{`telemetry b-a {"t":5,"tag":"b"}`},
		},
		{
			node: tbNode{
				class: "TbMathNode",
				config: `{"operation": "DIV", "arguments": [{"type": "MESSAGE_BODY", "key": "t"},
					{"type": "CONSTANT", "key": 2}], "result": {"type": "MESSAGE_BODY", "key": "t"}}`,
			},
			want: []string{`telemetry a {"t":2,"tag":"b"}`},
		},
		{
			node: tbNode{
				class: "TbMathNode",
				config: `{"operation": "CUSTOM", "customFunction": "2x^2 / sqrt(y) + 0.005",
			"arguments": [{"name": "x", "type": "MESSAGE_BODY", "key": "t"},
			{"name": "y", "type": "ATTRIBUTE", "attributeScope": "SHARED_SCOPE", "key": "y", "defaultValue": 4}],
			"result": {"type": "TIME_SERIES", "key": "r", "resultValuePrecision": 2}}`,
			},
			want: []string{`telemetry a {"r":25.01}`, `telemetry a {"t":5,"tag":"b"}`},
		},
		{
			node: tbNode{
				class: "TbMathNode",
				config: `{"operation": "ABS", "arguments": [{"type": "MESSAGE_BODY", "key": "none"}],
					"result": {"type": "MESSAGE_BODY", "key": "r"}}`,
			},
		},
		{
			node: tbNode{class: "TbDeviceProfileNode"},
			want: []string{`telemetry a {"t":5,"tag":"b"}`},
		},
		{
			node: tbNode{class: "TbCheckpointNode"},
			want: []string{`telemetry a {"t":5,"tag":"b"}`},
		},
	} {
		t.Run(c.node.class, func(t *testing.T) {
			run(t, Options{}, export("Root", []tbLink{{0, "Success", 1}}, c.node, save)).
				feed(event{"telemetry", "a", `{"t":5,"tag":"b"}`}).
				want(c.want...)
		})
	}
}

func TestNodesThatDecide(t *testing.T) {
	for _, c := range []struct {
		node  tbNode
		label string
	}{
		{tbNode{
			class:  "TbCheckMessageNode",
			config: `{"messageNames": ["t", "u"], "metadataNames": ["deviceName"], "checkAllKeys": true}`,
		}, "True"},
		{tbNode{class: "TbCheckMessageNode", config: `{"messageNames": ["u", "v"]}`}, "True"},
		{tbNode{class: "TbDeviceTypeSwitchNode"}, "meter"},
		{js("TbJsSwitchNode", "return msg.u ? ['Has U', 'unlinked'] : [];"), "has u"},
		{js("TbJsFilterNode", "return msg.u || false;"), "Failure"},
	} {
		t.Run(c.node.class, func(t *testing.T) {
			run(t, Options{}, export("Root", []tbLink{{0, c.label, 1}}, c.node, save)).says(true).
				feed(event{"telemetry", "a", `{"t":1,"u":2}`}, event{"telemetry", "b", `{"t":1}`}).
				want(`telemetry a {"t":1,"u":2}`)
		})
	}
	run(t, Options{}, export("Root", []tbLink{
		{0, "Device", 1},
		{1, "False", 2},
		{2, "True", 3},
		{3, "default", 4},
	}, tbNode{class: "TbOriginatorTypeSwitchNode"},
		tbNode{class: "TbOriginatorTypeFilterNode", config: `{"originatorTypes": ["ASSET"]}`},
		tbNode{
			class:  "TbMsgTypeFilterNode",
			config: `{"messageTypes": ["POST_TELEMETRY_REQUEST"]}`,
		}, tbNode{class: "TbDeviceTypeSwitchNode"}, save)).
		feed(event{"telemetry", "a", `{"t":1}`}, event{"telemetry", "b", `{"t":1}`}).
		want(`telemetry b {"t":1}`)
}

func TestAlarmsOnASharedLimit(t *testing.T) {
	run(t, Options{}, export("Root", []tbLink{
		{0, "Success", 1},
		{1, "Success", 2},
		{2, "True", 3},
		{2, "False", 4},
		{3, "Created", 5},
		{5, "Success", 6},
	}, save,
		tbNode{
			class:  "TbGetAttributesNode",
			config: `{"sharedAttributeNames": ["max"], "tellFailureIfAbsent": true}`,
		},
		js("TbJsFilterNode", "return msg.t > metadata.shared_max;"),
		tbNode{
			class:  "TbCreateAlarmNode",
			config: `{"alarmType": "Hot ${deviceName}", "severity": "MAJOR", "alarmDetailsBuildJs": "return {t: msg.t};"}`,
		},
		tbNode{
			class: "TbClearAlarmNode",
			config: `{"alarmType": "Hot ${deviceName}", "scriptLang": "TBEL", "alarmDetailsBuildTbel": ` +
				literal(stockDetails[0]) + `}`,
		},
		js("TbTransformMsgNode", "return {msg: {method: 'ON', params: true}};"), tbNode{class: "TbSendRPCRequestNode"})).
		says(true, "shared_attributes: [max]").
		feed(event{"telemetry", "a", `{"t":90}`}).
		want(`telemetry a {"t":90}`).
		feed(event{"shared_attributes", "a", `{"max":80}`}, event{"telemetry", "a", `{"t":90}`}).
		want(`telemetry a {"t":90}`, `alarm a Hot a created major {"t":90}`, "write a ON true").
		feed(event{"telemetry", "a", `{"t":70}`}).
		want(`telemetry a {"t":70}`, `alarm a Hot a cleared major {"t":90}`)
}

func TestStockTBELIsTranslatedAndNoOther(t *testing.T) {
	tbel := func(class, source string) tbNode {
		return tbNode{
			class:  class,
			config: `{"scriptLang": "TBEL", "jsScript": "throw 1;", "tbelScript": ` + literal(source) + `}`,
		}
	}
	chain := func(filter string) string {
		return export("Root", []tbLink{
			{0, "Success", 1},
			{1, "two", 2},
			{2, "True", 3},
		}, tbel("TbTransformMsgNode", stockTransform),
			tbel("TbJsSwitchNode", stockSwitch), tbel("TbJsFilterNode", filter), save)
	}
	run(t, Options{}, chain("return msg.temperature>20;\r\n")).says(true).
		feed(event{"telemetry", "a", `{"temperature":21}`}, event{"telemetry", "a", `{"temperature":20}`}).
		want(`telemetry a {"temperature":21}`)
	run(t, Options{}, chain("return msg.temperature > 200;")).says(false, "its script is TBEL")

	s := run(t, Options{}, export("Emulator", []tbLink{{0, "Success", 1}}, tbel("TbMsgGeneratorNode", stockGenerator), save)).
		says(true)
	s.Advance(2500)
	s.want(`telemetry  {"temp":42,"humidity":77} @2000`)
}

func TestAnAlarmNodeSavesNoReading(t *testing.T) {
	run(t, Options{}, export("Root", nil, tbNode{
		class:  "TbCreateAlarmNode",
		config: `{"alarmType": "A", "alarmDetailsBuildJs": "return 1;"}`,
	})).
		feed(event{"telemetry", "a", `{"t":1}`}).
		want("alarm a A created critical 1")
}

func TestAChainThatReadsThePreviousValueIsNotImported(t *testing.T) {
	latest := tbNode{class: "TbGetAttributesNode", config: `{"latestTsKeyNames": ["t"]}`}
	subtract := tbNode{
		class: "TbMathNode",
		config: `{"operation": "SUB", "result": {"type": "MESSAGE_BODY", "key": "d"},
		"arguments": [{"type": "MESSAGE_BODY", "key": "t"}, {"type": "TIME_SERIES", "key": "t"}]}`,
	}
	delta := js("TbTransformMsgNode", "msg.d = msg.t - metadata.t; return {msg: msg};")
	for _, chain := range []string{
		export("Root", []tbLink{{0, "Success", 1}, {1, "Success", 2}}, latest, delta, save),
		export("Root", []tbLink{
			{0, "Post telemetry", 1},
			{0, "Post telemetry", 2},
			{2, "Success", 3},
			{3, "Success", 4},
		}, tbNode{class: "TbMsgTypeSwitchNode"}, js("TbLogNode", "return '';"), latest, delta, save),
		export("Root", []tbLink{{0, "Success", 1}}, subtract, save),
	} {
		// The readings go up whole, so that the server's chain can make the delta.
		run(t, Options{}, chain).says(false, "not imported Root", "the t that was last saved").
			feed(event{"telemetry", "a", `{"t":100}`}, event{"telemetry", "a", `{"t":130}`}).
			want(`telemetry a {"t":100}`, `telemetry a {"t":130}`)
	}
	doubled := js("TbTransformMsgNode", "msg.t *= 2; return {msg: msg};")
	run(t, Options{}, export("Root", []tbLink{{0, "Success", 1}, {1, "Success", 2}}, doubled, save, latest)).
		says(false, "the t that was last saved")
	run(t, Options{},
		export("Root", []tbLink{{0, "Post attributes", 1}, {0, "Post telemetry", 2}}, tbNode{class: "TbMsgTypeSwitchNode"},
			tbNode{class: "TbGetAttributesNode", config: `{"clientAttributeNames": ["fw"]}`}, save)).
		says(false, "the attribute fw that was last saved")
}

func TestTheLatestValueIsLookedUpOnceTheReadingIsSaved(t *testing.T) {
	run(t, Options{}, export("Root", []tbLink{{0, "Success", 1}, {1, "Success", 2}, {2, "Success", 3}, {3, "Success", 4}}, save,
		js("TbTransformMsgNode", "return {msg: {}};"), tbNode{
			class:  "TbGetAttributesNode",
			config: `{"latestTsKeyNames": ["t"]}`,
		},
		js("TbTransformMsgNode", "return {msg: {copy: Number(metadata.t)}};"), save)).
		says(true).
		feed(event{"telemetry", "a", `{"t":7}`}).
		want(`telemetry a {"t":7}`, `telemetry a {"copy":7}`)
}

func TestAChainThatSendsNoReadingSaysSo(t *testing.T) {
	const warning = "differs Root: no reading reaches a node that saves time series"
	for _, chain := range []string{
		export("Root", nil, js("TbJsFilterNode", "return true;")),
		export("Root", nil, tbNode{class: "TbMsgAttributesNode"}),
		export("Root", nil, js("TbJsFilterNode", "return true;"), save),
		export("Root", []tbLink{{0, "Post attributes", 1}}, tbNode{class: "TbMsgTypeSwitchNode"}, save),
		export("Root", []tbLink{{0, "Post attributes", 1}},
			tbNode{class: "TbMsgTypeSwitchNode"}, tbNode{class: "TbMsgPushToCloudNode"}),
		export("Root", []tbLink{{1, "Success", 2}}, tbNode{class: "TbMsgTypeSwitchNode"},
			js("TbMsgGeneratorNode", "return {msg: {}};"), save),
	} {
		run(t, Options{}, chain).says(false, warning).
			feed(event{"telemetry", "a", `{"t":1}`}).want()
	}
}

func TestANodeThatNothingReachesIsNotCalledImported(t *testing.T) {
	alarm := tbNode{
		class:  "TbCreateAlarmNode",
		title:  "quiet",
		config: `{"alarmType": "Quiet", "alarmDetailsBuildJs": "return {};"}`,
	}
	const unreached = `not imported Root, node 2 "quiet" (TbCreateAlarmNode): no message reaches it`
	for _, c := range []struct {
		gate  tbNode
		links []tbLink
	}{
		{tbNode{class: "TbMsgTypeSwitchNode"}, []tbLink{{0, "Post telemetry", 1}, {0, "Inactivity Event", 2}}},
		{
			tbNode{class: "TbMsgTypeFilterNode", config: `{"messageTypes": ["INACTIVITY_EVENT"]}`},
			[]tbLink{{0, "False", 1}, {0, "True", 2}},
		},
		{tbNode{class: "TbDeviceProfileNode"}, []tbLink{{0, "Success", 1}, {0, "Alarm Created", 2}}},
		{tbNode{class: "TbCheckpointNode"}, []tbLink{{0, "Success", 1}}},
	} {
		run(t, Options{}, export("Root", c.links, c.gate, save, alarm)).says(false, unreached)
	}
	run(t, Options{},
		export("Root", []tbLink{{0, "False", 1}, {0, "True", 2}},
			js("TbJsFilterNode", "return msgType === 'INACTIVITY_EVENT';"), save, alarm)).
		says(false, "INACTIVITY_EVENT arises only on the server")
	run(t, Options{}, export("Root", nil, save), export("Alarms", nil, alarm)).says(false, "differs Alarms: nothing leads to it")

	root := export("Root", []tbLink{
		{0, "Post telemetry", 1},
		{0, "Inactivity Event", 2},
	}, tbNode{class: "TbMsgTypeSwitchNode"}, save,
		tbNode{class: "TbRuleChainInputNode", title: "Alarms", config: `{"ruleChainId": "id"}`})
	run(t, Options{}, root, export("Alarms", nil, alarm)).says(false, `not imported Alarms, node 0 "quiet"`)
}

func TestAScriptThatWaitsForADisconnectGetsIt(t *testing.T) {
	run(t, Options{}, export("Root", []tbLink{{0, "False", 1}, {0, "True", 2}},
		js("TbJsFilterNode", "return msgType === 'DISCONNECT_EVENT';"), save,
		tbNode{class: "TbCreateAlarmNode", config: `{"alarmType": "Gone", "alarmDetailsBuildJs": "return 1;"}`})).
		says(true).
		feed(event{"offline", "a", `{}`}).
		want(`offline a {}`, "alarm a Gone created critical 1")
}

func TestNodesWithMemory(t *testing.T) {
	run(t, Options{}, export("Root", []tbLink{{0, "Success", 1}, {0, "Other", 1}},
		tbNode{class: "CalculateDeltaNode", config: `{"inputValueKey": "t", "outputValueKey": "d", "round": 1}`}, save)).
		feed(event{"telemetry", "a", `{"t":1}`}, event{"telemetry", "a", `{"t":1.25}`},
			event{"telemetry", "a", `{"t":0}`}, event{"telemetry", "a", `{"u":1}`}).
		want(`telemetry a {"t":1,"d":0}`, `telemetry a {"t":1.25,"d":0.3}`, `telemetry a {"u":1}`)
	run(t, Options{}, export("Root", []tbLink{{0, "Success", 1}, {1, "Success", 2}, {2, "Success", 3}},
		js("TbTransformMsgNode", "return {msg: msg.list};"), tbNode{class: "TbSplitArrayMsgNode"},
		tbNode{class: "TbGetAttributesNode", config: `{"clientAttributeNames": ["none"]}`}, save)).
		feed(event{"telemetry", "a", `{"list":[{"t":1},{"t":2}]}`}, event{"telemetry", "a", `{"list":[]}`}).
		want(`telemetry a {"t":1}`, `telemetry a {"t":2}`)

	for node, want := range map[tbNode][]string{
		{class: "TbMsgCountNode", config: `{"interval": 2, "telemetryPrefix": "n"}`}: {
			`telemetry  {"n_tidegate":3} @3000`,
			`telemetry  {"n_tidegate":0} @5000`,
		},
		{
			class:  "TbMsgDeduplicationNode",
			config: `{"interval": 2, "strategy": "LAST"}`,
		}: {`telemetry a {"t":2}`, `telemetry b {"t":3}`},
		{class: "TbMsgDelayNode", config: `{"periodInSeconds": 2}`}: {`telemetry a {"t":1}`,
			`telemetry a {"t":2}`, `telemetry b {"t":3}`},
	} {
		s := run(t, Options{}, export("Root", []tbLink{{0, "Success", 1}}, node, save)).
			feed(event{"telemetry", "a", `{"t":1}`}, event{"telemetry", "a", `{"t":2}`},
				event{"telemetry", "b", `{"t":3}`}).want()
		s.Advance(5500)
		s.want(want...)
	}
}

func TestAGenerator(t *testing.T) {
	chain := export("Emulator", []tbLink{{0, "Success", 1}},
		tbNode{
			class: "TbMsgGeneratorNode",
			title: "Probe",
			config: `{"msgCount": 2, "periodInSeconds": 1, "originatorType": "DEVICE", "originatorId": "id-1",
		"jsScript": "return {msg: {n: (prevMsg.n || 0) + 1}, msgType: 'POST_TELEMETRY_REQUEST'};"}`,
		}, save)
	run(t, Options{}, chain).says(false, "--device id-1=NAME", "readings go upstream as they are")
	s := run(t, Options{Devices: map[string]string{"id-1": "probe"}}, chain).says(true)
	s.Advance(9000)
	s.want(`telemetry probe {"n":1} @2000`, `telemetry probe {"n":2} @3000`)
}

func TestLinksBetweenChains(t *testing.T) {
	root := export("Root", []tbLink{{0, "Big", 1}}, tbNode{
		class:  "TbRuleChainInputNode",
		title:  "sort",
		config: `{"ruleChainId": "id-1"}`,
	}, save)
	sub := func(name string) string {
		return export(name, []tbLink{{0, "True", 1}, {0, "False", 2}}, js("TbJsFilterNode", "return msg.t > 5;"),
			tbNode{class: "TbRuleChainOutputNode", title: "big"}, tbNode{class: "TbRuleChainOutputNode", title: "small"})
	}
	other := export("Other", nil, save)
	for _, s := range []*site{
		run(t, Options{}, sub("Sort"), root, other),
		run(t, Options{}, root, sub("X")),
		run(t, Options{Root: "Root", Chains: map[string]string{"id-1": "2.json"}}, other, root, sub("X")),
	} {
		s.feed(event{"telemetry", "a", `{"t":9}`}, event{"telemetry", "a", `{"t":1}`}).
			want(`telemetry a {"t":9}`)
	}
	run(t, Options{}, root, sub("X")).says(true)
	run(t, Options{}, root, sub("X"), other).says(false, "--chain id-1=NAME")
	run(t, Options{}, sub("X")).says(false, "no reading goes upstream").
		feed(event{"telemetry", "a", `{"t":9}`}).want()
	old := strings.Replace(export("Root", nil, save), `"connections"`,
		`"ruleChainConnections": [{"fromIndex": 0, "type": "Success", "targetRuleChainId": {"id": "id-1"}}], "connections"`, 1)
	run(t, Options{}, old, other).says(true).
		feed(event{"telemetry", "a", `{"t":9}`}).
		want(`telemetry a {"t":9}`)
}

func TestCallsAreOffUntilAllowed(t *testing.T) {
	chain := export("Root", []tbLink{{0, "Success", 1}},
		tbNode{
			class: "TbRestApiCallNode",
			config: `{"restEndpointUrlPattern": "http://api.example/v1/${deviceName}", "requestMethod": "PUT",
		"credentials": {"type": "basic", "username": "u", "password": "p"}}`,
		}, save)
	run(t, Options{}, chain).says(false, "api.example, and is off").
		feed(event{"telemetry", "a", `{"t":1}`}).want()
	run(t, Options{Network: true}, chain).says(true).
		feed(event{"telemetry", "a", `{"t":1}`}).
		want(`PUT http://api.example/v1/a Basic dTpw {"t":1}`, `telemetry a {"answer":42}`)
}

func TestARequestIsAnswered(t *testing.T) {
	s := run(t, Options{},
		export("Root", []tbLink{{0, "RPC Request to Device", 1}, {1, "Success", 2}}, tbNode{class: "TbMsgTypeSwitchNode"},
			js("TbTransformMsgNode", "return {msg: {echo: msg.params}};"), tbNode{class: "TbSendRPCReplyNode"}))
	var got string
	s.Ask(rules.Request{Device: "a", Method: "hello", Params: message.IntValue(5)}, func(v message.Value, err error) {
		got = fmt.Sprint(v, err)
	})
	if got != `{"echo":5} <nil>` {
		t.Errorf("got %s", got)
	}
}

func TestAGuardOnRequestsIsNeverPassedOverInSilence(t *testing.T) {
	request := tbNode{class: "TbSendRPCRequestNode"}
	const warning = "the nodes before it do not guard `write`"
	for _, chain := range []string{
		export("Root", []tbLink{{0, "True", 1}}, js("TbJsFilterNode", "return msg.params === true;"), request),
		export("Root", []tbLink{{0, "True", 1}, {1, "Success", 2}}, tbNode{
			class:  "TbMsgTypeFilterNode",
			config: `{"messageTypes": ["` + requestType + `"]}`,
		},
			js("TbTransformMsgNode", "return {msg: msg};"), request),
	} {
		s := run(t, Options{}, chain).says(false, warning)
		s.Ask(rules.Request{Device: "a", Method: "ON", Params: message.BoolValue(true)}, func(message.Value, error) {})
		s.want("write a ON true")
	}
}

func TestMathTakesOnlyNumbersAndKeepsTheirDigits(t *testing.T) {
	run(t, Options{},
		export("Root", []tbLink{{0, "Success", 1}}, tbNode{
			class: "TbMathNode",
			config: `{"operation": "ABS", "arguments": [{"type": "MESSAGE_BODY", "key": "t"}],
		"result": {"type": "MESSAGE_BODY", "key": "t", "resultValuePrecision": 2}}`,
		}, save)).
		feed(event{"telemetry", "a", `{"t":true}`}, event{"telemetry", "a", `{"t":" "}`}, event{"telemetry", "a", `{"t":[]}`},
			event{"telemetry", "a", `{"t":"-1.005"}`}, event{"telemetry", "a", `{"t":-1234567890123456}`}).
		want(`telemetry a {"t":1.01}`, `telemetry a {"t":1234567890123456}`)
}

func TestWhatIsNotImportedActsOnNothingAndLosesNoReading(t *testing.T) {
	for node, why := range map[tbNode]string{
		{
			class:  "TbJsFilterNode",
			config: `{"scriptLang": "TBEL", "tbelScript": "return msg.t / 2 > 3;", "jsScript": "return true;"}`,
		}: "its script is TBEL",
		{class: "TbJsFilterNode", config: `{"jsScript": " "}`}:                             "blank",
		{class: "TbCheckRelationNode"}:                                                     "the server's database",
		{class: "TbChangeOriginatorNode", config: `{"originatorSource": "RELATED"}`}:       "knows no relations",
		{class: "TbGetTelemetryNode"}:                                                      "no history",
		{class: "TbDeleteKeysNode", config: `{"keys": ["\\At"]}`}:                          "Java's own",
		{class: "TbDeleteKeysNode", config: `{"keys": ["(?i)t"]}`}:                         "Java's own",
		{class: "TbMathNode", config: `{"operation": "CUSTOM", "customFunction": "-2^2"}`}: "a sign before a power",
	} {
		run(t, Options{}, export("Root", []tbLink{{0, "True", 1}, {0, "Success", 1}, {1, "Success", 2}}, node,
			js("TbTransformMsgNode", "return {msg: {method: 'ON', params: true}};"), tbNode{class: "TbSendRPCRequestNode"})).
			says(false, "not imported Root, node 0", why, "(TbTransformMsgNode): no message reaches it").
			feed(event{"telemetry", "a", `{"t":9}`}).
			want(`telemetry a {"t":9}`)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{`{"master": {}}`, "no exported rule chain"},
		{export("R", []tbLink{{0, "Success", 5}}, save), "toIndex: expected a whole number from 0 to 0"},
		{export("R", []tbLink{{0, "Success", 1}, {1, "Success", 0}}, save, save), "a cycle"},
		{`{"nodes": [], "firstNodeIndex": 0}`, "has no nodes"},
		{export("R", nil, tbNode{class: "TbMsgDelayNode", config: `{"periodInSeconds": -1}`}), "periodInSeconds"},
	} {
		if _, _, _, err := importFiles(t, Options{}, c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, translator := range translators {
		f.Add(export("R", []tbLink{{0, "Success", 1}, {1, "Failure", 2}}, save,
			tbNode{
				class:  translator.class,
				title:  "x",
				config: `{"jsScript": "return 1;", "operation": "CUSTOM", "customFunction": "2(pi)", "ruleChainId": "i"}`,
			}, save))
	}
	converttest.Fuzz(f, func(file convert.Object) (*convert.Result, error) {
		return importChains([]convert.Object{file}, Options{Network: true})
	})
}
