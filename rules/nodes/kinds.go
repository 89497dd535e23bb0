// Package nodes has the kinds of node that rules are made of. Each is one file and one row of Kinds.
// The package doc of rules explains the types that they are written with.
package nodes

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

// Kinds lists the kinds of node, for rules.Compile.
func Kinds() []rules.Kind {
	code := conf.Code("")
	codes := map[string]conf.Code{}
	period := time.Duration(0)
	return []rules.Kind{
		kind("filter", rules.Filters, buildFilter, "Drops a message if the condition is false.", code),
		kind("switch", rules.Filters, buildSwitch,
			"Leaves by the first case that is true, or by the relation that an expression names.", codes, code),
		kind("compute", rules.Transforms, buildCompute, "Sets values from expressions, in order.", codes),
		kind("rename", rules.Transforms, buildRename, "Renames values, from old name to new.", map[string]string{}),
		kind("remove", rules.Filters, buildRemove, "Removes these values.", []string{}),
		kind("keep", rules.Filters, buildKeep, "Removes all values but these.", []string{}),
		kind("set", rules.Transforms, buildSet, "Sets the message's type, device or metadata.", setSettings{}),
		kind("lookup", rules.Transforms, buildLookup,
			"Adds latest values and attributes, by the names to give them.", map[string]lookupSettings{}),
		kind("deadband", rules.Filters, buildDeadband, "Removes values that have moved little.", deadbandSettings{}),
		kind("on_change", rules.Filters, buildOnChange, "Removes values that have not changed.", onChangeSettings{}),
		kind("throttle", rules.Filters, buildThrottle, "Passes one message of each device in this time.", period),
		withOrphans(kind("window", rules.Filters, buildWindow,
			"Replaces values with a summary for each period.", windowSettings{}), endOrphanedPeriod),
		kind("collect", rules.Filters, buildCollect,
			"Holds a device's messages for a period, and passes one on.", collectSettings{}),
		withUpgrade(kind("delta", rules.Transforms, buildDelta,
			"Adds a counter's change since the last reading.", deltaSettings{}), upgradeDelta),
		kind("rate", rules.Transforms, buildRate, "Adds a counter's rate of change.", rateSettings{}),
		withUpgrade(kind("total", rules.Watches, buildTotal,
			"Adds a running total that survives restarts.", totalSettings{}), upgradeTotal),
		kind("intervals", rules.Watches, buildIntervals, "Sends a counter's use in each period.", intervalsSettings{}),
		kind("alarm", rules.Watches, buildAlarm, "Raises and clears an alarm on conditions.", alarmSettings{}),
		kind("stale", rules.Watches, buildStale, "Raises an alarm when good values stop coming.", staleSettings{}),
		kind("stuck", rules.Transforms, buildStuck, "Marks values bad that have stopped moving.", stuckSettings{}),
		kind("raise_alarm", rules.Watches, buildRaise, "Raises an alarm for every message.", raiseSettings{}),
		kind("clear_alarm", rules.Acts, buildClear, "Clears an alarm for every message.", clearSettings{}),
		kind("ack_alarm", rules.Acts, buildAck, "Acknowledges alarms for every message.", ackSettings{}),
		kind("write", rules.Acts, buildWrite, "Sets a point whose value differs.", writeSettings{}),
		kind("http", rules.Acts, buildHTTP, "Makes an HTTP request.", httpSettings{}),
		kind("publish", rules.Acts, buildPublish, "Publishes to an MQTT broker.", publishSettings{}),
		kind("log", rules.Acts, buildLog, "Logs a template, or the whole message.", code, none{}),
		kind("lane", rules.Transforms, buildLane, "Moves the message to the high or normal lane.", ""),
		kind("uplinks", rules.Transforms, buildUplinks, "Sends the message to these uplinks only.", []string{}),
		kind("drop", rules.Discards, buildDrop, "Drops the message.", none{}),
		kind("pass", rules.Transforms, buildPass, "Does nothing; a place for relations.", none{}),
		kind("send", rules.Acts, buildSend, "Buffers the message now; a side copy carries on.", none{}),
		kind("fork", rules.Transforms, buildFork, "Sends a side copy to each of these nodes or chains.", []string{}),
		kind("call", rules.Transforms, buildCall, "Runs a chain and comes back.", ""),
		kind("return", rules.Transforms, buildReturn, "Goes back to the call, which leaves by this relation.", ""),
		kind("delay", rules.Acts, buildDelay, "Holds the message for a time.", period, delaySettings{}),
		kind("timer", rules.Acts, buildTimer, "Starts its chain after each period, or at local times.", period, timerSettings{}),
		kind("rpc", rules.Acts, buildRPC, "Starts its chain for requests with these methods.", []string{}),
		kind("reply", rules.Acts, buildReply, "Answers the request.", replySettings{}),
		kind("script", rules.Transforms, buildScript, "Runs JavaScript on msg, metadata and msgType.", code, scriptSettings{}),
	}
}

func kind(name string, role rules.Role, build func(*rules.Builder, conf.Node) rules.Step, doc string, forms ...any) rules.Kind {
	return rules.Kind{Name: name, Role: role, Build: build, Doc: doc, Forms: forms}
}

func withOrphans(k rules.Kind, orphaned func(rules.Orphan) *message.Message) rules.Kind {
	k.Orphaned = orphaned
	return k
}

func withUpgrade(k rules.Kind, upgrade func(rules.LegacyCounter) state.Record) rules.Kind {
	k.Upgrade = upgrade
	return k
}

// none is the settings of a node that has none.
type none struct{}
