package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"tidegate/edge/config"
	"tidegate/edge/provision"
)

func (c *cli) initConfig() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a commented starter config",
		Args:  cobra.NoArgs,
		Long: "Write a commented starter config to the file that -c names, or with `-c -` to standard output. " +
			"It never replaces a file.",
		RunE: func(*cobra.Command, []string) error {
			if c.configPath == "-" {
				_, err := os.Stdout.Write(provision.Starter)
				return err
			}
			switch err := createFile(c.configPath, provision.Starter); {
			case errors.Is(err, fs.ErrExist):
				return fmt.Errorf("%s is already there; edit it, or name another file with -c", c.configPath)
			case errors.Is(err, fs.ErrPermission):
				return fmt.Errorf("%w; try again with sudo, or name another file with -c", err)
			case err != nil:
				return err
			}
			fmt.Printf("wrote %s; edit it, then run `tidegate check -c %[1]s`\n", c.configPath)
			return nil
		},
	}
}

// createFile makes a file that takes its directory's group if that is set-group-ID, as /etc/tidegate is.
func createFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config's JSON Schema, for editors",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			out := json.NewEncoder(os.Stdout)
			out.SetIndent("", " ")
			return out.Encode(config.Schema())
		},
	}
}

const manualEnd = `.SH FILES
.TP
.I /etc/tidegate/tidegate.yaml
The config.
.TP
.I /etc/tidegate/secrets.yaml
Values for ${NAME} in the config.
.TP
.I /var/lib/tidegate
The buffer, the admin socket and all other state.
.TP
.I /usr/share/doc/tidegate
The manual and example configs.
.SH EXIT STATUS
0 on success, 78 if
.B run
is given a bad config and has never run a good one, and otherwise 1.
.SH SEE ALSO
.BR systemctl (1),
.BR journalctl (1)
`
