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

	"tidegate/internal/inert"
)

// record is a reading or an event as it is published.
type record struct {
	Type, Device string
	TS           int64
	Values       json.RawMessage
	Errors       map[string]string
}

// points yields names and values in the device's order, and then the points that
// have no value, with the reason in the given format. Neither can drive a terminal.
func (r record) points(noValue string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		values := json.NewDecoder(bytes.NewReader(r.Values))
		for _, _ = values.Token(); values.More(); {
			var value json.RawMessage
			name, err := values.Token()
			if errors.Join(err, values.Decode(&value)) != nil || !yield(inert.Text(fmt.Sprint(name)), string(inert.JSON(value))) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(r.Errors)) {
			if !yield(inert.Text(name), fmt.Sprintf(noValue, inert.Text(r.Errors[name]))) {
				return
			}
		}
	}
}

// printTable names the device only if it is not the one that was asked.
func (r record) printTable(asked string) error {
	if r.Device != asked {
		fmt.Printf("%s:\n", inert.Text(r.Device))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for name, value := range r.points("no value: %s") {
		fmt.Fprintf(table, "%s\t%s\n", name, value)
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
	for name, value := range r.points("(no value: %s)") {
		parts = append(parts, name+"="+value)
	}
	return strings.Join(parts, "  ")
}
