package hub

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	labelsOf      = OfGateway + "labels."
	maxLabels     = 32
	maxLabelBytes = 63
	// nameKey stands for the gateway's name in a selection, so no label may have it.
	nameKey = "name"
)

// Labels are an operator's notes on a gateway, such as region=north, by which a Selection picks it.
type Labels map[string]string

// ParseLabels reads words such as region=north. A word may hold several, with commas between.
func ParseLabels(words []string) (Labels, error) {
	labels := Labels{}
	for _, word := range words {
		for pair := range strings.SplitSeq(word, ",") {
			key, value, found := strings.Cut(pair, "=")
			if !found {
				return nil, fmt.Errorf("%.80q is not a label, which is written KEY=VALUE", pair)
			}
			key = strings.TrimSpace(key)
			if _, twice := labels[key]; twice {
				return nil, fmt.Errorf("the label %.80q is given twice", key)
			}
			labels[key] = strings.TrimSpace(value)
		}
	}
	return labels, labels.check()
}

func (l Labels) check() error {
	if len(l) > maxLabels {
		return fmt.Errorf("a gateway can have at most %d labels", maxLabels)
	}
	for key, value := range l {
		if key == nameKey {
			return fmt.Errorf("no label can be called %q, which in a selection means the gateway's name", nameKey)
		}
		if err := checkLabelText(key); err != nil {
			return err
		}
		if err := checkLabelText(value); err != nil {
			return fmt.Errorf("label %s: %w", key, err)
		}
	}
	return nil
}

func checkLabelText(text string) error {
	forbidden := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("-_./:", r)
	}
	if text == "" || len(text) > maxLabelBytes || strings.ContainsFunc(text, forbidden) {
		return fmt.Errorf("%.80q cannot be a label's key or value, which is 1 to %d bytes of letters, digits and `-_./:`",
			text, maxLabelBytes)
	}
	return nil
}

// String is the form that ParseLabels reads, in order of key.
func (l Labels) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, key+"="+l[key])
	}
	return strings.Join(pairs, ",")
}

// Label sets some labels of the gateways and removes others. It checks the result for all before it changes any.
func (f *Fleet) Label(ctx context.Context, gateways []Gateway, set Labels, remove []string) error {
	change := func(labels *Labels) error {
		next := Labels{}
		maps.Copy(next, *labels)
		maps.Copy(next, set)
		for _, key := range remove {
			delete(next, key)
		}
		*labels = next
		return next.check()
	}
	for _, g := range gateways {
		if err := change(&g.Labels); err != nil {
			return fmt.Errorf("%q: %w", g.Name, err)
		}
	}
	for _, g := range gateways {
		if err := Update(ctx, f, labelsOf, g.Name, change); err != nil {
			return fmt.Errorf("%q: %w", g.Name, err)
		}
	}
	return nil
}
