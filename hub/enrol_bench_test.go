package hub

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

func embeddedFleet(b *testing.B) *Fleet {
	embedded := must(StartEmbedded(b.TempDir(), 0, quiet))
	b.Cleanup(embedded.Close)
	nc := must(nats.Connect(embedded.URL))
	b.Cleanup(nc.Close)
	return must(CreateFleet(b.Context(), nc, Storage{}))
}

// BenchmarkEnrolAndMove enrols a fleet with one token on the embedded server, and restores its snapshot on another.
func BenchmarkEnrolAndMove(b *testing.B) {
	for _, gateways := range []int{200, 2000} {
		b.Run(fmt.Sprint(gateways), func(b *testing.B) {
			for b.Loop() {
				f := embeddedFleet(b)
				h := New(f, DefaultLimits, quiet)
				terms := EnrolmentTerms{Life: time.Hour, Count: gateways, Approves: true}
				token := must(f.IssueEnrolmentToken(b.Context(), terms))
				began := time.Now()
				for i := range gateways {
					must(0, new(site).applicant(fmt.Sprint("g", i), token).authenticate(b.Context(), h))
				}
				b.ReportMetric(time.Since(began).Seconds(), "enrol-s")
				began = time.Now()
				snapshot := must(f.Snapshot(b.Context()))
				b.ReportMetric(time.Since(began).Seconds(), "backup-s")
				began = time.Now()
				must(0, embeddedFleet(b).Restore(b.Context(), snapshot, func() error { return nil }))
				b.ReportMetric(time.Since(began).Seconds(), "restore-s")
			}
		})
	}
}
