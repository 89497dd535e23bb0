package registers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"tidegate/drivers/modbus"
	"tidegate/drivers/register"
	"tidegate/importers/convert"
)

// point is one entry of the profile. Numbers are kept as they will be printed.
type point struct {
	from, name string // from is its file and line, for the report
	table      modbus.Table
	address    int
	bit        *int
	bits       int // how many, if they are a number

	kind, order, half     string
	length                int
	scale, divide, offset string
	unit                  string
	enum                  map[int64]string
	writable              bool
}

// profile collects the points of all files.
type profile struct {
	*Options
	points []*point
	convert.Profile
}

func (p *profile) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

func (p *profile) leaveOut(from, name string, why error) {
	p.LeftOut++
	p.Notes = append(p.Notes, fmt.Sprintf("%s: left out `%.60s`: %v", from, name, why))
}

func (p *profile) add(pt *point) error {
	p.points = append(p.points, pt)
	if len(p.points) > maxPoints {
		return fmt.Errorf("there are more than %d points", maxPoints)
	}
	if pt.writable && !p.Writable {
		pt.writable = false
		p.note(convert.NoneWritable)
	}
	return nil
}

func (p *profile) finish(name string) (*convert.Profile, error) {
	p.nameApart()
	var lines []string
	var kept []*point
	for _, pt := range p.points {
		if _, err := convert.CheckPoints(pt.entry()); err != nil {
			p.leaveOut(pt.from, pt.name, err)
			continue
		}
		kept = append(kept, pt)
		lines = append(lines, pt.entry())
	}
	if len(kept) == 0 {
		reasons := append([]string{"no row could be used"}, p.Notes[:min(len(p.Notes), 10)]...)
		return nil, errors.New(strings.Join(reasons, "\n  "))
	}
	p.noteOverlaps(kept)
	p.SetPoints(name, lines)
	p.Points = len(kept)
	return &p.Profile, nil
}

// nameApart adds the address to every name that is used twice, so that none depends on the order of rows.
// If that name is taken too, it adds a number. It reports both.
func (p *profile) nameApart() {
	uses := map[string]int{}
	for _, pt := range p.points {
		pt.name = cmp.Or(convert.Identifier(pt.name), pt.table.String())
		uses[pt.name]++
	}
	repeats := map[string]int{}
	var addressed []string
	for _, pt := range p.points {
		if uses[pt.name] == 1 && pt.name != pt.table.String() {
			continue
		}
		given := pt.name
		base := fmt.Sprintf("%s_%d", given, pt.address)
		pt.name = base
		for uses[pt.name] > 0 || repeats[pt.name] > 0 {
			repeats[base]++
			pt.name = fmt.Sprintf("%s_%d", base, repeats[base])
		}
		repeats[pt.name]++
		if pt.name != base {
			note := fmt.Sprintf("%s: renamed `%s` to `%s`, since `%s` is taken too", pt.from, given, pt.name, base)
			p.Notes = append(p.Notes, note)
		} else if given != pt.table.String() {
			addressed = append(addressed, pt.name)
		}
	}
	if len(addressed) > 0 {
		p.note("renamed with their address, since the name is repeated: %s", listed(addressed))
	}
}

// noteOverlaps points out what usually means a wrong type or a misprint.
func (p *profile) noteOverlaps(points []*point) {
	points = slices.DeleteFunc(slices.Clone(points), func(pt *point) bool { return pt.bit != nil || pt.half != "" })
	slices.SortStableFunc(points, func(a, b *point) int { return cmp.Or(cmp.Compare(a.table, b.table), a.address-b.address) })
	for i := 1; i < len(points); i++ {
		a := points[i-1]
		b := points[i]
		if a.table == b.table && a.address+a.registers() > b.address {
			note := fmt.Sprintf("%s: `%s` overlaps `%s`; check their types and addresses", b.from, b.name, a.name)
			p.Notes = append(p.Notes, note)
		}
	}
}

func (pt *point) registers() int {
	if pt.length > 0 {
		return (pt.length + 1) / 2
	}
	codec := register.Plain(pt.kind, "")
	return (codec.Size() + 1) / 2
}

func (pt *point) entry() string {
	keys := []string{fmt.Sprintf("%v: %d", pt.table, pt.address)}
	add := func(key, value string, usual ...string) {
		if value != "" && !slices.Contains(usual, value) {
			keys = append(keys, key+": "+value)
		}
	}
	add("type", pt.kind, "uint16")
	add("length", strconv.Itoa(pt.length), "0")
	add("order", pt.order, "ABCD")
	add("byte", pt.half)
	if pt.bit != nil {
		add("bit", strconv.Itoa(*pt.bit))
	}
	add("bits", strconv.Itoa(pt.bits), "0")
	add("scale", pt.scale, "1")
	add("divide", pt.divide, "1")
	add("offset", pt.offset, "0")
	var names []string
	for _, number := range slices.Sorted(maps.Keys(pt.enum)) {
		names = append(names, fmt.Sprintf("%d: %s", number, convert.Quote(pt.enum[number])))
	}
	add("enum", "{"+strings.Join(names, ", ")+"}", "{}")
	add("unit", convert.Quote(pt.unit), `""`)
	add("writable", strconv.FormatBool(pt.writable), "false")
	return convert.Quote(pt.name) + ": {" + strings.Join(keys, ", ") + "}"
}

// listed quotes the first of the texts.
func listed(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, fmt.Sprintf("`%.40s`", text))
	}
	return convert.Listed(quoted, 20)
}

func oneOf(s string, choices ...string) bool { return slices.Contains(choices, s) }

// all reports whether no item fails a test.
func all[T any](items []T, test func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
}

// filterColumns returns the columns that pass a test.
func filterColumns(columns []int, test func(column int) bool) (passed []int) {
	for _, column := range columns {
		if test(column) {
			passed = append(passed, column)
		}
	}
	return passed
}
