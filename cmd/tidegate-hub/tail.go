package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

func (c *cli) tail() *cobra.Command {
	return &cobra.Command{
		Use:   "tail [GATEWAY]",
		Short: "Print records as they are stored, one JSON object a line",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			out := bufio.NewWriter(os.Stdout)
			err := fleet.Tail(ctx, strings.Join(args, ""), func(gateway string, data []byte) error {
				var records []json.RawMessage
				if err := json.Unmarshal(data, &records); err != nil {
					return fmt.Errorf("a message of %q: %w", gateway, err)
				}
				for _, record := range records {
					fmt.Fprintf(out, "{\"gateway\":%s,%s\n", inert.JSON(message.AppendString(nil, gateway)),
						inert.JSON(record[1:]))
				}
				return out.Flush()
			})
			if ctx.Err() != nil {
				return nil
			}
			return err
		}),
	}
}
