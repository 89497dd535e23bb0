package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tidegate/edge/command"
	"tidegate/hub"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

func (c *cli) token() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Issue, list and revoke the tokens that gateways connect with",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "issue GATEWAY",
		Short: "Print a new token, which cannot be shown again",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			token, err := fleet.Issue(ctx, args[0])
			if err == nil {
				_, err = fmt.Println(token)
			}
			return err
		}),
	}, &cobra.Command{
		Use:   "list GATEWAY",
		Short: "List a gateway's tokens",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			tokens, err := fleet.Tokens(ctx, args[0])
			for _, t := range tokens {
				fmt.Printf("%s  issued %s\n", t.ID(), t.Issued.Format(time.RFC3339))
			}
			if err == nil && len(tokens) == 0 {
				fmt.Fprintf(os.Stderr, "%q has no tokens\n", args[0])
			}
			return err
		}),
	}, &cobra.Command{
		Use:   "revoke GATEWAY [ID]",
		Short: "Revoke one token, or else all of a gateway's tokens and certificates",
		Args:  cobra.RangeArgs(1, 2),
		RunE:  c.withFleet(revoke),
	})
	return cmd
}

func revoke(ctx context.Context, fleet *hub.Fleet, args []string) error {
	if len(args) == 2 {
		return fleet.Revoke(ctx, args[0], args[1])
	}
	tokens, known, err := fleet.RevokeAll(ctx, args[0])
	if err != nil {
		return err
	}
	if !known {
		return fmt.Errorf("%q has no tokens and has never connected, so check the name; "+
			"any certificate that exists for it is now revoked", args[0])
	}
	fmt.Printf("revoked %d token(s) of %q, and any certificate that it has\n", tokens, args[0])
	return nil
}

func (c *cli) gateways() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "gateways",
		Short: "List the fleet",
		Args:  cobra.NoArgs,
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			list, err := fleet.Gateways(ctx)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(list)
			}
			w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "GATEWAY\tSTATE\tSINCE\tTOKENS\tVERSION\tADDRESS\tHUB")
			for _, g := range list {
				state := "offline"
				since := "-"
				if g.Online {
					state = "online"
				} else if g.Hub == "" {
					state = "never seen"
				}
				if !g.Since.IsZero() {
					since = g.Since.Format(time.RFC3339)
				}
				fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\t%s\n",
					cell(g.Name), state, since, g.Tokens, cell(g.Version), cell(g.Address), cell(g.Hub))
			}
			return w.Flush()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *cli) forget() *cobra.Command {
	return &cobra.Command{
		Use:   "forget GATEWAY",
		Short: "Take a revoked gateway off the list",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			return fleet.Forget(ctx, args[0])
		}),
	}
}

func cell(text string) string { return cmp.Or(inert.Text(text), "-") }

func printJSON(value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Printf("%s\n", inert.JSON(data))
	}
	return err
}

func (c *cli) call() *cobra.Command {
	var id string
	var life time.Duration
	cmd := &cobra.Command{
		Use:   "call GATEWAY METHOD [PARAMS]",
		Short: "Run a command on a gateway, and print its result",
		Args:  cobra.RangeArgs(2, 3),
		Long:  "Run a command on a gateway, and print its result. " + command.ParamsHelp,
		Example: `  tidegate-hub call plant-7 write '{"device":"boiler-1","point":"setpoint","value":60}'
  tidegate-hub call plant-7 config.set @site.yaml`,
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			request := command.Request{ID: message.AppendString(nil, cmp.Or(id, rand.Text())), Method: args[1]}
			if len(args) == 3 {
				params, err := command.ParamsArgument(args[1], args[2])
				if err != nil {
					return err
				}
				request.Params = params
			}
			if life > 0 {
				request.Expires = time.Now().Add(life).UnixMilli()
			}
			response, err := exchange(ctx, fleet, args[0], request)
			// The ticket bounds the command's age too, so a gateway whose clock is not set stays within reach.
			if err == nil && id == "" && response.Error != nil && response.Error.Code == command.ClockUnsynced {
				request.ID = message.AppendString(nil, rand.Text())
				request.Expires = 0
				response, err = exchange(ctx, fleet, args[0], request)
			}
			if err != nil {
				return err
			}
			if e := response.Error; e != nil {
				hint := ""
				if request.Expires != 0 && (e.Code == command.Expired || e.Code == command.ClockUnsynced) {
					hint = "; if the gateway's clock is wrong, send a new command with --expires 0"
				}
				return fmt.Errorf("%s: %s%s", cell(string(e.Code)), cell(e.Message), hint)
			}
			return printJSON(response.Result)
		}),
	}
	cmd.Flags().StringVar(&id, "id", "", "the command's id, so that repeating it cannot run it twice; random if left out")
	cmd.Flags().DurationVar(&life, "expires", time.Minute, "how long the command lasts by the gateway's clock; 0 omits it")
	return cmd
}

func exchange(ctx context.Context, fleet *hub.Fleet, gateway string, request command.Request) (command.Response, error) {
	var response command.Response
	data, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	answer, err := fleet.Call(ctx, gateway, data)
	if err != nil {
		return response, err
	}
	if err := json.Unmarshal(answer, &response); err != nil {
		return response, fmt.Errorf("cannot read the answer: %w", err)
	}
	return response, nil
}

func (c *cli) tail() *cobra.Command {
	return &cobra.Command{
		Use:   "tail [GATEWAY]",
		Short: "Print records as they are stored, one JSON object a line",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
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
