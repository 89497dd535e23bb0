package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"tidegate/edge/command"
	"tidegate/hub"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

const (
	// callsAtOnce is how many gateways of a selection may be running the command.
	callsAtOnce = 128
	// resultWidth is how many characters of a result the table shows.
	resultWidth = 200
)

// The outcomes of a call that are not the gateway's own error codes.
const (
	outcomeOK      = "ok"
	outcomeNotSent = "not_sent"
	outcomeUnknown = "outcome_unknown"
)

// caller is the `call` command.
type caller struct {
	id        string
	life      time.Duration
	selection hub.Selection
	asJSON    bool
	method    string
	params    json.RawMessage
}

// callResult is what came of a call on one gateway.
type callResult struct {
	Gateway string          `json:"gateway"`
	Outcome string          `json:"outcome"`
	Result  json.RawMessage `json:"result,omitempty"`
	Message string          `json:"message,omitempty"`
}

func (c *cli) call() *cobra.Command {
	r := &caller{}
	cmd := &cobra.Command{
		Use:   "call {GATEWAY | --select SELECTION} METHOD [PARAMS]",
		Short: "Run a command on a gateway or a selection, and print the results",
		Args:  r.checkArgs,
		Long:  "Run a command on a gateway or a selection, and print the results. " + command.ParamsHelp,
		Example: `  tidegate-hub call plant-7 write '{"device":"boiler-1","point":"setpoint","value":60}'
  tidegate-hub call plant-7 config.set @site.yaml
  tidegate-hub call --select region=north read '{"device":"boiler-1"}'`,
		RunE: c.withFleet(r.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&r.id, "id", "", "the command's id, so that repeating it cannot run it twice; random if left out")
	flags.DurationVar(&r.life, "expires", time.Minute, "how long the command lasts by the gateway's clock; 0 omits it")
	flags.BoolVar(&r.asJSON, "json", false, "print a selection's results whole, as JSON")
	selectFlag(cmd, &r.selection)
	return cmd
}

func (r *caller) checkArgs(cmd *cobra.Command, args []string) error {
	if r.selection.IsZero() {
		return cobra.RangeArgs(2, 3)(cmd, args)
	}
	if len(args) < 1 || len(args) > 2 {
		return errors.New("with --select, give a method and its parameters, and no gateway's name")
	}
	return nil
}

func (r *caller) run(ctx context.Context, fleet *hub.Fleet, args []string) error {
	if r.selection.IsZero() {
		return r.callOne(ctx, fleet, args[0], args[1:])
	}
	return r.callSelection(ctx, fleet, args)
}

// prepare reads METHOD [PARAMS], and audits them before they are sent.
func (r *caller) prepare(ctx context.Context, fleet *hub.Fleet, args []string) (err error) {
	r.method = args[0]
	if len(args) > 1 {
		r.params, err = command.ParamsArgument(r.method, args[1])
		if err != nil {
			return err
		}
	}
	return fleet.NoteAhead(ctx, r.describe())
}

// describe is for the audit. Parameters can be secret, so it gives only a device, a point, and a value that is no text.
func (r *caller) describe() string {
	var params struct {
		Device, Point string
		Value         json.RawMessage
	}
	_ = json.Unmarshal(r.params, &params)
	text := fmt.Sprintf("%.40s", r.method)
	if params.Device != "" {
		text += fmt.Sprintf(" device %q", params.Device)
	}
	if params.Point != "" {
		text += fmt.Sprintf(" point %q", params.Point)
		value := string(params.Value)
		if _, err := strconv.ParseFloat(value, 64); err == nil || value == "true" || value == "false" {
			text += " value " + value
		}
	}
	return text
}

func (r *caller) callOne(ctx context.Context, fleet *hub.Fleet, gateway string, args []string) error {
	if err := r.prepare(ctx, fleet, args); err != nil {
		return err
	}
	result := r.call(ctx, fleet, gateway)
	hub.Note(ctx, "%s: %.40s", r.describe(), result.Outcome)
	if result.Outcome == outcomeNotSent {
		return errors.New(result.Message)
	}
	if result.Outcome != outcomeOK {
		return fmt.Errorf("%s: %s", cell(result.Outcome), cell(result.Message))
	}
	return printJSON(result.Result)
}

func (r *caller) callSelection(ctx context.Context, fleet *hub.Fleet, args []string) error {
	if err := r.prepare(ctx, fleet, args); err != nil {
		return err
	}
	gateways, err := fleet.Select(ctx, r.selection)
	if err != nil {
		return err
	}
	results := make([]callResult, len(gateways))
	var calls errgroup.Group
	calls.SetLimit(callsAtOnce)
	for i, g := range gateways {
		calls.Go(func() error {
			results[i] = r.call(ctx, fleet, g.Name)
			return nil
		})
	}
	_ = calls.Wait()
	failed := 0
	for _, result := range results {
		if result.Outcome != outcomeOK {
			failed++
		}
	}
	hub.Note(ctx, "%s: ok on %d of %d", r.describe(), len(results)-failed, len(results))
	if err := r.print(results); err != nil {
		return err
	}
	if failed > 0 {
		return fmt.Errorf("the command did not succeed on %d of %d gateways", failed, len(results))
	}
	return nil
}

func (r *caller) print(results []callResult) error {
	if r.asJSON {
		return printJSON(results)
	}
	t := newTable(os.Stdout, "GATEWAY OUTCOME RESULT")
	for _, result := range results {
		text := []rune(cmp.Or(string(inert.JSON(result.Result)), result.Message))
		if len(text) > resultWidth {
			text = append(text[:resultWidth], []rune("... (--json prints it all)")...)
		}
		t.add(result.Gateway, fmt.Sprintf("%.40s", result.Outcome), string(text))
	}
	return t.print()
}

func (r *caller) call(ctx context.Context, fleet *hub.Fleet, gateway string) callResult {
	request := command.Request{ID: message.AppendString(nil, cmp.Or(r.id, rand.Text())), Method: r.method, Params: r.params}
	if r.life > 0 {
		request.Expires = time.Now().Add(r.life).UnixMilli()
	}
	response, err := exchange(ctx, fleet, gateway, request)
	// The ticket bounds the command's age too, so a gateway whose clock is not set stays within reach.
	if err == nil && r.id == "" && response.Error != nil && response.Error.Code == command.ClockUnsynced {
		request.ID = message.AppendString(nil, rand.Text())
		request.Expires = 0
		response, err = exchange(ctx, fleet, gateway, request)
	}
	if errors.Is(err, hub.ErrNotSent) {
		return callResult{Gateway: gateway, Outcome: outcomeNotSent, Message: err.Error()}
	}
	if err != nil {
		return callResult{Gateway: gateway, Outcome: outcomeUnknown, Message: err.Error()}
	}
	if e := response.Error; e != nil {
		text := e.Message
		if request.Expires != 0 && (e.Code == command.Expired || e.Code == command.ClockUnsynced) {
			text += "; if the gateway's clock is wrong, send a new command with --expires 0"
		}
		return callResult{Gateway: gateway, Outcome: string(e.Code), Message: text}
	}
	return callResult{Gateway: gateway, Outcome: outcomeOK, Result: response.Result}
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
