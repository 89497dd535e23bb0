package modbus

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/conf"
)

// linkSettings are the keys of `modbus` that reach a unit, but for its id.
func linkSettings(s *Scan, f Finding) string {
	keys := []string{fmt.Sprintf("url: %q", s.URL)}
	if s.URL.Serial() {
		keys = append(keys, fmt.Sprint("baud: ", f.Line.Baud), "parity: "+f.Line.Parity)
		if f.Line.DataBits != 8 {
			keys = append(keys, fmt.Sprint("data_bits: ", f.Line.DataBits))
		}
		if f.Line.StopBits != 1 {
			keys = append(keys, fmt.Sprint("stop_bits: ", f.Line.StopBits))
		}
	}
	if s.Gap != 0 {
		keys = append(keys, fmt.Sprint("gap: ", s.Gap))
	}
	return strings.Join(append(keys, f.Quirks.Settings()...), ", ")
}

// describeFinding is a unit as its `modbus` settings, with a comment on its answer.
func describeFinding(s *Scan, f Finding) string {
	note := fmt.Sprint("answered in ", f.Delay.Round(time.Millisecond))
	if f.Err != nil {
		note += fmt.Sprintf(", with %v for %v %d", f.Err, s.Table, s.Address)
	}
	for _, m := range f.SunSpec {
		note += fmt.Sprintf("; SunSpec model %d at %d", m.ID, m.Address)
	}
	return fmt.Sprintf("modbus: {%s, unit: %d}  # %s", linkSettings(s, f), f.Unit, note)
}

func printBadFinding(out io.Writer, s *Scan, f Finding) {
	at := ""
	if s.URL.Serial() {
		at = " at " + f.Line.String()
	}
	fmt.Fprintf(out, "unit %d%s: %v\n", f.Unit, at, f.Err)
}

// printDevices prints a `devices` section for findings in order of unit: one
// entry with a range if all are reached alike, and otherwise one for each.
func printDevices(out io.Writer, s *Scan, findings []Finding, profile string) {
	entry := func(suffix string, f Finding, units string) {
		fmt.Fprintf(out, "  %s: {profile: %s, modbus: {%s, unit: %s}}\n",
			yamlText(profile, suffix), yamlText(profile, ""), linkSettings(s, f), units)
	}
	alike := len(findings) > 1
	for _, f := range findings {
		alike = alike && linkSettings(s, f) == linkSettings(s, findings[0])
	}
	fmt.Fprintln(out, "devices:")
	if alike {
		entry("-{unit}", findings[0], unitRanges(findings))
		return
	}
	for _, f := range findings {
		unit := strconv.Itoa(int(f.Unit))
		entry("-"+unit, f, unit)
	}
}

// yamlText is name and a suffix that is safe in YAML, with quotes unless the name is plain.
func yamlText(name, suffix string) string {
	_, isBool := conf.ReadBool(name)
	if isBool || name == "null" || name[0] < 'a' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return strconv.Quote(conf.Literal(name) + suffix)
	}
	return name + suffix
}

// unitRanges writes the units as 1-30, or as [1-10, 12].
func unitRanges(findings []Finding) string {
	var ranges []string
	for i := 0; i < len(findings); i++ {
		first := findings[i].Unit
		for i+1 < len(findings) && findings[i+1].Unit == findings[i].Unit+1 {
			i++
		}
		text := strconv.Itoa(int(first))
		if last := findings[i].Unit; last != first {
			text += "-" + strconv.Itoa(int(last))
		}
		ranges = append(ranges, text)
	}
	if len(ranges) == 1 {
		return ranges[0]
	}
	return "[" + strings.Join(ranges, ", ") + "]"
}
