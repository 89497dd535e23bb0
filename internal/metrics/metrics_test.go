package metrics

import (
	"math"
	"os"
	"testing"
)

func TestPageGroupsFamiliesAndEscapesText(t *testing.T) {
	var p Page
	up := p.Gauge("up", "A \"path\\\"\nand more.", "device", "lane")
	reads := p.Counter("reads_total", "Reads.")
	p.Gauge("unused", "Has no sample.")
	up.Add(1, "a\"} 1\nevil{x=\"\\", "high")
	reads.Add(1 << 53)
	up.Add(math.Inf(1), "°C\xff", "")
	want := `# HELP up A "path\\"\nand more.
# TYPE up gauge
up{device="a\"} 1\nevil{x=\"\\",lane="high"} 1
up{device="°C�",lane=""} +Inf
# HELP reads_total Reads.
# TYPE reads_total counter
reads_total 9007199254740992
`
	if got := string(p.Bytes()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestReadProcessCountsAnOpenedFile(t *testing.T) {
	ReadProcess() // the first file that a process opens also starts the poller
	before := ReadProcess()
	f, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if after := ReadProcess(); after.OpenFiles != before.OpenFiles+1 || after.RSS < 1<<20 || after.Goroutines < 1 {
		t.Errorf("%+v, then %+v", before, after)
	}
}
