// Package web is what Tidegate's pages share: the guard on requests, compressed answers,
// and in kit/ the scripts and styles that are not particular to one page.
package web

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// A guesser may give maxWrong wrong passwords in each wrongPeriod.
	maxWrong    = 10
	wrongPeriod = time.Minute
	// maxGuessers bounds the addresses that are told apart; the rest share one allowance.
	maxGuessers = 256

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

// Access says who may see a page.
type Access struct {
	Password    string            // empty for none
	Hosts       []string          // DNS names, besides the machine's own
	Certificate *x509.Certificate // whose names are answered to as well; may be nil

	// A refusal names these, such as "http.password" and "http.hosts".
	PasswordSetting string
	HostsSetting    string
}

type guard struct {
	Access
	next http.Handler
	// signedIn is the cookie of browsers that have given the password. It does not stand in for the
	// password. It only keeps them from being locked out with others who share their address.
	signedIn string

	mu    sync.Mutex
	wrong map[guesser]int
	since time.Time // when wrong was last emptied
}

// guesser has an allowance of wrong passwords.
type guesser struct {
	address  netip.Addr
	signedIn bool
}

// Guard refuses requests without the password, changes that another site's page asks for, and
// requests for a foreign host name, which is how such a page would reach us by DNS rebinding.
func Guard(access Access, next http.Handler) http.Handler {
	own := HostName()
	short, _, _ := strings.Cut(own, ".")
	access.Hosts = append([]string{"localhost", own, short, short + ".local"}, access.Hosts...)
	return &guard{Access: access, next: http.NewCrossOriginProtection().Handler(next), signedIn: rand.Text()}
}

// HostName is the machine's name.
func HostName() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return name
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if host := (&url.URL{Host: r.Host}).Hostname(); !g.knows(host) {
		text := fmt.Sprintf("this server does not answer to the name %.100q; use its IP address, or add the name to %s",
			host, g.HostsSetting)
		http.Error(w, text, http.StatusMisdirectedRequest)
		return
	}
	switch g.admit(w, r) {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Basic realm="Tidegate", charset="UTF-8"`)
		http.Error(w, "give the password of "+g.PasswordSetting+", with any user name", http.StatusUnauthorized)
	case http.StatusTooManyRequests:
		h.Set("Retry-After", fmt.Sprint(wrongPeriod.Seconds()))
		http.Error(w, "too many wrong passwords have come from this address; wait a minute", http.StatusTooManyRequests)
	default:
		g.next.ServeHTTP(w, r)
	}
}

func (g *guard) knows(host string) bool {
	host = strings.TrimSuffix(host, ".")
	if _, err := netip.ParseAddr(host); err == nil || host == "" {
		return true
	}
	for _, known := range g.Hosts {
		if strings.EqualFold(strings.TrimSuffix(known, "."), host) {
			return true
		}
	}
	return g.Certificate != nil && g.Certificate.VerifyHostname(host) == nil
}

// admit returns the HTTP status that the request's password earns, and marks a browser that has the right one.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) int {
	if g.Password == "" {
		return http.StatusOK
	}
	_, password, given := r.BasicAuth()
	if !given {
		return http.StatusUnauthorized
	}
	// A browser shares cookies between ports, and tunnels to several gateways differ only in those.
	name := "tidegate" + (&url.URL{Host: r.Host}).Port()
	cookie, err := r.Cookie(name)
	from := guesser{address: addressOf(r.RemoteAddr), signedIn: err == nil && same(cookie.Value, g.signedIn)}
	code := g.try(from, password)
	if code == http.StatusOK && !from.signedIn {
		http.SetCookie(w, &http.Cookie{Name: name, Value: g.signedIn, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	}
	return code
}

func (g *guard) try(from guesser, password string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.since) >= wrongPeriod {
		g.wrong = map[guesser]int{}
		g.since = time.Now()
	}
	if g.wrong[from] == 0 && len(g.wrong) >= maxGuessers {
		from.address = netip.Addr{}
	}
	if g.wrong[from] >= maxWrong {
		return http.StatusTooManyRequests
	}
	if !same(password, g.Password) {
		g.wrong[from]++
		return http.StatusUnauthorized
	}
	return http.StatusOK
}

// same compares secrets in a time that tells nothing of them.
func same(a, b string) bool {
	hashA := sha256.Sum256([]byte(a))
	hashB := sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}

func addressOf(remote string) netip.Addr {
	address, _ := netip.ParseAddrPort(remote)
	return address.Addr().Unmap()
}
