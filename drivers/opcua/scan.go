//go:build !slim

package opcua

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gopcua/opcua/ua"
	"github.com/spf13/pflag"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/inert"
	"tidegate/internal/order"
)

const passwordVariable = "OPCUA_PASSWORD"

var scanCommand = drivers.Scanner{
	Schemes: []string{scheme},
	Summary: "Browse an OPC UA server and print its variables as points",
	Example: `  tidegate scan opc.tcp://192.0.2.20:4840
  tidegate scan opc.tcp://192.0.2.20:4840 --security none --path Press/Motor`,
	Flags: scanFlags,
}

// scan is a walk of a server's objects.
type scan struct {
	access
	from  point
	limit int

	session *session
	seen    map[string]bool
	found   []variable
}

type variable struct {
	path []string
	id   *ua.NodeID
}

func scanFlags(flags *pflag.FlagSet) drivers.ScanFunc {
	s := &scan{seen: map[string]bool{}}
	flags.StringVar(&s.Security, "security", encrypted, "encrypt, sign or none")
	flags.StringVar(&s.Policy, "policy", "", "the ciphers, such as Basic256Sha256")
	pin := flags.String("fingerprint", "", "the server's, which a scan without it prints")
	flags.StringVar(&s.Username, "username", "", "log in as this user, with the password in $"+passwordVariable)
	flags.BoolVar(&s.ClearPassword, "clear-password", false, "let the password travel unencrypted")
	flags.DurationVar(&s.Timeout, "timeout", defaultTimeout, "wait for each answer")
	path := flags.String("path", "", "list only what is below this path, such as Press/Motor")
	flags.IntVar(&s.limit, "max", 2000, "stop at this many variables")
	return func(ctx context.Context, r drivers.ScanRequest) error {
		if err := s.URL.UnmarshalText([]byte(r.URL)); err != nil {
			return err
		}
		if !slices.Contains([]string{encrypted, signed, unsecured}, s.Security) {
			return errors.New("--security must be encrypt, sign or none")
		}
		if *pin != "" {
			if err := s.Fingerprint.UnmarshalText([]byte(*pin)); err != nil {
				return fmt.Errorf("--fingerprint: %w", err)
			}
		}
		if *path != "" {
			s.from.path = strings.Split(*path, "/")
		}
		s.Password = conf.Secret(os.Getenv(passwordVariable))
		return s.run(ctx, r)
	}
}

func (s *scan) run(ctx context.Context, r drivers.ScanRequest) (err error) {
	var home string
	if s.Security != unsecured {
		home, err = r.Home()
		if err != nil {
			return fmt.Errorf("a secure scan keeps its certificate in the config's state_dir, "+
				"so name the config with -c, or make one with `tidegate init`: %w", err)
		}
	}
	server := newServer(&s.access, home, r.Trace)
	defer server.Close()
	s.session, err = server.session(ctx)
	if err != nil {
		if s.Fingerprint == (fingerprint{}) {
			fmt.Fprintln(r.Notes, "scan takes the settings of a connection as flags, such as --fingerprint and --security")
		}
		if cause, advice := hint.ForDevice(err); advice != "" {
			return errors.New(inert.Text(cause + ". " + advice))
		}
		return err
	}
	f := finder{session: s.session, progress: func() {}}
	top, err := f.find(ctx, &s.from)
	if err != nil {
		return err
	}
	if err := s.walk(ctx, r, variable{id: top}); err != nil {
		return err
	}
	if len(s.found) == 0 {
		return errors.New("found no variables; check --path, and whether a user has to log in")
	}
	return s.print(ctx, r)
}

// walk goes breadth first, so that a node has its shortest path. It leaves out properties and the standard's own nodes.
func (s *scan) walk(ctx context.Context, r drivers.ScanRequest, top variable) error {
	const maxDepth = 20
	for queue := []variable{top}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		children, err := s.session.children(ctx, parent.id, dataNodes)
		if errors.As(err, new(refusal)) && s.session.life.Err() == nil {
			fmt.Fprintf(r.Notes, "left out %q: %v\n", strings.Join(parent.path, "/"), err)
		} else if err != nil {
			return err
		}
		for _, c := range children {
			if c.id.Namespace() == 0 || c.property && parent.id != top.id || s.seen[c.id.String()] {
				continue
			}
			if len(s.found) >= s.limit || len(s.seen) >= maxChildren {
				fmt.Fprintln(r.Notes, "the server has more; narrow the scan with --path, or raise --max")
				return nil
			}
			s.seen[c.id.String()] = true
			v := variable{path: append(slices.Clip(parent.path), c.name), id: c.id}
			if c.variable {
				s.found = append(s.found, v)
			}
			if len(v.path) < maxDepth {
				queue = append(queue, v)
			}
		}
	}
	return nil
}

func (s *scan) print(ctx context.Context, r drivers.ScanRequest) error {
	order.Stable(s.found, func(a, b variable) int { return slices.Compare(a.path, b.path) })
	fmt.Fprintf(r.Out, "devices:\n  server:\n    opcua: {%s}\n    points:\n", s.connection())
	names := map[string]bool{}
	batch := s.session.maxRead
	for part := range slices.Chunk(s.found, 100) {
		var nodes []*ua.ReadValueID
		for _, v := range part {
			nodes = append(nodes, attributeOf(v.id, ua.AttributeIDValue), attributeOf(v.id, ua.AttributeIDUserAccessLevel))
		}
		results, err := s.session.read(ctx, nodes, &batch)
		if err != nil {
			return err
		}
		for i, v := range part {
			fmt.Fprintf(r.Out, "      %s: {node: %s}  # %s\n",
				strconv.Quote(drivers.PointName(strings.Join(v.path, " "), names)),
				quote(s.session.nameOf(v.id)), remark(results[2*i], results[2*i+1]))
		}
	}
	fmt.Fprintln(r.Notes, "variables found:", len(s.found))
	return nil
}

// connection is the scan's flags as settings.
func (s *scan) connection() string {
	text := "url: " + quote(s.URL.String())
	if s.Security != encrypted {
		text += ", security: " + s.Security
	}
	if s.Policy != "" && s.Security != unsecured {
		text += ", policy: " + s.Policy
	}
	if s.Fingerprint != (fingerprint{}) && (s.Security != unsecured || s.Username != "") {
		text += ", fingerprint: " + quote(s.Fingerprint.String())
	}
	if s.Username != "" {
		text += fmt.Sprintf(`, username: %s, password: "${%s}"`, quote(s.Username), passwordVariable)
	}
	if s.ClearPassword {
		text += ", clear_password: true"
	}
	return text
}

func quote(s string) string { return strconv.Quote(conf.Literal(s)) }

// remark gives a variable's type and value, and says if the user may write it.
func remark(value, access *ua.DataValue) string {
	v := new(point).decode(value)
	text := fmt.Sprintf("%s %.60s", typeName(value.Value.Type()), v.AppendJSON(nil))
	if !v.Good() {
		text = v.Text()
	}
	if level, _ := access.Value.Value().(uint8); level&uint8(ua.AccessLevelTypeCurrentWrite) != 0 {
		text += ", can be written"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}
