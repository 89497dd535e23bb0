// Package metrics writes the Prometheus text format, version 0.0.4. It keeps
// no registry: a handler writes what it knows at the time of the scrape.
package metrics

import (
	"strconv"
	"strings"
)

// ContentType is the media type of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Page collects metrics. The zero Page is empty and ready for use.
type Page struct{ families []*Family }

// Family is the samples of one metric.
type Family struct {
	name, help, kind string
	labels           []string
	samples          []byte
}

// Gauge declares a metric that goes up and down.
func (p *Page) Gauge(name, help string, labels ...string) *Family {
	return p.declare(name, help, "gauge", labels)
}

// Counter declares a metric that only rises. Its name ends in _total.
func (p *Page) Counter(name, help string, labels ...string) *Family {
	return p.declare(name, help, "counter", labels)
}

func (p *Page) declare(name, help, kind string, labels []string) *Family {
	f := &Family{name: name, help: help, kind: kind, labels: labels}
	p.families = append(p.families, f)
	return f
}

// Add adds a sample, with any text as the value of each declared label.
// Families may be filled in any order.
func (f *Family) Add(value float64, labelValues ...string) {
	b := append(f.samples, f.name...)
	separator := byte('{')
	for i, label := range f.labels {
		b = append(append(append(b, separator), label...), `="`...)
		b = append(appendEscaped(b, labelValues[i], `\"`), '"')
		separator = ','
	}
	if len(f.labels) > 0 {
		b = append(b, '}')
	}
	f.samples = append(strconv.AppendFloat(append(b, ' '), value, 'f', -1, 64), '\n')
}

// Bool is 1 for true and 0 for false.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Bytes is the text of the page, without the families that have no sample.
func (p *Page) Bytes() []byte {
	size := 0
	for _, f := range p.families {
		size += 2*len(f.name) + len(f.help) + len(f.samples) + 32
	}
	b := make([]byte, 0, size)
	for _, f := range p.families {
		if len(f.samples) > 0 {
			b = appendEscaped(append(b, "# HELP "+f.name+" "...), f.help, `\`)
			b = append(append(b, "\n# TYPE "+f.name+" "+f.kind+"\n"...), f.samples...)
		}
	}
	return b
}

// appendEscaped appends text as valid UTF-8, with a backslash before each of special.
func appendEscaped(b []byte, text, special string) []byte {
	for _, c := range []byte(strings.ToValidUTF8(text, "\uFFFD")) {
		switch {
		case c == '\n':
			b = append(b, `\n`...)
		case strings.IndexByte(special, c) >= 0:
			b = append(b, '\\', c)
		default:
			b = append(b, c)
		}
	}
	return b
}
