//go:build !slim

package snmp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gosnmp/gosnmp"
	"github.com/spf13/pflag"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// mostScanned bounds a scan.
const mostScanned = 200_000

var scanCommand = drivers.Scanner{
	Schemes: []string{"snmp"},
	Summary: "List an SNMP agent's objects as points",
	Example: `  tidegate scan snmp://192.0.2.21
  SNMP_COMMUNITY=secret tidegate scan snmp://192.0.2.21 --oid 1.3.6.1.2.1.33
  SNMP_AUTH_PASSWORD=... SNMP_PRIVACY_PASSWORD=... tidegate scan snmp://192.0.2.21 --username op --auth sha256 --privacy aes`,
	Flags: scanFlags,
}

func scanFlags(flags *pflag.FlagSet) drivers.ScanFunc {
	a := defaultAgent()
	from := flags.String("oid", "1.3.6.1", "list only what is under this OID")
	community := flags.String("community", "", "the community (default $SNMP_COMMUNITY, or else public)")
	flags.StringVar(&a.Version, "snmp-version", "", "1, 2c or 3 (default 3 with --username, else 2c)")
	flags.StringVar(&a.Username, "username", "", "the user of version 3")
	flags.StringVar(&a.Auth, "auth", "", "md5, sha, sha224, sha256, sha384 or sha512, with $SNMP_AUTH_PASSWORD")
	flags.StringVar(&a.Privacy, "privacy", "", "des, aes, aes192, aes256, aes192c or aes256c, with $SNMP_PRIVACY_PASSWORD")
	flags.StringVar(&a.Context, "context", "", "the context name of version 3")
	flags.DurationVar(&a.Timeout, "timeout", a.Timeout, "wait for each reply")
	flags.BoolVar(&a.AnySource, "any-source", false, "take replies from another address")
	return func(ctx context.Context, r drivers.ScanRequest) error {
		var root oid
		if err := root.UnmarshalText([]byte(*from)); err != nil {
			return fmt.Errorf("--oid: %w", err)
		}
		if err := a.URL.UnmarshalText([]byte(r.URL)); err != nil {
			return err
		}
		a.URL.Scheme = "udp"
		a.Community = conf.Secret(*community)
		a.readEnvironment()
		if !slices.Contains([]string{"", "1", "2c", "3"}, a.Version) || a.Timeout <= 0 {
			return errors.New("--snmp-version must be 1, 2c or 3, and --timeout above 0")
		}
		if err := a.complete(); err != nil {
			return err
		}
		return scan(ctx, &a, root, r)
	}
}

// readEnvironment takes the passwords from where other users of the machine cannot see them.
func (a *agent) readEnvironment() {
	if a.Username == "" && a.Community == "" {
		a.Community = conf.Secret(os.Getenv("SNMP_COMMUNITY"))
	}
	if a.Auth != "" {
		a.AuthPassword = conf.Secret(os.Getenv("SNMP_AUTH_PASSWORD"))
	}
	if a.Privacy != "" {
		a.PrivacyPassword = conf.Secret(os.Getenv("SNMP_PRIVACY_PASSWORD"))
	}
}

// settingsText gives the settings with which a device would reach the agent, with variables for its passwords.
func (a *agent) settingsText() string {
	text := fmt.Sprintf(`url: "udp://%s", version: %q`, a.address(), a.Version)
	if a.Username != "" {
		text += fmt.Sprintf(", username: %q", a.Username)
	}
	if a.Auth != "" {
		text += fmt.Sprintf(`, auth: %s, auth_password: "${SNMP_AUTH_PASSWORD}"`, a.Auth)
	}
	if a.Privacy != "" {
		text += fmt.Sprintf(`, privacy: %s, privacy_password: "${SNMP_PRIVACY_PASSWORD}"`, a.Privacy)
	}
	if a.Context != "" {
		text += fmt.Sprintf(", context: %q", a.Context)
	}
	return text
}

func scan(ctx context.Context, a *agent, root oid, r drivers.ScanRequest) error {
	s := &session{agent: a, trace: r.Trace, progress: func() {}}
	defer s.close()
	found := 0
	list := func(v gosnmp.SnmpPDU) {
		if found == 0 {
			fmt.Fprintf(r.Out, "# snmp: {%s}\npoints:\n", a.settingsText())
		}
		found++
		fmt.Fprintln(r.Out, describe(v))
	}
	if err := s.walk(ctx, root, mostScanned, list); err != nil {
		return fmt.Errorf("stopped after %d objects: %w", found, err)
	}
	if found == 0 {
		// A walk leaves out its root, which may itself be an object.
		got, err := s.get(ctx, []string{string(root)})
		if err != nil || !valueOf(got[0]).Good() {
			return errors.Join(err, fmt.Errorf("the agent shows this login nothing under %v", root))
		}
		list(got[0])
	}
	fmt.Fprintln(r.Notes, "objects found:", found)
	return nil
}

// describe is an object as a point, with its type and value in a comment.
func describe(v gosnmp.SnmpPDU) string {
	value := valueOf(v)
	shown := fmt.Sprintf("%.80q", value.String())
	more := ""
	switch {
	case value.IsNumber():
		shown = value.String()
	case value.Kind() == message.Text && !isText(value.Text()):
		shown = fmt.Sprintf("%.40x", value.Text())
		more = ", as: hex"
	}
	// The name leaves out what all OIDs begin with.
	name := "oid" + strings.ReplaceAll(strings.TrimPrefix(v.Name, ".1.3.6.1"), ".", "_")
	return fmt.Sprintf("  %s: {oid: %v%s}  # %v %s", name, oid(v.Name), more, v.Type, shown)
}
