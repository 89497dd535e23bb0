// Package broker runs an MQTT 3.1.1 broker on loopback, for the demo and tests.
// It is nats-server's MQTT listener.
package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Broker is a running broker.
type Broker struct {
	Address string // host:port
	server  *server.Server
}

// Start listens on a free port, and keeps its files in dir.
func Start(dir string) (*Broker, error) {
	options := &server.Options{
		ServerName:         "broker",
		DontListen:         true,
		NoLog:              true,
		NoSigs:             true,
		JetStream:          true,
		StoreDir:           dir,
		MaxPayload:         4 << 20,
		JetStreamMaxMemory: 1 << 28,
		JetStreamMaxStore:  1 << 30,
		MQTT:               server.MQTTOpts{Host: "127.0.0.1", Port: server.RANDOM_PORT},
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return nil, errors.New("the embedded broker did not start")
	}
	return &Broker{fmt.Sprintf("127.0.0.1:%d", options.MQTT.Port), s}, nil
}

// Close stops the broker.
func (b *Broker) Close() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
