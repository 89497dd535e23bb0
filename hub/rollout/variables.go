package rollout

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"tidegate/hub"
)

// Limits, in bytes.
const (
	maxName      = 100
	maxVariables = 64 << 10 // for one gateway
)

var validName = regexp.MustCompile(`^` + namePattern + `$`)

// Variables are one site's values for templates, by name.
type Variables map[string]string

// VariableName is a name as it is stored. Case does not matter, and a space is `_`.
func VariableName(text string) string {
	return strings.Join(strings.Fields(strings.ToLower(text)), "_")
}

// checkName does not quote a bad name, which may be a value that has slipped.
func checkName(name string) error {
	switch {
	case !validName.MatchString(name) || len(name) > maxName:
		return fmt.Errorf("a variable's name must be up to %d letters, digits, `_` and `-`, and begin with a letter", maxName)
	case name == gatewayVariable:
		return fmt.Errorf("the variable `%s` is always the gateway's name", name)
	}
	return nil
}

func (v Variables) check() error {
	size := 0
	for name, value := range v {
		if err := checkName(name); err != nil {
			return err
		}
		if !utf8.ValidString(value) {
			return fmt.Errorf("the value of `%s` is not UTF-8", name)
		}
		size += len(name) + len(value)
	}
	if size > maxVariables {
		return fmt.Errorf("a gateway's variables are limited to %d KiB", maxVariables>>10)
	}
	return nil
}

// Edit is a change to one gateway's variables.
type Edit struct {
	Gateway string
	Set     Variables
	Remove  []string
}

func (e Edit) applied(to Variables) Variables {
	next := Variables{}
	maps.Copy(next, to)
	maps.Copy(next, e.Set)
	for _, name := range e.Remove {
		delete(next, name)
	}
	return next
}

// EditVariables checks all the edits before it makes any, and returns how many gateways' variables have changed.
// A gateway that already has its roll-out keeps the values that it was sent.
func EditVariables(ctx context.Context, fleet *hub.Fleet, edits []Edit) (changed int, _ error) {
	stored, err := hub.List[Variables](ctx, fleet, variablesOf)
	if err != nil {
		return 0, err
	}
	for _, e := range edits {
		if err := e.applied(stored[e.Gateway]).check(); err != nil {
			return 0, fmt.Errorf("%q: %w", e.Gateway, err)
		}
	}
	for _, e := range edits {
		if maps.Equal(e.applied(stored[e.Gateway]), stored[e.Gateway]) {
			continue
		}
		err := hub.Update(ctx, fleet, variablesOf, e.Gateway, func(v *Variables) error {
			*v = e.applied(*v)
			return nil
		})
		if err != nil {
			return changed, fmt.Errorf("%q and the gateways after it are not changed, so run the command again: %w",
				e.Gateway, err)
		}
		changed++
	}
	return changed, nil
}

// ShownVariable is a variable as it may be shown.
type ShownVariable struct {
	Gateway string `json:"gateway"`
	Name    string `json:"name"`
	Value   string `json:"value,omitempty"`
	Hidden  bool   `json:"hidden,omitempty"`
}

// ListVariables lists the gateways' variables. Any value may be a secret, so it is hidden
// unless the gateway's template is known, and uses it in a setting that is no secret.
func ListVariables(ctx context.Context, fleet *hub.Fleet, gateways []hub.Gateway) ([]ShownVariable, error) {
	w, err := loadWorld(ctx, fleet, gateways, templates{})
	if err != nil {
		return nil, err
	}
	w.variables, err = hub.List[Variables](ctx, fleet, variablesOf)
	if err != nil {
		return nil, err
	}
	list := []ShownVariable{}
	for _, g := range gateways {
		r := w.wanted(g, config)
		all := w.variables[g.Name]
		for _, name := range slices.Sorted(maps.Keys(all)) {
			shown := ShownVariable{Gateway: g.Name, Name: name, Hidden: true}
			if r != nil && w.templates[r.Template].shows(name, all[name]) {
				shown.Value = all[name]
				shown.Hidden = false
			}
			list = append(list, shown)
		}
	}
	return list, nil
}
