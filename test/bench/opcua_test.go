//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkOPCUA polls Doubles from node-opcua. Telegraf gets the first load only.
func BenchmarkOPCUA(b *testing.B) {
	const nodes = 2000
	for i, c := range []struct {
		name     string
		devices  int
		poll     time.Duration
		security string
	}{
		{"2000-a-second", 1, time.Second, "none"},
		{"20000-a-second-encrypted", 1, 100 * time.Millisecond, "encrypt"},
		{"120000-a-second", 6, 100 * time.Millisecond, "none"},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := lab.NewOPCUA(b, lab.OPCUAOptions{Values: nodes, Fast: true}).Start()
			settings := fmt.Sprintf("url: %q, security: %s", server.URL, c.security)
			if c.security != "none" {
				settings += fmt.Sprintf(", fingerprint: %q", server.Fingerprint())
			}
			point := func(i int) string { return fmt.Sprintf(`node: "nsu=urn:press;s=v%d"`, i) }
			device := func(int) string { return "opcua: {" + settings + "}" }
			job := contest{
				config:        sameDevices(c.poll, nodes, point, c.devices, device),
				poll:          c.poll,
				mark:          `"p0":`,
				valuesPerMark: nodes,
			}
			if i == 0 {
				job.telegraf = map[string]string{"telegraf": telegrafOPCUA(server.URL, nodes)}
			}
			job.run(b)
		})
	}
}

func telegrafOPCUA(url string, nodes int) string {
	list := lines(nodes, func(i int) string {
		return fmt.Sprintf("{name = 'p%d', namespace = '2', identifier_type = 's', identifier = 'v%[1]d'},", i)
	})
	return fmt.Sprintf(`
[[inputs.opcua]]
endpoint = %q
security_policy = "None"
security_mode = "None"
tagexclude = ["id"]
nodes = [%s]`, url, list)
}
