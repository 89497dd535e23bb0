package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// SNMPD is Net-SNMP's agent on a loopback port. Its community is "lab", and its user "op" has
// SHA-256 with "labauthpass" and AES with "labprivpass".
type SNMPD struct {
	*Process
	Address string

	t testing.TB
}

// NewSNMPD prepares an agent.
func NewSNMPD(t testing.TB) *SNMPD { return &SNMPD{t: t, Address: FreeAddress(t)} }

// Start starts the agent with more lines of snmpd.conf. Without an engineID among them, each start has a new one.
func (s *SNMPD) Start(lines ...string) *SNMPD {
	s.t.Helper()
	dir := s.t.TempDir()
	config := filepath.Join(dir, "agent.conf")
	login := "\nrwcommunity lab 127.0.0.1\ncreateUser op SHA-256 labauthpass AES labprivpass\nrwuser op priv\n"
	Must(s.t, os.WriteFile(config, []byte(strings.Join(lines, "\n")+login), 0o600))
	cmd := exec.Command("/usr/sbin/snmpd", "-f", "-Lo", "-C", "-c", config, "-I", "-smux",
		"--persistentDir="+filepath.Join(dir, "state"), "udp:"+s.Address)
	cmd.Env = append(os.Environ(), "MIBS=")
	s.Process = Start(s.t, cmd)
	s.AwaitOutput(s.t, "NET-SNMP version")
	return s
}
