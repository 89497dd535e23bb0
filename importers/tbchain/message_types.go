package tbchain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"tidegate/importers/convert"
)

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
	return regexp.MustCompile(`\b(?:(?:INACTIVITY|ACTIVITY|CONNECT|DISCONNECT)_EVENT|` +
		`(?:ENTITY|ALARM|RELATIONS?|COMMENT|TIMESERIES|PROVISION)_` +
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
		sameAsOther := to == "drop" && b.to("other") == "drop"
		if !sameAsOther && !slices.Contains(keys(next), t.kind) {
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
		if relation == "true" && f.mayBeRequest() && slices.Contains(names, requestType) {
			f.command = true
		}
		return f
	}
	b.end("script", script("filter", "return %s.includes(msgType);", literal(names)), "true", "false")
	return nil
}
