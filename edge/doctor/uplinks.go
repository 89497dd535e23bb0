package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

const (
	patience = 15 * time.Second
	// renewal is how near its end a certificate must be for a warning.
	renewal = 30 * 24 * time.Hour
)

// probeUplinks goes as far as the TLS handshake. Logging in would announce the
// gateway as online, and could evict one that runs elsewhere on this config.
func (r *Report) probeUplinks(ctx context.Context, uplinks []config.Uplink) {
	reports := make([]Report, len(uplinks))
	var probes sync.WaitGroup
	for i, u := range uplinks {
		route := u.Spec.Route()
		secure := u.TLS
		probes.Go(func() {
			reports[i].probe(ctx, "uplink "+u.Name, route.URL, secure, status.Fault)
			for _, fallback := range route.Fallback {
				reports[i].probe(ctx, "uplink "+u.Name, fallback, secure, status.Warning)
			}
		})
	}
	probes.Wait()
	*r = append(*r, slices.Concat(reports...)...)
}

func (r *Report) probe(ctx context.Context, subject string, url link.URL, secure *tls.Config, failure status.Level) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := new(link.Meter).DialURL(ctx, url, secure)
	if err != nil {
		cause, fix := hint.ForUplink(err)
		if errors.Is(err, link.ErrHandshake) {
			fix = cmp.Or(fix, "Check that the server speaks TLS on that port, under that name.")
		}
		r.add(failure, subject, fix, "%s: %s", url.Redacted(), cause)
		return
	}
	_ = conn.Close()
	r.add(status.OK, subject, "", "%s answers; its login is tried when the daemon runs", url.Redacted())
}

// certificates looks at the gateway's own, whose end would cut it off for good.
func (r *Report) certificates(uplinks []config.Uplink, now time.Time) {
	for _, u := range uplinks {
		for _, own := range u.TLS.Certificates {
			const fix = "Put a new one in tls.cert_file, and reload."
			switch end := own.Leaf.NotAfter; {
			case end.Before(now):
				r.add(status.Fault, "uplink "+u.Name, fix, "the client certificate ran out on %s", end.Format(time.DateOnly))
			case end.Before(now.Add(renewal)):
				r.add(status.Warning, "uplink "+u.Name, fix, "the client certificate runs out on %s", end.Format(time.DateOnly))
			}
		}
	}
}
