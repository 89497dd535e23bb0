package fleet

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"tidegate/hub"
	"tidegate/test/lab"
)

// card is a gateway with a meter whose reads are numbered.
type card struct {
	*lab.Gateway
	polls *lab.Polls
}

func newCard(t *testing.T, h *lab.Hub, ca *lab.Authority, name, token string) card {
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	const config = `devices: {meter: {modbus: {url: %q}, poll: 50ms, points: {n: {holding: 0}}}}
uplinks: {hub: {allow: [config], grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 0s}}}
`
	return card{namedGateway(t, name, config, url, h.Address, token, ca.File), polls}
}

// awaitWords waits until a command of the gateway prints the words, and returns all that it printed.
func (c card) awaitWords(t *testing.T, command, words string) (output string) {
	t.Helper()
	lab.Eventually(t, command+" to say: "+words, func() bool {
		output, _ = c.CLI(command)
		return strings.Contains(output, words)
	})
	return output
}

func awaitAnswer(t *testing.T, h *lab.Hub, name string) {
	t.Helper()
	lab.Eventually(t, "an answer from "+name, func() bool { return h.Command("call", name, "ping").Run() == nil })
}

func awaitRequests(t *testing.T, h *lab.Hub, count int) (requests []hub.Applicant) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint(count, " requests"), func() bool {
		requests = nil
		lab.Must(t, json.Unmarshal([]byte(h.CLI("enrol", "list", "--json")), &requests))
		return len(requests) == count
	})
	return requests
}

// requireRefusal runs a command that must fail with those words.
func requireRefusal(t *testing.T, h *lab.Hub, words string, args ...string) string {
	t.Helper()
	output, err := h.Command(args...).CombinedOutput()
	if err == nil || !strings.Contains(string(output), words) {
		t.Fatalf("%v: got %v: %s\nwant a failure that says %q", args, err, output, words)
	}
	return string(output)
}

func requireWords(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Fatalf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func TestACardEnrolsWaitsAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	token := h.CLI("enrol", "issue", "--count", "1", "--label", "region=north")
	c := newCard(t, h, ca, "pi-1", token)
	c.Start()
	request := awaitRequests(t, h, 1)[0]
	for _, command := range []string{"status", "doctor"} {
		output := c.awaitWords(t, command, "waits for approval")
		requireWords(t, output, request.ID, "tidegate-hub enrol approve")
	}

	// Neither end forgets the request, and asking again costs the token nothing.
	c.Kill()
	h.Kill()
	h.Start()
	c.Start()
	c.awaitWords(t, "status", request.ID)
	requireWords(t, h.CLI("enrol", "tokens"), "used up 1 of 1")
	h.CLI("enrol", "revoke", token)
	h.CLI("enrol", "approve", "--all")
	awaitAnswer(t, h, "pi-1")
	requireWords(t, h.CLI("call", "--select", "region=north", "ping"), "pi-1 ok")

	// A pushed config may carry another of the fleet's tokens, even an expired one. An edit may rename the uplink.
	next := h.CLI("enrol", "issue", "--count", "1", "--expires", "1ms")
	local := strings.Replace(readText(t, c.Config), token, next, 1)
	params, err := json.Marshal(map[string]any{"yaml": local, "trial_seconds": 10})
	lab.Must(t, err)
	events := h.Consume("tidegate.pi-1.events")
	h.CLI("call", "pi-1", "config.set", string(params))
	lab.Eventually(t, "the config to be accepted", func() bool {
		return slices.ContainsFunc(events(), func(r lab.Record) bool { return r.Values["state"].Text() == "accepted" })
	})
	lab.Must(t, c.Stop())
	lab.Must(t, os.WriteFile(c.Config, []byte(strings.Replace(local, "{hub:", "{cloud:", 1)), 0o600))
	c.Start()
	awaitAnswer(t, h, "pi-1")
	awaitRequests(t, h, 0)

	audit := h.CLI("audit")
	requireWords(t, audit, "enrol issue", "enrol revoke token "+request.Token+" done", request.ID+` as "pi-1"`, "config.set: ok")
	if strings.Contains(audit, token) || strings.Contains(audit, next) {
		t.Fatalf("the audit holds a token:\n%s", audit)
	}
}

