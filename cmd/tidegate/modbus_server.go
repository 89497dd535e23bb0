package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"tidegate/edge/config"
	"tidegate/edge/service/modbusserver"
	"tidegate/edge/status"
	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/printout"
)

func (c *cli) registerMap() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "registers",
		Short: "Print the Modbus server's register map, for the author of an HMI",
		Args:  cobra.NoArgs,
	}
	format := cmd.Flags().String("format", "table", "table or csv")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *format != "table" && *format != "csv" {
			return fmt.Errorf("--format takes table or csv, not %q", *format)
		}
		checked, err := config.Load(c.configPath, config.Whole)
		if err != nil {
			return err
		}
		for _, s := range checked.Services {
			if server, ok := s.Spec.(*modbusserver.Config); ok {
				return printRegisters(server.Rows(checked.DeviceSpec), *format == "csv")
			}
		}
		return fmt.Errorf("%s has no `%s` section", c.configPath, modbusserver.Key)
	}
	return cmd
}

func printRegisters(rows []modbusserver.Row, asCSV bool) error {
	lines := [][]string{{
		"unit_id", "table", "address", "register", "count", "type", "order", "bits", "scale", "offset",
		"unit", "access", "min", "max", "device", "point", "if_bad", "enum",
	}}
	if asCSV {
		for _, row := range rows {
			lines = append(lines, registerCells(row, inert.Cell))
		}
		return printout.NewCSV(bufio.NewWriter(os.Stdout), lines[0]...).WriteAll(lines[1:])
	}
	for _, row := range rows {
		lines = append(lines, registerCells(row, inert.Text))
	}
	for column := len(lines[0]) - 1; column >= 0; column-- {
		lines[0][column] = strings.ToUpper(strings.ReplaceAll(lines[0][column], "_", " "))
		if !slices.ContainsFunc(lines[1:], func(line []string) bool { return line[column] != "" }) {
			for i := range lines {
				lines[i] = slices.Delete(lines[i], column, column+1)
			}
		}
	}
	r := report{all: true}
	r.table(lines[0], lines[1:])
	_, err := fmt.Print(strings.TrimPrefix(r.String(), "\n"))
	return err
}

// registerCells passes the user's own texts through safe.
func registerCells(row modbusserver.Row, safe func(string) string) []string {
	limit := func(v message.Value) string {
		if !row.Writable || !v.Good() {
			return ""
		}
		return v.String()
	}
	access := "read"
	if row.Writable {
		access = "read, write"
	}
	slot := row.Slot
	return []string{
		strconv.Itoa(int(row.ID)),
		slot.Table().String(),
		strconv.Itoa(slot.Start()),
		slot.Table().Number(slot.Start()),
		strconv.Itoa(slot.End() - slot.Start()),
		row.Type,
		row.Order,
		strings.TrimSpace(row.Bits),
		inert.Text(row.Scale),
		row.Offset,
		safe(row.Point.Unit),
		access,
		limit(row.Point.Min),
		limit(row.Point.Max),
		safe(row.Device),
		safe(row.Point.Name),
		row.IfBad,
		safe(row.Enum),
	}
}

// modbusServerStatus prints the server's part of the status through line, if it runs.
func modbusServerStatus(s *status.Snapshot, line func(name, text string)) {
	part, running := s.Services[modbusserver.Key]
	data, err := json.Marshal(part)
	var server modbusserver.Status
	if !running || err != nil || json.Unmarshal(data, &server) != nil {
		return
	}
	var parts []string
	if server.Listen != "" {
		parts = append(parts, "serving "+server.Listen, status.Count(server.Connections, "connection"))
	}
	if server.Port != "" {
		parts = append(parts, "serving "+server.Port, humanize.Comma(server.Garbled)+" garbled")
	}
	parts = append(parts,
		status.Count(server.Requests, "request"),
		status.Count(server.Exceptions.Count, "exception"),
		status.Count(server.Written, "point")+" written",
	)
	line("Modbus", inert.Text(strings.Join(parts, ", ")))
	if e := server.Exceptions; e.Count > 0 {
		line("", fmt.Sprintf("%v ago, %s", e.Age, inert.Text(e.Last)))
	}
	if d := server.Dropped; d.Count > 0 {
		line("", fmt.Sprintf("%s dropped; %v ago, %s", status.Count(d.Count, "connection"), d.Age, inert.Text(d.Last)))
	}
	for _, point := range server.Unserved {
		line("", "no value for "+inert.Text(point))
	}
	if more := server.UnservedCount - len(server.Unserved); more > 0 {
		line("", fmt.Sprintf("and for %d more", more))
	}
}
