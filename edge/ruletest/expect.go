package ruletest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// The categories of what rules do.
const (
	writes   = "writes"
	alarms   = "alarms"
	requests = "requests"
	failures = "failures"
	sent     = "sent"
	replies  = "replies"
)

var (
	categories = []string{writes, alarms, requests, failures, sent, replies}
	// strict are the categories in which a step that expects nothing must do nothing.
	strict = categories[:4]
)

// facts describe one thing that rules did, or the part of it that is expected.
type facts []message.Field

func (f facts) get(name string) message.Value {
	if i := slices.IndexFunc(f, func(field message.Field) bool { return field.Name == name }); i >= 0 {
		return f[i].Value
	}
	return message.Value{}
}

func (f facts) String() string {
	parts := make([]string, len(f))
	for i, field := range f {
		text := string(field.Value.AppendJSON(nil))
		if field.Value.Kind() == message.Bad {
			text = string(message.AppendString(nil, field.Value.String()))
		}
		parts[i] = field.Name + ": " + text
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func parseExpected(at conf.Node) map[string][]facts {
	expected := map[string][]facts{}
	for _, category := range strict {
		expected[category] = nil
	}
	for _, e := range at.Entries() {
		if !slices.Contains(categories, e.Name) {
			e.Key.Unknown("key", e.Name, categories)
		}
		expected[e.Name] = nil
		for _, item := range e.Value.Items() {
			var f facts
			for _, fact := range item.Entries() {
				f = append(f, message.Field{Name: fact.Name, Value: literal(fact.Value)})
			}
			expected[e.Name] = append(expected[e.Name], f)
		}
	}
	return expected
}

// matches reports whether a value is as expected. Of an object, only the members that are expected count.
func matches(want, got message.Value) bool {
	if got.Kind() == message.Bad {
		return want.Text() == "bad" || want.Text() == got.String()
	}
	if want.Kind() != message.JSON || got.Kind() != message.JSON {
		return want.Equal(got)
	}
	var wantList, gotList []message.Value
	if decode(want, &wantList) {
		return decode(got, &gotList) && slices.EqualFunc(wantList, gotList, matches)
	}
	var wantMembers, gotMembers map[string]message.Value
	if !decode(want, &wantMembers) || !decode(got, &gotMembers) {
		return false
	}
	for name, member := range wantMembers {
		if !matches(member, gotMembers[name]) {
			return false
		}
	}
	return true
}

func decode(v message.Value, into any) bool { return json.Unmarshal([]byte(v.Text()), into) == nil }

func (f facts) matchedBy(got facts) bool {
	for _, want := range f {
		if !matchesFact(want, got.get(want.Name)) {
			return false
		}
	}
	return true
}

func matchesFact(want message.Field, got message.Value) bool {
	// An error's wording is long, so a part of it will do.
	if want.Name == "error" && got.Kind() == message.Text && want.Value.Kind() == message.Text {
		return strings.Contains(got.Text(), want.Value.Text())
	}
	return matches(want.Value, got)
}

// maxShown bounds the differences that are listed for one category of one step.
const maxShown = 10

// differences compares what was done with what was expected, in order.
func differences(category string, want, got []facts) (lines []string) {
	for i := range max(len(want), len(got)) {
		switch {
		case i >= len(got):
			lines = append(lines, fmt.Sprintf("%s: missing %v", category, want[i]))
		case i >= len(want):
			lines = append(lines, fmt.Sprintf("%s: unexpected %v", category, got[i]))
		case !want[i].matchedBy(got[i]):
			lines = append(lines, fmt.Sprintf("%s: expected %v, got %v", category, want[i], got[i]))
		}
	}
	if len(lines) > maxShown {
		lines = append(lines[:maxShown], fmt.Sprintf("%s: and %d more", category, len(lines)-maxShown))
	}
	return lines
}
