package lab

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// SparkplugMetric is a metric as Eclipse's decoder gives it.
type SparkplugMetric struct {
	Name         string
	Alias        uint64
	Timestamp    int64
	Value        any
	IsHistorical bool
	Properties   map[string]struct{ Value any }
}

// SparkplugMessage is a decoded publication.
type SparkplugMessage struct {
	Topic     string
	Timestamp int64
	Seq       int
	Metrics   []SparkplugMetric
}

// eclipseCodec finds sparkplug-payload where .ci/run installs it.
func eclipseCodec(args ...string) *exec.Cmd {
	script := filepath.Join(Root(), "test", "lab", "testdata", "sparkplug.js")
	cmd := exec.Command("node", append([]string{script}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+os.ExpandEnv("$HOME/.cache/tidegate/node_modules"))
	return cmd
}

// SparkplugHost subscribes to the group "plant" with mosquitto_sub, and reads with Eclipse's decoder.
// It returns a function for the messages so far.
func SparkplugHost(t testing.TB, broker *Mosquitto) func() []SparkplugMessage {
	t.Helper()
	if output, err := eclipseCodec("{}").CombinedOutput(); err != nil {
		t.Fatalf("install sparkplug-payload as .ci/run does: %v: %s", err, output)
	}
	pipe, feed, err := os.Pipe()
	Must(t, err)
	defer pipe.Close()
	defer feed.Close()
	decoded := &sparkplugLines{t: t}
	decode := eclipseCodec()
	decode.Stdin = pipe
	decode.Stdout = decoded
	Start(t, decode)
	sub := broker.Client("mosquitto_sub", "-t", "spBv1.0/plant/#", "-F", "%t %x")
	sub.Stdout = feed
	Start(t, sub)
	Eventually(t, "the subscription", func() bool {
		SparkplugPublish(t, broker, "spBv1.0/plant/ready", `{"timestamp":1}`)
		return len(decoded.all()) > 0
	})
	return decoded.all
}

// sparkplugLines collects the decoder's output.
type sparkplugLines struct {
	t testing.TB

	mu       sync.Mutex
	partial  []byte
	messages []SparkplugMessage
}

func (s *sparkplugLines) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partial = append(s.partial, data...)
	for {
		line, rest, whole := bytes.Cut(s.partial, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		var m SparkplugMessage
		if err := json.Unmarshal(line, &m); err != nil {
			s.t.Errorf("%v in %.200s", err, line)
		}
		s.messages = append(s.messages, m)
		s.partial = rest
	}
}

func (s *sparkplugLines) all() []SparkplugMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.messages)
}

// SparkplugPublish encodes a payload that is given as JSON, and publishes it with mosquitto_pub and its flags.
func SparkplugPublish(t testing.TB, broker *Mosquitto, topic, payload string, flags ...string) {
	t.Helper()
	encoded, err := eclipseCodec(payload).Output()
	Must(t, err)
	pub := broker.Client("mosquitto_pub", append(flags, "-q", "1", "-t", topic, "-s")...)
	pub.Stdin = bytes.NewReader(encoded)
	Must(t, pub.Run())
}
