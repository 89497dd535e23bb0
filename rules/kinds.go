package rules

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/secret"
	"tidegate/rules/formula"
)

type kind struct {
	Kind
	parse func(*draft, conf.Node) step
}

// none is the settings of a node that has none.
type none struct{}

var kindTable = sync.OnceValue(listKinds)

var kindNames = sync.OnceValue(func() (names []string) {
	for _, k := range kindTable() {
		names = append(names, k.Name)
	}
	return names
})

func listKinds() []kind {
	k := func(name string, parse func(*draft, conf.Node) step, doc string, forms ...any) kind {
		return kind{Kind{name, doc, forms}, parse}
	}
	code := conf.Code("")
	codes := map[string]conf.Code{}
	period := time.Duration(0)
	return []kind{
		k("filter", parseFilter, "Drops a message if the condition is false.", code),
		k("switch", parseSwitch, "Leaves by the first case that is true, or by the relation that an expression names.", codes, code),
		k("compute", parseCompute, "Sets values from expressions, in order.", codes),
		k("rename", parseRename, "Renames values, from old name to new.", map[string]string{}),
		k("remove", parseRemove, "Removes these values.", []string{}),
		k("keep", parseKeep, "Removes all values but these.", []string{}),
		k("set", parseSet, "Sets the message's type, device or metadata.", setSettings{}),
		k("lookup", parseLookup, "Adds latest values and attributes, by the names to give them.", map[string]lookupSettings{}),
		k("deadband", parseDeadband, "Removes values that have moved little.", deadbandSettings{}),
		k("on_change", parseOnChange, "Removes values that have not changed.", onChangeSettings{}),
		k("throttle", parseThrottle, "Passes one message of each device in this time.", period),
		k("window", parseWindow, "Replaces values with a summary for each period.", windowSettings{}),
		k("collect", parseCollect, "Holds a device's messages for a period, and passes one on.", collectSettings{}),
		k("delta", parseDelta, "Adds a counter's change since the last reading.", deltaSettings{}),
		k("rate", parseRate, "Adds a counter's rate of change.", rateSettings{}),
		k("total", parseTotal, "Adds a running total that survives restarts.", totalSettings{}),
		k("alarm", parseAlarm, "Raises and clears an alarm on conditions.", alarmSettings{}),
		k("stale", parseStale, "Raises an alarm when good values stop coming.", staleSettings{}),
		k("stuck", parseStuck, "Marks values bad that have stopped moving.", stuckSettings{}),
		k("raise_alarm", parseRaise, "Raises an alarm for every message.", raiseSettings{}),
		k("clear_alarm", parseClear, "Clears an alarm for every message.", clearSettings{}),
		k("write", parseWrite, "Sets a point whose value differs.", writeSettings{}),
		k("http", parseHTTP, "Makes an HTTP request.", httpSettings{}),
		k("publish", parsePublish, "Publishes to an MQTT broker.", publishSettings{}),
		k("log", parseLog, "Logs a template, or the whole message.", code, none{}),
		k("lane", parseLane, "Moves the message to the high or normal lane.", ""),
		k("uplinks", parseUplinks, "Sends the message to these uplinks only.", []string{}),
		k("drop", parseDrop, "Drops the message.", none{}),
		k("pass", parsePass, "Does nothing; a place for relations.", none{}),
		k("send", parseSend, "Buffers the message now; a side copy carries on.", none{}),
		k("fork", parseFork, "Sends a side copy to each of these nodes or chains.", []string{}),
		k("call", parseCall, "Runs a chain and comes back.", ""),
		k("return", parseReturn, "Goes back to the call, which leaves by this relation.", ""),
		k("delay", parseDelay, "Holds the message for a time.", period, delaySettings{}),
		k("timer", parseTimer, "Starts its chain after each period.", period, timerSettings{}),
		k("rpc", parseRPC, "Starts its chain for requests with these methods.", []string{}),
		k("reply", parseReply, "Answers the request.", replySettings{}),
		k("script", parseScript, "Runs JavaScript on msg, metadata and msgType.", code, scriptSettings{}),
	}
}

// Kinds lists the kinds of node.
func Kinds() (kinds []Kind) {
	for _, k := range kindTable() {
		kinds = append(kinds, k.Kind)
	}
	return kinds
}

// The rest of this file is what the kinds use to read their settings. After a
// mistake they return zero values, since the program will never run.

func (d *draft) needs(at conf.Node, names ...string) {
	for _, name := range names {
		d.uses = append(d.uses, use{name: name, at: at})
	}
}

func (d *draft) makes(at conf.Node, name string) {
	conf.Entry{Name: name, Key: at}.CheckName("value")
	d.uses = append(d.uses, use{name: name, makes: true})
}

func (d *draft) describe(format string, args ...any) {
	text := secret.Hide(fmt.Sprintf(format, args...))
	d.summary = fmt.Sprintf("%.80s", strings.Join(strings.Fields(text), " "))
}

func (d *draft) expression(at conf.Node) *formula.Formula {
	var source conf.Code
	if !at.Decode(&source) {
		return &formula.Formula{}
	}
	f := d.c.formulas[string(source)]
	if f == nil {
		var err error
		f, err = formula.Compile(string(source))
		if err != nil {
			at.Errorf("in `%.60s`: %v", source, err)
			return &formula.Formula{}
		}
		d.c.formulas[string(source)] = f
	}
	d.formulas = append(d.formulas, f)
	d.needs(at, f.Names...)
	for _, m := range f.Matches {
		d.uses = append(d.uses, use{name: m.Name, at: at, text: &m.Text})
	}
	return f
}

func (d *draft) condition(at conf.Node) *formula.Formula {
	f := d.expression(at)
	if f.Numeric {
		at.Errorf("`%.60s` gives a number, not true or false; compare it with something", f.Source)
	}
	return f
}

func (d *draft) template(at conf.Node, text string) formula.Template {
	t, err := formula.CompileTemplate(text)
	if err != nil {
		at.Errorf("in this template: %v", err)
	}
	d.formulas = append(d.formulas, t.Formulas...)
	for _, f := range t.Formulas {
		d.needs(at, f.Names...)
	}
	return t
}

// points reads a list of the values that the node needs.
func (d *draft) points(list conf.Node) (names []string) {
	for _, item := range list.Items() {
		var name string
		item.Decode(&name)
		d.needs(item, name)
		names = append(names, name)
	}
	return names
}

// knownDevice reports whether the config declares a device, and says so if it should have.
func (d *draft) knownDevice(at conf.Node, name string) bool {
	_, ok := d.c.Device(name)
	if !ok && len(d.c.site.Devices) > 0 {
		at.Unknown("device", name, d.c.deviceNames())
	}
	return ok
}

func (c *compiler) deviceNames() (names []string) {
	for _, device := range c.site.Devices {
		names = append(names, device.Name)
	}
	return names
}

// required reports a node that has no settings at all.
func (d *draft) required(at conf.Node, what string) {
	if !at.Present() || at.IsMapping() && len(at.Entries()) == 0 || at.IsList() && len(at.Items()) == 0 {
		at.Errorf("`%s` needs %s", d.kind, what)
	}
}

// period reads a node's short form, which is a duration.
func (d *draft) period(at conf.Node) (period time.Duration) {
	if at.Decode(&period) && period < time.Millisecond {
		at.Errorf("`%s` needs a duration of at least 1ms", d.kind)
	}
	d.describe("%v", period)
	return period
}
