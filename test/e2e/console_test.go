package e2e

import (
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestCommandLineSaysWhenOnlyTheFileHasADeviceOrPoint(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "devices: {station: {variables: {}, points: {a: {initial: 1}}}}").Start()
	g.Configure(`
devices:
  station: {variables: {}, points: {a: {initial: 1}, b: {initial: 2, writable: true}}}
  added: {variables: {}, points: {a: {initial: 3}}}
`)
	const hint = "the running gateway has another config"
	awaitCLI(t, g, "read added", 1, "unknown device `added`", hint)
	awaitCLI(t, g, "write station b 5", 1, "unknown point `b`", hint)
	if output, _ := g.CLI("read", "nowhere"); strings.Contains(output, hint) {
		t.Errorf("for a device that neither has: %s", output)
	}
}
