package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const selectAll = "all"

// Selection picks gateways by their labels. The zero value picks none.
// It is a flag's value, and in JSON it is its text.
type Selection struct {
	text  string
	terms []term
}

// term holds for a gateway whose label has one of the values, or if negated for any other gateway.
type term struct {
	key     string
	values  []string
	negated bool
}

// ParseSelection reads `all`, or conditions that must all hold, such as `region=north|east,tier!=test`.
// The key `name` stands for the gateway's name.
func ParseSelection(text string) (Selection, error) {
	s := Selection{text: strings.TrimSpace(text)}
	if s.text == selectAll {
		return s, nil
	}
	for condition := range strings.SplitSeq(s.text, ",") {
		t, err := parseTerm(condition)
		if err != nil {
			return Selection{}, err
		}
		s.terms = append(s.terms, t)
	}
	return s, nil
}

func parseTerm(condition string) (term, error) {
	key, values, found := strings.Cut(condition, "=")
	if !found {
		return term{}, fmt.Errorf("%.80q is not a condition; a selection is `all`, or such as region=north,tier!=test", condition)
	}
	key, negated := strings.CutSuffix(key, "!")
	t := term{key: strings.TrimSpace(key), negated: negated}
	if err := checkLabelText(t.key); err != nil {
		return term{}, err
	}
	check := checkLabelText
	if t.key == nameKey {
		check = checkName
	}
	for value := range strings.SplitSeq(values, "|") {
		value = strings.TrimSpace(value)
		if err := check(value); err != nil {
			return term{}, err
		}
		t.values = append(t.values, value)
	}
	return t, nil
}

func (t term) valueOf(g Gateway) string {
	if t.key == nameKey {
		return g.Name
	}
	return g.Labels[t.key]
}

// checkSpelling refuses a key, a name or an excluded value that no gateway has.
// A mistyped `teir!=test` or `tier!=tset` would otherwise pick the whole fleet.
func (t term) checkSpelling(all []Gateway) error {
	present := map[string]bool{}
	for _, g := range all {
		if value := t.valueOf(g); value != "" {
			present[value] = true
		}
	}
	if t.key != nameKey && len(present) == 0 {
		return fmt.Errorf("no gateway has a label %q", t.key)
	}
	for _, value := range t.values {
		switch {
		case present[value]:
		case t.key == nameKey:
			return fmt.Errorf("no gateway is named %q", value)
		case t.negated:
			return fmt.Errorf("no gateway has the label %s=%s, so `!=` would leave none out", t.key, value)
		}
	}
	return nil
}

// Matches reports whether the selection picks g.
func (s Selection) Matches(g Gateway) bool {
	for _, t := range s.terms {
		if slices.Contains(t.values, t.valueOf(g)) == t.negated {
			return false
		}
	}
	return !s.IsZero()
}

// UsesNames reports whether a condition is on the gateway's name.
func (s Selection) UsesNames() bool {
	return slices.ContainsFunc(s.terms, func(t term) bool { return t.key == nameKey })
}

// IsZero reports whether no selection was given.
func (s Selection) IsZero() bool { return s.text == "" }

func (s Selection) String() string { return s.text }

// Set parses a flag.
func (s *Selection) Set(text string) (err error) {
	if !s.IsZero() {
		return errors.New("give one selection, with commas between its conditions")
	}
	*s, err = ParseSelection(text)
	return err
}

// Type names the flag's value in the help.
func (*Selection) Type() string { return "selection" }

// MarshalText returns the text that was parsed.
func (s Selection) MarshalText() ([]byte, error) { return []byte(s.text), nil }

// UnmarshalText is the reverse of MarshalText.
func (s *Selection) UnmarshalText(text []byte) error {
	*s = Selection{}
	if len(text) == 0 {
		return nil
	}
	return s.Set(string(text))
}

// Select lists the gateways that s picks, by name. It fails if there are none, or if s looks mistyped.
func (f *Fleet) Select(ctx context.Context, s Selection) ([]Gateway, error) {
	all, err := f.Gateways(ctx)
	if err != nil {
		return nil, err
	}
	return s.Pick(all)
}

// Pick is Select for a fleet that has been listed already.
func (s Selection) Pick(all []Gateway) ([]Gateway, error) {
	for _, t := range s.terms {
		if err := t.checkSpelling(all); err != nil {
			return nil, err
		}
	}
	picked := slices.DeleteFunc(slices.Clone(all), func(g Gateway) bool { return !s.Matches(g) })
	if len(picked) == 0 {
		return nil, fmt.Errorf("no gateway matches %q", s)
	}
	return picked, nil
}
