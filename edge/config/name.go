package config

import (
	"os"
	"strings"

	"tidegate/internal/board"
)

// defaultName is the host name with a suffix that differs between clones of one card.
func defaultName() string {
	static, _ := os.ReadFile("/etc/hostname")
	return strings.TrimSuffix(hostName(string(static))+"-"+board.ID(), "-")
}

// hostName prefers the text of /etc/hostname, since DHCP may change the kernel's name after boot.
func hostName(static string) string {
	for line := range strings.Lines(static) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.ContainsAny(line, "/+#") {
			return line
		}
	}
	host, _ := os.Hostname()
	return host
}

// keptName is the name that a gateway last ran under.
type keptName struct {
	Name  string `json:"name"`
	Over  string `json:"over"`  // what the local file gave then
	Board string `json:"board"` // a clone of the card must not take the name
}

// or returns the gateway's name. The local file can change it, but not by leaving it out.
func (k keptName) or(local *Config) string {
	if k.Name != "" && k.Board == board.ID() && (local.givenName == "" || local.givenName == k.Over) {
		return k.Name
	}
	return local.Name
}

// after returns what to keep once the gateway runs under a name.
func (k keptName) after(local *Config, name string) keptName {
	switch {
	case local.givenName != "":
		return keptName{name, local.givenName, board.ID()}
	case name != local.Name:
		return keptName{name, k.Over, board.ID()}
	default:
		return keptName{} // the default follows the host's name
	}
}
