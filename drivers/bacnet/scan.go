//go:build !slim

package bacnet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
	"tidegate/internal/order"
)

var scanCommand = drivers.Scanner{
	Schemes: []string{"bacnet"},
	Summary: "List BACnet devices, and their objects as points",
	Example: `  tidegate scan bacnet:// --list
  tidegate scan bacnet://192.0.2.24 --device 1234
  tidegate scan bacnet://192.0.2.1 --bbmd`,
	Flags: scanFlags,
}

// scan is one run of `tidegate scan`.
type scan struct {
	client
	low, high uint32
	wait      time.Duration
	listOnly  bool
	out       io.Writer
	names     map[string]bool // of the devices
}

func newScan(a *access) *scan {
	return &scan{client: client{access: a, progress: func() {}, reject: func(error) {}}, names: map[string]bool{}}
}

func scanFlags(flags *pflag.FlagSet) drivers.ScanFunc {
	a := defaultAccess()
	s := newScan(&a)
	devices := flags.String("device", "0-4194302", "an instance number, or a range of them")
	macText := flags.String("mac", "", "with --network, the address of a device that does not answer Who-Is")
	isBBMD := flags.Bool("bbmd", false, "the host is a BBMD, through which to look on its subnets")
	flags.Uint16Var(&a.Network, "network", 0, "look only on this network behind a router")
	flags.Uint16Var(&a.LocalPort, "local-port", 0, "send from this UDP port")
	flags.DurationVar(&a.Timeout, "timeout", a.Timeout, "wait for each reply")
	flags.DurationVar(&s.wait, "wait", 3*time.Second, "wait for devices to announce themselves")
	flags.BoolVar(&s.listOnly, "list", false, "list the devices, and not their objects")
	return func(ctx context.Context, r drivers.ScanRequest) error {
		if err := s.setRange(*devices); err != nil {
			return err
		}
		if *macText != "" {
			if err := a.MAC.UnmarshalText([]byte(*macText)); err != nil {
				return fmt.Errorf("--mac: %w", err)
			}
		}
		url := &a.URL
		if *isBBMD {
			url = &a.BBMD
		}
		if _, host, _ := strings.Cut(r.URL, "://"); host != "" || *isBBMD {
			if err := url.UnmarshalText([]byte("udp://" + host)); err != nil {
				return err
			}
		}
		if a.Timeout <= 0 || s.wait <= 0 || s.wait > time.Hour {
			return errors.New("--timeout and --wait must be above 0, and --wait at most 1h")
		}
		if err := a.check(); err != nil {
			return err
		}
		s.station = newStation(localPort(a.LocalPort), r.Trace)
		defer s.station.Close()
		s.out = r.Out
		return s.run(ctx, r.Notes)
	}
}

func (s *scan) setRange(text string) error {
	lowText, highText, isRange := strings.Cut(text, "-")
	if !isRange {
		highText = lowText
	}
	low, lowErr := strconv.ParseUint(lowText, 10, 32)
	high, highErr := strconv.ParseUint(highText, 10, 32)
	if lowErr != nil || highErr != nil || low > high || high >= wire.AnyInstance {
		return errors.New("--device must be a number from 0 to 4194302, or a range such as 100-199")
	}
	s.low = uint32(low)
	s.high = uint32(high)
	return nil
}

func (s *scan) run(ctx context.Context, notes io.Writer) error {
	found, err := s.discover(ctx)
	if err != nil {
		return err
	}
	order.Stable(found, func(a, b sighting) int { return cmp.Compare(a.instance, b.instance) })
	fmt.Fprintln(notes, "devices found:", len(found))
	fmt.Fprintln(s.out, "devices:")
	var failures []error
	for i, seen := range found {
		if i > 0 && found[i-1].instance == seen.instance {
			fmt.Fprintf(notes, "device %d is both at %v and at %v\n", seen.instance, found[i-1].address, seen.address)
		}
		if err := s.describe(ctx, seen); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failures = append(failures, fmt.Errorf("device %d at %v: %w", seen.instance, seen.address, err))
		}
	}
	return errors.Join(failures...)
}

