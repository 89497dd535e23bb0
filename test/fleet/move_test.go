package fleet

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/test/lab"
)

// startCluster runs three NATS servers in this process, and returns their URLs.
func startCluster(t *testing.T) (urls string) {
	addresses := []string{lab.FreeAddress(t), lab.FreeAddress(t), lab.FreeAddress(t)}
	var nodes []*server.Server
	var clientURLs []string
	for i, address := range addresses {
		_, portText, _ := net.SplitHostPort(address)
		port, _ := strconv.Atoi(portText)
		node, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i),
			Host:       "127.0.0.1",
			Port:       server.RANDOM_PORT,
			NoSigs:     true,
			JetStream:  true,
			StoreDir:   t.TempDir(),
			Cluster:    server.ClusterOpts{Name: "lab", Host: "127.0.0.1", Port: port},
			Routes:     server.RoutesFromStr("nats://" + strings.Join(addresses, ",nats://")),
		})
		lab.Must(t, err)
		node.Start()
		t.Cleanup(func() {
			node.Shutdown()
			node.WaitForShutdown()
		})
		if !node.ReadyForConnections(lab.Patience) {
			t.Fatal("NATS did not start")
		}
		nodes = append(nodes, node)
		clientURLs = append(clientURLs, node.ClientURL())
	}
	lab.Eventually(t, "a leader that knows all three", func() bool {
		return slices.ContainsFunc(nodes, func(n *server.Server) bool { return len(n.JetStreamClusterPeers()) == 3 })
	})
	return strings.Join(clientURLs, ",")
}

func TestABackupMovesAFleetToACluster(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	old := lab.NewHub(t, ca, "").Start()
	token := old.CLI("enrol", "issue", "--count", "2", "--approve", "--label", "region=north")
	c := newCard(t, old, ca, "pi", token)
	dir := t.TempDir()
	release := filepath.Join(dir, "tidegate-2")
	lab.Must(t, os.WriteFile(release, []byte(strings.Repeat("a release ", 50_000)), 0o600))
	old.CLI("release", "add", release)

	// A copy of the card is made while it has a backlog, which it then delivers.
	lab.Must(t, old.Stop())
	c.Start()
	c.polls.AwaitMore(t, 10)
	lab.Must(t, c.Stop())
	old.Start()
	_ = os.Remove(filepath.Join(c.StateDir, "admin.sock"))
	backlog := filepath.Join(dir, "state")
	lab.Must(t, os.CopyFS(backlog, os.DirFS(c.StateDir)))
	c.Start()
	awaitAnswer(t, old, "pi")
	old.CLI("rename", "pi", "plant-7")
	awaitAnswer(t, old, "plant-7")

	// The hub is started again where no gateway finds it.
	address := old.Address
	old.Kill()
	old.Address = lab.FreeAddress(t)
	old.Start()
	before := old.Consume("tidegate.*.telemetry")
	file := filepath.Join(dir, "fleet.zip")
	requireRefusal(t, old, "it is a folder", "backup", dir)
	old.CLI("backup", file)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v and %v, want a private file", info, err)
	}

	moved := lab.NewHub(t, ca, startCluster(t))
	moved.Address = address
	whole := readText(t, file)
	for _, damaged := range []string{"", whole[:len(whole)/2], whole[:200] + "damage" + whole[206:]} {
		bad := filepath.Join(dir, "bad.zip")
		lab.Must(t, os.WriteFile(bad, []byte(damaged), 0o600))
		requireRefusal(t, moved, "bad.zip is not a", "restore", bad)
	}
	requireRefusal(t, moved, "no hub has run", "gateways")
	requireWords(t, moved.CLI("restore", file), "1 release files")
	requireRefusal(t, moved, "has a fleet with tokens already", "restore", file)
	moved.Start()
	after := moved.Consume("tidegate.plant-7.telemetry")
	both := func() []lab.Record { return slices.Concat(before(), after()) }
	awaitAnswer(t, moved, "plant-7")
	c.polls.AwaitMore(t, 3)
	lab.Eventually(t, "records on the cluster", func() bool { return len(after()) > 0 })
	requireEveryPoll(t, c.polls.Load(), both)

	// The positions have come along, so the copy's backlog is known for repeats.
	lab.Must(t, c.Stop())
	lab.Must(t, os.RemoveAll(c.StateDir))
	lab.Must(t, os.Rename(backlog, c.StateDir))
	c.Start()
	lab.Eventually(t, "the repeats to be dropped", func() bool { return moved.Metric("duplicates_total") >= 9 })
	requireOnce(t, both())

	requireWords(t, moved.CLI("call", "--select", "region=north", "ping"), "plant-7 ok")
	requireWords(t, moved.CLI("release", "list"), "tidegate-2 488 KiB")
	requireWords(t, moved.CLI("audit"), `rename pi done to "plant-7"`, "backup "+file+" done", "restore "+file+" done")
	newCard(t, moved, ca, "pi-2", token).Start()
	awaitAnswer(t, moved, "pi-2")
	requireWords(t, moved.CLI("enrol", "tokens"), "2 of 2")
	js, err := jetstream.New(moved.Connect())
	lab.Must(t, err)
	for _, name := range []string{"TIDEGATE", "TIDEGATE_REGISTRY", "TIDEGATE_AUDIT", "OBJ_TIDEGATE_RELEASES"} {
		stream, err := js.Stream(t.Context(), name)
		lab.Must(t, err)
		if replicas := stream.CachedInfo().Config.Replicas; replicas != 3 {
			t.Errorf("%s has %d replicas, want 3", name, replicas)
		}
	}
}

// requireEveryPoll waits for the polls up to last. One may be missing, whose answer a stop of the gateway cut off.
func requireEveryPoll(t *testing.T, last int64, records func() []lab.Record) {
	t.Helper()
	lab.Eventually(t, "every poll", func() bool {
		seen := map[int64]bool{}
		for _, r := range records() {
			if n := r.Values["n"].Int(); n >= 1 && n <= last {
				seen[n] = true
			}
		}
		return int64(len(seen)) >= last-1
	})
}
