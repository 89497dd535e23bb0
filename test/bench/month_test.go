//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/internal/link"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// The station runs sixty times as fast as life, so that a minute stands for an hour.
const (
	scaledHour   = time.Minute
	hoursWatched = 2
	hoursInMonth = 30 * 24
	// triesInMonth is how often a refused login is tried in the month that the refusals begin.
	triesInMonth = 160 + 29*48
)

// meteredUplink has the manual's settings for a metered link, with minutes as seconds.
const meteredUplink = `uplinks:
  cloud:
    thin: 10s
    mqtt: {url: "mqtts://%s", tls: {ca_file: %s}, linger: 10s, keepalive: 15s, require_expires: true}
`

// BenchmarkMonth counts the manual's pump station on the wire, with TLS. It changes the
// firewall, so it runs only in the empty network namespace that `make bench-month` gives it.
func BenchmarkMonth(b *testing.B) {
	links, _ := os.ReadFile("/proc/net/dev")
	if os.Getenv("TIDEGATE_OWN_NETWORK") == "" || strings.Contains(string(links), "eth") {
		b.Skip("run make bench-month")
	}
	lab.Build(b, "tidegate")
	stations := map[string]*station{}
	for _, fault := range []string{"healthy", "renewed-write", "refusing-pump"} {
		stations[fault] = startStation(b, fault)
	}
	time.Sleep(scaledHour / 4)
	wire := map[string]int64{}
	billed := map[string]int64{}
	starts := map[string]int{}
	for fault, s := range stations {
		wire[fault] = -s.wireBytes(b)
		billed[fault] = -s.gateway.Snapshot().Traffic.Used
		starts[fault] = -s.startCount()
	}
	time.Sleep(hoursWatched * scaledHour)
	b.ReportMetric(0, "ns/op")
	for fault, s := range stations {
		wire[fault] += s.wireBytes(b)
		billed[fault] += s.gateway.Snapshot().Traffic.Used
		starts[fault] += s.startCount()
		b.ReportMetric(float64(wire[fault])/hoursWatched*hoursInMonth/1e6, fault+"-MB/month")
		b.ReportMetric(float64(billed[fault])/float64(wire[fault]), fault+"-counted/wire")
		b.ReportMetric(float64(starts[fault])/hoursWatched, fault+"-starts/hour")
	}

	refused := startStation(b, "refused-login")
	tries := func() int { return strings.Count(refused.broker.Output(), "not authorised") }
	lab.Eventually(b, "a refusal", func() bool { return tries() >= 1 })
	lab.Eventually(b, "more refusals", func() bool { return tries() >= 10 })
	lab.Must(b, refused.gateway.Stop())
	each := float64(refused.wireBytes(b)) / float64(tries())
	b.ReportMetric(each, "refused-login-B/try")
	b.ReportMetric(each*triesInMonth/1e6, "refused-login-MB/month")
}

type station struct {
	gateway *lab.Gateway
	broker  *lab.Mosquitto

	mu     sync.Mutex
	starts int
}

func startStation(b *testing.B, fault string) *station {
	authority := lab.NewAuthority(b)
	cert, key := authority.Issue("broker")
	lines := []string{"certfile " + cert, "keyfile " + key}
	if fault == "refused-login" {
		lines = append(lines, "allow_anonymous false")
	}
	s := &station{broker: lab.NewMosquitto(b, lines...).Start()}
	nft(b, fmt.Sprintf(`table ip port%s { chain out { type filter hook output priority 0; tcp sport %[1]s counter; tcp dport %[1]s counter; }; }`,
		s.broker.Port))

	well, wellURL := lab.Modbus(b)
	panel := &modbussim.Device{Refuse: func(function byte, address, _ uint16) byte {
		const writeCoil, deviceFailure = 5, 4
		if fault == "refusing-pump" && function == writeCoil && address == 0 {
			return deviceFailure
		}
		return 0
	}}
	listener := lab.Listen(b)
	go panel.ServeTCP(listener)
	panelURL := "tcp://" + listener.Addr().String()
	well.Set(0, 500)
	panel.Set(0, 600)
	example, err := os.ReadFile(filepath.Join(lab.Root(), "packaging/examples/pump-station.yaml"))
	lab.Must(b, err)
	site, _, _ := strings.Cut(string(example), "\nuplinks:")
	site = strings.NewReplacer(
		`"tcp://192.0.2.10:502"}`, strconv.Quote(wellURL)+"}\n    poll: 50ms",
		`"tcp://192.0.2.11:502"}`, strconv.Quote(panelURL)+"}\n    poll: 50ms",
		"initial: stop", "initial: auto",
		"min_off: 3m", "min_off: 3s",
		"max_starts_per_hour: 6", "max_starts_per_hour: 360",
	).Replace(site)
	if fault == "renewed-write" {
		site = replaceOnce(b, site, "point: pump1, value: false", "point: pump1, value: false, renew: 1s")
	}
	s.gateway = lab.NewGateway(b, "%s\n"+meteredUplink, site, s.broker.Address, authority.File).Start()

	ctx, stop := context.WithCancel(context.Background())
	var filling sync.WaitGroup
	filling.Go(func() { s.runTank(ctx, well, panel) })
	b.Cleanup(func() {
		stop()
		filling.Wait()
	})
	return s
}

func replaceOnce(b *testing.B, text, old, replacement string) string {
	if !strings.Contains(text, old) {
		b.Fatalf("the example has no %s", old)
	}
	return strings.Replace(text, old, replacement, 1)
}

// runTank takes six minutes to fall from the stop level to the start level, and four to fill.
func (s *station) runTank(ctx context.Context, well, panel *modbussim.Device) {
	const span = 400 // tenths of a per cent
	level := 600.0
	wasRunning := false
	last := time.Now()
	for link.Sleep(ctx, 20*time.Millisecond) {
		minutes := 60 * float64(time.Since(last)) / float64(scaledHour)
		last = time.Now()
		running := panel.Bit(0) || panel.Bit(1)
		if running {
			level += minutes * span / 3.9
		} else {
			level -= minutes * span / 5.8
		}
		if running && !wasRunning {
			s.mu.Lock()
			s.starts++
			s.mu.Unlock()
		}
		wasRunning = running
		panel.Set(0, uint16(max(level, 0)))
		well.Set(0, uint16(900-level/2))
	}
}

func (s *station) startCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.starts
}

// wireBytes is what the kernel has counted to and from the broker, with the headers of IP and TCP.
func (s *station) wireBytes(b *testing.B) (total int64) {
	listing := nft(b, "list table ip port"+s.broker.Port)
	for _, match := range regexp.MustCompile(`bytes (\d+)`).FindAllStringSubmatch(listing, -1) {
		bytes, _ := strconv.ParseInt(match[1], 10, 64)
		total += bytes
	}
	return total
}

func nft(b *testing.B, script string) string {
	cmd := exec.Command("nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script + "\n")
	output, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("nft: %v\n%s", err, output)
	}
	return string(output)
}
