package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/pflag"

	"tidegate/hub/overview"
	"tidegate/hub/page"
	"tidegate/internal/conf"
	"tidegate/internal/web"
)

// pageFlags say where the fleet page is served, and to whom.
type pageFlags struct {
	listen       string
	passwordFile string
	hosts        []string
}

func (p *pageFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&p.listen, "page", "", "the `address` for the fleet page, such as 127.0.0.1:8080; off if left out")
	flags.StringVar(&p.passwordFile, "page-password-file", "",
		"a `file` that holds the page's password; required beyond loopback")
	flags.StringSliceVar(&p.hosts, "page-hosts", nil,
		"DNS `names` that the page is reached by, besides the machine's own and those in its certificate")
}

func (p *pageFlags) access() (web.Access, error) {
	access := web.Access{Hosts: p.hosts, PasswordSetting: "--page-password-file", HostsSetting: "--page-hosts"}
	for _, host := range p.hosts {
		if !web.IsHostName(host) {
			return access, fmt.Errorf("--page-hosts takes whole DNS names with no scheme or port; got %.80q", host)
		}
	}
	if p.passwordFile == "" {
		return access, nil
	}
	text, err := conf.ReadText(p.passwordFile)
	if err != nil {
		return access, fmt.Errorf("--page-password-file: %w", err)
	}
	access.Password = strings.TrimRight(string(text), "\r\n")
	if access.Password == "" || strings.ContainsAny(access.Password, "\r\n") {
		return access, fmt.Errorf("--page-password-file: %s must hold one line, the password", p.passwordFile)
	}
	return access, nil
}

// fleetPage is the page once it listens.
type fleetPage struct {
	listener net.Listener
	access   web.Access
	url      string
}

// openPage returns nil if the page is off. Beyond loopback it has a password, and TLS unless a proxy provides that.
func (r *runner) openPage() (*fleetPage, error) {
	if r.page.listen == "" {
		if r.page.passwordFile != "" || len(r.page.hosts) > 0 {
			return nil, errors.New("--page-password-file and --page-hosts need --page, the address to serve it on")
		}
		return nil, nil
	}
	access, err := r.page.access()
	if err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", r.page.listen)
	if err != nil {
		return nil, fmt.Errorf("--page: %w", err)
	}
	public := !address.IP.IsLoopback()
	secure := public && r.certificates.Cert != ""
	if public && access.Password == "" {
		return nil, fmt.Errorf("other machines can reach --page %s; give --page-password-file, or use 127.0.0.1:%d",
			r.page.listen, address.Port)
	}
	if public && !secure && !r.plaintext {
		return nil, fmt.Errorf("the page's password would cross the network to %s in the clear; "+
			"give --tls-cert and --tls-key, or --plaintext if a proxy provides TLS", r.page.listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--page: %w", err)
	}
	p := &fleetPage{listener: listener, access: access, url: web.URL(listener, secure)}
	if secure {
		p.access.Certificate = r.certificates.Own().Leaf
		p.listener = tls.NewListener(listener, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.certificates.Own(), nil },
		})
	}
	return p, nil
}

// servePage returns once ctx has ended.
func (r *runner) servePage(ctx context.Context, p *fleetPage, fleet *overview.Cache) {
	server := web.NewServer(p.access, page.Handler(fleet.Read), r.log)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	r.log.Info("serving the fleet page", "url", p.url)
	_ = server.Serve(p.listener)
}
