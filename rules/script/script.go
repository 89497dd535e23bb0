// Package script runs JavaScript function bodies on messages, by ThingsBoard's
// convention. A script can reach nothing outside its arguments.
//
// One step of a script can take any time and any memory, and so can compiling
// it. Both therefore happen in a child process, which is this same program,
// and which is killed when it passes a limit. The slim build has only the types.
package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/internal/message"
)

// Limits on a script.
const (
	MaxLength = 100_000 // of its text, in bytes
	maxResult = 1 << 20 // of each part of its result, in bytes
	maxReply  = 8 << 20 // of all those parts together
	maxItems  = 1000    // messages in its result
	maxDepth  = 256     // of its calls

	maxMemory  = 64 << 20 // by which a child process may grow, in bytes
	maxGlobals = 8 << 20  // that scripts may keep in it between calls
)

// WholeBody names the one value of a message whose msg is no object.
const WholeBody = "_"

// The reasons for which a script's process ends.
var (
	ErrTimeout = errors.New("the script ran past its time limit")
	ErrMemory  = fmt.Errorf("the script passed its memory limit of %d MiB", maxMemory>>20)
	ErrCrashed = errors.New("the script's process ended")
)

// ErrNoProcess says that a child process could not be started, which is no fault of the script.
var ErrNoProcess = errors.New("cannot start the process that runs scripts")

// Overran reports whether a call failed in a way that cost its process.
func Overran(err error) bool {
	return errors.Is(err, ErrTimeout) || errors.Is(err, ErrMemory) || errors.Is(err, ErrCrashed)
}

// Function is a script. It is immutable.
type Function struct {
	Body    string
	Params  string        // the names of its first three parameters
	Timeout time.Duration // of processor time, for each call
}

// MayUseMetadata reports whether the script may look at its second parameter. If not, a call need not have any.
func (f *Function) MayUseMetadata() bool {
	signs := []string{"metadata", "Metadata", "eval", `\u`}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(f.Body, sign) })
}

func (f *Function) checkLength() error {
	if strings.TrimSpace(f.Body) == "" || len(f.Body) > MaxLength {
		return fmt.Errorf("a script must be 1 to %d bytes long", MaxLength)
	}
	return nil
}

// Row is the values of a message. A script may keep it, so they must never change.
type Row struct {
	Schema *message.Schema
	Values []message.Value
}

// Fields returns the values with their names.
func (r Row) Fields() []message.Field {
	fields := make([]message.Field, len(r.Values))
	for i, v := range r.Values {
		fields[i] = message.Field{Name: r.Schema.Names[i], Value: v}
	}
	return fields
}

// Message is msg, metadata and msgType. In a result, a part that the script left out is nil or empty.
type Message struct {
	// Row, if it has a schema, is msg. In a result it is the input's, and
	// Fields are then the script's changes to it, with Absent for a deletion.
	Row      Row
	Fields   []message.Field
	Metadata map[string]string
	Type     string
}

// Size estimates the bytes in m's fields and metadata.
func (m Message) Size() (bytes int) {
	for _, f := range m.Fields {
		bytes += 32 + len(f.Name) + len(f.Value.Text())
	}
	for key, text := range m.Metadata {
		bytes += 32 + len(key) + len(text)
	}
	return bytes
}

// Call is one run of a script.
type Call struct {
	Function *Function
	Message  Message
	// Stateful gives the script a `state`, which is State, or an empty object if that is Absent.
	Stateful bool
	State    message.Value
	// Transforms says that the script returns {msg, metadata, msgType}, or a list of them.
	Transforms bool
	// Urgent sends it to the child at once. Otherwise it may wait two milliseconds for other calls to go with.
	Urgent bool
	// Pace is that of the last Result of this script for the same device.
	Pace Pace
}

// Result is what came of a Call. One that failed has only Pace, Took and Cleared.
type Result struct {
	Value    message.Value // Absent for null and undefined
	Messages []Message     // in place of Value, if the call transforms
	State    message.Value
	Pace     Pace
	Took     time.Duration // of processor time
	// Cleared, if set, says why all scripts have lost their global variables. This script need not be the cause.
	Cleared error
}

// Pace is how a script has lately behaved for one device. It decides which process runs it.
type Pace struct {
	slowFor int  // the quick calls that it has yet to make before it counts as quick
	wasSlow bool // its last call was slow
	overran bool // its last call cost a process
}
