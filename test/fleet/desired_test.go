package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// writeTemplate returns the file of a template with one variable device, for a gateway that logs in with the token.
func writeTemplate(t *testing.T, h *lab.Hub, ca *lab.Authority, token string) string {
	const template = `devices: {meter: {variables: {}, poll: 100ms, points: {n: {initial: 1}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 0s}}}
`
	path := filepath.Join(t.TempDir(), "site.yaml")
	lab.Must(t, os.WriteFile(path, fmt.Appendf(nil, template, h.Address, token, ca.File), 0o600))
	return path
}

func TestAReplacementCardIsSentItsSitesConfig(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	token := h.CLI("enrol", "issue", "--count", "2", "--approve")
	broken := newCard(t, h, ca, "plant-7", token)
	broken.Start()
	awaitAnswer(t, h, "plant-7")
	h.CLI("rollout", "start", "--select", "all", "--template", writeTemplate(t, h, ca, token), "--trial", "6s", "--wait")
	lab.Must(t, broken.Stop())

	spare := newCard(t, h, ca, "plant-7", token)
	spare.Start()
	h.CLI("enrol", "approve", awaitRequests(t, h, 1)[0].ID, "--replace")
	lab.Eventually(t, "the site's config on the new card", func() bool {
		config, _ := spare.CLI("call", "config.get")
		return strings.Contains(config, "variables")
	})
	requireWords(t, h.CLI("enrol", "list", "--all"), "revoked; it was plant-7", "approved as plant-7")
}

func TestARestorePausesRollOutsAndSaysWhich(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	old := lab.NewHub(t, ca, "").Start()
	template := writeTemplate(t, old, ca, old.CLI("token", "issue", "plant-7"))
	for range 2 {
		old.CLI("rollout", "start", "--select", "all", "--template", template)
	}
	file := filepath.Join(t.TempDir(), "fleet.zip")
	old.CLI("backup", file)

	restored := lab.NewHub(t, ca, "").Start()
	said := restored.CLI("restore", file)
	requireWords(t, said, "--retention 35d", "roll-out 2 is paused")
	if strings.Contains(said, "roll-out 1") {
		t.Errorf("it names a roll-out that has been replaced:\n%s", said)
	}
	requireWords(t, restored.CLI("rollout", "resume", "2"), "roll-out 2: waiting")
}
