package rollout

import (
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"go.yaml.in/yaml/v4"

	gatewayconfig "tidegate/edge/config"
	"tidegate/internal/conf"
)

// awayCheck is a config that the hub has found no sure mistake in.
type awayCheck struct {
	redacted string
	doubts   conf.Problems // lie beside a variable, file or secret that only the gateway has, which may be their cause
}

// checkAway checks a config without its gateway.
func checkAway(text string) (awayCheck, error) {
	away, err := gatewayconfig.CheckAway(text)
	if err != nil {
		return awayCheck{}, err
	}
	root, err := parseYAML(text)
	if err != nil {
		return awayCheck{}, err
	}
	gaps := findGaps(root, away.Lacking)
	checked := awayCheck{redacted: away.Redacted}
	var mistakes conf.Problems
	for _, p := range away.Problems {
		switch {
		case slices.ContainsFunc(gaps, func(g gap) bool { return p.Line == g.value.Line && p.Column == g.value.Column }):
		case slices.ContainsFunc(gaps, func(g gap) bool { return p.Line >= g.firstLine && p.Line <= g.lastLine }):
			checked.doubts = append(checked.doubts, p)
		default:
			mistakes = append(mistakes, p)
		}
	}
	if len(mistakes) > 0 {
		return awayCheck{}, mistakes
	}
	return checked, nil
}

// gap is a value that only the gateway can read, with the lines of the mapping that it is in.
type gap struct {
	value               *yaml.Node
	firstLine, lastLine int
}

func findGaps(root *yaml.Node, lacking []conf.Reference) (gaps []gap) {
	walk(root, false, func(mapping *yaml.Node, _ bool) {
		if mapping.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(mapping.Content, 2) {
			values := []*yaml.Node{pair[1]}
			if pair[1].Kind == yaml.SequenceNode {
				values = pair[1].Content
			}
			for _, value := range values {
				if isGap(pair[0].Value, value, lacking) {
					gaps = append(gaps, gap{value, mapping.Line, lastLine(mapping)})
				}
			}
		}
	})
	return gaps
}

func isGap(key string, value *yaml.Node, lacking []conf.Reference) bool {
	names := func(r conf.Reference) bool {
		if r.Env {
			return strings.Contains(value.Value, r.Input())
		}
		return r.Key == key || value.Value != "" && strings.HasSuffix(r.Name, value.Value)
	}
	return value.Kind == yaml.ScalarNode && (strings.HasPrefix(value.Value, "(secret ") || slices.ContainsFunc(lacking, names))
}

func lastLine(y *yaml.Node) int {
	if len(y.Content) == 0 {
		return y.Line
	}
	return lastLine(y.Content[len(y.Content)-1])
}

// difference compares two configs whose secrets are hidden, whatever their layout.
func difference(before, after string) string {
	// A config with no `update` section keeps that of the local file.
	keepsUpdate := !hasSection(after, "update")
	old := forComparing(before, keepsUpdate)
	unified := string(diff.Diff("before", []byte(old), "after", []byte(forComparing(after, keepsUpdate))))
	_, hunks, _ := strings.Cut(unified, "+++ after\n")
	return hunks
}

func hasSection(text, name string) bool {
	root, err := parseYAML(text)
	if err != nil {
		return false
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if pair[0].Value == name {
			return true
		}
	}
	return false
}

// forComparing writes a config with each setting on a line of its own, and quotes only where they are needed.
// It leaves out what only the local file can set, which stays in force although a template lacks it.
func forComparing(text string, keepsUpdate bool) string {
	root, err := parseYAML(text)
	if err != nil {
		return text
	}
	remove(root, "gateway", "name")
	remove(root, "gateway", "state_dir")
	remove(root, "uplinks", "*", "allow")
	remove(root, "update", "keys")
	if keepsUpdate {
		remove(root, "update")
	}
	walk(root, false, func(y *yaml.Node, _ bool) { y.Style = 0 })
	plain, err := dumpYAML(root)
	if err != nil {
		return text
	}
	return plain
}

// remove takes out the keys at the end of a path, in which * is any key, and the mappings that this leaves empty.
func remove(y *yaml.Node, path ...string) {
	if y.Kind != yaml.MappingNode {
		return
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(y.Content, 2) {
		onPath := path[0] == "*" || pair[0].Value == path[0]
		if onPath && len(path) > 1 {
			remove(pair[1], path[1:]...)
		}
		emptied := pair[1].Kind == yaml.MappingNode && len(pair[1].Content) == 0
		if !onPath || len(path) > 1 && !emptied {
			kept = append(kept, pair...)
		}
	}
	y.Content = kept
}
