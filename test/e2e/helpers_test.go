package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// awaitCLI runs a command until it has the exit status and its output fits all the patterns.
func awaitCLI(t *testing.T, g *lab.Gateway, args string, exit int, patterns ...string) {
	t.Helper()
	var output string
	defer func() {
		if t.Failed() {
			t.Logf("the last output of %s:\n%s", args, output)
		}
	}()
	lab.Eventually(t, fmt.Sprintf("%s to exit with %d and print %q", args, exit, patterns), func() bool {
		var err error
		output, err = g.CLI(strings.Fields(args)...)
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(output) {
				return false
			}
		}
		if failure, ok := errors.AsType[*exec.ExitError](err); ok {
			return failure.ExitCode() == exit
		}
		return err == nil && exit == 0
	})
}

// wantOutput runs a command once, and checks that it prints each of the parts, however those are spaced.
func wantOutput(t *testing.T, g *lab.Gateway, args string, parts ...string) string {
	t.Helper()
	output, _ := g.CLI(strings.Fields(args)...)
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), part) {
			t.Errorf("tidegate %s printed\n%s\nwant %q", args, output, part)
		}
	}
	return output
}

func mustRun(t *testing.T, g *lab.Gateway, args ...string) {
	t.Helper()
	if output, err := g.CLI(args...); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
}

func containsAll(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

func matching(records []lab.Record, match func(lab.Record) bool) (matched []lab.Record) {
	for _, r := range records {
		if match(r) {
			matched = append(matched, r)
		}
	}
	return matched
}