// discover also asks a given address directly, since its I-Am is a broadcast that may not reach the gateway.
func (s *scan) discover(ctx context.Context) ([]sighting, error) {
	at, err := s.givenAddress(ctx)
	if err != nil {
		return nil, err
	}
	var found []sighting
	searchErr := errNobody
	if s.MAC == "" {
		once := *s.access
		once.Retries = 0
		searcher := s.client
		searcher.access = &once
		found, searchErr = searcher.whoIs(ctx, s.low, s.high, s.wait)
	}
	if at.ip.IsValid() && !slices.ContainsFunc(found, func(seen sighting) bool { return seen.address == at }) {
		instance, err := s.identify(ctx, at)
		if err == nil && instance >= s.low && instance <= s.high {
			found = append(found, sighting{instance: instance, address: at})
		}
		searchErr = cmp.Or(err, searchErr)
	}
	if len(found) > 0 {
		return found, nil
	}
	return nil, searchErr
}

// identify asks the device at an address for its instance.
func (s *scan) identify(ctx context.Context, at address) (uint32, error) {
	asked := sighting{instance: wire.AnyInstance, address: at}
	if s.low == s.high {
		asked.instance = s.low // older devices do not know AnyInstance
	}
	to := s.newRoute(asked)
	r, err := s.readOne(ctx, to, to.identifier())
	if err != nil {
		return 0, err
	}
	value := wire.NewReader(r.Value)
	device := value.Object(wire.ObjectIdentifier)
	if value.End() != nil {
		return 0, hint.New(fmt.Sprintf("the device at %v does not tell its instance", at), "give the right one with --device")
	}
	return device.Instance(), nil
}

// describe prints a device as an entry of `devices`.
func (s *scan) describe(ctx context.Context, seen sighting) error {
	to, err := s.greet(ctx, seen, false)
	if err != nil {
		return err
	}
	about, err := s.readEach(ctx, to, []wire.Object{to.device}, func(wire.Object) []wire.Property {
		return []wire.Property{wire.ObjectName, wire.VendorName, wire.ModelName}
	})
	if err != nil {
		return err
	}
	name := about[0].text(wire.ObjectName)
	fmt.Fprintf(s.out, "  %s:  # %.80q, %.40q %.40q\n", nameFor(to.device, name, s.names), name,
		about[0].text(wire.VendorName), about[0].text(wire.ModelName))
	settings := fmt.Sprintf(`url: "udp://%v", device: %d`, seen.ip, seen.instance)
	if seen.Network != 0 {
		settings += fmt.Sprintf(", network: %d, mac: %v", seen.Network, mac(seen.MAC))
	}
	if s.LocalPort != 0 {
		settings += fmt.Sprint(", local_port: ", s.LocalPort)
	}
	fmt.Fprintf(s.out, "    bacnet: {%s}\n", settings)
	if s.listOnly {
		return nil
	}
	return s.describeObjects(ctx, to)
}

func (s *scan) describeObjects(ctx context.Context, to *route) error {
	objects, err := s.listObjects(ctx, to)
	if err != nil {
		return err
	}
	all, err := s.readEach(ctx, to, objects, propertiesToShow)
	if err != nil {
		return err
	}
	fmt.Fprintln(s.out, "    points:")
	taken := map[string]bool{}
	for i, object := range objects {
		if object.Type() == wire.Device {
			continue
		}
		fmt.Fprintf(s.out, "      %s\n", all[i].asPoint(object, taken))
	}
	return nil
}

func (s *scan) listObjects(ctx context.Context, to *route) (objects []wire.Object, _ error) {
	whole := wire.Ref{Object: to.device, Property: wire.ObjectList}
	list, err := s.readOne(ctx, to, whole)
	// A device that cannot send it whole may say so in any way, or in none.
	if isSilence(err) || list.Err != nil {
		list, err = s.readByIndex(ctx, to, wire.Result{Ref: whole, Err: cmp.Or(err, list.Err)})
	}
	r := wire.NewReader(list.Value)
	for r.More() {
		objects = append(objects, r.Object(wire.ObjectIdentifier))
	}
	if err := cmp.Or(err, list.Err, r.End()); err != nil {
		return nil, fmt.Errorf("its objects cannot be listed: %w", err)
	}
	return objects, nil
}

