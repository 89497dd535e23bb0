// Package manual writes man pages. Cobra's own generator would put a Markdown parser in the binary.
package manual

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/internal/version"
)

// Command prints the man page of its root command, followed by the roff text of end.
func Command(end string) *cobra.Command {
	return &cobra.Command{
		Use:    "manual",
		Short:  "Print the man page",
		Args:   cobra.NoArgs,
		Hidden: true,
		Run: func(cmd *cobra.Command, _ []string) {
			root := cmd.Root()
			fmt.Printf(".TH %s 1 \"\" \"Tidegate %s\"\n.SH NAME\n%s \\- %s\n",
				strings.ToUpper(root.Name()), version.Version, root.Name(), root.Short)
			fmt.Printf(".SH SYNOPSIS\n.B %s\n.I command\n[options]\n.SH OPTIONS\n", root.Name())
			writeFlags(os.Stdout, root)
			fmt.Println(".SH COMMANDS")
			writeCommands(os.Stdout, root)
			fmt.Print(end)
		},
	}
}

func writeCommands(w io.Writer, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		switch {
		case cmd.Name() == "completion":
			fmt.Fprintf(w, ".SS %s SHELL\n%s\n", roff(cmd.CommandPath()), roff(cmd.Short))
			continue
		case cmd.IsAvailableCommand() && cmd.Runnable():
			fmt.Fprintf(w, ".SS %s\n%s\n", roff(parent.CommandPath()+" "+cmd.Use), roff(cmp.Or(cmd.Long, cmd.Short)))
			writeFlags(w, cmd)
		}
		writeCommands(w, cmd)
	}
}

func writeFlags(w io.Writer, cmd *cobra.Command) {
	if usage := cmd.LocalFlags().FlagUsagesWrapped(72); usage != "" {
		fmt.Fprintf(w, ".PP\n.nf\n%s\n.fi\n", roff(strings.TrimRight(usage, "\n")))
	}
}

// roff keeps text from being read as requests and escapes.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&").Replace(text)
}
