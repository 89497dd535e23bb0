package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"tidegate/edge/status"
	"tidegate/internal/inert"
)

func (c *cli) tail() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail [DEVICE...]",
		Short: "Follow readings and events as they enter the buffer",
		Long: "Follow readings and events as they leave the rules and enter the buffer. Devices, " +
			"points and types may be patterns such as 'meter-*'.",
		Example: "  tidegate tail boiler-1 --point temp\n  tidegate tail --type alarm,offline --json",
	}
	var filter status.Filter
	cmd.Flags().StringSliceVarP(&filter.Points, "point", "p", nil, "show only readings of these `points`")
	cmd.Flags().StringSliceVarP(&filter.Types, "type", "t", nil, "show only these `types`, such as telemetry, alarm or offline")
	cmd.Flags().BoolVarP(&filter.Events, "events", "e", false, "leave out readings")
	asJSON := cmd.Flags().Bool("json", false, "print each record as it is published, one to a line")
	count := cmd.Flags().UintP("count", "n", 0, "stop after this many `records`")
	cmd.MarkFlagsMutuallyExclusive("point", "events")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		daemon, err := c.daemon()
		if err != nil {
			return err
		}
		filter.Devices = args
		stream, err := daemon.Get(cmd.Context(), "/tail?"+filter.Query())
		if err != nil {
			return err
		}
		defer stream.Close()
		if err := printTail(stream, *asJSON, *count); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func printTail(stream io.Reader, asJSON bool, count uint) error {
	lines := bufio.NewReader(stream)
	for printed := uint(0); count == 0 || printed < count; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return errors.New("the gateway has stopped")
		}
		var r record
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		buffered := bytes.Contains(line, []byte(`"seq":`))
		switch {
		case r.Type == status.Note && !buffered:
			var note struct{ Text string }
			_ = json.Unmarshal(r.Values, &note)
			fmt.Fprintln(os.Stderr, "tidegate:", inert.Text(note.Text))
			continue
		case r.Type == status.Skipped && !buffered:
			var skipped struct{ Count int64 }
			_ = json.Unmarshal(r.Values, &skipped)
			fmt.Fprintf(os.Stderr, "tidegate: %s came too fast to be shown; the gateway has kept them\n",
				status.Count(skipped.Count, "record"))
			continue
		case asJSON:
			_, err = fmt.Printf("%s\n", inert.JSON(bytes.TrimSpace(line)))
		default:
			_, err = fmt.Println(r.line())
		}
		printed++
		if err != nil {
			return err
		}
	}
	return nil
}
