package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/edge/admin"
	"tidegate/edge/service/update"
	"tidegate/edge/service/update/release"
	"tidegate/edge/service/update/slots"
	"tidegate/edge/status"
	"tidegate/internal/inert"
	"tidegate/internal/link"
)

// changeOverLimit is how long the daemon may be away during an update.
const changeOverLimit = 3 * time.Minute

func (c *cli) update() *cobra.Command {
	var options update.Options
	var limit time.Duration
	var wait bool
	cmd := &cobra.Command{
		Use:   "update FILE",
		Short: "Put a signed tidegate binary on trial",
		Long: "Put the tidegate binary FILE on trial in the running gateway, if FILE.minisig is by one of `update.keys`.\n" +
			"The gateway goes back to its present version if the new one does not work.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("trial") {
				options.Trial = new(limit.Seconds())
			}
			daemon, err := c.daemon()
			if err != nil {
				return err
			}
			sent, err := sendRelease(cmd.Context(), daemon, args[0], options)
			if err != nil {
				return fmt.Errorf("not updated: %w", err)
			}
			return followUpdate(cmd.Context(), daemon, sent, wait)
		},
	}
	cmd.Flags().BoolVar(&options.AllowOlder, "allow-older", false, "take a version that is older, or has no number")
	cmd.Flags().DurationVar(&limit, "trial", 0, "how long the version has to show that it works (default update.trial, or 5m)")
	cmd.Flags().StringSliceVar(&options.MayStop, "may-stop", nil, "`devices`, or patterns, that the trial does not wait for")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the verdict, and exit with 1 unless the version is accepted")
	return cmd
}

func sendRelease(ctx context.Context, daemon admin.Client, path string, options update.Options) (s update.Status, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return s, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return s, fmt.Errorf("%s is a folder; name the release's file", path)
	}
	var body io.Reader = file
	signaturePath := release.BinaryName(path) + ".minisig"
	signature, err := os.ReadFile(signaturePath)
	if errors.Is(err, fs.ErrNotExist) {
		signaturePath = path + ".minisig"
		signature, err = os.ReadFile(signaturePath)
	}
	switch {
	case release.LeadingSignature(file) != nil: // it needs no other
	case errors.Is(err, fs.ErrNotExist): // the daemon refuses it, and records that
	case err != nil:
		return s, err
	case !release.IsSignature(signature):
		return s, fmt.Errorf("%s is not a signature that minisign wrote", signaturePath)
	default:
		body = release.WithSignature(signature, file)
	}
	encoded, _ := json.Marshal(options)
	answer, err := daemon.Post(ctx, "/update?options="+url.QueryEscape(string(encoded)), body)
	if err != nil {
		return s, err
	}
	defer answer.Close()
	err = json.NewDecoder(answer).Decode(&s)
	return s, err
}

// followUpdate prints each state until the new version is on trial, or with wait until the verdict.
func followUpdate(ctx context.Context, daemon admin.Client, now update.Status, wait bool) error {
	var printed update.Status
	for heard := time.Now(); time.Since(heard) < changeOverLimit; {
		if now.HasEnded() && now.State != slots.Accepted {
			return errors.New(now.String())
		}
		if now != printed {
			fmt.Println(inert.Text(now.String()))
			printed = now
		}
		if now.HasEnded() || now.State == update.OnTrial && !wait {
			return nil
		}
		if !link.Sleep(ctx, 200*time.Millisecond) {
			return errors.New("the update goes on; `tidegate status` shows its state")
		}
		var snapshot status.Snapshot
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := daemon.Call(asking, "status", nil, &snapshot)
		cancel()
		if latest, on := updateStatus(&snapshot); err == nil && on {
			now = latest
			heard = time.Now()
		}
	}
	return errors.New("the gateway has not come back; start it, and it runs the version from before")
}

// updateStatus reports false if updates are off.
func updateStatus(s *status.Snapshot) (u update.Status, on bool) {
	encoded, _ := json.Marshal(s.Services[update.Key])
	_ = json.Unmarshal(encoded, &u)
	return u, u.State != ""
}