func TestClonedCardsNeverTakeEachOthersName(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	token := h.CLI("enrol", "issue", "--count", "2", "--approve")
	first := newCard(t, h, ca, "pi", token)
	first.Start()
	awaitAnswer(t, h, "pi")

	twin := newCard(t, h, ca, "pi", token)
	twin.Start()
	id := awaitRequests(t, h, 1)[0].ID
	requireWords(t, h.CLI("enrol", "list"), "waiting; its name is taken")
	requireRefusal(t, h, `there is a gateway "pi" already`, "enrol", "approve", "--all")
	twin.polls.AwaitMore(t, 5)
	h.CLI("enrol", "approve", id, "--as", "pi-2")
	twin.polls.AwaitAll(t, "meter", "n", h.Consume("tidegate.pi-2.telemetry"))
	first.polls.AwaitAll(t, "meter", "n", h.Consume("tidegate.pi.telemetry"))

	late := newCard(t, h, ca, "pi-3", token)
	late.Start()
	late.awaitWords(t, "status", "is used up")

	// The first card is put in a spare board, long after the token was of any use.
	lab.Must(t, first.Stop())
	files, err := filepath.Glob(filepath.Join(first.StateDir, "enrolment.d", "*.json"))
	lab.Must(t, err)
	keys := strings.Replace(readText(t, files[0]), `"board":"`, `"board":"another`, 1)
	lab.Must(t, os.WriteFile(files[0], []byte(keys), 0o600))
	first.Start()
	id = awaitRequests(t, h, 1)[0].ID
	requireWords(t, h.CLI("enrol", "list"), "its card has been pi")
	h.CLI("enrol", "approve", id, "--replace")
	awaitAnswer(t, h, "pi")

	h.CLI("remove", "pi-2")
	twin.awaitWords(t, "status", "its key has been revoked")
	h.CLI("token", "issue", "away")
	table := requireRefusal(t, h, "did not succeed on 1 of 2", "call", "--select", "all", "ping")
	requireWords(t, table, "away not_sent", "pi ok")
}

func TestRenamesLoseNothingAndStoreNothingTwice(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	c := newCard(t, h, ca, "a", h.CLI("token", "issue", "a"))
	c.Start()
	h.CLI("label", "a", "tier=test")
	records := h.Consume("tidegate.*.telemetry")
	name := "a"
	for _, next := range []string{"Werk 7.süd", "a", "c"} {
		awaitAnswer(t, h, name)
		c.polls.AwaitMore(t, 3)
		h.CLI("rename", name, next)
		name = next
	}
	awaitAnswer(t, h, "c")
	c.polls.AwaitMore(t, 3)
	c.polls.AwaitAll(t, "meter", "n", records)
	requireOnce(t, records())
	requireWords(t, h.CLI("call", "--select", "tier=test", "ping"), "c ok")
	requireRefusal(t, h, `"a" has been renamed to "c"`, "token", "revoke", "a")
}

func TestACertificateFollowsItsGatewaysRename(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "", "--client-ca", ca.File).Start()
	cert, key := ca.Issue("lab")
	const config = "uplinks: {hub: {grpc: {url: 'grpcs://%s', tls: {ca_file: %q, cert_file: %q, key_file: %q}}}}"
	g := card{Gateway: lab.NewGateway(t, config, h.Address, ca.File, cert, key).Start()}
	awaitGateway(t, h)
	h.CLI("rename", "lab", "b")
	h.CLI("rename", "b", "c")
	awaitAnswer(t, h, "c")
	h.CLI("rename", "c", "lab")
	awaitGateway(t, h)
	h.CLI("rename", "lab", "d")
	awaitAnswer(t, h, "d")
	h.CLI("remove", "d")
	g.awaitWords(t, "status", "the certificate has been revoked")
	lab.Must(t, g.Stop())
	g.Start()
	g.awaitWords(t, "status", "the certificate has been revoked")
}

func TestOnAHubWithCertificatesEveryCardWaitsAndTheListSaysSo(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "", "--client-ca", ca.File).Start()
	newCard(t, h, ca, "plant-7", h.CLI("enrol", "issue", "--count", "1", "--approve")).Start()
	h.AwaitOutput(t, "the name may be that of a certificate")
	list, err := h.Command("gateways").CombinedOutput()
	lab.Must(t, err)
	requireWords(t, string(list), "1 more gateway(s) wait for approval")
	lab.Eventually(t, "the metric", func() bool {
		return strings.Contains(lab.PageOrNothing("http://"+h.Metrics+"/metrics"), "tidegate_hub_fleet_waiting 1\n")
	})
	requireRefusal(t, h, "cannot be a gateway's name", "enrol", "approve", "plant-7", "--as", "")
	h.CLI("enrol", "approve", "plant-7")
	awaitAnswer(t, h, "plant-7")
}

func TestAGatewaysTextStaysTextInATableOfResults(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	nc := h.Connect()
	for name, answer := range map[string]string{
		"a": "{\"result\":\n\t\"\u009b2J\u202e" + strings.Repeat("x", 500) + "\"}",
		"b": `{"error":{"code":"\u001b[2J","message":"bad\nc\tok\tforged"}}`,
	} {
		h.CLI("token", "issue", name)
		_, err := nc.Subscribe(hub.Subject(name, "rpc"), func(m *nats.Msg) { _ = m.Respond([]byte(answer)) })
		lab.Must(t, err)
	}
	lab.Must(t, nc.Flush())
	const params = `{"device":"door","point":"pin","value":"hunter2"}`
	table := requireRefusal(t, h, "did not succeed on 1 of 2", "call", "--select", "all", "write", params)
	if strings.ContainsAny(table, "\x1b\u009b\u202e\t") || strings.Count(table, "\n") != 4 {
		t.Fatalf("want a heading, two rows and the error, all plain:\n%q", table)
	}
	requireWords(t, table, "--json prints it all")
	audit := h.CLI("audit", "--since", "1h")
	requireWords(t, audit, `call all failed write device "door" point "pin": ok on 1 of 2`)
	if strings.Contains(audit, "hunter2") {
		t.Fatalf("the audit holds a text value:\n%s", audit)
	}
}
