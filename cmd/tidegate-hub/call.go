package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"tidegate/edge/command"
	"tidegate/hub"
	"tidegate/internal/message"
)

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