func propertiesToShow(object wire.Object) []wire.Property {
	wanted := []wire.Property{wire.ObjectName, wire.PresentValue, wire.StatusFlags}
	switch object.Type() {
	case wire.BinaryInput, wire.BinaryOutput, wire.BinaryValue:
		return wanted
	case wire.MultiStateInput, wire.MultiStateOutput, wire.MultiStateValue:
		return append(wanted, wire.StateText)
	}
	return append(wanted, wire.Units)
}

// properties is what has been read of one object.
type properties map[wire.Property]wire.Result

func (s *scan) readEach(
	ctx context.Context, to *route, objects []wire.Object, wanted func(wire.Object) []wire.Property,
) ([]properties, error) {
	var p plan
	for _, object := range objects {
		var group []wire.Ref
		for _, property := range wanted(object) {
			group = append(group, wire.Ref{Object: object, Property: property})
		}
		p.add(group...)
	}
	results, err := s.read(ctx, to, &p)
	if err != nil {
		return nil, err
	}
	all := make([]properties, len(objects))
	for i := range all {
		all[i] = properties{}
		for _, r := range results[p.start(i):p.ends[i]] {
			all[i][r.Property] = r
		}
	}
	return all, nil
}

func (p properties) text(property wire.Property) string {
	if v := wire.Decode(p[property].Value, false); v.Kind() == message.Text {
		return v.Text()
	}
	return ""
}

// asPoint is an object as a point, with its own name and its value in a comment. One with no plain value is only a comment.
func (p properties) asPoint(object wire.Object, taken map[string]bool) string {
	name := p.text(wire.ObjectName)
	present := p[wire.PresentValue]
	if object.Type().ValueTag() == wire.Null && !wire.Decode(present.Value, false).Good() {
		return fmt.Sprintf("# %v %.80q has no plain present value", object, name)
	}
	settings := fmt.Sprintf("object: %q", object)
	if unit := wire.Decode(p[wire.Units].Value, false); unit.Kind() == message.Int && wire.UnitSymbol(unit.Bits()) != "" {
		settings += fmt.Sprintf(", unit: %q", wire.UnitSymbol(unit.Bits()))
	}
	if states := p.states(); states != nil {
		settings += ", enum: {" + strings.Join(states, ", ") + "}"
	}
	f := field{
		Point:    &drivers.Point{},
		ref:      wire.Ref{Object: object, Property: wire.PresentValue},
		spoiling: wire.Fault | wire.OutOfService,
		isBinary: object.Type().ValueTag() == wire.Enumerated,
	}
	v := f.decode(present, p[wire.StatusFlags])
	shown := v.String()
	if v.Kind() == message.Text || v.Kind() == message.JSON {
		shown = fmt.Sprintf("%.80q", shown)
	}
	return fmt.Sprintf("%s: {%s}  # %.80q %s", nameFor(object, name, taken), settings, name, shown)
}

// mostStates is the longest list of states that is printed. Longer ones are mostly padding.
const mostStates = 32

// states lists the entries of an `enum`.
func (p properties) states() (entries []string) {
	var texts []string
	list := wire.Decode(p[wire.StateText].Value, true)
	if json.Unmarshal([]byte(list.Text()), &texts) != nil || len(texts) > mostStates {
		return nil
	}
	for i, text := range texts {
		if text != "" {
			entries = append(entries, fmt.Sprintf("%d: %q", i+1, conf.Literal(text)))
		}
	}
	return entries
}

// nameFor makes a name of an object's own, or else of its identifier.
func nameFor(object wire.Object, own string, taken map[string]bool) string {
	if !strings.ContainsFunc(own, unicode.IsLetter) {
		own = object.String() + " " + own
	}
	return drivers.PointName(own, taken)
}
