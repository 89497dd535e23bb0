package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/rollout"
)

func (c *cli) enrolList() *cobra.Command {
	var asJSON, all bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the gateways that wait for approval",
		Args:  cobra.NoArgs,
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			applicants, err := fleet.Applicants(ctx)
			if err != nil {
				return err
			}
			applicants = slices.DeleteFunc(applicants, func(a hub.Applicant) bool { return !all && !a.Waits() })
			if asJSON {
				return printJSON(applicants)
			}
			t := newTable(os.Stdout, "REQUEST NAME ASKED ADDRESS TOKEN STATE")
			for _, a := range applicants {
				t.add(a.ID, a.Name, a.Asked.Format(time.RFC3339), a.Address, a.Token, requestState(a))
			}
			return t.print()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&all, "all", false, "list the approved and the rejected too")
	return cmd
}

func requestState(a hub.Applicant) string {
	if a.Revoked {
		return "revoked; it was " + a.ApprovedAs
	}
	if a.ApprovedAs != "" {
		return "approved as " + a.ApprovedAs
	}
	if a.Rejected {
		return "rejected"
	}
	state := "waiting"
	if a.NameTaken {
		state += "; its name is taken"
	}
	if a.CopyOf != "" {
		state += "; its card has been " + a.CopyOf
	}
	return state
}

// requestChoice is how a command picks requests: by its arguments, or all that wait.
type requestChoice struct {
	all   bool
	token string
}

func (r *requestChoice) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.all, "all", false, "take every request that waits")
	cmd.Flags().StringVar(&r.token, "token", "", "take every request that waits and was made with the token of this `id`")
}

// pick takes each argument for a request's id, or for a name that one waiting gateway asks for.
func (r *requestChoice) pick(ctx context.Context, fleet *hub.Fleet, args []string) ([]hub.Applicant, error) {
	if (r.all || r.token != "") == (len(args) > 0) {
		return nil, errors.New("give either requests from `enrol list`, or --all or --token")
	}
	applicants, err := fleet.Applicants(ctx)
	if err != nil {
		return nil, err
	}
	matching := func(match func(hub.Applicant) bool) []hub.Applicant {
		return slices.DeleteFunc(slices.Clone(applicants), func(a hub.Applicant) bool { return !match(a) })
	}
	if len(args) == 0 {
		waiting := matching(func(a hub.Applicant) bool { return a.Waits() && (r.token == "" || a.Token == r.token) })
		if len(waiting) == 0 {
			return nil, errors.New("no such request waits")
		}
		return waiting, nil
	}
	var picked []hub.Applicant
	for _, arg := range args {
		found := matching(func(a hub.Applicant) bool { return a.ID == arg || a.Waits() && a.Name == arg })
		if len(found) == 0 {
			return nil, fmt.Errorf("there is no request %.80q; `enrol list` shows them", arg)
		}
		if len(found) > 1 {
			return nil, fmt.Errorf("%q could be any of %d requests; give its id from `enrol list`", arg, len(found))
		}
		picked = append(picked, found[0])
	}
	return picked, nil
}

// approver is the `enrol approve` command.
type approver struct {
	choice  requestChoice
	name    string
	replace bool
}

func (c *cli) enrolApprove() *cobra.Command {
	a := &approver{}
	cmd := &cobra.Command{
		Use:   "approve {REQUEST... | --all | --token ID}",
		Short: "Admit gateways to the fleet",
		Example: `  tidegate-hub enrol approve --all
  tidegate-hub enrol approve 3f9c1a07be --as plant-7 --replace`,
		PreRunE: a.check,
		RunE:    c.withFleet(a.run),
	}
	a.choice.addFlags(cmd)
	cmd.Flags().StringVar(&a.name, "as", "", "the gateway's `name` in the fleet, if not the one that it asks for")
	cmd.Flags().BoolVar(&a.replace, "replace", false, "take the place of the gateway of that name, and revoke its credentials")
	return cmd
}

func (a *approver) check(cmd *cobra.Command, args []string) error {
	if (a.name != "" || a.replace) && len(args) != 1 {
		return errors.New("--as and --replace are for one request, given by its id")
	}
	if cmd.Flags().Changed("as") {
		return hub.CheckNewName(a.name)
	}
	return nil
}

func (a *approver) run(ctx context.Context, fleet *hub.Fleet, args []string) error {
	applicants, err := a.choice.pick(ctx, fleet, args)
	if err != nil {
		return err
	}
	if len(applicants) > 1 {
		if err := checkNamesAreFree(applicants); err != nil {
			return err
		}
	}
	var done []string
	for _, applicant := range applicants {
		name := cmp.Or(a.name, applicant.ApprovedAs, applicant.Name)
		if err := fleet.Approve(ctx, applicant, name, a.replace); err != nil {
			return err
		}
		text := fmt.Sprintf("%s as %q", applicant.ID, name)
		if a.replace {
			text += ", whose other credentials are revoked"
		}
		done = append(done, text)
		hub.Note(ctx, "%d approved: %s", len(done), strings.Join(done, ", "))
		fmt.Println("approved", text)
		isSameCard := applicant.CopyOf == name || applicant.ApprovedAs == name && !applicant.Revoked
		if a.replace && !isSameCard {
			if err := rollout.Reset(ctx, fleet, name); err != nil {
				return fmt.Errorf("it may show as drifted, until you run `rollout retry --overwrite-drift`: %w", err)
			}
		}
	}
	return nil
}

// checkNamesAreFree keeps an approval of many from stopping part way, or from choosing between two that ask for one name.
func checkNamesAreFree(applicants []hub.Applicant) error {
	askedBy := map[string]string{}
	for _, a := range applicants {
		if other := askedBy[a.Name]; other != "" && other != a.ID {
			return fmt.Errorf("requests %s and %s both ask for the name %q, so nothing was approved; "+
				"first approve one with --as, or reject it", other, a.ID, a.Name)
		}
		if a.NameTaken {
			return fmt.Errorf("request %s asks for the name %q, which is taken, so nothing was approved; "+
				"first approve it with --as or --replace, or reject it", a.ID, a.Name)
		}
		askedBy[a.Name] = a.ID
	}
	return nil
}

func (c *cli) enrolReject() *cobra.Command {
	var choice requestChoice
	cmd := &cobra.Command{
		Use:   "reject {REQUEST... | --all | --token ID}",
		Short: "Turn waiting gateways away",
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			applicants, err := choice.pick(ctx, fleet, args)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(applicants, func(a hub.Applicant) bool { return a.ApprovedAs != "" }); i >= 0 {
				return fleet.Reject(ctx, applicants[i]) // which says why not, before any other is rejected
			}
			var done []string
			defer func() { hub.Note(ctx, "%d rejected: %s", len(done), strings.Join(done, ", ")) }()
			for _, a := range applicants {
				if err := fleet.Reject(ctx, a); err != nil {
					return err
				}
				done = append(done, a.ID)
				fmt.Printf("rejected %s, which asked for the name %q\n", a.ID, a.Name)
			}
			return nil
		}),
	}
	choice.addFlags(cmd)
	return cmd
}
