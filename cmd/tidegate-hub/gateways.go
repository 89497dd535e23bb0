package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/overview"
	"tidegate/internal/health"
)

// recent is how long a reading or a report may be shown without its age.
const recent = time.Minute

func (c *cli) gateways() *cobra.Command {
	var asJSON, wide bool
	var selection hub.Selection
	cmd := &cobra.Command{
		Use:   "gateways",
		Short: "List the fleet, with each gateway's health",
		Args:  cobra.NoArgs,
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			view, err := overview.Read(ctx, fleet, selection)
			if err != nil {
				return err
			}
			if view.Waiting > 0 {
				// On standard error, since scripts take each line for a gateway; and last, so that a long list does not hide it.
				defer fmt.Fprintf(os.Stderr, "%d more gateway(s) wait for approval; `tidegate-hub enrol list` shows them\n",
					view.Waiting)
			}
			if asJSON {
				return printJSON(view.Gateways)
			}
			return printGateways(os.Stdout, view, wide)
		}),
	}
	selectFlag(cmd, &selection)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&wide, "wide", false, "also show each gateway's tokens, address and hub")
	return cmd
}

func printGateways(to io.Writer, view *overview.Fleet, wide bool) error {
	heading := "GATEWAY STATE FOR VERSION"
	if wide {
		heading = "GATEWAY STATE SINCE TOKENS VERSION ADDRESS HUB"
	}
	heading += " HEALTH READING BACKLOG OFFLINE ALARMS CONFIG ROLLOUT LABELS PROBLEM"
	t := newTable(to, heading)
	for _, g := range view.Gateways {
		row := slices.Concat(
			connectionCells(&g, view.Taken, wide),
			healthCells(g.Health, view.Taken),
			[]string{rolloutCell(&g), g.Labels.String(), problemCell(&g, view.Taken)},
		)
		t.add(row...)
	}
	return t.print()
}

func connectionCells(g *overview.Gateway, now time.Time, wide bool) []string {
	state := string(g.Status)
	if g.Online {
		state = "online"
	}
	if !wide {
		return []string{g.Name, state, age(g.Since, now), g.Version}
	}
	since := ""
	if !g.Since.IsZero() {
		since = g.Since.Format(time.RFC3339)
	}
	return []string{g.Name, state, since, strconv.Itoa(g.Tokens), g.Version, g.Address, g.Hub}
}

func healthCells(h *hub.Health, now time.Time) []string {
	if h == nil {
		return []string{"unknown", "", "", "", "", ""}
	}
	reading := age(h.LastReading, now)
	if h.LastReading.IsZero() {
		reading = "never"
	} else if h.Reported.Sub(h.LastReading) < recent {
		reading = "recent"
	}
	config := h.ConfigVersion
	if h.ConfigOrigin != health.Local {
		config += "/" + string(h.ConfigOrigin)
	}
	return []string{
		string(h.Verdict),
		reading,
		strconv.FormatInt(h.Backlog, 10),
		fmt.Sprintf("%d/%d", h.DevicesOffline, h.Devices),
		strconv.Itoa(h.Alarms),
		config,
	}
}

func rolloutCell(g *overview.Gateway) string {
	if g.Rollout == nil {
		return ""
	}
	return g.Rollout.State
}

// problemCell dates a report that is not recent, since its text may hold ages.
func problemCell(g *overview.Gateway, now time.Time) string {
	switch last := g.LastHealth; {
	case last != nil && last.Problem == "":
		return fmt.Sprintf("(%s ago: %s)", age(last.Reported, now), last.Verdict)
	case last != nil:
		return fmt.Sprintf("(%s ago: %s)", age(last.Reported, now), last.Problem)
	case g.Health == nil || g.Health.Problem == "":
		return ""
	}
	text := g.Health.Problem
	if g.Health.Problems > 1 {
		text += fmt.Sprintf(", and %d more", g.Health.Problems-1)
	}
	if now.Sub(g.Health.Reported) >= recent {
		text += ", as of " + age(g.Health.Reported, now) + " ago"
	}
	return text
}

// age is one word, so that the table can be split at its spaces. It is empty for the zero time.
func age(then, now time.Time) string {
	const day = 24 * time.Hour
	switch d := max(0, now.Sub(then)); {
	case then.IsZero():
		return ""
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}
