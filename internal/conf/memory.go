package conf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"

	"go.yaml.in/yaml/v4"
)

// What the parts of a document take, as measured on 64-bit machines.
const (
	markBytes          = 200 // in the YAML library, for each character that can start a value or a comment
	valueBytes         = 24  // in the tree
	bodyBytes          = 48  // unless an equal scalar has one
	formBytes          = 150 // with the anchor that is the usual reason for a new one
	repeatedValueBytes = 40  // in what is decoded, each time that an alias repeats a value
	problemBytes       = 200 // besides its text
	// answerCopies is how many times a text is in memory on its way to whoever asked for it.
	answerCopies = 5
)

// Between collections the heap may grow by roomToGrow, but by no less than leastGrowth percent and no more than usualGrowth.
const (
	roomToGrow  = 3 << 20
	leastGrowth = 30
	usualGrowth = 100 // Go's own
)

// Under a limit of less than ScarceMemory, the heap takes its room from the program's own pages. It may then grow by only scarceGrowth percent.
const (
	ScarceMemory = 20 << 20
	scarceGrowth = 50
)

// FitCollector suits the garbage collector to a process that keeps d, and so many bytes besides that d has not reserved. It leaves
// it to GOGC if that is set. A large config is most of the heap, and a reload makes another, so there is no room to let that double.
func (d *Document) FitCollector(besides int64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	kept := max(d.memory.reserved+besides, 1)
	growth := min(max(100*roomToGrow/kept, leastGrowth), usualGrowth)
	if debug.SetMemoryLimit(-1) < ScarceMemory {
		growth = min(growth, scarceGrowth)
	}
	debug.SetGCPercent(int(growth))
}

// allowance is the memory that a document may take before the process is past its limit.
type allowance struct {
	free     int64
	reserved int64
	refused  bool
	steps    int // of decoding
}

func newAllowance() allowance { return allowance{free: freeMemory(debug.SetMemoryLimit(-1) / 4 * 3)} }

// freeMemory returns the bytes that are left under the runtime's limit. Garbage counts as used while that leaves enough.
func freeMemory(enough int64) int64 {
	if free := debug.SetMemoryLimit(-1) - usedMemory(); free >= enough {
		return free
	}
	runtime.GC()
	return debug.SetMemoryLimit(-1) - usedMemory()
}

func usedMemory() int64 {
	used := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(used)
	return int64(used[0].Value.Uint64() + used[1].Value.Uint64())
}

func tooLarge(free int64) string {
	return fmt.Sprintf("too large for the %v of memory that the gateway has free; "+
		"let like devices share a profile, or raise the service's MemoryMax", Size(max(free, 0)))
}

// Reserve reports whether the process has room for that many more bytes on
// behalf of the document. If not, it records a problem and the caller stops decoding.
func (n Node) Reserve(bytes int64) bool {
	m := &n.doc.memory
	m.reserved += bytes
	if m.reserved > m.free {
		n.refuse()
	}
	return !m.refused
}

// refuse records the document's last problem. What goes wrong from then on only follows from it.
func (n Node) refuse() {
	if m := &n.doc.memory; !m.refused {
		m.refused = true
		p := n.problem("this is " + tooLarge(m.free))
		p.NoMemory = true
		n.doc.errors[p] = true
		n.doc.errorCount++
	}
}

// LacksMemory reports whether err is that of a document which was refused for lack of memory.
func LacksMemory(err error) bool {
	problems, _ := errors.AsType[Problems](err)
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.NoMemory })
}

// checkMemory refuses the document if the process is nearly full, whatever was reserved. It
// catches what no estimate covers. The gaps between its bounds keep collections rare.
func (n Node) checkMemory() {
	limit := debug.SetMemoryLimit(-1)
	if n.doc.memory.refused || usedMemory() <= limit/8*7 && heldMemory() <= limit {
		return
	}
	runtime.GC()
	if usedMemory() > limit/4*3 || heldMemory() > limit/16*15 {
		n.refuse()
	}
}

// heldMemory is what the runtime cannot give back. That includes its own tables, and the gaps between objects.
func heldMemory() int64 {
	sizes := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(sizes)
	return int64(sizes[0].Value.Uint64() - sizes[1].Value.Uint64() - sizes[2].Value.Uint64())
}

// mayDecode is called at each step of decoding. Once the document has been refused, every step fails.
func (n Node) mayDecode() bool {
	m := &n.doc.memory
	m.steps++
	if m.steps%128 == 0 {
		n.checkMemory()
	}
	if m.refused {
		n.doc.errorCount++
	}
	return !m.refused
}

var errRefused = errors.New("there is no memory for more")

// meteredReader stops the YAML library before its tree of a text outgrows the owner's allowance.
type meteredReader struct {
	text  io.Reader
	owner Node
	taken int64
}

func (r *meteredReader) Read(into []byte) (int, error) {
	count, err := r.text.Read(into)
	r.taken += 4 * int64(count)
	for _, c := range into[:count] {
		switch c {
		case ':', ',', '[', '{', '-', '?', '#':
			r.taken += markBytes
		}
	}
	m := &r.owner.doc.memory
	if r.taken > m.free-m.reserved {
		r.owner.refuse()
	}
	if r.taken > 1<<20 {
		r.owner.checkMemory()
	}
	if m.refused {
		return 0, errRefused
	}
	return count, err
}

// aliasBytes is what decoding takes for the values that aliases repeat. v has passed bounded.
func aliasBytes(v *value) (bytes int64) {
	if v.Kind == yaml.AliasNode {
		return repeatedBytes(v)
	}
	for _, child := range v.Content {
		bytes += aliasBytes(child)
	}
	return bytes
}

func repeatedBytes(v *value) int64 {
	v = resolve(v)
	bytes := repeatedValueBytes + 2*int64(len(v.Value))
	for _, child := range v.Content {
		bytes += repeatedBytes(child)
	}
	return bytes
}
