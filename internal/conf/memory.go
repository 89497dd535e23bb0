package conf

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"go.yaml.in/yaml/v4"
)

// What a value of a document takes, as measured on 64-bit machines.
const (
	parsedValueBytes   = 170 // in the YAML library's tree
	repeatedValueBytes = 40  // in what is decoded, each time that an alias repeats it
)

// allowance is the memory that a document may take before the process is past its limit.
type allowance struct {
	free     int64
	reserved int64
	refused  bool
}

func newAllowance() allowance {
	free := freeMemory()
	// What is counted as live may have become garbage since the last collection.
	if free < debug.SetMemoryLimit(-1)/4*3 {
		runtime.GC()
		free = freeMemory()
	}
	return allowance{free: free}
}

func freeMemory() int64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return debug.SetMemoryLimit(-1) - int64(live[0].Value.Uint64())
}

// Reserve reports whether the process has room for that many more bytes on
// behalf of the document. If not, it records a problem and the caller stops decoding.
func (n Node) Reserve(bytes int64) bool {
	m := &n.doc.memory
	m.reserved += bytes
	if m.reserved > m.free && !m.refused {
		m.refused = true
		n.Errorf("this is too large for the %v of memory that the gateway has free; "+
			"let like devices share a profile, or raise the service's MemoryMax", Size(max(m.free, 0)))
	}
	return !m.refused
}

// treeBytes estimates the tree of a text without parsing it. A colon or a
// comma can stand for two values, a key and what follows it, but usually they do so together.
func treeBytes(text []byte) int64 {
	count := func(mark string) int { return bytes.Count(text, []byte(mark)) }
	values := 2*max(count(":"), count(",")) + count("- ") + count("-\n") + count("[") + 2*count("? ")
	return int64(values)*parsedValueBytes + int64(len(text))
}

// aliasBytes is what decoding takes for the values that aliases repeat. y has passed bounded.
func aliasBytes(y *yaml.Node) (bytes int64) {
	if y.Kind == yaml.AliasNode {
		return countValues(y) * repeatedValueBytes
	}
	for _, child := range y.Content {
		bytes += aliasBytes(child)
	}
	return bytes
}

func countValues(y *yaml.Node) int64 {
	count := int64(1)
	for _, child := range resolve(y).Content {
		count += countValues(child)
	}
	return count
}
