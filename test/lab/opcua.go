package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "embed"
)

//go:embed testdata/opcua_server.js
var opcuaScript string

// OPCUAOptions shape an OPC UA server. Its nodes are listed in testdata/opcua_server.js.
type OPCUAOptions struct {
	Renumbered  bool // its two namespaces change places
	Wary        bool // it trusts no client's certificate until told to
	Fast        bool // it repeats its answers to large reads, to keep up with a benchmark
	Values      int  // it has this many more Doubles, from v0 up
	MaxNodes    int  // in a request
	TokenMillis int  // how long a channel's keys last

	Port uint16 // set by NewOPCUA
	Dir  string // likewise; it holds the certificates
}

// OPCUA is a server on node-opcua, which is found by NODE_PATH or where .ci/run installs it.
type OPCUA struct {
	*Process
	OPCUAOptions
	Address, URL string

	t     testing.TB
	input io.Writer
	asked int
}

// NewOPCUA prepares a server that keeps its port and certificate across restarts.
func NewOPCUA(t testing.TB, options OPCUAOptions) *OPCUA {
	s := &OPCUA{t: t, OPCUAOptions: options, Address: FreeAddress(t)}
	s.URL = "opc.tcp://" + s.Address
	s.Port = netip.MustParseAddrPort(s.Address).Port()
	s.Dir = t.TempDir()
	return s
}

// Start starts the server and waits until it serves.
func (s *OPCUA) Start() *OPCUA {
	s.t.Helper()
	script := filepath.Join(s.Dir, "server.js")
	Must(s.t, os.WriteFile(script, []byte(opcuaScript), 0o600))
	options, err := json.Marshal(s.OPCUAOptions)
	Must(s.t, err)
	cmd := exec.Command("node", script, string(options))
	cmd.Env = append(os.Environ(), "NODE_PATH="+os.ExpandEnv("$NODE_PATH:$HOME/.cache/tidegate/node_modules"))
	s.input, err = cmd.StdinPipe()
	Must(s.t, err)
	s.Process = Start(s.t, cmd)
	s.AwaitOutput(s.t, "ready\n")
	return s
}

// Do runs JavaScript in the server, and returns its result as text.
func (s *OPCUA) Do(code string) string {
	s.t.Helper()
	s.asked++
	Must(s.t, json.NewEncoder(s.input).Encode([]any{s.asked, code}))
	mark := fmt.Sprintf("= %d ", s.asked)
	s.AwaitOutput(s.t, mark)
	_, result, _ := strings.Cut(s.Output(), mark)
	result, _, _ = strings.Cut(result, "\n")
	return result
}

// Fingerprint is the SHA-256 of the server's certificate, as the server works it out.
func (s *OPCUA) Fingerprint() string {
	return s.Do(`require("crypto").createHash("sha256").update(server.getCertificate()).digest("hex")`)
}
