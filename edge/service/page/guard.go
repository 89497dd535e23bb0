package page

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	maxClients = 64 // connections
	// maxPerAddress keeps one machine from taking them all. Loopback, which tunnels and proxies share, may take half.
	maxPerAddress = 16

	// An address may give maxWrong wrong passwords in each wrongPeriod.
	maxWrong    = 10
	wrongPeriod = time.Minute
	// maxGuessers bounds the addresses that are told apart; the rest share one allowance.
	maxGuessers = 256

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

// guard refuses requests for a foreign host name, which is how a web page
// elsewhere would reach us by DNS rebinding, and those without the password.
type guard struct {
	config Config
	hosts  []string
	next   http.Handler

	mu    sync.Mutex
	wrong map[netip.Addr]int
	since time.Time // when wrong was last emptied
}

func newGuard(c Config, next http.Handler) *guard {
	own := hostName()
	short, _, _ := strings.Cut(own, ".")
	return &guard{config: c, next: next, hosts: append([]string{"localhost", own, short, short + ".local"}, c.Hosts...)}
}

func hostName() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return name
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if host := (&url.URL{Host: r.Host}).Hostname(); !g.knows(host) {
		text := fmt.Sprintf("this gateway does not answer to the name %.100q; use its IP address, or add the name to http.hosts",
			host)
		http.Error(w, text, http.StatusMisdirectedRequest)
		return
	}
	switch g.admit(r) {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Basic realm="Tidegate", charset="UTF-8"`)
		http.Error(w, "give the password of http.password, with any user name", http.StatusUnauthorized)
	case http.StatusTooManyRequests:
		h.Set("Retry-After", fmt.Sprint(wrongPeriod.Seconds()))
		http.Error(w, "too many wrong passwords; wait a minute", http.StatusTooManyRequests)
	default:
		g.next.ServeHTTP(w, r)
	}
}

func (g *guard) knows(host string) bool {
	host = strings.TrimSuffix(host, ".")
	if _, err := netip.ParseAddr(host); err == nil || host == "" {
		return true
	}
	for _, known := range g.hosts {
		if strings.EqualFold(strings.TrimSuffix(known, "."), host) {
			return true
		}
	}
	return g.config.certificate != nil && g.config.certificate.Leaf.VerifyHostname(host) == nil
}

// admit returns the HTTP status that the request's password earns.
func (g *guard) admit(r *http.Request) int {
	if g.config.Password == "" {
		return http.StatusOK
	}
	_, password, given := r.BasicAuth()
	if !given {
		return http.StatusUnauthorized
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.since) >= wrongPeriod {
		g.wrong = map[netip.Addr]int{}
		g.since = time.Now()
	}
	from := addressOf(r.RemoteAddr)
	if g.wrong[from] == 0 && len(g.wrong) >= maxGuessers {
		from = netip.Addr{}
	}
	if g.wrong[from] >= maxWrong {
		return http.StatusTooManyRequests
	}
	got := sha256.Sum256([]byte(password))
	want := sha256.Sum256([]byte(g.config.Password))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 0 {
		g.wrong[from]++
		return http.StatusUnauthorized
	}
	return http.StatusOK
}

func addressOf(remote string) netip.Addr {
	address, _ := netip.ParseAddrPort(remote)
	return address.Addr().Unmap()
}

// clients closes connections that are over the limits, before a byte of them is read.
type clients struct {
	mu   sync.Mutex
	open map[net.Conn]netip.Addr
}

func (c *clients) changed(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		if from := addressOf(conn.RemoteAddr().String()); c.hasRoom(from) {
			c.open[conn] = from
		} else {
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		delete(c.open, conn)
	}
}

func (c *clients) hasRoom(from netip.Addr) bool {
	room := maxPerAddress
	if from.IsLoopback() {
		room = maxClients / 2
	}
	for _, other := range c.open {
		if other == from {
			room--
		}
	}
	return room > 0 && len(c.open) < maxClients
}
