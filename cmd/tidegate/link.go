package main

import (
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tidegate/drivers/modbus"
	"tidegate/drivers/serialport"
)

// linkFlags say how to reach a Modbus unit that is given by URL.
type linkFlags struct {
	cmd       *cobra.Command
	link      modbus.Link
	line      *serialport.Line
	replyUnit uint8
	names     []string
}

func addLinkFlags(cmd *cobra.Command) *linkFlags {
	f := &linkFlags{cmd: cmd, line: modbus.LineFlags(cmd.Flags()), names: []string{"data-bits", "stop-bits"}}
	name := func(name string) string {
		f.names = append(f.names, name)
		return name
	}
	flags := cmd.Flags()
	l := &f.link
	flags.IntVar(&f.line.Baud, name("baud"), 0, "speed of the line, for a URL (default 9600)")
	flags.StringVar(&f.line.Parity, name("parity"), "", "none, even or odd, for a URL (default none)")
	flags.Uint8Var(&l.Unit, name("unit"), 1, "unit id, for a URL")
	flags.DurationVar(&l.Timeout, name("timeout"), time.Second, "wait for a reply, for a URL")
	flags.DurationVar(&l.Gap, name("gap"), 0, "quiet between requests, for a URL")
	flags.DurationVar(&l.Settle, name("settle"), 0, "quiet after connecting, for a URL")

	const asSetting = "as the setting of that name, for a URL"
	flags.IntVar(&l.RegisterBytes, name("register-bytes"), 0, asSetting)
	flags.IntVar(&l.SpareBytes, name("spare-bytes"), 0, asSetting)
	flags.BoolVar(&l.SkipStrayBytes, name("skip-stray-bytes"), false, asSetting)
	flags.BoolVar(&l.IgnoreLength, name("ignore-length"), false, asSetting)
	flags.BoolVar(&l.IgnoreByteCount, name("ignore-byte-count"), false, asSetting)
	flags.BoolVar(&l.IgnoreTransaction, name("ignore-transaction"), false, asSetting)
	flags.Uint8Var(&f.replyUnit, name("reply-unit"), 0, asSetting)
	return f
}

func (f *linkFlags) given() bool { return slices.ContainsFunc(f.names, f.cmd.Flags().Changed) }

// to returns the checked link to a URL.
func (f *linkFlags) to(url string) (modbus.Link, error) {
	link := f.link
	link.Line = *f.line
	link.Parity = strings.ToLower(link.Parity)
	if f.cmd.Flags().Changed("reply-unit") {
		link.ReplyUnit = &f.replyUnit
	}
	if err := link.URL.UnmarshalText([]byte(url)); err != nil {
		return link, err
	}
	return link, link.CheckFlags()
}

func isURL(arg string) bool { return strings.Contains(arg, "://") }

// traceFlag adds --trace. Its result gives where the trace goes, or nil, once flags are parsed.
func traceFlag(cmd *cobra.Command) func() io.Writer {
	trace := cmd.Flags().Bool("trace", false, "print the bytes sent and received on stderr")
	return func() io.Writer {
		if *trace {
			return os.Stderr
		}
		return nil
	}
}
