//go:build faults || bench

package fleet

import (
	"flag"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tidegate/test/lab"
)

var otherNATS = flag.String("nats", "", "a nats-server `program` to use in place of the version in go.mod")

// natsServer is the path of NATS's own program.
var natsServer = sync.OnceValues(func() (string, error) {
	if *otherNATS != "" {
		return *otherNATS, nil
	}
	path := filepath.Join(lab.Root(), "bin", "test", "nats-server")
	if output, err := exec.Command("go", "build", "-o", path, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

type natsNode struct {
	*lab.Process
	t       testing.TB
	args    []string
	monitor string
}

func (n *natsNode) start() {
	program, err := natsServer()
	lab.Must(n.t, err)
	n.Process = lab.Start(n.t, exec.Command(program, n.args...))
}

// healthy reports whether the node has caught up with its streams.
func (n *natsNode) healthy() bool {
	return strings.Contains(lab.PageOrNothing("http://"+n.monitor+"/healthz"), `"ok"`)
}

// startNATS starts one server, or a cluster.
func startNATS(t testing.TB, size int) (nodes []*natsNode, url string) {
	var urls, routes []string
	for range size {
		routes = append(routes, "nats://"+lab.FreeAddress(t))
	}
	for i := range size {
		address := lab.FreeAddress(t)
		n := &natsNode{t: t, monitor: lab.FreeAddress(t)}
		_, port, _ := net.SplitHostPort(address)
		_, monitorPort, _ := net.SplitHostPort(n.monitor)
		n.args = []string{"-js", "-sd", t.TempDir(), "-n", fmt.Sprint("n", i), "-a", "127.0.0.1", "-p", port, "-m", monitorPort}
		if size > 1 {
			n.args = append(n.args, "--cluster_name", "lab", "--cluster", routes[i], "--routes", strings.Join(routes, ","))
		}
		n.start()
		nodes = append(nodes, n)
		urls = append(urls, "nats://"+address)
	}
	for _, n := range nodes {
		lab.Eventually(t, "NATS to start", n.healthy)
	}
	return nodes, strings.Join(urls, ",")
}
