package convert

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/internal/conf"
)

// Profile is an imported Modbus profile, and what its user should know.
type Profile struct {
	YAML            []byte
	Points, LeftOut int
	Notes           []string
}

// CheckPoints asks the Modbus driver itself about points, each a line of YAML, so that what is printed passes
// `tidegate check`. It returns the first problem, and the index of the point that has it.
func CheckPoints(points ...string) (index int, _ error) {
	const firstLine = 3
	doc := conf.Parse("", []byte("settings: {url: tcp://localhost}\npoints:\n  "+strings.Join(points, "\n  ")))
	root := doc.Root()
	modbus.Driver.Parse(&drivers.Declaration{
		At:       root,
		Settings: root.Get("settings"),
		Points:   root.Get("points"),
		Poll:     time.Second,
		Memos:    drivers.Memos{},
	})
	problems, found := errors.AsType[conf.Problems](doc.Err())
	if !found {
		return 0, nil
	}
	index = min(problems[0].Line-firstLine, len(points)-1)
	return max(0, index), errors.New(problems[0].Text)
}

// NoneWritable is the note for a profile whose source has writable points, which were imported for reading only.
const NoneWritable = "no point is writable: add `writable: true` with `min` and `max` to those you need, or pass --writable"

// SetPoints makes the profile's YAML of its name and the lines under its `points`.
func (p *Profile) SetPoints(name string, lines []string) {
	const indent = "\n      "
	p.YAML = fmt.Appendf(nil, "profiles:\n  %s:\n    points:%s%s\n", Quote(name), indent, strings.Join(lines, indent))
}

// Listed joins the first of the items, and says how many more there are.
func Listed(items []string, most int) string {
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
