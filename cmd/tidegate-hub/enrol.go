package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) enrol() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "enrol",
		Aliases: []string{"enroll"},
		Short:   "Let gateways join with a token that many cards share",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.enrolIssue(), c.enrolTokens(), c.enrolRevoke(), c.enrolList(), c.enrolApprove(), c.enrolReject())
	return cmd
}

func (c *cli) enrolIssue() *cobra.Command {
	terms := hub.EnrolmentTerms{Life: 7 * 24 * time.Hour}
	var labels []string
	cmd := &cobra.Command{
		Use:     "issue --count N",
		Short:   "Print a new enrolment token, which cannot be shown again",
		Example: "  tidegate-hub enrol issue --count 50 --expires 30d --label region=north",
		Args:    cobra.NoArgs,
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) (err error) {
			terms.Labels, err = hub.ParseLabels(labels)
			if err != nil {
				return err
			}
			token, err := fleet.IssueEnrolmentToken(ctx, terms)
			if err != nil {
				return err
			}
			hub.Note(ctx, "token %s for %d gateway(s) within %v, approval %s, labels [%s]",
				hub.TokenID(token), terms.Count, terms.Life, approval(terms.Approves), terms.Labels)
			_, err = fmt.Println(token)
			return err
		}),
	}
	flags := cmd.Flags()
	flags.IntVar(&terms.Count, "count", 0, "the `number` of gateways that may use it")
	flags.Var((*spanFlag)(&terms.Life), "expires", "for how long they may ask to join, such as 30d")
	flags.BoolVar(&terms.Approves, "approve", false, "admit each gateway at once, if its name has never been used")
	flags.StringArrayVar(&labels, "label", nil, "a `KEY=VALUE` label for each gateway")
	return cmd
}

func approval(automatic bool) string {
	if automatic {
		return "automatic"
	}
	return "by hand"
}

func (c *cli) enrolTokens() *cobra.Command {
	return &cobra.Command{
		Use:   "tokens",
		Short: "List the enrolment tokens",
		Args:  cobra.NoArgs,
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			tokens, err := fleet.EnrolmentTokens(ctx)
			if err != nil {
				return err
			}
			t := newTable(os.Stdout, "TOKEN STATE USED EXPIRES APPROVAL LABELS")
			for _, token := range tokens {
				used := fmt.Sprintf("%d of %d", len(token.UsedBy), token.Count)
				expires := token.Expires.Format(time.RFC3339)
				t.add(token.ID(), token.State(), used, expires, approval(token.Approves), token.Labels.String())
			}
			return t.print()
		}),
	}
}

func (c *cli) enrolRevoke() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke TOKEN",
		Short: "Let no more gateways use an enrolment token; those that have are not affected",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			return fleet.RevokeEnrolmentToken(ctx, args[0])
		}),
	}
}
