package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/edge/doctor"
	"tidegate/edge/provision"
	"tidegate/edge/status"
)

// A modem may take minutes to come up, so the report is tried again this often and this long.
const (
	reportPause    = 10 * time.Second
	reportPatience = 3 * time.Minute
)

// installNote passes a result from the install, which runs before the daemon, to the report.
type installNote struct{ Dir, Result string }

func (c *cli) provision() *cobra.Command {
	var note string
	var report bool
	cmd := &cobra.Command{
		Use:   "provision [DIR...]",
		Short: "Install a config that was dropped on the boot partition",
		Long: "Check a tidegate.yaml in DIR, install it with the files that it names, erase its secrets from DIR and leave " +
			provision.ResultFile + " there. The service does this at each boot, for the boot partition.",
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if report {
				return c.reportInstall(cmd.Context(), note)
			}
			if len(dirs) > 0 && provision.Find(dirs) == nil {
				return fmt.Errorf("there is no tidegate.yaml in %s", dirs[0])
			} else if len(dirs) == 0 {
				dirs = provision.BootDirs
			}
			return c.installDrop(provision.Find(dirs), note)
		},
	}
	cmd.Flags().StringVar(&note, "note", "", "after an install, leave this `file` for --report")
	cmd.Flags().BoolVar(&report, "report", false, "add the findings of doctor to the result of the noted install")
	return cmd
}

func (c *cli) installDrop(drop *provision.Drop, note string) error {
	if drop == nil {
		return nil
	}
	outcome := drop.Install(c.configPath)
	fmt.Print(outcome)
	if err := provision.WriteResult(drop.Dir, outcome.String()); err != nil {
		return err
	}
	if outcome.Config == nil {
		return exitError{status: exitBadConfig}
	}
	if note == "" {
		return nil
	}
	data, _ := json.Marshal(installNote{drop.Dir, outcome.String()})
	return os.WriteFile(note, data, 0o600)
}

// reportInstall keeps the result file up to date until all is well, or it has waited long enough.
func (c *cli) reportInstall(ctx context.Context, notePath string) error {
	var note installNote
	data, err := os.ReadFile(notePath)
	if err == nil {
		err = errors.Join(json.Unmarshal(data, &note), os.Remove(notePath))
	}
	began := time.Now()
	for err == nil {
		select {
		case <-time.After(reportPause):
		case <-ctx.Done():
			return nil
		}
		findings := doctor.Examine(ctx, c.configPath)
		if ctx.Err() != nil {
			return nil
		}
		err = provision.WriteResult(note.Dir, note.Result+"\nHow it is doing:\n"+findingsText(findings))
		if !findings.Has(status.Fault) && !findings.Has(status.Warning) || time.Since(began) > reportPatience {
			break
		}
	}
	return err
}
