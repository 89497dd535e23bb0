//go:build !slim

package main

import (
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/drivers/modbus"
	"tidegate/importers/convert"
	"tidegate/importers/sunspec"
)

// sunSpecImport is the flags of an import of SunSpec models.
type sunSpecImport struct {
	sunspec.Options
	bases   []int
	repeats []string
	only    []int
	link    *linkFlags
	trace   func() io.Writer
}

func importSunSpec() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sunspec [URL] MODELS...",
		Short: "Turn a SunSpec device, or SunSpec models, into a Modbus profile",
		Long: "Turn a SunSpec device into a Modbus profile, using reads only. MODELS are the definitions in JSON, or a folder\n" +
			"that holds them, such as a copy of https://github.com/sunspec/models. With no URL, --base says where each lies.",
		Example: "  tidegate import sunspec tcp://192.0.2.20:502 models --unit 126 > inverter.yaml\n" +
			"  tidegate import sunspec model_1.json model_705.json --base 40002,40070 --repeat NCrv=3,NPt=4",
		Args: cobra.MinimumNArgs(1),
	}
	s := &sunSpecImport{link: addLinkFlags(cmd)}
	s.addLayoutFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.Name, "name", "inverter", "`name` of the profile")
	flags.BoolVar(&s.Writable, "writable", false, "make points writable where the model says that they are")
	flags.BoolVar(&s.All, "all", false, "keep the points that the device does not implement")
	flags.IntSliceVar(&s.only, "only", nil, "take only these `models` from the device")
	s.trace = traceFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !isURL(args[0]) {
			if s.link.given() || s.only != nil {
				return errors.New("--only and the link's flags are for a device; give its URL first")
			}
			return printProfile(s.fromFiles(args))
		}
		return printProfile(s.fromDevice(cmd, args[0], args[1:]))
	}
	return cmd
}

func (s *sunSpecImport) addLayoutFlags(cmd *cobra.Command) {
	cmd.Flags().IntSliceVar(&s.bases, "base", nil, "with no device, the wire `address` of each SunSpec model's ID register")
	cmd.Flags().StringSliceVar(&s.repeats, "repeat", nil,
		"with no device, the `counts` of SunSpec's repeating groups, as 4 or NCrv=3,NPt=4")
}

// withSunSpec lets `import registers` take the files of SunSpec models too.
func withSunSpec(cmd *cobra.Command) *cobra.Command {
	s := &sunSpecImport{}
	s.addLayoutFlags(cmd)
	importMaps := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		isModel := func(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }
		switch {
		case isURL(args[0]):
			return errors.New("to import from a SunSpec device, use `tidegate import sunspec`")
		case s.bases == nil && !slices.ContainsFunc(args, isModel):
			return importMaps(cmd, args)
		}
		stem := strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0]))
		s.Name = cmp.Or(cmd.Flag("name").Value.String(), convert.Identifier(stem), "imported")
		s.Writable, _ = cmd.Flags().GetBool("writable")
		s.NameByAddress = true
		return printProfile(s.fromFiles(args))
	}
	return cmd
}

func (s *sunSpecImport) fromFiles(paths []string) (*convert.Profile, error) {
	var definitions []*sunspec.Definition
	for _, path := range paths {
		d, err := sunspec.ReadDefinition(path)
		if err != nil {
			return nil, err
		}
		definitions = append(definitions, d)
	}
	return sunspec.FromFiles(definitions, s.bases, s.repeats, s.Options)
}

func (s *sunSpecImport) fromDevice(cmd *cobra.Command, url string, paths []string) (*convert.Profile, error) {
	if s.bases != nil || s.repeats != nil {
		return nil, errors.New("the device itself gives what --base and --repeat do; leave them out")
	}
	library, err := sunspec.OpenLibrary(paths)
	if err != nil {
		return nil, err
	}
	link, err := s.link.to(url)
	if err != nil {
		return nil, err
	}
	client := link.Open(s.trace())
	defer client.Close()
	read := func(address, count int) ([]uint16, error) {
		return client.Read(cmd.Context(), modbus.Holding, uint16(address), uint16(count))
	}
	result, err := sunspec.FromDevice(read, library, s.only, s.Options)
	return result, cmp.Or(cmd.Context().Err(), err)
}
