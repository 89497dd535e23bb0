package rollout

import (
	"os/exec"
	"testing"

	"tidegate/test/lab"
)

func TestTheDemoShowsAGoodRollOutAndABadOneThatHalts(t *testing.T) {
	slow(t)
	t.Parallel()
	demo := exec.Command(lab.Build(t, "tidegate-demo"), "-fleet",
		"-gateway", lab.Build(t, "tidegate"), "-hub", lab.Build(t, "tidegate-hub"))
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	wantText(t, string(output), "roll-out 1: done, 6 of 6 current", "roll-out 2: halted", "0 of 6 current, 1 failed")
}
