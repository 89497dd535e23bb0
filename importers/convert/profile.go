package convert

import (
	"errors"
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
