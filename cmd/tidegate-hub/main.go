// Tidegate-hub is the cloud end of Tidegate's gRPC uplink, and the command line for a fleet.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	neturl "net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tidegate/hub"
	"tidegate/internal/manual"
	"tidegate/internal/version"
)

// cli holds the flags that all commands share.
type cli struct{ natsURL, natsCreds, natsCA, stateDir string }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "tidegate-hub:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	c := &cli{}
	root := &cobra.Command{
		Use:     "tidegate-hub",
		Short:   "Take in Tidegate gateways over gRPC, and store their readings in NATS JetStream",
		Version: version.Version,
		Long: "Takes in Tidegate gateways over gRPC, and stores their readings in NATS JetStream.\n\n" +
			"A flag such as --tls-cert can also be set in the environment, as TIDEGATE_HUB_TLS_CERT.",
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	flags := root.PersistentFlags()
	flags.StringVar(&c.natsURL, "nats", "", "the `URLs` of NATS, with commas between; the embedded server if left out")
	flags.StringVar(&c.natsCreds, "nats-creds", "", "a NATS credentials `file`")
	flags.StringVar(&c.natsCA, "nats-ca", "", "a PEM `file` of certificates to trust for NATS")
	flags.StringVar(&c.stateDir, "state-dir", "/var/lib/tidegate-hub", "the `folder` of the embedded server")
	root.AddCommand(
		c.audit(),
		c.backup(),
		c.call(),
		c.enrol(),
		c.export(),
		c.forget(),
		c.gateways(),
		c.label(),
		c.release(),
		c.remove(),
		c.rename(),
		c.restore(),
		c.rollout(),
		c.run(),
		c.sink(),
		c.tail(),
		c.token(),
		c.vars(),
		manual.Command(""),
	)
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Println("tidegate-hub", version.Version) },
	})
	return root
}

func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "TIDEGATE_HUB_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed {
			if problem := flags.Set(f.Name, value); problem != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, problem))
			}
		}
	})
	return err
}

func (c *cli) connect(url string, options ...nats.Option) (*nats.Conn, error) {
	if c.natsCreds != "" {
		options = append(options, nats.UserCredentials(c.natsCreds))
	}
	if c.natsCA != "" {
		options = append(options, nats.RootCAs(c.natsCA))
	}
	nc, err := nats.Connect(url, append(options, nats.Name("tidegate-hub"))...)
	if _, malformed := errors.AsType[*neturl.Error](err); malformed { // which quotes the password
		return nil, errors.New("--nats must be URLs such as nats://user:password@host:4222, " +
			"with punctuation in a password percent-encoded")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w", err)
	}
	return nc, nil
}

// connectToFleet connects to --nats, or else to the embedded server of a running hub.
func (c *cli) connectToFleet() (*nats.Conn, error) {
	if c.natsURL != "" {
		return c.connect(c.natsURL)
	}
	url, err := hub.EmbeddedURL(c.stateDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no hub has run in %s; start `tidegate-hub run`, or give its --state-dir or --nats", c.stateDir)
	} else if err != nil {
		return nil, fmt.Errorf("%w; run this as root or as the hub's user", err)
	}
	nc, err := c.connect(url)
	if err != nil {
		return nil, fmt.Errorf("%w; is `tidegate-hub run` running?", err)
	}
	return nc, nil
}

// viewFleet makes the RunE of a command that only looks at the fleet. Any other command takes withFleet.
func (c *cli) viewFleet(run fleetCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		nc, err := c.connectToFleet()
		if err != nil {
			return err
		}
		defer nc.Close()
		fleet, err := hub.OpenFleet(cmd.Context(), nc)
		if err != nil {
			return err
		}
		return run(cmd.Context(), fleet, args)
	}
}

// fleetCommand is the body of a command that works on the fleet.
type fleetCommand func(ctx context.Context, fleet *hub.Fleet, args []string) error
