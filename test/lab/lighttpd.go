package lab

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"
)

// Lighttpd is a web server for a folder. /basic, /md5 and /sha256 need the user `user` with the
// password `open-sesame`. A file that ends in .sh is run as a CGI script.
type Lighttpd struct {
	*Process
	Address, Dir string

	t testing.TB
}

const lighttpdConfig = `
server.bind = %q
server.port = %s
server.document-root = %[3]q
server.upload-dirs = (%[3]q)
server.modules = ("mod_auth", "mod_authn_file", "mod_cgi")
server.stat-cache-engine = "disable"
cgi.assign = (".sh" => "/bin/sh")
auth.backend = "plain"
auth.backend.plain.userfile = "%[3]s/users"
auth.require = (
  "/basic" => ("method" => "basic", "realm" => "lab", "require" => "valid-user"),
  "/md5" => ("method" => "digest", "algorithm" => "MD5", "realm" => "lab", "require" => "valid-user"),
  "/sha256" => ("method" => "digest", "algorithm" => "SHA-256|MD5", "realm" => "lab", "require" => "valid-user"),
)
`

// NewLighttpd prepares a server on a free loopback port.
func NewLighttpd(t testing.TB) *Lighttpd {
	l := &Lighttpd{t: t, Address: FreeAddress(t), Dir: t.TempDir()}
	host, port, _ := net.SplitHostPort(l.Address)
	l.Put("users", "user:open-sesame\n")
	l.Put("lighttpd.conf", fmt.Sprintf(lighttpdConfig, host, port, l.Dir))
	return l
}

// Put replaces a file in one step.
func (l *Lighttpd) Put(name, text string) {
	path := filepath.Join(l.Dir, name)
	Must(l.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(l.t, renameio.WriteFile(path, []byte(text), 0o600))
}

// Start starts the server, or starts it again.
func (l *Lighttpd) Start() *Lighttpd {
	program, _ := exec.LookPath("lighttpd")
	l.Process = Start(l.t, exec.Command(cmp.Or(program, "/usr/sbin/lighttpd"), "-D", "-f", filepath.Join(l.Dir, "lighttpd.conf")))
	AwaitPort(l.t, l.Address)
	return l
}
