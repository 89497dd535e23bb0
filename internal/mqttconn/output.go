package mqttconn

import (
	"fmt"
	"net"
	"slices"
	"sync"
)

// OutputWatcher is told of a publication before it is sent. broker is the Broker of its connection.
// It does not wait for the network, and does not keep the payload.
type OutputWatcher interface {
	Publishing(broker string, p Publication)
}

// output is what all the connections of this process publish. It is global so that no
// kind of publisher can be left out, which would let a subscriber read it back.
var output struct {
	sync.RWMutex
	watchers   []OutputWatcher
	willTopics []string
}

// WatchOutput tells w of all that this process publishes, until stop is called.
func WatchOutput(w OutputWatcher) (stop func()) {
	output.Lock()
	defer output.Unlock()
	output.watchers = append(output.watchers, w)
	return func() {
		output.Lock()
		defer output.Unlock()
		output.watchers = slices.DeleteFunc(output.watchers, func(other OutputWatcher) bool { return other == w })
	}
}

// IsWillTopic reports whether this process has asked a broker to publish its will on the topic.
func IsWillTopic(topic string) bool {
	output.RLock()
	defer output.RUnlock()
	return slices.Contains(output.willTopics, topic)
}

func noteWillTopic(topic string) {
	output.Lock()
	defer output.Unlock()
	if !slices.Contains(output.willTopics, topic) {
		output.willTopics = append(output.willTopics, topic)
	}
}

func notePublication(broker string, p Publication) {
	output.RLock()
	defer output.RUnlock()
	for _, w := range output.watchers {
		w.Publishing(broker, p)
	}
}

// brokerAddress is the same for all the names of one listener.
func brokerAddress(remote net.Addr) string {
	if tcp, ok := remote.(*net.TCPAddr); ok && tcp.IP.IsLoopback() {
		return fmt.Sprintf("localhost:%d", tcp.Port)
	}
	return fmt.Sprint(remote)
}
