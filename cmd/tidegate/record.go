package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"tidegate/edge/command"
	"tidegate/internal/inert"
)

// record is a reading or an event as it is published.
type record struct {
	Type, Device string
	TS           int64
	Values       json.RawMessage
	Errors       map[string]string
}

// values yields the names and the values as JSON, in the device's order.
func (r record) values() iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		values := json.NewDecoder(bytes.NewReader(r.Values))
		_, _ = values.Token() // the opening brace
		for values.More() {
			var value json.RawMessage
			name, err := values.Token()
			if errors.Join(err, values.Decode(&value)) != nil || !yield(fmt.Sprint(name), value) {
				return
			}
		}
	}
}

// points yields names and values in the device's order, and then the points that
// have no value, with words that say so in the given format. Neither can drive a terminal.
func (r record) points(noValue string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for name, value := range r.values() {
			if !yield(inert.Text(name), string(inert.JSON(value))) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(r.Errors)) {
			if !yield(inert.Text(name), fmt.Sprintf(noValue, describeNoValue(r.Errors[name]))) {
				return
			}
		}
	}
}

// describeNoValue gives the reason for a bad value, which may itself begin by saying that there is none.
func describeNoValue(reason string) string {
	if reason != "no value" && !strings.HasPrefix(reason, "no value: ") {
		reason = "no value: " + reason
	}
	return inert.Text(reason)
}

// only returns r with the points that are wanted.
func (r record) only(wanted func(name string) bool) record {
	var kept []string
	for name, value := range r.values() {
		if wanted(name) {
			key, _ := json.Marshal(name)
			kept = append(kept, string(key)+":"+string(value))
		}
	}
	r.Values = json.RawMessage("{" + strings.Join(kept, ",") + "}")
	r.Errors = maps.Clone(r.Errors)
	maps.DeleteFunc(r.Errors, func(name, _ string) bool { return !wanted(name) })
	return r
}

// printJSON prints the record that r was decoded from, with r's points in place of its own.
func (r record) printJSON(original json.RawMessage) error {
	var fields []string
	for name, value := range (record{Values: original}).values() {
		switch {
		case name == "values":
			value = r.Values
		case name == "errors" && len(r.Errors) == 0:
			continue
		case name == "errors":
			value, _ = json.Marshal(r.Errors)
		}
		fields = append(fields, fmt.Sprintf("%q:%s", name, value))
	}
	return inert.PrintJSON(os.Stdout, json.RawMessage("{"+strings.Join(fields, ",")+"}"))
}

// printTable prints each value with the unit of its declared point. With a heading, that names the device.
func (r record) printTable(heading bool, declared []command.Point) error {
	units := map[string]string{}
	for _, p := range declared {
		if _, bad := r.Errors[p.Name]; !bad && p.Unit != "" {
			units[inert.Text(p.Name)] = " " + inert.Text(p.Unit)
		}
	}
	if heading {
		fmt.Printf("%s:\n", inert.Text(r.Device))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for name, value := range r.points("%s") {
		fmt.Fprintf(table, "%s\t%s%s\n", name, value, units[name])
	}
	return table.Flush()
}

func (r record) line() string {
	parts := []string{time.UnixMilli(r.TS).Format("15:04:05.000"), "-"}
	if r.Device != "" {
		parts[1] = inert.Text(r.Device)
	}
	if r.Type != "" {
		parts = append(parts, "["+inert.Text(r.Type)+"]")
	}
	for name, value := range r.points("(%s)") {
		parts = append(parts, name+"="+value)
	}
	return strings.Join(parts, "  ")
}
