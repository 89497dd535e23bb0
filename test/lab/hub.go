package lab

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/hub"
)

// Hub is a tidegate-hub with TLS, which keeps its addresses across restarts.
type Hub struct {
	*Process
	t                           testing.TB
	Address, Metrics, Dir, NATS string
	Cert, Key                   string
	flags                       []string
}

// NewHub prepares a hub; with the embedded server if natsURL is empty.
func NewHub(t testing.TB, ca *Authority, natsURL string, flags ...string) *Hub {
	h := &Hub{t: t, Address: FreeAddress(t), Metrics: FreeAddress(t), Dir: t.TempDir(), NATS: natsURL, flags: flags}
	h.Cert, h.Key = ca.Issue("hub")
	return h
}

// Command returns a tidegate-hub command on the hub's NATS.
func (h *Hub) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Build(h.t, "tidegate-hub"), args...)
	cmd.Env = append(os.Environ(), "TIDEGATE_HUB_STATE_DIR="+h.Dir, "TIDEGATE_HUB_NATS="+h.NATS)
	return cmd
}

// Launch starts the hub, and does not wait for it.
func (h *Hub) Launch() {
	args := []string{"run", "--listen", h.Address, "--metrics", h.Metrics,
		"--nats-port", "0", "--tls-cert", h.Cert, "--tls-key", h.Key}
	h.Process = Start(h.t, h.Command(append(args, h.flags...)...))
}

// Start starts the hub and waits until it serves.
func (h *Hub) Start() *Hub {
	h.Launch()
	h.AwaitOutput(h.t, "hub is running")
	return h
}

// CLI runs a command that must succeed.
func (h *Hub) CLI(args ...string) string {
	h.t.Helper()
	output, err := h.Command(args...).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Metric is 0 if the hub does not answer.
func (h *Hub) Metric(name string) float64 { return h.Scrape()(name) }

// Scrape returns the metrics of one moment, by name.
func (h *Hub) Scrape() func(name string) float64 {
	page := PageOrNothing("http://" + h.Metrics + "/metrics?fleet=no")
	return func(name string) float64 {
		_, rest, _ := strings.Cut(page, "\ntidegate_hub_"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, _ := strconv.ParseFloat(text, 64)
		return value
	}
}

// PageOrNothing returns a page, or nothing if there is none to be had.
func PageOrNothing(url string) string {
	response, err := (&http.Client{Timeout: Patience}).Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// Connect connects to the hub's NATS.
func (h *Hub) Connect() *nats.Conn {
	url := h.NATS
	err := error(nil)
	if url == "" {
		url, err = hub.EmbeddedURL(h.Dir)
		Must(h.t, err)
	}
	nc, err := nats.Connect(url)
	Must(h.t, err)
	h.t.Cleanup(nc.Close)
	return nc
}

// Consume reads the stream from its start, as an application would. It returns a function for the records so far.
func (h *Hub) Consume(subject string) func() []Record {
	js, err := jetstream.New(h.Connect())
	Must(h.t, err)
	consumer, err := js.OrderedConsumer(h.t.Context(), hub.DataStream,
		jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}})
	Must(h.t, err)
	var mu sync.Mutex
	var records []Record
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		var more []Record
		if err := json.Unmarshal(m.Data(), &more); err != nil {
			h.t.Errorf("%v in %.200s", err, m.Data())
		}
		mu.Lock()
		defer mu.Unlock()
		records = append(records, more...)
	})
	Must(h.t, err)
	h.t.Cleanup(consuming.Stop)
	return func() []Record {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clip(records)
	}
}

// AwaitOutput waits until the program has printed text.
func (p *Process) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the words: "+text, func() bool {
		exited := p.Exited()
		found := strings.Contains(p.Output(), text)
		if exited && !found {
			t.Fatalf("the program ended without saying %q", text)
		}
		return found
	})
}
