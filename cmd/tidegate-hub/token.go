package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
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
				hub.Note(ctx, "token %s", hub.TokenID(token))
				_, err = fmt.Println(token)
			}
			return err
		}),
	}, &cobra.Command{
		Use:   "list GATEWAY",
		Short: "List a gateway's tokens",
		Args:  cobra.ExactArgs(1),
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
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
		hub.Note(ctx, "token %.8s", args[1])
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
