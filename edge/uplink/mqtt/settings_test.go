package mqtt

import (
	"strings"
	"testing"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
)

func parsed(text string) (*spec, error) {
	doc := conf.Parse("test.yaml", []byte("{url: 'mqtts://broker.example', "+text+"}"))
	return parse(doc.Root(), &uplink.Site{Gateway: "plant-7"}).(*spec), doc.Err()
}

func TestMistakesInTheSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"prefix: a/+":                                             "cannot hold",
		"topics: {telemetry: 'a/#'}":                              "cannot hold",
		"topics: {request: 'a/#/b'}":                              "whole last one",
		"topics: {events: off}":                                   "only `status` and `request`",
		"topics: {request: 'tidegate/+/rpc/+'}":                   "its own messages",
		`topics: {status: "a\0"}`:                                 "control characters",
		"sas_key: c2VjcmV0":                                       "preset: azure",
		"preset: azure, sas_key: 'HostName=a;Id=b'":               "connection string",
		"shape: {topic: 'a/+/{{ x }}', body: 1}":                  "cannot hold",
		"shape: {topic: tidegate/plant-7/status, body: 1}":        "the gateway's status",
		"preset: aws, shape: {topic: 1/2/3/4/5/6/7/8/9, body: 1}": "7 slashes",
		"shape: ":                        "nothing in it",
		"tls: {alpn: ['']}":              "1 to 255 bytes",
		"max_message_size: 10":           "256B",
		"fallback: ['http://b.example']": "must start with",
	} {
		if _, err := parsed(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestSettingsWinOverAPreset(t *testing.T) {
	s, err := parsed("preset: aws, max_rate: 5, retain: true, prefix: site/, topics: {telemetry: $aws/rules/in, status: off}")
	want := topics{"$aws/rules/in", "site/events", off, "site/rpc/request", "site/rpc/response"}
	if err != nil || s.Topics != want || s.MaxRate != 5 || !*s.Retain || s.MaxMessageSize != 128_000 {
		t.Errorf("%v: %+v", err, s.settings)
	}
}

func TestATopicIsTurnedOffOrOnByAnySpelling(t *testing.T) {
	s, err := parsed("prefix: '', topics: {request: false, status: Off, events: on}")
	if want := (topics{"telemetry", "events", off, off, "rpc/response"}); err != nil || s.Topics != want {
		t.Errorf("%v: %+v", err, s.Topics)
	}
}

// The signature is from: printf 'hub.example%%2Fdevices%%2Fplant-7\n1800000000' | openssl dgst -sha256 -hmac secret -binary | base64
func TestASASTokenSignsTheDeviceAndItsExpiry(t *testing.T) {
	const want = "SharedAccessSignature sr=hub.example%2Fdevices%2Fplant-7&sig=7zvvjguQqBSJsqvP54VQ6MG4qyUdPNkb9E55GwRCz2g%3D&se=1800000000"
	if got := string(sasToken("hub.example", "plant-7", []byte("secret"), time.Unix(1_800_000_000, 0))); got != want {
		t.Error(got)
	}
}

func TestAWSIsOfferedItsProtocolNameOnPort443Only(t *testing.T) {
	s, err := parsed("preset: aws, fallback: ['mqtts://broker.example:443', 'wss://broker.example:443']")
	if err != nil {
		t.Fatal(err)
	}
	if got := s.tlsFor(s.Fallback[0]).NextProtos; len(got) != 1 || got[0] != "x-amzn-mqtt-ca" {
		t.Error(got)
	}
	if s.tlsFor(s.URL).NextProtos != nil || s.tlsFor(s.Fallback[1]).NextProtos != nil {
		t.Error("it is offered elsewhere too")
	}
}
